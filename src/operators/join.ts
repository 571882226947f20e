// The right side is gathered first. While it is all in memory, left records stream past it: a hash join. Once it has
// spilled, whether while it was gathered or later under pressure, the rest of the left side is gathered too, and the two
// are read side by side in key order: a merge join.
import { type Key, KeyList, Tag } from '../codec/key.ts';
import { BatchBuilder, MAX_BATCH_RECORDS } from '../core/batches.ts';
import { checkChoice, checkFunction } from '../core/checks.ts';
import { Records, type Source } from '../core/records.ts';
import { type Entries, itself, toEntries } from './entries.ts';
import { ExternalCollection } from './external-collection.ts';
import { GroupBuffer, type GroupIndex, valuesAt } from './group-buffer.ts';
import { GroupReader } from './group-reader.ts';
import { NOT_FOUND } from './key-table.ts';
import { checkOperatorOptions, Operation, type OperatorContext, type OperatorOptions } from './operation.ts';
import { type Run, writeRun } from './runs.ts';

/** `'inner'` gives the pairs that match. `'left'` also gives each left record that has no match, with `undefined`. */
export type JoinType = 'inner' | 'left';

/** The options of `join`. */
export interface JoinOptions<L, R, J extends JoinType = 'inner'> extends OperatorOptions {
  /** A left record's key. `null` matches nothing. */
  readonly leftKey: (record: L) => Key;
  /** A right record's key. `null` matches nothing. */
  readonly rightKey: (record: R) => Key;
  /** By default, `'inner'`. */
  readonly type?: J;
}

/** What a join gives. */
export type Joined<L, R, J extends JoinType> = [L, J extends 'left' ? R | undefined : R];

type Pair<L, R> = [L, R | undefined];
type Side<V> = ExternalCollection<V, GroupBuffer<V>>;

const SORTED = { isSorted: true, withKeys: true };

/** Every pair of a left and a right record whose keys are equal. It is quickest with the smaller side on the right. */
export function join<L, R, J extends JoinType = 'inner'>(
  context: OperatorContext,
  left: Source<L>,
  right: Source<R>,
  options: JoinOptions<L, R, J>,
): Records<Joined<L, R, J>> {
  checkOperatorOptions('join', options, ['leftKey', 'rightKey', 'type']);
  const leftKeying = { key: checkFunction('leftKey', options.leftKey), value: itself<L> };
  const rightKeying = { key: checkFunction('rightKey', options.rightKey), value: itself<R> };
  const keepsUnmatched = options.type !== undefined && checkChoice('type', options.type, ['inner', 'left']) === 'left';
  const [leftInput, rightInput] = [Records.from(left), Records.from(right)];
  const [leftBatches, rightBatches] = [leftInput.batches(), rightInput.batches()];

  const pairs = Operation.run(context, options, async function* (operation) {
    const rights: Side<R> = await ExternalCollection.open(operation, () => new GroupBuffer<R>());
    const lefts: Side<L> = await ExternalCollection.open(operation, () => new GroupBuffer<L>());
    for await (const entries of toEntries(operation, rightBatches, rightKeying)) {
      await rights.add(withoutNullKeys(entries));
    }
    let isMergeNeeded = false;
    for await (const entries of toEntries(operation, leftBatches, leftKeying)) {
      const joined = yield* hashJoin(entries, rights, keepsUnmatched);
      if (joined === entries.values.length) continue;
      isMergeNeeded = true;
      await lefts.add(entries, joined);
    }
    if (!isMergeNeeded) return;
    const [leftGroups, rightGroups] = [new GroupReader(lefts.drain(SORTED)), new GroupReader(rights.drain(SORTED))];
    yield* mergeJoin(operation, leftGroups, rightGroups, keepsUnmatched);
  });
  return Records.fromBatches(pairs) as Records<Joined<L, R, J>>;
}

function withoutNullKeys<V>(entries: Entries<V>): Entries<V> {
  const { keys, values } = entries;
  const hasKey = (_value: V, index: number) => keys.bytes[keys.offsets[index]] !== Tag.NULL;
  if (values.every(hasKey)) return entries;
  const kept = KeyList.allocate(keys.count);
  for (let i = 0; i < keys.count; i++) if (hasKey(values[i], i)) kept.append(keys, i);
  return { keys: kept, values: values.filter(hasKey) };
}

/** Joins a batch of left entries for as long as the right side stays in memory, and returns how many that was. */
async function* hashJoin<L, R>(
  { keys, values }: Entries<L>,
  rights: Side<R>,
  keepsUnmatched: boolean,
): AsyncGenerator<Pair<L, R>[], number> {
  const probe = await rights.inMemory(function* (buffer) {
    const index = yield* buffer.index();
    return new Probe(values, buffer.table.find(keys), index, keepsUnmatched);
  });
  if (probe === undefined) return 0;
  while (probe.joined < values.length) {
    // A left record is never split between the two kinds of join. The index needs no page, so it outlasts a spill.
    const end = rights.hasSpilled ? probe.started : values.length;
    if (probe.joined === end) break;
    yield probe.nextPairs(end);
  }
  return probe.joined;
}

// For each pair of a batch, its left record and its place in the index. Probes are synchronous, so all share these.
const owners = new Int32Array(MAX_BATCH_RECORDS);
const positions = new Int32Array(MAX_BATCH_RECORDS);

/** A batch of left records on its way through the right side's index. */
class Probe<L, R> {
  /** How many left records have had all their pairs. */
  joined = 0;
  readonly #lefts: readonly L[];
  /** Where each left record's matches start and end in the index. */
  readonly #starts: Int32Array;
  readonly #ends: Int32Array;
  readonly #index: GroupIndex<R>;
  readonly #keepsUnmatched: boolean;
  /** How many pairs the next left record has had. */
  #paired = 0;

  constructor(lefts: readonly L[], ids: Int32Array, index: GroupIndex<R>, keepsUnmatched: boolean) {
    this.#lefts = lefts;
    this.#starts = new Int32Array(ids.length);
    this.#ends = new Int32Array(ids.length);
    for (let i = 0; i < ids.length; i++) {
      if (ids[i] === NOT_FOUND) continue;
      this.#starts[i] = index.starts[ids[i]];
      this.#ends[i] = index.starts[ids[i] + 1];
    }
    this.#index = index;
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
    const rights = valuesAt(this.#index, positions.subarray(0, count));
    for (let i = 0; i < count; i++) pairs.push([this.#lefts[owners[i]], rights[i]]);
    return pairs;
  }
}

async function* mergeJoin<L, R>(
  operation: Operation,
  lefts: GroupReader<L>,
  rights: GroupReader<R>,
  keepsUnmatched: boolean,
): AsyncGenerator<Pair<L, R>[]> {
  const pairs = new BatchBuilder<Pair<L, R>>();
  function* crossProduct(leftValues: readonly L[], rightValues: readonly (R | undefined)[]) {
    for (const left of leftValues) for (const right of rightValues) if (pairs.add([left, right])) yield pairs.take();
  }

  let hasRight = await rights.nextGroup();
  while (await lefts.nextGroup()) {
    while (hasRight && rights.compare(lefts) < 0) hasRight = await rights.nextGroup();
    const isMatched = hasRight && rights.compare(lefts) === 0;
    if (!isMatched && !keepsUnmatched) continue;
    const matches = isMatched ? await holdGroup(operation, rights) : [undefined];
    for (let values = await lefts.nextValues(); values !== undefined; values = await lefts.nextValues()) {
      if (Array.isArray(matches)) for (const batch of crossProduct(values, matches)) yield batch;
      else for await (const part of matches.read()) yield* crossProduct(values, part.values);
    }
    if (!Array.isArray(matches)) matches.release();
  }
  yield pairs.take();
}

/** The current group in a form that can be read many times: an array or, if it is more than a batch, a run. */
async function holdGroup<V>(operation: Operation, reader: GroupReader<V>): Promise<V[] | Run<V>> {
  const held = new BatchBuilder<V>();
  let isFull = false;
  while (!isFull) {
    const values = await reader.nextValues();
    if (values === undefined) return held.take();
    for (const value of values) isFull = held.add(value) || isFull;
  }
  async function* wholeGroup(): AsyncGenerator<Entries<V>> {
    const keys = KeyList.allocate(0);
    for (let values: V[] | undefined = held.take(); values !== undefined; values = await reader.nextValues()) {
      yield { keys, values };
    }
  }
  return writeRun(operation, wholeGroup());
}
