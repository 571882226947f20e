import type { Table } from '../../codec/values/table.ts';
import { MAX_BATCH_RECORDS } from '../../core/records/batches.ts';
import { CHUNK_BYTES } from '../rows/row-codec.ts';
import { type RowBuffer, sizeOf } from '../rows/rows.ts';
import { Accumulator } from './accumulator.ts';
import { GroupCache } from './group-cache.ts';
import { KeyNumbering } from './key-numbering.ts';
import type { KeyRows } from './key-rows.ts';
import type { Operand } from './measure.ts';
import type { Plan } from './plan.ts';
import { groupOfRecord, groupOfRow } from './scratch.ts';

/** The results so far of one key: for each measure, its count and then its total. */
export type Totals = Operand[];

/** While more of a table's records than this have a new key, keys come again too seldom to be worth caching. */
const MAX_NEW_FRACTION = 7 / 8;

/** Every group's results so far, in memory. */
export class GroupTable {
  readonly #plan: Plan;
  readonly #keys = new KeyNumbering();
  readonly #cache = new GroupCache();
  readonly #accumulators: readonly Accumulator[];

  constructor(plan: Plan) {
    this.#plan = plan;
    this.#accumulators = plan.measures.map((measure) => new Accumulator(measure));
  }

  get keyRows(): RowBuffer {
    return this.#keys.rows;
  }

  get sizeBytes(): number {
    const keyBytes = this.#keys.sizeBytes + this.#cache.sizeBytes;
    return this.#accumulators.reduce((sum, { sizeBytes }) => sum + sizeBytes, keyBytes);
  }

  /** The part of `sizeBytes` that is strings and bigints, which lie on the thread's heap. */
  get heapBytes(): number {
    return this.#accumulators.reduce((sum, { heapBytes }) => sum + heapBytes, 0);
  }

  add(table: Table, keys: KeyRows): void {
    this.#findGroups(table, keys);
    for (const accumulator of this.#accumulators) {
      accumulator.reserve(this.#keys.count);
      accumulator.add(this.#plan.vectorFor(accumulator.measure, table), table.count);
    }
  }

  /** Gives `visit` each group's row among `keyRows` and its totals, in one array that is refilled. It yields between batches. */
  *visitAll(visit: (row: number, totals: Totals) => void): Generator<void> {
    const { view, count } = this.#keys.rows;
    const accumulators = this.#accumulators;
    const totals: Totals = [];
    for (let group = 0, row = 0; group < count; yield) {
      const end = Math.min(count, group + MAX_BATCH_RECORDS);
      for (const stop = row + CHUNK_BYTES; group < end && row < stop; group++, row += sizeOf(view, row)) {
        for (let i = 0; i < accumulators.length; i++) {
          totals[2 * i] = accumulators[i].countOf(group);
          totals[2 * i + 1] = accumulators[i].totalOf(group);
        }
        visit(row, totals);
      }
    }
  }

  /** Sets `groupOfRecord`, making as few rows of keys as it can. */
  #findGroups(table: Table, keys: KeyRows): void {
    const coded = keys.loadDistinct(table);
    if (coded !== undefined) {
      this.#keys.numberAll(keys.rows, groupOfRow);
      keys.spreadGroups(coded, table.count);
      return;
    }
    const missed = this.#plan.by.length === 1 ? this.#cache.lookUp(table.vectors[0], table.count) : undefined;
    keys.load(table, missed);
    if (missed === undefined) this.#keys.numberAll(keys.rows, groupOfRecord);
    else this.#findMissedGroups(keys.rows, missed, table.count);
  }

  #findMissedGroups(rows: RowBuffer, missed: Int32Array, recordCount: number): void {
    const groupsBefore = this.#keys.count;
    this.#keys.numberAll(rows, groupOfRow);
    const isWorthCaching = this.#keys.count - groupsBefore <= recordCount * MAX_NEW_FRACTION;
    for (let row = 0; row < missed.length; row++) {
      groupOfRecord[missed[row]] = groupOfRow[row];
      if (isWorthCaching) this.#cache.learn(missed[row], groupOfRow[row]);
    }
  }
}
