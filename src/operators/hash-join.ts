import { MAX_BATCH_RECORDS } from '../core/batches.ts';
import type { Entries } from './entries.ts';
import type { ExternalCollection } from './external-collection.ts';
import type { GroupBuffer, ValueIndex } from './group-buffer.ts';
import { NOT_FOUND } from './key-table.ts';
import type { ValueList } from './value-list.ts';

export type Pair<L, R> = [L, R | undefined];

// For each pair of a batch, its left record and its place in the index. Probes are synchronous, so all share these.
const owners = new Int32Array(MAX_BATCH_RECORDS);
const positions = new Int32Array(MAX_BATCH_RECORDS);

/** Joins a batch of left entries for as long as the right side stays in memory, and returns how many that was. */
export async function* hashJoin<L, R>(
  { keys, values }: Entries<L>,
  rights: ExternalCollection<R, GroupBuffer<R>>,
  keepsUnmatched: boolean,
): AsyncGenerator<Pair<L, R>[], number> {
  const probe = await rights.inMemory(function* (buffer) {
    const unique = buffer.uniqueValues;
    if (unique !== undefined) return pairWithUnique(values, buffer.table.find(keys), unique, keepsUnmatched);
    const index = yield* buffer.index();
    return new Probe(values, buffer.table.find(keys), index, keepsUnmatched);
  });
  if (probe === undefined) return 0;
  if (Array.isArray(probe)) {
    yield probe;
    return values.length;
  }
  for (;;) {
    // A left record is never split between the two kinds of join. The index needs no page, so it outlasts a spill.
    const end = rights.hasSpilled ? probe.started : values.length;
    if (probe.joined === end) return end;
    yield probe.nextPairs(end);
  }
}

/** The usual join, in which no two right records have the same key, needs no index. */
function pairWithUnique<L, R>(
  lefts: L[],
  ids: Int32Array,
  rights: ValueList<R>,
  keepsUnmatched: boolean,
): Pair<L, R>[] {
  const pairs: Pair<L, R>[] = [];
  let count = 0;
  for (let i = 0; i < ids.length; i++) if (ids[i] !== NOT_FOUND) positions[count++] = ids[i];
  const matches = rights.gather(positions.subarray(0, count));
  for (let i = 0, next = 0; i < ids.length; i++) {
    if (ids[i] !== NOT_FOUND) pairs.push([lefts[i], matches[next++]]);
    else if (keepsUnmatched) pairs.push([lefts[i], undefined]);
  }
  return pairs;
}

/** A batch of left records on its way through the right side's index. */
class Probe<L, R> {
  /** How many left records have had all their pairs. */
  joined = 0;
  readonly #lefts: readonly L[];
  /** Where each left record's matches start and end in the index. */
  readonly #starts: Int32Array;
  readonly #ends: Int32Array;
  readonly #rights: ValueList<R>;
  readonly #keepsUnmatched: boolean;
  /** How many pairs the next left record has had. */
  #paired = 0;

  constructor(lefts: readonly L[], ids: Int32Array, index: ValueIndex<R>, keepsUnmatched: boolean) {
    this.#lefts = lefts;
    this.#starts = new Int32Array(ids.length);
    this.#ends = new Int32Array(ids.length);
    for (let i = 0; i < ids.length; i++) {
      if (ids[i] === NOT_FOUND) continue;
      this.#starts[i] = index.starts[ids[i]];
      this.#ends[i] = index.starts[ids[i] + 1];
    }
    this.#rights = index.values;
    this.#keepsUnmatched = keepsUnmatched;
  }

  /** How many left records have had any pair. */
  get started(): number {
    return this.joined + Math.sign(this.#paired);
  }

  /** A batch of pairs for the left records before `end`. */
  nextPairs(end: number): Pair<L, R>[] {
    const pairs: Pair<L, R>[] = [];
    let count = 0;
    for (; this.joined < end && count < MAX_BATCH_RECORDS; this.joined++, this.#paired = 0) {
      const matchesEnd = this.#ends[this.joined];
      let position = this.#starts[this.joined] + this.#paired;
      if (position === matchesEnd && this.#keepsUnmatched) pairs.push([this.#lefts[this.joined], undefined]);
      for (; position < matchesEnd && count < MAX_BATCH_RECORDS; position++, count++, this.#paired++) {
        owners[count] = this.joined;
        positions[count] = position;
      }
      if (position < matchesEnd) break;
    }
    const rights = this.#rights.gather(positions.subarray(0, count));
    for (let i = 0; i < count; i++) pairs.push([this.#lefts[owners[i]], rights[i]]);
    return pairs;
  }
}
