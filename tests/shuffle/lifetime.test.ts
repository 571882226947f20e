import { expect, test, vi } from 'vitest';
import { DAY_MS } from '../../src/core/units.ts';
import { attach, MemoryConsumer } from '../../src/index.ts';
import { atEnd, auditIdle, eventually, MIB, openAudited, range, tempDir } from '../helpers/index.ts';
import { asText, BY_FIRST, pairsFor, readAsText, shuffled } from './support.ts';

const coded = (code, details = {}) => expect.objectContaining({ code, ...details });
const blocksOf = (store) => store.list({ kind: 'shuffle' }).toArray();

test('of attempts that race, exactly one whole output is visible', async () => {
  const store = await openAudited();
  const shuffle = await store.createShuffle({ maps: 1, partitions: 4 });
  const attempts = range(4).map((attempt) => pairsFor(attempt, 10_000));
  const written = await Promise.all(attempts.map((pairs) => store.writeShuffle(shuffle, 0, pairs, BY_FIRST)));
  expect(written.filter(Boolean)).toHaveLength(1);
  expect(await store.writeShuffle(shuffle, 0, [['late', 0]], BY_FIRST)).toBe(false);
  expect(await readAsText(store, shuffle)).toBe(asText(attempts[written.indexOf(true)]));
});

test('a map that fails or is aborted leaves nothing, and is named as missing', async () => {
  const store = await openAudited({ memory: '1MB' });
  const shuffle = await store.createShuffle({ maps: 4, partitions: 1 });
  await store.writeShuffle(shuffle, 1, pairsFor(1, 10), BY_FIRST);
  const controller = new AbortController();
  async function* endingIn(end) {
    yield* pairsFor(0, 20_000);
    await end();
  }
  const failing = endingIn(() => Promise.reject(new Error('the source broke')));
  await expect(store.writeShuffle(shuffle, 0, failing, BY_FIRST)).rejects.toThrow('the source broke');
  const stalling = endingIn(() => new Promise(() => controller.abort(new Error('enough'))));
  const options = { ...BY_FIRST, signal: controller.signal };
  await expect(store.writeShuffle(shuffle, 2, stalling, options)).rejects.toThrow('enough');
  await expect(store.writeShuffle(shuffle, 3, [[undefined, 1]], BY_FIRST)).rejects.toEqual(
    coded('ERR_UNSUPPORTED_VALUE'),
  );

  expect(await store.missingMaps(shuffle)).toEqual([0, 2, 3]);
  await expect(store.readShuffle(shuffle, 0).toArray()).rejects.toEqual(
    coded('ERR_FETCH_FAILED', { mapIndexes: [0, 2, 3] }),
  );
});

test('a full disk refuses the map, and keeps the others', async () => {
  const store = await openAudited({ disk: '512KB' });
  const shuffle = await store.createShuffle({ maps: 2, partitions: 1, level: 'DISK_ONLY' });
  await store.writeShuffle(shuffle, 0, pairsFor(0, 10), BY_FIRST);
  await expect(store.writeShuffle(shuffle, 1, pairsFor(1, 50_000), BY_FIRST)).rejects.toEqual(coded('ERR_STORE_FULL'));
  expect(await store.missingMaps(shuffle)).toEqual([1]);
});

test.each([{}, { sorted: true }])('a read with %o frees all it holds, however it ends', async (options) => {
  const owner = await openAudited();
  const maps = range(4).map((mapIndex) => pairsFor(mapIndex, 20_000));
  const shuffle = await shuffled([owner], maps, { partitions: 1, level: 'DISK_ONLY' });
  for (const store of [owner, await attach(owner.handle())]) {
    expect(await store.readShuffle(shuffle, 0, options).take(1).toArray()).toHaveLength(1);
    await auditIdle(owner);

    const controller = new AbortController();
    const aborted = store.readShuffle(shuffle, 0, { ...options, signal: controller.signal }).batches();
    await aborted.next();
    expect((await owner.stats()).memory.executionBytes).toBeGreaterThan(0);
    controller.abort(new Error('enough'));
    await auditIdle(owner);
    await expect(aborted.next()).rejects.toThrow('enough');

    await store.task((task) => task.readShuffle(shuffle, 0, options).batches().next());
    await auditIdle(owner);
  }
});

test('many readers at once, each feeding another shuffle, finish under a small budget', async () => {
  const store = await openAudited({ memory: '2MB' });
  const maps = range(4).map((mapIndex) => pairsFor(mapIndex, 12_000));
  const first = await shuffled([store], maps, { partitions: 12 });
  const second = await store.createShuffle({ maps: 12, partitions: 2 });
  await Promise.all(
    range(12).map((i) => store.writeShuffle(second, i, store.readShuffle(first, i, { sorted: true }), BY_FIRST)),
  );
  expect(await readAsText(store, second)).toBe(asText(maps.flat()));
});

test('a reader gives up its bytes in flight to a task that needs the memory, and still reads every pair', async () => {
  const store = await openAudited();
  const maps = range(4).map((mapIndex) => pairsFor(mapIndex, 30_000));
  const shuffle = await shuffled([store], maps, { partitions: 1, level: 'DISK_ONLY' });
  class Greedy extends MemoryConsumer {
    spill() {}
  }
  const pairs = [];
  for await (const batch of store.readShuffle(shuffle, 0, { sorted: true }).batches()) {
    if (pairs.length === 0) {
      const { maxBytes, usedBytes } = (await store.stats()).memory.offHeap;
      expect(usedBytes).toBeGreaterThan(MIB);
      await store.task((task) => new Greedy(task).acquirePage(maxBytes - MIB));
    }
    pairs.push(...batch);
  }
  expect(asText(pairs)).toBe(asText(maps.flat()));
});

test('a removed shuffle is gone for new calls, while a read that has begun finishes', async () => {
  const store = await openAudited({ memory: '1MB' });
  const maps = range(20).map((mapIndex) => pairsFor(mapIndex, 2000));
  const shuffle = await shuffled([store], maps, { partitions: 1 });
  const pairs = [];
  for await (const batch of store.readShuffle(shuffle, 0).batches()) {
    if (pairs.length === 0) {
      expect(await store.removeShuffle(shuffle)).toBe(true);
      await expect(store.readShuffle(shuffle, 0).toArray()).rejects.toEqual(coded('ERR_BLOCK_NOT_FOUND'));
      await expect(store.writeShuffle(shuffle, 0, [], BY_FIRST)).rejects.toEqual(coded('ERR_BLOCK_NOT_FOUND'));
    }
    pairs.push(...batch);
  }
  expect(asText(pairs)).toBe(asText(maps.flat()));
  await eventually(async () => expect(await blocksOf(store)).toEqual([]));
  expect(await store.removeShuffle(shuffle)).toBe(false);
});

test('a shuffle expires after its ttl, or else a day after its last use', async () => {
  const store = await openAudited();
  const timed = await shuffled([store], [[['a', 1]]], { partitions: 1, ttl: '1d' });
  const idle = await store.createShuffle({ maps: 1, partitions: 1 });
  vi.useFakeTimers({ toFake: ['Date'] });
  atEnd(() => vi.useRealTimers());
  const wait = (days) => vi.setSystemTime(Date.now() + days * DAY_MS);
  wait(0.9);
  await store.writeShuffle(idle, 0, [['b', 2]], BY_FIRST);
  expect(await readAsText(store, timed)).toBe('a,1');
  wait(0.9);
  expect(await readAsText(store, idle)).toBe('b,2');
  await expect(store.missingMaps(timed)).rejects.toEqual(coded('ERR_BLOCK_NOT_FOUND'));
  wait(1.1);
  await expect(store.missingMaps(idle)).rejects.toEqual(coded('ERR_BLOCK_NOT_FOUND'));
  await eventually(async () => expect(await blocksOf(store)).toEqual([]));
});

test('with a dir, a half-written shuffle is finished after a restart, from its reference as JSON', async () => {
  const dir = tempDir();
  const maps = [pairsFor(0, 5000), pairsFor(1, 5000)];
  const before = await openAudited({ dir });
  const created = await before.createShuffle({ maps: 2, partitions: 3, sample: maps[0].map(BY_FIRST.key) });
  await before.writeShuffle(created, 0, maps[0], BY_FIRST);
  await before.close();
  const after = await openAudited({ dir });
  const shuffle = JSON.parse(JSON.stringify(created));
  expect(await after.missingMaps(shuffle)).toEqual([1]);
  await after.writeShuffle(shuffle, 1, maps[1], BY_FIRST);
  expect(await readAsText(after, shuffle)).toBe(asText(maps.flat()));
});

test('a reference that is malformed, foreign or of another kind is refused, and its other fields are not believed', async () => {
  const [store, other] = [await openAudited(), await openAudited()];
  const shuffle = await store.createShuffle({ maps: 2, partitions: 2 });
  await store.writeShuffle(shuffle, 0, [['a', 1]], BY_FIRST);
  const broadcast = await store.broadcast('kept');
  const foreign = await other.createShuffle({ maps: 1, partitions: 1 });
  const ids = [-1, 1.5, '1', 2 ** 53, undefined, broadcast.id].map((id) => ({ ...shuffle, id }));
  for (const bad of [undefined, null, 'shuffle_1', JSON.stringify(shuffle), {}, broadcast, foreign, ...ids]) {
    await expect(store.missingMaps(bad)).rejects.toEqual(coded('ERR_INVALID_REFERENCE'));
    await expect(store.writeShuffle(bad, 0, [], BY_FIRST)).rejects.toEqual(coded('ERR_INVALID_REFERENCE'));
    await expect(async () => store.readShuffle(bad, 0).toArray()).rejects.toEqual(coded('ERR_INVALID_REFERENCE'));
  }
  expect(await store.removeShuffle({ ...shuffle, id: broadcast.id })).toBe(false);
  expect(await store.readBroadcast(broadcast)).toBe('kept');
  await expect(store.readShuffle({ ...shuffle, maps: 1 }, 0).toArray()).rejects.toEqual(coded('ERR_FETCH_FAILED'));
  await expect(store.readShuffle({ ...shuffle, partitions: 9 }, 2).toArray()).rejects.toEqual(
    coded('ERR_INVALID_OPTION'),
  );
});

test('a bad option or index is refused by name', async () => {
  const store = await openAudited();
  const shuffle = await store.createShuffle({ maps: 2, partitions: 2 });
  const longKeys = range(6).map((i) => String(i).repeat(1_000_000));
  for (const [name, call] of [
    ['options', () => store.createShuffle()],
    ['maps', () => store.createShuffle({ partitions: 1 })],
    ['partitions', () => store.createShuffle({ maps: 1, partitions: 0 })],
    ['limit', () => store.createShuffle({ maps: 3000, partitions: 3000 })],
    ['sample', () => store.createShuffle({ maps: 1, partitions: 6, sample: longKeys })],
    ['sample', () => store.createShuffle({ maps: 1, partitions: 6, sample: 3 })],
    ['mapIndex', () => store.writeShuffle(shuffle, 2, [], BY_FIRST)],
    ['key', () => store.writeShuffle(shuffle, 0, [], {})],
    ['reduce', () => store.writeShuffle(shuffle, 0, [], { ...BY_FIRST, reduce: 1 })],
    ['partition', () => store.readShuffle(shuffle, -1).toArray()],
    ['sort', () => store.readShuffle(shuffle, 0, { sort: true })],
    ['end', () => store.mapOutputSizes(shuffle, { end: 3 })],
  ]) {
    const message = expect.stringContaining(name);
    await expect(async () => call()).rejects.toEqual(coded('ERR_INVALID_OPTION', { message }));
  }
  expect(await blocksOf(store)).toHaveLength(1);
});
