import { deepStrictEqual } from 'node:assert';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BlockId } from '../../src/index.ts';
import { bytesFor, openAudited, range } from '../helpers/index.ts';
import { anyKey, expectSame, plainCompare, plainGroups } from '../operators/support.ts';
import { asText, BY_FIRST, concat, pairsFor, readAsText, readPartitions, shuffled } from './support.ts';

const byKey = (pairs) => pairs.toSorted(([a], [b]) => plainCompare(a, b));

function plainFold(pairs) {
  const folded = [];
  for (const [key, value] of byKey(pairs)) {
    const last = folded.at(-1);
    if (last && plainCompare(last[0], key) === 0) last[1] = concat(last[1], value);
    else folded.push([key, value]);
  }
  return folded;
}

function expectPairs(actual, expected) {
  expect(actual.map(([, value]) => value)).toEqual(expected.map(([, value]) => value));
  expect(actual.filter(([key], i) => plainCompare(key, expected[i][0]) !== 0)).toEqual([]);
}

test('any keys, maps and partitions give what sorting and folding in memory give', async () => {
  const store = await openAudited();
  const plan = fc.record({
    keys: fc.array(anyKey, { minLength: 1, maxLength: 12 }),
    picks: fc.array(fc.array(fc.nat(), { maxLength: 30 }), { maxLength: 5 }),
    partitions: fc.integer({ min: 1, max: 9 }),
    sample: fc.option(fc.array(anyKey, { maxLength: 20 }), { nil: undefined }),
    combines: fc.boolean(),
  });
  const property = fc.asyncProperty(plan, async ({ keys, picks, partitions, sample, combines }) => {
    const maps = picks.map((map, m) => map.map((pick, i) => [keys[pick % keys.length], `${m}.${i}`]));
    const options = { partitions, sample: sample?.concat(keys.slice(0, 3)) };
    const shuffle = await shuffled([store], maps, options, { reduce: combines ? concat : undefined });
    const written = combines ? maps.flatMap(plainFold) : maps.flat();

    const sorted = await readPartitions(store, shuffle, { sorted: true });
    for (const partition of sorted) expectPairs(partition, byKey(partition));
    expectPairs(sample ? sorted.flat() : byKey(sorted.flat()), byKey(written));
    expectPairs(byKey((await readPartitions(store, shuffle)).flat()), byKey(written));
    expectPairs(byKey((await readPartitions(store, shuffle, { reduce: concat })).flat()), plainFold(maps.flat()));
    await store.removeShuffle(shuffle);
  });
  await fc.assert(property, { seed: 5, numRuns: 100 });
});

test.each([
  ['hash', undefined],
  ['range', range(50_000).map((i) => `key-${i}`)],
])('2,000 %s partitions each get their share', async (_, sample) => {
  const store = await openAudited();
  const maps = [pairsFor(0, 20_000, 50_000), [], pairsFor(1, 20_000, 50_000)];
  const partitions = await readPartitions(store, await shuffled([store], maps, { partitions: 2000, sample }));
  expect(asText(partitions.flat())).toBe(asText(maps.flat()));
  expect(Math.max(...partitions.map(({ length }) => length))).toBeLessThan(60);
});

test.each([
  ['in memory', '64MB', { partitions: 3 }],
  ['in several runs', '1MB', { partitions: 3, sample: range(50).map((i) => `key-${i}`) }],
  ['through spills', '1MB', { partitions: 600 }],
])('Buffers of any length, among other values, keep their content and order: %s', async (_, memory, options) => {
  const store = await openAudited({ memory });
  const others = [0, null, 'text', new Uint8Array([1, 2]), Buffer.alloc(0)];
  const valueFor = (i) => (i % 7 === 6 ? others[i % others.length] : Buffer.alloc((i * 31 + 1) % 300, `${i}.`));
  const pairs = pairsFor(0, 12_000, 50).map(([key], i) => [key, valueFor(i)]);
  const partitions = await readPartitions(store, await shuffled([store], [pairs], options), { sorted: true });
  deepStrictEqual(byKey(partitions.flat()), byKey(pairs));
});

test('one hot key takes one range partition, and the rest are shared evenly', async () => {
  const store = await openAudited();
  const pairs = range(10_000).map((i) => [i % 10 === 0 ? i : -1, i]);
  const shuffle = await shuffled([store], [pairs], { partitions: 5, sample: pairs.map(([key]) => key) });
  expect((await readPartitions(store, shuffle)).map(({ length }) => length)).toEqual([9000, 250, 250, 250, 250]);
});

test.each([
  ['many keys', 30_000, 3],
  ['one hot key', 1, 3],
  ['too many partitions to keep each spill apart', 30_000, 600],
])('maps that spill keep the order of values, with %s', async (_, keys, partitions) => {
  const store = await openAudited({ memory: '1MB' });
  const maps = range(3).map((mapIndex) => pairsFor(mapIndex, 30_000, keys));
  let spilledBytes = 0;
  const onProgress = (progress) => {
    spilledBytes += progress.spilledBytes;
  };
  const plain = await shuffled([store], maps, { partitions, sample: ['key-2', 'key-5', 'key-7'] }, { onProgress });
  // With few partitions, what does not fit goes straight into the map's output.
  expect(spilledBytes > 0).toBe(partitions > 3);
  const expected = maps.flat().sort(([a], [b]) => (a < b ? -1 : Number(a > b)));
  expectSame((await readPartitions(store, plain, { sorted: true })).flat(), expected);

  const combined = await shuffled([store], maps, { partitions: 3 }, { reduce: concat });
  const fold = (pairs) =>
    [...plainGroups(pairs, BY_FIRST.key)].map(([key, all]) => [key, all.map(BY_FIRST.value).join()]);
  expect(await readAsText(store, combined)).toBe(asText(maps.flatMap(fold)));
  expect(asText((await readPartitions(store, combined, { reduce: concat })).flat())).toBe(asText(fold(maps.flat())));
});

test('more maps than can be merged at once are folded in map order', async () => {
  const store = await openAudited({ memory: '1MB' });
  const maps = range(300).map((mapIndex) => pairsFor(mapIndex, 20, 7));
  const shuffle = await shuffled([store], maps, { partitions: 2 });
  expectPairs(byKey((await readPartitions(store, shuffle, { reduce: concat })).flat()), plainFold(maps.flat()));
});

test.each([{}, { compression: 'lz4' }])(
  'values larger than the bytes in flight come back whole, with %o',
  async (options) => {
    const store = await openAudited({ memory: '4MB', ...options });
    const maps = range(3).map((m) => range(4).map((i) => [4 * m + i, bytesFor(`${m}.${i}`, 300_000 * i)]));
    const [pairs] = await readPartitions(store, await shuffled([store], maps, { partitions: 1 }), { sorted: true });
    expect(pairs.map(([key, value]) => value.equals(maps.flat()[key][1]))).toEqual(range(12).map(() => true));
  },
);

test('sizes are exact for any range of partitions', async () => {
  const store = await openAudited();
  const shuffle = await store.createShuffle({ maps: 3, partitions: 3, sample: [0, 1, 2] });
  await store.writeShuffle(shuffle, 0, [0, 0, 2], { key: (n) => n });
  await store.writeShuffle(shuffle, 2, [], { key: (n) => n });
  const { sizeBytes } = await store.status(BlockId.shuffleData(shuffle.id, 0));
  expect(await store.mapOutputSizes(shuffle)).toEqual([sizeBytes, undefined, 0]);
  expect(await store.mapOutputSizes(shuffle, { start: 1, end: 2 })).toEqual([0, undefined, 0]);
  const [[head], [tail]] = await Promise.all(
    [{ end: 1 }, { start: 1 }].map((part) => store.mapOutputSizes(shuffle, part)),
  );
  expect(head).toBeGreaterThan(tail);
  expect(head + tail).toBe(sizeBytes);
});

test('the hash that places keys is the same in every release', async () => {
  const store = await openAudited();
  const pairs = ['a', 'b', 1, 1n, null, ['a', 1], new Date(0)].map((key, i) => [key, i]);
  const partitions = await readPartitions(store, await shuffled([store], [pairs], { partitions: 5 }));
  expect(partitions.map((partition) => partition.map(BY_FIRST.value).sort())).toEqual([
    [6],
    [4, 5],
    [1],
    [],
    [0, 2, 3],
  ]);
});

test.each([{}, { sample: [3, 6] }])(
  'maps that meet objects of different shapes agree on them, with %o',
  async (options) => {
    const store = await openAudited();
    const shapes = [(n) => ({ a: n }), (n) => ({ b: n, inner: { a: n } }), (n) => ({ c: [n] })];
    const maps = range(4).map((m) => range(m === 3 ? 1 : 900).map((i) => [i % 9, shapes[(m + i) % 3](i)]));
    const shuffle = await shuffled([store], maps, { partitions: 3, ...options });
    deepStrictEqual(byKey((await readPartitions(store, shuffle, { sorted: true })).flat()), byKey(maps.flat()));
    const lasts = range(9).map((key) => maps.flat().findLast(([other]) => other === key));
    deepStrictEqual(byKey((await readPartitions(store, shuffle, { reduce: (_, later) => later })).flat()), lasts);
  },
);

test('the index of many partitions is in the block, and the master keeps little', async () => {
  const store = await openAudited();
  const shuffle = await shuffled([store], [pairsFor(0, 20_000, 1e6)], { partitions: 5000 });
  const [{ note }] = (await store.context.blocks.directory.groupIndex(shuffle.id)).members;
  expect(JSON.stringify(note).length).toBeLessThan(100);
  const [[all], [head], [tail]] = await Promise.all(
    [{}, { end: 1234 }, { start: 1234 }].map((part) => store.mapOutputSizes(shuffle, part)),
  );
  expect([head > 0, head + tail]).toEqual([true, all]);
});

test('a map keeps the results of a fold whose shapes first appear in the middle of its output', async () => {
  const store = await openAudited();
  const pairs = range(24_000).map((i) => [i % 12_000, { first: i }]);
  const reduce = ({ first }) => ({ [`field${first % 2000 === 0 ? first : 0}`]: first });
  const [partition] = await readPartitions(store, await shuffled([store], [pairs], { partitions: 1 }, { reduce }));
  const expected = range(12_000).map((key) => [key, reduce({ first: key })]);
  expectSame(byKey(partition), expected);
});

test('a map that folds keeps each key in its partition, around a key too frequent for a table', async () => {
  const store = await openAudited({ memory: '1MB' });
  const pairs = range(12_000).map((i) => [i % 4 === 0 ? -1 : i, i % 4 === 0 ? 'x'.repeat(200) : `${i}`]);
  const reduce = (first) => first;
  const shuffle = await shuffled([store], [pairs], { partitions: 50 }, { reduce });
  const plain = await shuffled([store], [pairs], { partitions: 50 });
  const partitions = await readPartitions(store, shuffle);
  expect(partitions.map(asText)).toEqual((await readPartitions(store, plain, { reduce })).map(asText));
});
