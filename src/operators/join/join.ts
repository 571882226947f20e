// The right side is gathered first. If it fits in one table, the left side streams past it and is never stored.
// Otherwise the left side is gathered too, and the two are joined a few buckets at a time.
import { type Key, Tag } from '../../codec/key.ts';
import { yieldIfBusy } from '../../core/async/async.ts';
import { checkChoice, checkFunction } from '../../core/checks.ts';
import type { Feed } from '../../core/records/feed.ts';
import { feedOf, ownRecords, type Records, type Source } from '../../core/records/records.ts';
import { KIB, MIB } from '../../core/units.ts';
import { itself } from '../callbacks.ts';
import { Allowance } from '../engine/allowance.ts';
import { BY_BUCKET, hashRows } from '../engine/bucket-order.ts';
import { byHash, Collection } from '../engine/collection.ts';
import { GROUPED_SIZE_RATIO, KeyGroups } from '../engine/key-groups.ts';
import { checkOperatorOptions, Operation, type OperatorContext, type OperatorOptions } from '../operation.ts';
import { FlatCopyCodec } from '../rows/flat-copy-codec.ts';
import { codecFor, ReferenceCodec } from '../rows/reference-codec.ts';
import { BATCH_RECORDS, CHUNK_BYTES } from '../rows/row-codec.ts';
import { KEY_OFFSET, RowBuffer } from '../rows/rows.ts';
import { KeyTypes } from './key-types.ts';
import { JOIN_TYPES, type JoinType, Matcher, type Pair } from './matcher.ts';
import { joinPartitioned } from './partitioned-join.ts';

const MIN_TABLE_BYTES = 512 * KIB;
const MAX_TABLE_BYTES = 2 ** 31;
const MAX_CACHED_TABLE_BYTES = 8 * MIB;
const TABLE_FRACTION = 3 / 4;

export type { JoinType };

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
export type Joined<L, R, J extends JoinType> = J extends 'full'
  ? [L, R] | [L, undefined] | [undefined, R]
  : [L, J extends 'left' ? R | undefined : R];

/** Every pair of a left and a right record whose keys are equal. It is quickest with the smaller side on the right. */
export function join<L, R, J extends JoinType = 'inner'>(
  context: OperatorContext,
  left: Source<L>,
  right: Source<R>,
  options: JoinOptions<L, R, J>,
): Records<Joined<L, R, J>> {
  checkOperatorOptions('join', options, ['leftKey', 'rightKey', 'type']);
  const [leftTypes, rightTypes] = [new KeyTypes(), new KeyTypes()];
  const leftKey = leftTypes.watch(checkFunction('leftKey', options.leftKey));
  const rightKey = rightTypes.watch(checkFunction('rightKey', options.rightKey));
  const type = options.type === undefined ? 'inner' : checkChoice('type', options.type, JOIN_TYPES);
  const [leftInput, rightInput] = [feedOf(left), feedOf(right)];

  const pairs = Operation.run(context, options, [leftInput, rightInput], async function* (operation) {
    const rightCodec = codecFor(context, right);
    const rights = new Collection(operation, BY_BUCKET);
    await rights.addRecords(rightInput, {
      write(out, record) {
        const valueStart = rightCodec.start(out, rightKey(record));
        const tagAt = out.sizeBytes + KEY_OFFSET;
        if (out.bytes[tagAt] === Tag.NULL) {
          if (type !== 'full') return;
          // No key starts with this tag, so the row is kept and matches nothing.
          out.bytes[tagAt] = Tag.END;
        }
        rightCodec.end(out, valueStart, record);
      },
      hash: hashRows,
    });
    // Every probe of a large table misses the cache, which costs more than gathering a left side that is an array.
    const table = Array.isArray(left) && rights.sizeBytes > MAX_CACHED_TABLE_BYTES ? undefined : await tableOf(rights);
    if (table !== undefined) {
      const leftCodec = leftInput.lifetime === 'kept' ? new ReferenceCodec<L>(context) : new FlatCopyCodec<L>(context);
      const matcher = new Matcher(leftCodec, rightCodec, type);
      yield* joinStreaming(operation, leftInput, leftKey, table, matcher);
      KeyTypes.checkCanMatch(leftTypes, rightTypes);
      yield* matcher.finishTable(table);
      return;
    }
    const rightRuns = await rights.finish();
    const leftCodec = codecFor(context, left);
    const lefts = new Collection(operation, BY_BUCKET);
    await lefts.addRecords(leftInput, byHash(leftCodec, leftKey, itself<L>));
    KeyTypes.checkCanMatch(leftTypes, rightTypes);
    const matcher = new Matcher(leftCodec, rightCodec, type);
    yield* joinPartitioned(operation, await lefts.finish(), rightRuns, matcher);
  });
  return ownRecords(pairs) as Records<Joined<L, R, J>>;
}

/** A table of all the rows, or `undefined` if there is no room for one. */
async function tableOf(collection: Collection): Promise<KeyGroups | undefined> {
  const { sizeBytes, operation } = collection;
  const allowance = new Allowance(operation, MIN_TABLE_BYTES, TABLE_FRACTION);
  const neededBytes = sizeBytes * GROUPED_SIZE_RATIO;
  if (neededBytes > MAX_TABLE_BYTES || !(await allowance.require(neededBytes))) return undefined;
  const table = new KeyGroups();
  if (collection.isAllStaged) return table.linkHashed(collection.takeStaged());
  const rows = new RowBuffer();
  rows.reserve(sizeBytes);
  for await (const chunk of (await collection.finish()).chunks()) rows.append(chunk, 0, chunk.sizeBytes, chunk.count);
  table.startTable(rows);
  for (let row = 0; row < sizeBytes; await yieldIfBusy())
    row = table.addToTable(row, Math.min(row + CHUNK_BYTES, sizeBytes));
  return table;
}

async function* joinStreaming<L, R>(
  operation: Operation,
  input: Feed<L>,
  key: (record: L) => Key,
  table: KeyGroups,
  matcher: Matcher<L, R>,
): AsyncGenerator<Pair<L, R>[]> {
  const codec = matcher.leftCodec;
  const rows = RowBuffer.acquire();
  const add = (record: L) => {
    codec.write(rows, key(record), record);
    return rows.count >= BATCH_RECORDS || rows.sizeBytes >= CHUNK_BYTES;
  };
  for await (const _ of operation.drive(input, add)) {
    hashRows(rows, 0);
    yield* matcher.pairs(rows, table);
    rows.clear();
    codec.forget();
  }
  rows.recycle();
}
