import assert from 'node:assert';
import type { MaybePromise } from '../core/async.ts';
import type { BlockKey } from '../core/block-id.ts';
import { heapLimitBytes } from '../memory/heap-limit.ts';
import type { BlockIndex } from './block-index.ts';
import type { BlockInfo } from './block-info.ts';

const ENTRY_BYTES = 250;
/** More for a block that has a time to remember: when it expires, or when its copy was made. */
const DATED_BYTES = 100;
const HEAP_FRACTION = 1 / 3;
/** The sets of blocks kept beside the index throw at 2^24 entries, and count deleted ones until they are rehashed. */
const MAX_BLOCKS = 8_000_000;

function indexBytesOf({ key, extras }: BlockInfo): number {
  const isDated = extras?.expiresAt !== undefined || extras?.writtenAt !== undefined;
  return ENTRY_BYTES + 2 * key.length + (isDated ? DATED_BYTES : 0);
}

/**
 * The index of a node's blocks, and their locks.
 *
 * Content never changes, so the two kinds of lock do not exclude each other. A *read lock* is on one version, and keeps
 * its content somewhere until released, even after the version has left the index. The *write lock* is on a key, and
 * lets one change at a time decide which version the index has. So readers cannot starve a removal, and a removal cannot
 * deadlock with an eviction. Taking a read lock before a write ends is a downgrade with no gap.
 *
 * A read lock belongs to its reader, and the reader to the task or connection that opened it.
 */
export class BlockInfoManager {
  readonly index: BlockIndex;
  readonly #free: (block: BlockInfo) => void;
  /** For each locked key, the end of the last write that has asked for it. */
  readonly #writes = new Map<BlockKey, Promise<void>>();
  readonly #maxIndexBytes = heapLimitBytes() * HEAP_FRACTION;
  #indexBytes = 0;
  #readLocks = 0;

  /** `free` is called for a version once it is out of the index and has no reader. */
  constructor(index: BlockIndex, free: (block: BlockInfo) => void) {
    this.index = index;
    this.#free = free;
    for (const block of index.values()) this.#indexBytes += indexBytesOf(block);
  }

  get lockCount(): number {
    return this.#readLocks + this.#writes.size;
  }

  get isFull(): boolean {
    return this.#indexBytes >= this.#maxIndexBytes || this.index.size >= MAX_BLOCKS;
  }

  isCurrent(block: BlockInfo): boolean {
    return this.index.get(block.key) === block;
  }

  lockForReading(block: BlockInfo): void {
    assert(block.references > 0, 'locked a block that has been freed');
    block.references++;
    this.#readLocks++;
  }

  unlock(block: BlockInfo): void {
    this.#readLocks--;
    this.#dereference(block);
  }

  isLockedForWriting(key: BlockKey): boolean {
    return this.#writes.has(key);
  }

  /** Runs `write` under the key's write lock, after those that asked earlier. */
  withWriteLock<T>(key: BlockKey, write: () => MaybePromise<T>): MaybePromise<T> {
    const earlier = this.#writes.size === 0 ? undefined : this.#writes.get(key);
    const result = earlier === undefined ? write() : earlier.then(write);
    if (result instanceof Promise) {
      const unlock = () => {
        if (this.#writes.get(key) === ended) this.#writes.delete(key);
      };
      const ended: Promise<void> = result.then(unlock, unlock);
      this.#writes.set(key, ended);
    }
    return result;
  }

  /** Waits for the writes that have asked for a lock so far. */
  async writesEnded(): Promise<void> {
    await Promise.all(this.#writes.values());
  }

  /** The caller holds the write lock, as for `delete`. */
  set(block: BlockInfo, replaced: BlockInfo | undefined): void {
    this.index.set(block.key, block);
    this.#indexBytes += indexBytesOf(block);
    if (replaced !== undefined) this.#retire(replaced);
  }

  delete(block: BlockInfo): void {
    this.index.delete(block.key);
    this.#retire(block);
  }

  #retire(block: BlockInfo): void {
    this.#indexBytes -= indexBytesOf(block);
    this.#dereference(block);
  }

  #dereference(block: BlockInfo): void {
    assert(block.references > 0, 'released a block too often');
    if (--block.references === 0) this.#free(block);
  }
}
