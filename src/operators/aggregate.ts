import type { Key, KeyList } from '../codec/key.ts';
import { decodeKey } from '../codec/key-decoder.ts';
import { checkFunction } from '../core/checks.ts';
import { BlockyardError } from '../core/errors.ts';
import { Records, type Source } from '../core/records.ts';
import { CombineBuffer, DistinctBuffer } from './combine-buffer.ts';
import { checkFirstValues, foldEqualKeys, itself, optionalKey, toEntries } from './entries.ts';
import { ExternalCollection } from './external-collection.ts';
import { checkOperatorOptions, Operation, type OperatorContext, type OperatorOptions } from './operation.ts';

/** The options of `reduceByKey`. */
export interface ReduceByKeyOptions<T, K extends Key, V = T> extends OperatorOptions {
  /** What to group by. */
  readonly key: (record: T) => K;
  /** What to fold. By default, the record itself. */
  readonly value?: (record: T) => V;
  /**
   * Combines an earlier value with a later one. Either may be a result of its own, so it must be associative. It may
   * change `earlier` and return it.
   */
  readonly reduce: (earlier: V, later: V) => NoInfer<V>;
}

/** The options of `distinct`. */
export interface DistinctOptions<T> extends OperatorOptions {
  /** What makes two records the same. By default, the record itself. */
  readonly key?: (record: T) => Key;
}

const BY_KEY = { isSorted: false, withKeys: true };

/** Each key, with its values folded in the order they came. */
export function reduceByKey<T, K extends Key, V = T>(
  context: OperatorContext,
  source: Source<T>,
  options: ReduceByKeyOptions<T, K, V>,
): Records<[K, V]> {
  checkOperatorOptions('reduceByKey', options, ['key', 'value', 'reduce']);
  const key = checkFunction('key', options.key);
  const value = options.value === undefined ? (itself as (record: T) => V) : checkFunction('value', options.value);
  const reduce = checkFunction('reduce', options.reduce);
  const input = Records.from(source).batches();
  const pairs = Operation.run(context, options, async function* (operation) {
    const collection = await ExternalCollection.open(operation, () => new CombineBuffer(reduce));
    await collection.addAll(toEntries(operation, input, { key, value }));
    yield* foldEqualKeys(checkFirstValues(operation, collection.drain(BY_KEY)), reduce, toPair<K, V>);
  });
  return Records.fromBatches(pairs);
}

/** A key and its result. Not every result is encoded, so the work of an async `reduce` is refused here. */
export function toPair<K, V>(keys: KeyList, index: number, value: V): [K, V] {
  if (value instanceof Promise) {
    const message = '"reduce" returned a Promise. Make it synchronous, and do asynchronous work in Records.map.';
    throw new BlockyardError('ERR_UNSUPPORTED_VALUE', message);
  }
  return [decodeKey(keys, index) as K, value];
}

/** The first record of each key. */
export function distinct<T>(context: OperatorContext, source: Source<T>, options: DistinctOptions<T> = {}): Records<T> {
  checkOperatorOptions('distinct', options, ['key']);
  const key = optionalKey(options.key);
  const input = Records.from(source).batches();
  const firsts = Operation.run(context, options, async function* (operation) {
    const collection = await ExternalCollection.open(operation, () => new DistinctBuffer<T>());
    await collection.addAll(toEntries(operation, input, { key, value: itself<T> }));
    yield* foldEqualKeys(collection.drain(BY_KEY), itself, (_keys, _index, record) => record);
  });
  return Records.fromBatches(firsts);
}
