import { weigh } from '../core/batches.ts';
import type { Entries } from './entries.ts';
import { EntryBuffer } from './entry-buffer.ts';
import type { Steps } from './steps.ts';

/** One fold in this many has its growth weighed. It is prime, so as not to fall in step with a pattern in the input. */
const WEIGH_INTERVAL = 251;
/** Weighing a bulky result may be slow, so a fold goes unweighed for each of this many bytes that it had. */
const WEIGHED_BYTES_PER_FOLD = 4;

/** Keeps the first value of each key. */
export class DistinctBuffer<V> extends EntryBuffer<V> {
  readonly isHashed = true;

  insert({ keys, values }: Entries<V>, from: number, to: number): void {
    const ids = this.table.intern(keys, from, to);
    const kept: V[] = [];
    for (let i = from; i < to; i++) {
      if (ids[i - from] < this.values.length) continue;
      this.values.push(values[i]);
      kept.push(values[i]);
    }
    if (kept.length > 0) this.charge(kept);
  }
}

/**
 * Folds the values of each key into one result. While every result is a number they live in the page, and cost no heap.
 * Otherwise each value is charged as if its result had kept it, until that guess is worth the cost of measuring them all.
 * A result may also grow by far more than the value, as a histogram does, so a sample of the folds adds to the guess.
 */
export class CombineBuffer<V> extends EntryBuffer<V> {
  readonly isHashed = true;
  readonly #reduce: (result: V, value: V) => V;
  #isNumeric = true;
  #results = 0;
  #measuredBytes = 0;
  #foldsUntilWeighing = 0;

  constructor(reduce: (result: V, value: V) => V) {
    super();
    this.#reduce = reduce;
  }

  insert({ keys, values }: Entries<V>, from: number, to: number): void {
    const ids = this.table.intern(keys, from, to);
    const folded = this.#isNumeric ? this.#foldNumbers(ids, values, from) : 0;
    if (this.#isNumeric) return;
    const reduce = this.#reduce;
    const results = this.values;
    this.charge(values, from, to);
    for (let i = folded; i < ids.length; i++) {
      const id = ids[i];
      if (id === results.length) results.push(values[from + i]);
      else if (--this.#foldsUntilWeighing > 0) results.set(id, reduce(results.get(id), values[from + i]));
      else results.set(id, this.#foldAndWeigh(results.get(id), values[from + i]));
    }
  }

  override *tidy(): Steps {
    if (this.heapBytes <= 1.5 * this.#measuredBytes) return;
    this.#measuredBytes = yield* this.values.measure();
    this.heapBytes = this.#measuredBytes;
  }

  protected override valuesOf(ids: Int32Array): V[] {
    if (!this.#isNumeric) return super.valuesOf(ids);
    const { numbers } = this.table;
    const values = new Array<V>(ids.length);
    for (let i = 0; i < ids.length; i++) values[i] = numbers[ids[i]] as V;
    return values;
  }

  /** Returns how many values were folded, which is not all if a result was something else than a number. */
  #foldNumbers(ids: Int32Array, values: V[], from: number): number {
    const { numbers } = this.table;
    const reduce = this.#reduce;
    for (let i = 0; i < ids.length; i++) {
      const id = ids[i];
      const isNew = id === this.#results;
      const result = isNew ? values[from + i] : reduce(numbers[id] as V, values[from + i]);
      if (isNew) this.#results++;
      if (typeof result !== 'number') {
        this.#moveToHeap();
        this.values.set(id, result);
        return i + 1;
      }
      numbers[id] = result;
    }
    return ids.length;
  }

  /** Charges what the fold adds beyond its value, on behalf of the folds that are not weighed. */
  #foldAndWeigh(earlier: V, later: V): V {
    const reduce = this.#reduce;
    const bytesBefore = weigh(earlier) + weigh(later);
    const result = reduce(earlier, later);
    this.#foldsUntilWeighing = Math.max(WEIGH_INTERVAL, bytesBefore / WEIGHED_BYTES_PER_FOLD);
    this.heapBytes += Math.max(weigh(result) - bytesBefore, 0) * WEIGH_INTERVAL;
    return result;
  }

  #moveToHeap(): void {
    for (let id = 0; id < this.#results; id++) this.values.push(this.table.numbers[id] as V);
    this.#isNumeric = false;
  }
}
