import { compareKeys, KeyList } from '../codec/key.ts';
import type { Entries } from './entries.ts';
import { EntryBuffer } from './entry-buffer.ts';
import { inSteps, type Steps } from './steps.ts';
import { ValueList } from './value-list.ts';

/** With a small limit, this many entries gather between cuts, so that the cost of each is spread. */
const MIN_SURPLUS_ENTRIES = 256;

/** Keeps every entry, equal keys in the order they came. Or, with a limit, at least that many of the first in order. */
export class SortBuffer<V> extends EntryBuffer<V> {
  readonly isHashed = false;
  readonly #limit: number;
  /** The last key that was within the limit at the latest cut. No later entry that is not before it can be. */
  #cutoff: KeyList | undefined;

  constructor(limit = Infinity) {
    super();
    this.#limit = limit;
  }

  insert({ keys, values }: Entries<V>, from: number, to: number): void {
    if (this.#cutoff === undefined) {
      this.table.append(keys, from, to);
      for (let i = from; i < to; i++) this.values.push(values[i]);
      this.charge(values, from, to);
      return;
    }
    const kept: V[] = [];
    for (let i = from; i < to; i++) {
      if (compareKeys(keys, i, this.#cutoff, 0) >= 0) continue;
      this.table.keys.append(keys, i);
      this.values.push(values[i]);
      kept.push(values[i]);
    }
    if (kept.length > 0) this.charge(kept);
  }

  /** Cuts the entries down to the limit, once there are twice as many. */
  override *tidy(): Steps {
    const { keys } = this.table;
    const { count } = keys;
    if (count < 2 * this.#limit + MIN_SURPLUS_ENTRIES) return;
    const lastId = (yield* this.table.order(true))[this.#limit - 1];
    const cutoff = keys.copyOf(lastId);

    // Survivors slide to the front of the list that is being read, and never overtake the reader.
    const all = new KeyList(keys.bytes, keys.offsets);
    const { values } = this;
    this.values = new ValueList();
    keys.count = 0;
    yield* inSteps(0, count, (from, to) => {
      for (let id = from; id < to; id++) {
        if ((compareKeys(all, id, cutoff, 0) || id - lastId) > 0) continue;
        keys.append(all, id);
        this.values.push(values.get(id));
      }
    });
    this.#cutoff = cutoff;
    this.heapBytes = yield* this.values.measure();
  }

  override *arrange(): Steps {
    yield* super.arrange(true);
    this.order = this.order?.subarray(0, this.#limit);
  }
}
