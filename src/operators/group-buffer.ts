import type { Entries } from './entries.ts';
import { EntryBuffer } from './entry-buffer.ts';
import { inSteps, STEP_ENTRIES, type Steps } from './steps.ts';
import type { ValueList } from './value-list.ts';

/** A value's key id, its row in the index and, at most, a group's start. */
const INDEX_BYTES_PER_VALUE = 12;
/** A typed array and its buffer. */
const ID_LIST_BYTES = 200;

/** The values of key `id` are those at `rows[starts[id]]` and on, up to `rows[starts[id + 1]]`. It uses no page. */
export interface GroupIndex<V> {
  readonly starts: Int32Array;
  readonly rows: Int32Array;
  readonly values: ValueList<V>;
}

/** The values at these positions in `rows`, which it overwrites. */
export function valuesAt<V>({ rows, values }: GroupIndex<V>, positions: Int32Array): V[] {
  const { length } = positions;
  for (let i = 0; i < length; i++) positions[i] = rows[positions[i]];
  return values.gather(positions);
}

/** Keeps each key once, with all its values in the order they came. */
export class GroupBuffer<V> extends EntryBuffer<V> {
  readonly isHashed = true;
  /** The key id of each value, a list for each insert. */
  #idLists: Int32Array[] = [];
  #index: GroupIndex<V> | undefined;
  #takenOfGroup = 0;

  insert({ keys, values }: Entries<V>, from: number, to: number): void {
    this.#idLists.push(this.table.intern(keys, from, to));
    for (let i = from; i < to; i++) this.values.push(values[i]);
    this.charge(values, from, to);
    this.heapBytes += ID_LIST_BYTES + INDEX_BYTES_PER_VALUE * (to - from);
  }

  /** Ends the inserts, and brings each key's values together by a counting sort. Keys can still be looked up. */
  *index(): Steps<GroupIndex<V>> {
    if (this.#index !== undefined) return this.#index;
    // Counted two places up, summed into starts one place up, and moved into place by the filling itself.
    const starts = new Int32Array(this.table.keys.count + 2);
    const rows = new Int32Array(this.values.length);
    yield* this.#visitIds((ids) => {
      for (let i = 0; i < ids.length; i++) starts[ids[i] + 2]++;
    });
    yield* inSteps(1, starts.length, (from, to) => {
      for (let i = from; i < to; i++) starts[i] += starts[i - 1];
    });
    yield* this.#visitIds((ids, firstRow) => {
      for (let i = 0; i < ids.length; i++) rows[starts[ids[i] + 1]++] = firstRow + i;
    });
    this.#idLists = [];
    this.#index = { starts, rows, values: this.values };
    return this.#index;
  }

  override *arrange(isSorted: boolean): Steps {
    yield* this.index();
    yield* super.arrange(isSorted);
  }

  override take(): Entries<V> {
    const order = this.order as Int32Array;
    const { starts, rows } = this.#index as GroupIndex<V>;
    const ids = new Int32Array(Math.min(this.batchLength, rows.length));
    const positions = new Int32Array(ids.length);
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
    const keys = this.table.gather(ids.subarray(0, count));
    const lastId = ids[keys.count - 1];
    const end = positions[keys.count - 1] + 1;
    this.taken = order.indexOf(lastId, this.taken) + (end === starts[lastId + 1] ? 1 : 0);
    this.#takenOfGroup = end === starts[lastId + 1] ? 0 : end - starts[lastId];
    return { keys, values: valuesAt(this.#index as GroupIndex<V>, positions.subarray(0, keys.count)) };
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
