import assert from 'node:assert/strict';
import { expect } from 'vitest';
import { Records } from '../../src/index.ts';
import { bytesFor, eventually, expectCode, KIB, range } from '../helpers/index.ts';
import { everywhere, withDisk, withoutDisk } from './setups.ts';
import { expectNoRoom, idsIn, pausing, restOf } from './support.ts';

/** Records of 43 KiB that do not compress, one to a batch. Ten make several partitions. */
const rowsFor = (name, count = 10) => range(count).map((i) => bytesFor(`${name}${i}`, 32 * KIB).toString('base64'));
const batchesOf = (rows) => rows.map((row) => [row]);
const sourceOf = (rows) => Records.fromBatches(batchesOf(rows));
const expectPartitions = (store, count) =>
  eventually(async () => expect(await idsIn(store, { kind: 'rdd' })).toHaveLength(count));

everywhere('a dataset is its partitions in order, from wherever it is opened', async ({ store, master, level }) => {
  const rows = rowsFor('rows');
  const { rddId, partitions } = await store.persist('name', sourceOf(rows), { level });
  expect(partitions).toBeGreaterThan(1);
  for (const reader of [store, master]) {
    const dataset = await reader.dataset('name');
    expect(dataset).toMatchObject({ name: 'name', count: rows.length, rddId, partitions });
    assert.deepEqual(await dataset.values().toArray(), rows);
    const parts = await Promise.all(range(partitions).map((index) => dataset.partition(index).toArray()));
    assert.deepEqual(parts.flat(), rows);
    await expectCode(() => dataset.partition(partitions), 'ERR_INVALID_OPTION', 'index');
  }
  expect(await idsIn(store, { kind: 'dataset' })).toEqual(['name']);
  expect(await idsIn(store, { kind: 'rdd' })).toEqual(range(partitions).map((index) => `rdd_${rddId}_${index}`));
  expect(await store.dataset('absent')).toBeUndefined();
});

everywhere('a dataset may be empty', async ({ store, level }) => {
  await store.persist('name', [], { level });
  const dataset = await store.dataset('name');
  expect(dataset).toMatchObject({ count: 0, partitions: 0 });
  expect(await dataset.values().toArray()).toEqual([]);
});

everywhere('a dataset replaces its namesake only once it is complete', async ({ store, level }) => {
  const old = await store.persist('name', ['old'], { level });
  const { source, paused, resume } = pausing(batchesOf(rowsFor('new')));
  const persisting = store.persist('name', Records.fromBatches(source), { level });
  await paused;
  expect(await (await store.dataset('name')).values().toArray()).toEqual(['old']);
  resume();
  const dataset = await persisting;
  expect(dataset.rddId).not.toBe(old.rddId);
  await expectPartitions(store, dataset.partitions);
  await expectCode(old.values().toArray(), 'ERR_BLOCK_NOT_FOUND', 'name');
  expect(await old.unpersist()).toBe(false);
  expect(await store.dataset('name')).toMatchObject({ rddId: dataset.rddId });
});

everywhere('a read that has begun outlasts unpersist', async ({ store, level }) => {
  const rows = rowsFor('rows');
  const dataset = await store.persist('name', sourceOf(rows), { level });
  const reading = dataset.values()[Symbol.asyncIterator]();
  const first = await reading.next();
  expect(await dataset.unpersist()).toBe(true);
  expect(await store.dataset('name')).toBeUndefined();
  assert.deepEqual([first.value, ...(await restOf(reading))], rows);
  await expectPartitions(store, 0);
});

everywhere('a source that fails leaves the older dataset, and no partition', async ({ store, level }) => {
  await store.persist('name', ['old'], { level });
  const { source, paused, fail } = pausing(batchesOf(rowsFor('new')));
  const failure = new Error('the source broke');
  paused.then(() => fail(failure));
  await expect(store.persist('name', Records.fromBatches(source), { level })).rejects.toBe(failure);
  expect(await (await store.dataset('name')).values().toArray()).toEqual(['old']);
  await expectPartitions(store, 1);
});

everywhere(
  'a dataset may be larger than memory, and be made from its namesake',
  async ({ store, level }) => {
    const rows = rowsFor('rows', 90);
    const first = await store.persist('name', sourceOf(rows), { level });
    const second = await store.persist('name', first.values(), { level });
    assert.deepEqual(await second.values().toArray(), rows);
  },
  withDisk,
);

everywhere(
  'without disk, a dataset that does not fit is refused rather than left with holes',
  async ({ store, level }) => {
    await expectNoRoom(store.persist('name', sourceOf(rowsFor('rows', 90)), { level }));
    expect(await store.dataset('name')).toBeUndefined();
    await expectPartitions(store, 0);
  },
  withoutDisk,
);
