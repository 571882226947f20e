// The right side is gathered first. While it is all in memory, left records stream past it: a hash join. Once it has
// spilled, whether while it was gathered or later under pressure, the rest of the left side is gathered too, and the two
// are read side by side in key order: a merge join.
import { type Key, KeyList, Tag } from '../codec/key.ts';
import { checkChoice, checkFunction } from '../core/checks.ts';
import { Records, type Source } from '../core/records.ts';
import { type Entries, itself, toEntries } from './entries.ts';
import { ExternalCollection } from './external-collection.ts';
import { GroupBuffer } from './group-buffer.ts';
import { GroupReader } from './group-reader.ts';
import { hashJoin } from './hash-join.ts';
import { mergeJoin } from './merge-join.ts';
import { checkOperatorOptions, Operation, type OperatorContext, type OperatorOptions } from './operation.ts';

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
  const [leftBatches, rightBatches] = [Records.from(left).batches(), Records.from(right).batches()];

  const pairs = Operation.run(context, options, async function* (operation) {
    const rights: Side<R> = await ExternalCollection.open(operation, () => new GroupBuffer<R>());
    for await (const entries of toEntries(operation, rightBatches, rightKeying)) {
      await rights.add(withoutNullKeys(entries));
    }
    // Opened only for a merge: joins that each held one minimum and waited for a second could all wait for each other.
    let lefts: Side<L> | undefined;
    for await (const entries of toEntries(operation, leftBatches, leftKeying)) {
      const joined = yield* hashJoin(entries, rights, keepsUnmatched);
      if (joined === entries.values.length) continue;
      lefts ??= await ExternalCollection.open(operation, () => new GroupBuffer<L>());
      await lefts.add(entries, joined);
    }
    if (lefts === undefined) return;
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
