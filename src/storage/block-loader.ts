import { andThen, type MaybePromise } from '../core/async.ts';
import { groupOf } from '../core/block-id.ts';
import { NONE } from '../memory/arena.ts';
import type { BlockInfo } from './block-info.ts';
import type { BlockStorage } from './block-storage.ts';

/** Brings a block that is on disk, or in pieces, into one extent. The memory is reserved before anything is read. */
export class BlockLoader {
  readonly #storage: BlockStorage;
  readonly #inProgress = new Map<BlockInfo, Promise<number>>();

  constructor(storage: BlockStorage) {
    this.#storage = storage;
  }

  /**
   * The block's extent, pinned, or `NONE` if there is no room. The caller holds a read lock. A load that is only an
   * optimisation leaves hot blocks and the block's own dataset alone.
   */
  pin(block: BlockInfo, isOptional: boolean): MaybePromise<number> {
    const { memory, locks } = this.#storage;
    if (typeof block.memory === 'number') {
      memory.arena.pin(block.memory);
      return block.memory;
    }
    const earlier = this.#inProgress.get(block);
    if (earlier !== undefined) return earlier.then(() => this.pin(block, isOptional));

    const group = isOptional ? groupOf(block.key) : 0;
    const allocated = memory.manager.allocate(block.sizeBytes, { use: 'storage', group, spareHot: group !== 0 });
    const loading = andThen(allocated, (extent) => (extent === NONE ? NONE : this.#fill(block, extent)));
    if (!(loading instanceof Promise)) return loading;
    const ended = loading.finally(() => {
      this.#inProgress.delete(block);
      locks.unlock(block);
    });
    locks.lockForReading(block);
    this.#inProgress.set(block, ended);
    return ended;
  }

  unpin(block: BlockInfo, extent: number): void {
    const { memory } = this.#storage;
    memory.arena.unpin(extent);
    if (!block.level.useMemory && !memory.arena.isPinned(extent)) memory.detach(block, 'remove');
  }

  #fill(block: BlockInfo, extent: number): MaybePromise<number> {
    const { memory, evictions } = this.#storage;
    const abandon = (error: unknown): never => {
      memory.arena.unpin(extent);
      memory.free(extent);
      throw error;
    };
    memory.arena.pin(extent);
    try {
      // Making room may have begun to evict this very block's pieces, which must not change under that.
      const filled = andThen(evictions.ended(block), () =>
        andThen(this.#storage.read(block, 0, memory.arena.view(extent, 0, block.sizeBytes)), () =>
          this.#attach(block, extent),
        ),
      );
      return filled instanceof Promise ? filled.catch(abandon) : filled;
    } catch (error) {
      return abandon(error);
    }
  }

  #attach(block: BlockInfo, extent: number): number {
    const { memory } = this.#storage;
    const wasInMemory = block.memory !== undefined;
    memory.detach(block, 'remove');
    memory.attach(block, extent);
    if (!wasInMemory && block.level.useMemory) this.#storage.noteMoved(block);
    return extent;
  }
}
