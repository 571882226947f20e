import { closeSync, openSync } from 'node:fs';

const MAX_KEPT_OPEN = 128;
const MAX_LENT = 32;

/** Bounds the files that a store has open. */
export class Descriptors {
  readonly #kept = new Map<string, number>();
  readonly #waiting = new Set<() => void>();
  #lent = 0;

  /** A descriptor for synchronous calls. It is good until the next call of this method. */
  get(path: string): number {
    let fd = this.#kept.get(path);
    if (fd === undefined) {
      if (this.#kept.size === MAX_KEPT_OPEN) this.close(first(this.#kept.keys()));
      fd = openSync(path, 'r+');
      this.#kept.set(path, fd);
    }
    return fd;
  }

  /** Gives asynchronous work a descriptor of its own, which nothing else can close under it. */
  async lend<T>(path: string, work: (fd: number) => Promise<T>): Promise<T> {
    if (this.#lent < MAX_LENT) this.#lent++;
    else await new Promise<void>((resolve) => this.#waiting.add(resolve));
    try {
      const fd = openSync(path, 'r+');
      return await work(fd).finally(() => closeSync(fd));
    } finally {
      this.#passOn();
    }
  }

  close(path: string): void {
    const fd = this.#kept.get(path);
    this.#kept.delete(path);
    if (fd !== undefined) closeSync(fd);
  }

  closeAll(): void {
    for (const path of this.#kept.keys()) this.close(path);
  }

  #passOn(): void {
    if (this.#waiting.size === 0) {
      this.#lent--;
      return;
    }
    const wake = first(this.#waiting);
    this.#waiting.delete(wake);
    wake();
  }
}

function first<T>([item]: Iterable<T>): T {
  return item;
}
