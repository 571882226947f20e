import type { Key } from '../codec/key.ts';
import type { Direction } from '../codec/key-encoder.ts';
import { checkInteger } from '../core/checks.ts';
import { invalidOption } from '../core/errors.ts';
import { Records, type Source } from '../core/records.ts';
import { itself, optionalKey, toEntries } from './entries.ts';
import { ExternalCollection } from './external-collection.ts';
import { checkOperatorOptions, Operation, type OperatorContext, type OperatorOptions } from './operation.ts';
import { SortBuffer } from './sort-buffer.ts';

/** The options of `sort`. */
export interface SortOptions<T> extends OperatorOptions {
  /** What to sort by; an array sorts by each part in turn. By default, the record itself. */
  readonly key?: (record: T) => Key;
  /** Largest first. For array keys, it may be an array with a direction for each part. */
  readonly descending?: boolean | readonly boolean[];
  /** Gives only this many of the first records, and holds little more than twice that. */
  readonly limit?: number;
}

/** The records in the order of their keys. Those with equal keys keep their order. */
export function sort<T>(context: OperatorContext, source: Source<T>, options: SortOptions<T> = {}): Records<T> {
  checkOperatorOptions('sort', options, ['key', 'descending', 'limit']);
  const keying = { key: optionalKey(options.key), value: itself<T>, descending: checkDirection(options.descending) };
  const limit = options.limit === undefined ? undefined : checkInteger('limit', options.limit, 0);
  const input = Records.from(source).batches();
  const batches = Operation.run(context, options, async function* (operation) {
    const collection = await ExternalCollection.open(operation, () => new SortBuffer<T>(limit));
    await collection.addAll(toEntries(operation, input, keying));
    for await (const { values } of collection.drain({ isSorted: true, withKeys: false })) yield values;
  });
  const sorted = Records.fromBatches(batches);
  return limit === undefined ? sorted : sorted.take(limit);
}

function checkDirection(descending: unknown = false): Direction {
  if (typeof descending === 'boolean') return descending;
  const parts: unknown[] = Array.isArray(descending) ? [...descending] : [];
  if (parts.length > 0 && parts.every((part) => typeof part === 'boolean')) return parts;
  throw invalidOption('descending', 'true, false, or an array of those with one for each part of the key', descending);
}
