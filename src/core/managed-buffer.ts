import assert from 'node:assert';
import type { MaybePromise } from './async/async.ts';
import { copyBytes } from './bytes.ts';

/** Frames of records, from which fields that their reader does not want have been left out. */
export interface Excerpt {
  /** Good until `release`. */
  readonly frames: Buffer;
  /** The position in the whole buffer after the last of them. */
  readonly end: number;
  release(): void;
}

/** Immutable bytes, wherever they are. It starts with one reference, and is disposed of when the last is released. */
export abstract class ManagedBuffer {
  #references = 1;

  abstract readonly sizeBytes: number;

  /** Fills `target` with the bytes from `position`, which must lie within the buffer. They are checked first. */
  abstract read(position: number, target: Buffer): MaybePromise<void>;

  /** The bytes with no copy, if they are in one piece in memory. The view is good only until the next `await`. */
  peek(_position: number, _length: number): Buffer | undefined {
    return undefined;
  }

  /** Some frames of records from `position` on, with at least these fields. Only bytes that would travel offer this. */
  readExcerpt(_position: number, _names: readonly string[]): MaybePromise<Excerpt | undefined> {
    return undefined;
  }

  /** Whether it has more than one reference. */
  get isShared(): boolean {
    return this.#references > 1;
  }

  retain(): this {
    assert(this.#references > 0, 'retained a released buffer');
    this.#references++;
    return this;
  }

  release(): void {
    assert(this.#references > 0, 'released a buffer too often');
    if (--this.#references === 0) this.dispose();
  }

  protected abstract dispose(): void;
}

/** A buffer over bytes that are already in memory. */
export class MemoryBuffer extends ManagedBuffer {
  readonly sizeBytes: number;
  readonly #bytes: Buffer;

  constructor(bytes: Buffer) {
    super();
    this.#bytes = bytes;
    this.sizeBytes = bytes.length;
  }

  read(position: number, target: Buffer): void {
    copyBytes(this.peek(position, target.length), target, 0);
  }

  override peek(position: number, length: number): Buffer {
    return this.#bytes.subarray(position, position + length);
  }

  protected dispose(): void {}
}
