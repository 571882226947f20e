import type { RowBuffer } from '../rows/rows.ts';
import { hashOf, sizeOf } from '../rows/rows.ts';
import type { Collection, Compaction } from './collection.ts';
import { takeGroups } from './grouping.ts';
import { KeyGroups } from './key-groups.ts';
import type { RowOrder } from './row-order.ts';

/** With this many rows for each key, compacting costs little beside what it saves. */
const ROWS_PER_KEY = 8;
/** Fewer will do once the rows take this much of the off-heap pool, and may soon spill. */
const CROWDED_FRACTION = 1 / 3;
const CROWDED_ROWS_PER_KEY = 3;
/** Results that grow with their values are rewritten only this much more rarely each time, which keeps it linear. */
const MIN_GROWTH = 3;

const REGISTERS = 256;
const HYPERLOGLOG_ALPHA = 0.7213 / (1 + 1.079 / REGISTERS);

/**
 * Keeps one row for each key, whenever there are several times that many, so that memory and disk follow the keys and
 * not the records. It always takes all the rows so far, so a result is that of the first values of its key, in order.
 */
export class KeyCompaction<Order extends RowOrder> implements Compaction<Order> {
  readonly #reduce: (parts: AsyncIterable<KeyGroups>) => AsyncIterable<RowBuffer>;
  readonly #groups = new KeyGroups();
  /** A HyperLogLog sketch of the hashes, which counts the keys to within a tenth or so. */
  readonly #registers = new Uint8Array(REGISTERS);
  #keptBytes = 0;

  /** `reduce` gives one row for each key. */
  constructor(reduce: (parts: AsyncIterable<KeyGroups>) => AsyncIterable<RowBuffer>) {
    this.#reduce = reduce;
  }

  note({ view, sizeBytes }: RowBuffer, start: number): void {
    const registers = this.#registers;
    for (let row = start; row < sizeBytes; row += sizeOf(view, row)) {
      // In a shuffle the top bits are the partition, and are not evenly spread.
      const hash = Math.imul(hashOf(view, row), 0x9e3779b1);
      const rank = Math.clz32(hash) + 1;
      if (rank > registers[hash & (REGISTERS - 1)]) registers[hash & (REGISTERS - 1)] = rank;
    }
  }

  isDue({ count, sizeBytes, operation }: Collection<Order>): boolean {
    const keyCount = this.#countKeys();
    const isCrowded = sizeBytes >= operation.context.pages.maxOffHeapBytes * CROWDED_FRACTION;
    return (
      count >= keyCount * (isCrowded ? CROWDED_ROWS_PER_KEY : ROWS_PER_KEY) && sizeBytes >= MIN_GROWTH * this.#keptBytes
    );
  }

  async *compact(collection: Collection<Order>): AsyncGenerator<RowBuffer> {
    yield* this.#reduce(takeGroups(collection, this.#groups));
    this.#keptBytes = collection.sizeBytes;
  }

  #countKeys(): number {
    return (HYPERLOGLOG_ALPHA * REGISTERS ** 2) / this.#registers.reduce((sum, rank) => sum + 2 ** -rank, 0);
  }
}
