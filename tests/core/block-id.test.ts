import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BlockId, datasetKey, groupOf, idOf, keyOf, kindOf, MAX_ID_BYTES } from '../../src/core/block-id.ts';

const INVALID = expect.objectContaining({ code: 'ERR_INVALID_OPTION' });

test.each([
  [BlockId.rdd(3, 0), 'rdd_3_0', 'rdd', 3],
  [BlockId.broadcast(4), 'broadcast_4', 'broadcast', 0],
  [BlockId.broadcast(4, 0), 'broadcast_4_piece0', 'broadcast', 4],
  [BlockId.shuffle(5), 'shuffle_5', 'shuffle', 0],
  [BlockId.shuffleData(5, 2), 'shuffle_5_2_0.data', 'shuffle', 5],
])("%s has Spark's name, its kind and its group", (id, name, kind, group) => {
  expect([`${id}`, id.kind, groupOf(keyOf(id)), idOf(keyOf(id))]).toEqual([name, kind, group, name]);
  expect(BlockId.parse(name)).toEqual(id);
  expect(keyOf(name)).not.toBe(keyOf(id));
});

test.each(['', 'rdd_1', 'rdd_-1_0', 'rdd_1.5_0', 'rdd_1_0\n', 'broadcast_', 'report'])(
  '%j is no typed name',
  (name) => {
    expect(() => BlockId.parse(name)).toThrow(INVALID);
  },
);

test("a user's id or dataset name comes back as it was, and is never taken for another kind", () => {
  const part = fc.oneof(fc.constantFrom('\0', 'rdd_1_0', 'dataset_', '_', '../'), fc.string({ unit: 'binary' }));
  const property = fc.property(fc.array(part, { maxLength: 4 }), (parts) => {
    const id = parts.join('');
    const describe = (key: string) => [idOf(key), kindOf(key), groupOf(key)];
    expect(describe(keyOf(id))).toEqual([id, 'block', 0]);
    expect(describe(datasetKey(id))).toEqual([id, 'dataset', 0]);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test.each(['a', 'é', '東', '😀'])('an id of %s is limited by its bytes', (character) => {
  const longest = character.repeat(Math.floor(MAX_ID_BYTES / Buffer.byteLength(character)));
  expect(keyOf(longest)).toBe(longest);
  expect(() => keyOf(longest + character)).toThrow(INVALID);
});

test.each([7, undefined, null, { name: 'rdd_1_0' }, 'half \ud83d'])('%j is no id', (id) => {
  expect(() => keyOf(id as string)).toThrow(INVALID);
});
