// Entries are what every stage of an operator passes on: values, each with its encoded key.
import { compareKeys, type Key, KeyList } from '../codec/key.ts';
import { type Direction, encodeKey } from '../codec/key-encoder.ts';
import { checkFunction } from '../core/checks.ts';
import type { Operation } from './operation.ts';

/**
 * A batch of at most `MAX_BATCH_RECORDS` entries. `keys` is empty where nobody needs them, and is good only until the
 * next batch is asked for. Each source refills one list, since buffers that come and go make V8 collect the whole heap.
 */
export interface Entries<V> {
  readonly keys: KeyList;
  readonly values: V[];
}

/** How records become entries. */
export interface Keying<T, V> {
  readonly key: (record: T) => Key;
  readonly value: (record: T) => V;
  readonly descending?: Direction;
}

/**
 * Values are encoded only if they spill. This many of the first are checked anyway, so that a program whose values
 * cannot be stored learns it from its first small test.
 */
const CHECKED_VALUES = 1024;

export function itself<T>(record: T): T {
  return record;
}

/** Checks a `key` option that defaults to the record itself. Whether that is a key shows when it is encoded. */
export function optionalKey<T>(key: ((record: T) => Key) | undefined): (record: T) => Key {
  return key === undefined ? (itself as (record: T) => Key) : checkFunction('key', key);
}

/** The entries of a source's records. */
export function toEntries<T, V>(
  operation: Operation,
  source: AsyncGenerator<T[], void>,
  keying: Keying<T, V>,
): AsyncGenerator<Entries<V>> {
  return checkFirstValues(operation, keyBatches(operation.read(source), keying));
}

/** Passes entries on, refusing any of the first whose value could not be spilled. */
export async function* checkFirstValues<V>(
  { context }: Operation,
  source: AsyncIterable<Entries<V>>,
): AsyncGenerator<Entries<V>> {
  let unchecked = CHECKED_VALUES;
  for await (const entries of source) {
    for (let i = 0; i < entries.values.length && unchecked > 0; i++, unchecked--) {
      context.serializers.check(entries.values[i]);
    }
    yield entries;
  }
}

async function* keyBatches<T, V>(source: AsyncIterable<T[]>, keying: Keying<T, V>): AsyncGenerator<Entries<V>> {
  const keys = KeyList.allocate();
  for await (const records of source) {
    for (let from = 0; from < records.length; from += keys.count) {
      yield { keys, values: keyRecords(records, from, keying, keys) };
    }
  }
}

/** Fills `keys` afresh from the records at `from` and on, and returns their values. */
function keyRecords<T, V>(records: T[], from: number, { key, value, descending }: Keying<T, V>, keys: KeyList): V[] {
  const values = new Array<V>(records.length - from);
  keys.clear(values.length);
  for (let i = from; i < records.length && !keys.fillsBatch; i++) {
    values[i - from] = value(records[i]);
    encodeKey(keys, key(records[i]), descending);
  }
  values.length = keys.count;
  return values;
}

/** Folds the values of each stretch of equal keys, in order, and gives what `finish` makes of each key and result. */
export async function* foldEqualKeys<V, R>(
  source: AsyncIterable<Entries<V>>,
  reduce: (result: V, value: V) => V,
  finish: (keys: KeyList, index: number, result: V) => R,
): AsyncGenerator<R[]> {
  let open: { keys: KeyList; index: number; result: V } | undefined;
  for await (const { keys, values } of source) {
    const finished: R[] = [];
    const from = open === undefined ? 1 : 0;
    open ??= { keys, index: 0, result: values[0] };
    for (let i = from; i < values.length; i++) {
      if (compareKeys(open.keys, open.index, keys, i) === 0) {
        open.result = reduce(open.result, values[i]);
        continue;
      }
      finished.push(finish(open.keys, open.index, open.result));
      open.keys = keys;
      open.index = i;
      open.result = values[i];
    }
    open = { keys: open.keys.copyOf(open.index), index: 0, result: open.result };
    yield finished;
  }
  if (open !== undefined) yield [finish(open.keys, open.index, open.result)];
}
