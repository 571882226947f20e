import type { Key } from '../../codec/key.ts';
import { objectMaker, type Table } from '../../codec/values/table.ts';
import { UnseenFields } from '../../codec/values/unseen-fields.ts';
import { KIB, MIB } from '../../core/units.ts';
import type { PlainObject } from '../../core/values/built-ins.ts';
import { isHeapTight } from '../../memory/heap-limit.ts';
import { Allowance } from '../engine/allowance.ts';
import type { Operation } from '../operation.ts';
import { keyOf } from '../rows/rows.ts';
import { GroupTable, type Totals } from './group-table.ts';
import { KeyRows } from './key-rows.ts';
import { Overflow } from './overflow.ts';
import type { Plan } from './plan.ts';

const MIN_TABLE_BYTES = 256 * KIB;
/** Growing a larger table would hold up the event loop. */
const MAX_TABLE_BYTES = 128 * MIB;
const TABLE_FRACTION = 1 / 2;

/** Groups records in a hash table for as long as that has room, and from then on as rows, which can spill. */
export class Aggregation {
  readonly #operation: Operation;
  readonly #plan: Plan;
  readonly #unseen: UnseenFields;
  readonly #keys: KeyRows;
  readonly #allowance: Allowance;
  #groups: GroupTable | Overflow;

  constructor(operation: Operation, plan: Plan) {
    this.#operation = operation;
    this.#plan = plan;
    this.#unseen = new UnseenFields(plan.inputs);
    this.#keys = new KeyRows(plan.by);
    this.#allowance = new Allowance(operation, MIN_TABLE_BYTES, TABLE_FRACTION);
    this.#groups = new GroupTable(plan);
  }

  /** True if `makeRoom` has to be awaited before any more is added. */
  add(table: Table): boolean {
    const groups = this.#groups;
    this.#unseen.note(table);
    if (groups instanceof Overflow) {
      this.#keys.load(table);
      groups.add(table, this.#keys.rows);
      return true;
    }
    groups.add(table, this.#keys);
    return groups.sizeBytes > this.#allowance.sizeBytes;
  }

  async makeRoom(): Promise<void> {
    const groups = this.#groups;
    if (groups instanceof Overflow) return groups.flush();
    // The pool is sized for the store's owner, and this thread's heap may be smaller.
    const isTooLarge = groups.sizeBytes > MAX_TABLE_BYTES || (groups.heapBytes > MIN_TABLE_BYTES && isHeapTight());
    if (!isTooLarge && (await this.#allowance.require(groups.sizeBytes))) return;
    this.#groups = new Overflow(this.#operation, this.#plan);
    await this.#groups.takeOver(groups);
    this.#allowance.release();
  }

  /** An object for each group, in batches. As in SQL, there is one even for no records, if there is no `by`. */
  async *results(): AsyncGenerator<PlainObject[]> {
    this.#unseen.throwIfAny();
    const groups = this.#groups;
    const batch = new ResultBatch(this.#plan);
    const add = (key: Key, totals: Totals) => batch.add(this.#keys.partsOf(key), totals);
    if (groups instanceof Overflow) {
      for await (const pairs of groups.finish()) {
        for (const [key, totals] of pairs) add(key, totals);
        yield batch.take();
      }
    } else if (groups.keyRows.count === 0 && this.#plan.by.length === 0) {
      add([], new Array(2 * this.#plan.measures.length).fill(0));
      yield batch.take();
    } else {
      for (const _ of groups.visitAll((row, totals) => add(keyOf(groups.keyRows, row), totals))) yield batch.take();
    }
  }
}

/** Gathers results as columns, from which objects are made fastest. */
class ResultBatch {
  readonly #plan: Plan;
  readonly #makeObjects: (table: Table) => PlainObject[];
  #columns: unknown[][];

  constructor(plan: Plan) {
    this.#plan = plan;
    this.#makeObjects = objectMaker(plan.outputs);
    this.#columns = plan.outputs.map(() => []);
  }

  add(parts: readonly Key[], totals: Totals): void {
    const { measures } = this.#plan;
    for (let i = 0; i < parts.length; i++) this.#columns[i].push(parts[i]);
    for (let i = 0; i < measures.length; i++)
      this.#columns[parts.length + i].push(measures[i].resultOf(totals[2 * i] as number, totals[2 * i + 1]));
  }

  take(): PlainObject[] {
    const vectors = this.#columns;
    this.#columns = vectors.map(() => []);
    return this.#makeObjects({ count: vectors[0].length, vectors, hasGaps: false });
  }
}
