import type { KeyList } from '../codec/key.ts';
import { MAX_BATCH_RECORDS } from '../core/batches.ts';
import { MIB } from '../core/units.ts';
import type { Entries } from './entries.ts';
import type { KeyTable } from './key-table.ts';
import type { Steps } from './steps.ts';
import { heapBytesOf, ValueList } from './value-list.ts';

const MAX_BATCH_BYTES = MIB;

/**
 * The entries that an operator has in memory: keys in a table, and values by reference. It is filled, then arranged,
 * then taken from until it is empty. What becomes of equal keys is up to the subclass.
 */
export abstract class EntryBuffer<V> {
  /** Whether the table holds each key once. */
  abstract readonly isHashed: boolean;
  /** Set by the owner of the page before the first insert, and again whenever it has found a larger one. */
  table!: KeyTable;
  /** The limit on one value, set by the owner. */
  maxValueBytes = Infinity;
  /** An estimate of what the values hold. */
  heapBytes = 0;
  protected values = new ValueList<V>();
  /** The ids of the keys, in the order that they are taken. */
  protected order: Int32Array | undefined;
  protected taken = 0;

  /** Adds the entries from `from` up to `to`, for whose keys the table has room. */
  abstract insert(entries: Entries<V>, from: number, to: number): void;

  /** Does any long work that inserts have made due. */
  *tidy(): Steps {}

  /** Ends the inserts. Once arranged, it keeps its order. */
  *arrange(isSorted: boolean): Steps {
    this.order ??= yield* this.table.order(isSorted);
  }

  get isDrained(): boolean {
    return this.taken === this.order?.length;
  }

  /** The next batch of a buffer that is arranged and not drained. Any keys that are wanted go into `keys`. */
  take(keys: KeyList, withKeys: boolean): Entries<V> {
    const ids = (this.order as Int32Array).subarray(this.taken, this.taken + this.batchLength);
    if (withKeys) this.table.gather(ids, keys);
    const values = this.valuesOf(withKeys ? ids.subarray(0, keys.count) : ids);
    this.taken += values.length;
    return { keys, values };
  }

  /** How many values of the mean size make a batch. */
  protected get batchLength(): number {
    return Math.min(Math.ceil((MAX_BATCH_BYTES * (this.values.length + 1)) / (this.heapBytes + 1)), MAX_BATCH_RECORDS);
  }

  protected valuesOf(ids: Int32Array): V[] {
    return this.values.gather(ids);
  }

  /** Counts these values in `heapBytes`. */
  protected charge(values: readonly V[], from = 0, to = values.length): void {
    this.heapBytes += heapBytesOf(to - from === values.length ? values : values.slice(from, to), this.maxValueBytes);
  }
}
