import type { BlockInfo } from './block-info.ts';
import type { BlockStorage } from './block-storage.ts';

/** How many blocks in a row may be passed over for being in memory. */
const MAX_SECOND_CHANCES = 64;

/**
 * Drops `evictable` blocks when the disk or the index is full. A clock hand goes round the index, oldest first, and
 * gives a second chance to blocks that are in memory, since the memory tier keeps the ones that are read.
 */
export class EvictableBlocks {
  /** How many blocks of the index are evictable. */
  count = 0;
  readonly #storage: BlockStorage;
  #hand: Iterator<BlockInfo> | undefined;

  constructor(storage: BlockStorage) {
    this.#storage = storage;
    for (const block of storage.locks.index.values()) if (block.evictable) this.count++;
  }

  /** False if there was nothing to drop. */
  async freeDisk(neededBytes: number): Promise<boolean> {
    const { disk } = this.#storage;
    return this.#drop(neededBytes, (block) => (disk.hasContent(block) ? block.sizeBytes + block.key.length : 0));
  }

  async freeIndex(neededBlocks: number): Promise<boolean> {
    return this.#drop(neededBlocks, () => 1);
  }

  async #drop(needed: number, gainOf: (block: BlockInfo) => number): Promise<boolean> {
    // The write that asks for room takes its lock only once it has returned its promise.
    await undefined;
    const { locks, listener, counters } = this.#storage;
    const victims = new Set<BlockInfo>();
    let gained = 0;
    let chances = Math.min(MAX_SECOND_CHANCES, this.count);
    for (let steps = 2 * locks.index.size; steps > 0 && gained < needed && victims.size < this.count; steps--) {
      const block = this.#advance();
      if (!block.evictable || victims.has(block) || locks.isLockedForWriting(block.key) || gainOf(block) === 0)
        continue;
      if (block.memory !== undefined && chances-- > 0) continue;
      chances = block.memory === undefined ? Math.min(MAX_SECOND_CHANCES, this.count) : 0;
      victims.add(block);
      gained += gainOf(block);
    }
    counters.evictions += victims.size;
    await Promise.all([...victims].map((block) => listener.drop(block)));
    return victims.size > 0;
  }

  #advance(): BlockInfo {
    const step = this.#hand?.next();
    if (step !== undefined && !step.done) return step.value;
    this.#hand = this.#storage.locks.index.values();
    return this.#advance();
  }
}
