import type { MaybePromise } from '../../core/async/async.ts';
import { ManagedBuffer } from '../../core/managed-buffer.ts';
import { levelOf } from '../../storage/version.ts';
import type { HolderSearch, OpenCopy } from './holder-search.ts';

/** The content of one write. If its holder fails or turns out to be damaged, the read goes on from another. */
export class FailoverBuffer extends ManagedBuffer {
  readonly sizeBytes: number;
  readonly #search: HolderSearch;
  #copy: OpenCopy;
  #switching: Promise<void> | undefined;
  #hasRead = false;

  constructor(search: HolderSearch, copy: OpenCopy) {
    super();
    this.sizeBytes = copy.content.sizeBytes;
    this.#search = search;
    this.#copy = copy;
  }

  read(position: number, target: Buffer): Promise<void> {
    return this.#fromAnyCopy((content) => content.read(position, target));
  }

  override readExcerpt(position: number, names: readonly string[]) {
    return this.#fromAnyCopy((content) => content.readExcerpt(position, names));
  }

  override peek(position: number, length: number): Buffer | undefined {
    const bytes = this.#copy.content.peek(position, length);
    this.#hasRead ||= bytes !== undefined;
    return bytes;
  }

  protected dispose(): void {
    this.#copy.content.release();
  }

  async #fromAnyCopy<T>(read: (content: ManagedBuffer) => MaybePromise<T>): Promise<T> {
    this.retain();
    try {
      for (let copy = this.#copy; ; copy = this.#copy) {
        try {
          const result = await read(copy.content);
          this.#hasRead = true;
          return result;
        } catch (error) {
          // Reads that fail together switch once.
          if (copy === this.#copy) this.#switching ??= this.#switchFrom(copy, error);
          await this.#switching;
        }
      }
    } finally {
      this.release();
    }
  }

  async #switchFrom(failed: OpenCopy, error: unknown): Promise<void> {
    await this.#search.blameCopy(failed, error);
    // Live objects are encoded afresh for each reader, so two copies of them need not agree byte for byte.
    const mayDiffer = this.#hasRead && levelOf(this.#search.location.traits).deserialized;
    let next = mayDiffer ? undefined : await this.#search.nextAnywhere();
    for (; next !== undefined && next.content.sizeBytes !== this.sizeBytes; next = await this.#search.next()) {
      next.content.release();
    }
    if (next === undefined) throw this.#search.error;
    failed.content.release();
    this.#copy = next;
    this.#switching = undefined;
  }
}
