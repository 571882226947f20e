// Where the content of a put waits until the put may start: in memory at first, and beyond that on disk. A loop that
// makes puts without awaiting them never lets the event loop run, so the disk is written synchronously.

import type { MaybePromise } from '../../core/async/async.ts';
import { bytesOf, type Content } from '../../core/blocks.ts';
import { transitBuffers } from '../../core/buffer-pool.ts';
import { copyBytes } from '../../core/bytes.ts';
import { hasCode } from '../../core/errors.ts';
import { KIB, MIB } from '../../core/units.ts';
import { BacklogFiles, type BacklogSettings, type StoredChunk } from './backlog-files.ts';

const MAX_MEMORY_BYTES = 8 * MIB;
/** What a Buffer takes beside its bytes. */
const BUFFER_BYTES = 128;
/** Live objects are on the heap, which is far scarcer than other memory. */
const HEAP_WEIGHT = 4;
/** A larger buffer of the caller's is left where it is: reading it back would only make a second one. */
const MAX_COPIED_LENT_BYTES = 8 * MIB;
/** Small contents share a chunk, and so a write and a read. */
const CHUNK_BYTES = 64 * KIB;
const MAX_SHARING_BYTES = CHUNK_BYTES / 4;

/** How much of an allowance of memory the content takes. */
export function weightOf(content: Content): number {
  return ArrayBuffer.isView(content) ? content.length : content.estimatedBytes * HEAP_WEIGHT;
}

/** Content in a backlog. Exactly one of `lendTo` and `discard` must be called. */
export interface Parked {
  readonly sizeBytes: number;
  /** The content is good until the result of `use` has settled. */
  lendTo<T>(use: (content: Content) => MaybePromise<T>): MaybePromise<T>;
  discard(): void;
}

export class Backlog {
  readonly #files: BacklogFiles;
  #memoryBytes = 0;
  #filling: Chunk | undefined;

  constructor(settings: BacklogSettings) {
    this.#files = new BacklogFiles(settings);
  }

  /**
   * Takes the content over, unless it `isLent`: the caller's own bytes. Those can stay where they are if there is no room,
   * and otherwise that is an error.
   */
  park(content: Content, isLent: boolean): Parked {
    const sizeBytes = weightOf(content);
    if (isLent && sizeBytes > MAX_COPIED_LENT_BYTES) return this.#keep(content, 0);
    const chargedBytes = sizeBytes + BUFFER_BYTES;
    if (this.#memoryBytes + chargedBytes <= MAX_MEMORY_BYTES) return this.#keep(content, chargedBytes);
    try {
      const bytes = bytesOf(content);
      const parked = this.#write(bytes);
      if (!isLent) transitBuffers.giveBack(bytes);
      return parked;
    } catch (error) {
      if (isLent && hasCode(error, 'ERR_STORE_FULL', 'ERR_IO')) return this.#keep(content, 0);
      throw error;
    }
  }

  #keep(content: Content, chargedBytes: number): Parked {
    this.#memoryBytes += chargedBytes;
    return new InMemory(content, chargedBytes, this.#refund);
  }

  readonly #refund = (chargedBytes: number): void => {
    this.#memoryBytes -= chargedBytes;
  };

  #write(bytes: Uint8Array): Parked {
    if (bytes.length > MAX_SHARING_BYTES) return new AloneOnDisk(this.#files.write(bytes), bytes.length);
    if (!this.#filling?.hasRoomFor(bytes.length)) {
      this.#filling?.moveTo(this.#files);
      this.#filling = new Chunk();
    }
    return new InChunk(this.#filling, this.#filling.append(bytes), bytes.length);
  }
}

class InMemory implements Parked {
  readonly #content: Content;
  readonly #chargedBytes: number;
  readonly #refund: (chargedBytes: number) => void;

  constructor(content: Content, chargedBytes: number, refund: (chargedBytes: number) => void) {
    this.#content = content;
    this.#chargedBytes = chargedBytes;
    this.#refund = refund;
  }

  get sizeBytes(): number {
    return weightOf(this.#content);
  }

  lendTo<T>(use: (content: Content) => MaybePromise<T>): MaybePromise<T> {
    this.discard();
    return use(this.#content);
  }

  discard(): void {
    this.#refund(this.#chargedBytes);
  }
}

class AloneOnDisk implements Parked {
  readonly sizeBytes: number;
  readonly #stored: StoredChunk;

  constructor(stored: StoredChunk, sizeBytes: number) {
    this.sizeBytes = sizeBytes;
    this.#stored = stored;
  }

  lendTo<T>(use: (content: Content) => MaybePromise<T>): MaybePromise<T> {
    const bytes = this.#take();
    return transitBuffers.giveBackAfter(use(bytes), bytes);
  }

  discard(): void {
    this.#stored.release();
  }

  #take(): Buffer {
    try {
      return this.#stored.borrow();
    } finally {
      this.discard();
    }
  }
}

class InChunk implements Parked {
  readonly sizeBytes: number;
  readonly #chunk: Chunk;
  readonly #offset: number;

  constructor(chunk: Chunk, offset: number, sizeBytes: number) {
    this.sizeBytes = sizeBytes;
    this.#chunk = chunk.retain();
    this.#offset = offset;
  }

  lendTo<T>(use: (content: Content) => MaybePromise<T>): MaybePromise<T> {
    return use(this.#take());
  }

  discard(): void {
    this.#chunk.release();
  }

  #take(): Buffer {
    try {
      return this.#chunk.read(this.#offset, this.#offset + this.sizeBytes);
    } finally {
      this.discard();
    }
  }
}

/** The small contents of several puts: in a buffer while it is being filled, and then in a file. */
class Chunk {
  #place: Buffer | StoredChunk = transitBuffers.borrow(CHUNK_BYTES);
  #filledBytes = 0;
  #references = 0;

  hasRoomFor(sizeBytes: number): boolean {
    return this.#filledBytes + sizeBytes <= CHUNK_BYTES;
  }

  /** Gives the offset. */
  append(bytes: Uint8Array): number {
    const offset = this.#filledBytes;
    copyBytes(bytes, this.#place as Buffer, offset);
    this.#filledBytes += bytes.length;
    return offset;
  }

  /** Ends the filling. */
  moveTo(files: BacklogFiles): void {
    const buffer = this.#place as Buffer;
    if (this.#references > 0) this.#place = files.write(buffer.subarray(0, this.#filledBytes));
    transitBuffers.giveBack(buffer);
  }

  read(start: number, end: number): Buffer {
    const place = this.#place;
    // A copy, since the buffer goes on to another chunk.
    return Buffer.isBuffer(place) ? Buffer.from(place.subarray(start, end)) : place.read().subarray(start, end);
  }

  retain(): this {
    this.#references++;
    return this;
  }

  release(): void {
    if (--this.#references === 0 && !Buffer.isBuffer(this.#place)) this.#place.release();
  }
}
