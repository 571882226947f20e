import { andThen, type MaybePromise } from '../../core/async/async.ts';
import { groupOf } from '../../core/block-id.ts';
import { TransientMap } from '../../core/transient-map.ts';
import { NONE } from '../../memory/arena.ts';
import type { Evictions } from '../eviction/evictions.ts';
import type { Row } from '../table/layout.ts';
import type { Tiers } from '../tiers/tiers.ts';
import { levelOf } from '../version.ts';

/** Brings a block that is on disk, or in pieces, into one extent. The memory is reserved before anything is read. */
export class Loader {
  readonly #tiers: Tiers;
  readonly #evictions: Evictions;
  readonly #inProgress = new TransientMap<Row, Promise<number>>();

  constructor(tiers: Tiers, evictions: Evictions) {
    this.#tiers = tiers;
    this.#evictions = evictions;
  }

  /**
   * The block's extent, pinned, or `NONE` if there is no room. The caller holds the row. A load that is only an
   * optimisation leaves hot blocks and the block's own dataset alone.
   */
  pin(row: Row, isOptional: boolean): MaybePromise<number> {
    const { table, memory } = this.#tiers;
    const resident = table.extentOf(row);
    if (resident > 0) {
      memory.arena.pin(resident);
      return resident;
    }
    const earlier = this.#inProgress.get(row);
    if (earlier !== undefined) return earlier.then(() => this.pin(row, isOptional));

    const group = isOptional ? groupOf(table.keyOf(row)) : 0;
    const allocated = memory.manager.allocate(table.sizeOf(row), { use: 'storage', group, spareHot: group !== 0 });
    const loading = andThen(allocated, (extent) => (extent === NONE ? NONE : this.#fill(row, extent)));
    if (!(loading instanceof Promise)) return loading;
    const ended = loading.finally(() => {
      this.#inProgress.delete(row);
      table.release(row);
    });
    table.hold(row);
    this.#inProgress.set(row, ended);
    return ended;
  }

  unpin(row: Row, extent: number): void {
    const { table, memory } = this.#tiers;
    memory.arena.unpin(extent);
    if (!levelOf(table.traitsOf(row)).useMemory && !memory.arena.isPinned(extent)) memory.detach(row, 'remove');
  }

  #fill(row: Row, extent: number): MaybePromise<number> {
    const tiers = this.#tiers;
    const { arena } = tiers.memory;
    const abandon = (error: unknown): never => {
      arena.unpin(extent);
      tiers.memory.freeEntry(extent);
      throw error;
    };
    arena.pin(extent);
    try {
      // Making room may have begun to evict this very block's pieces, which must not change under that.
      const filled = andThen(this.#evictions.ended(row), () =>
        andThen(tiers.read(row, 0, arena.view(extent, 0, tiers.table.sizeOf(row))), () => this.#attach(row, extent)),
      );
      return filled instanceof Promise ? filled.catch(abandon) : filled;
    } catch (error) {
      return abandon(error);
    }
  }

  #attach(row: Row, extent: number): number {
    const { memory } = this.#tiers;
    const wasInMemory = memory.has(row);
    memory.detach(row, 'remove');
    memory.attach(row, extent);
    if (!wasInMemory && memory.bitOf(row) !== 0) this.#tiers.noteMoved(row);
    return extent;
  }
}
