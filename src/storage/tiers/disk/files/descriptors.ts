import { Queue } from '../../../../core/async/queue.ts';
import { TransientMap } from '../../../../core/transient-map.ts';
import type { Files, OpenFile } from '../../../../platform/files.ts';

const MAX_KEPT_OPEN = 128;
const MAX_LENT = 32;
const MAX_SPARE = 32;

/** The asynchronous work on one file, whether it has begun or waits, and the descriptors that such work has given back. */
interface Borrowers {
  count: number;
  readonly spare: OpenFile[];
}

/** Bounds the files that a store has open. */
export class Descriptors {
  readonly #files: Files;
  readonly #kept = new Map<string, OpenFile>();
  readonly #waiting = new Queue<() => void>();
  readonly #borrowers = new TransientMap<string, Borrowers>();
  #lent = 0;
  #spare = 0;

  constructor(files: Files) {
    this.#files = files;
  }

  /** A descriptor for synchronous calls. It is good until the next call of this method. */
  get(path: string): OpenFile {
    let file = this.#kept.get(path);
    if (file === undefined) {
      if (this.#kept.size === MAX_KEPT_OPEN) {
        const [oldest] = this.#kept.keys();
        this.close(oldest);
      }
      file = this.#files.open(path, 'existing');
      this.#kept.set(path, file);
    }
    return file;
  }

  /**
   * Gives asynchronous work a descriptor of its own, which nothing else can close or seek under it. Opening one costs as
   * much as a small read, so it is used again for as long as there is other work on the file.
   */
  async lend<T>(path: string, work: (file: OpenFile) => Promise<T>): Promise<T> {
    const borrowers = this.#join(path);
    if (this.#lent < MAX_LENT) this.#lent++;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    let file: OpenFile | undefined;
    try {
      file = this.#take(path, borrowers);
      return await work(file);
    } finally {
      this.#passOn();
      if (file !== undefined) this.#giveBack(file, borrowers);
      this.#leave(path, borrowers);
    }
  }

  close(path: string): void {
    const file = this.#kept.get(path);
    this.#kept.delete(path);
    file?.close();
  }

  closeAll(): void {
    for (const path of this.#kept.keys()) this.close(path);
  }

  #join(path: string): Borrowers {
    const borrowers = this.#borrowers.get(path) ?? { count: 0, spare: [] };
    if (borrowers.count++ === 0) this.#borrowers.set(path, borrowers);
    return borrowers;
  }

  #take(path: string, { spare }: Borrowers): OpenFile {
    const file = spare.pop();
    if (file === undefined) return this.#files.open(path, 'existing');
    this.#spare--;
    return file;
  }

  #giveBack(file: OpenFile, { spare }: Borrowers): void {
    if (this.#spare === MAX_SPARE) file.close();
    else {
      spare.push(file);
      this.#spare++;
    }
  }

  #leave(path: string, borrowers: Borrowers): void {
    if (--borrowers.count > 0) return;
    this.#borrowers.delete(path);
    this.#spare -= borrowers.spare.length;
    for (const file of borrowers.spare) file.close();
  }

  #passOn(): void {
    const wake = this.#waiting.shift();
    if (wake === undefined) this.#lent--;
    else wake();
  }
}
