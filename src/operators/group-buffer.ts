import type { KeyList } from '../codec/key.ts';
import { MAX_BATCH_RECORDS } from '../core/batches.ts';
import type { Entries } from './entries.ts';
import { EntryBuffer } from './entry-buffer.ts';
import { inSteps, STEP_ENTRIES, type Steps } from './steps.ts';
import { ValueList } from './value-list.ts';

/** A value's key id, its place in the index and, at most, a group's start. */
const INDEX_BYTES_PER_VALUE = 16;
/** A typed array and its buffer. */
const ID_LIST_BYTES = 200;

// For each entry of a batch, its key and its place in the index. Each use is synchronous, so all buffers share these.
const takenIds = new Int32Array(MAX_BATCH_RECORDS);
const positions = new Int32Array(MAX_BATCH_RECORDS);

/** The values of key `id` are those from `starts[id]` up to `starts[id + 1]`. It uses no page. */
export interface ValueIndex<V> {
  readonly starts: Int32Array;
  readonly values: ValueList<V>;
}

/** Keeps each key once, with all its values in the order they came. */
export class GroupBuffer<V> extends EntryBuffer<V> {
  readonly isHashed = true;
  /** The key id of each value, a list for each insert. */
  #idLists: Int32Array[] = [];
  #index: ValueIndex<V> | undefined;
  #takenOfGroup = 0;

  insert({ keys, values }: Entries<V>, from: number, to: number): void {
    this.#idLists.push(this.table.intern(keys, from, to).slice());
    for (let i = from; i < to; i++) this.values.push(values[i]);
    this.charge(values, from, to);
    this.heapBytes += ID_LIST_BYTES + INDEX_BYTES_PER_VALUE * (to - from);
  }

  /** The values by the ids of their keys, if no key has more than one. */
  get uniqueValues(): ValueList<V> | undefined {
    return this.values.length === this.table.keys.count ? this.values : undefined;
  }

  /** Ends the inserts, and brings each key's values together by a counting sort. Keys can still be looked up. */
  *index(): Steps<ValueIndex<V>> {
    if (this.#index !== undefined) return this.#index;
    // Counted two places up, summed into starts one place up, and moved into place by the filling itself.
    const starts = new Int32Array(this.table.keys.count + 2);
    const { values } = this;
    const grouped = new ValueList<V>();
    yield* inSteps(0, values.length, (_from, to) => grouped.extend(to));
    yield* this.#visitIds((ids) => {
      for (let i = 0; i < ids.length; i++) starts[ids[i] + 2]++;
    });
    yield* inSteps(1, starts.length, (from, to) => {
      for (let i = from; i < to; i++) starts[i] += starts[i - 1];
    });
    yield* this.#visitIds((ids, firstRow) => {
      for (let i = 0; i < ids.length; i++) positions[i] = starts[ids[i] + 1]++;
      for (let i = 0; i < ids.length; i++) grouped.set(positions[i], values.get(firstRow + i));
    });
    this.#idLists = [];
    this.values = grouped;
    this.#index = { starts, values: grouped };
    return this.#index;
  }

  override *arrange(isSorted: boolean): Steps {
    yield* this.index();
    yield* super.arrange(isSorted);
  }

  override take(keys: KeyList): Entries<V> {
    const order = this.order as Int32Array;
    const { starts } = this.#index as ValueIndex<V>;
    const ids = takenIds.subarray(0, this.batchLength);
    let count = 0;
    for (let group = this.taken; count < ids.length && group < order.length; group++) {
      const id = order[group];
      const start = starts[id] + (group === this.taken ? this.#takenOfGroup : 0);
      for (let position = start; count < ids.length && position < starts[id + 1]; position++, count++) {
        ids[count] = id;
        positions[count] = position;
      }
    }
    // Long keys may end the batch sooner.
    this.table.gather(ids.subarray(0, count), keys);
    const lastId = ids[keys.count - 1];
    const end = positions[keys.count - 1] + 1;
    this.taken = order.indexOf(lastId, this.taken) + (end === starts[lastId + 1] ? 1 : 0);
    this.#takenOfGroup = end === starts[lastId + 1] ? 0 : end - starts[lastId];
    return { keys, values: this.values.gather(positions.subarray(0, keys.count)) };
  }

  *#visitIds(visit: (ids: Int32Array, firstRow: number) => void): Steps {
    let row = 0;
    for (const ids of this.#idLists) {
      visit(ids, row);
      row += ids.length;
      if (row % STEP_ENTRIES < ids.length) yield;
    }
  }
}
