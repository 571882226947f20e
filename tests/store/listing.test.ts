import { expect } from 'vitest';
import { range } from '../helpers/index.ts';
import { everywhere } from './setups.ts';
import { idsFor, idsIn, putAll } from './support.ts';

everywhere('has, status, get and remove agree', async ({ store, level }) => {
  const look = () => Promise.all([store.has('id'), store.status('id'), store.get('id')]);
  await store.put('id', null, { level });
  expect(await look()).toEqual([true, expect.objectContaining({ id: 'id' }), null]);
  expect((await Promise.all(range(3).map(() => store.remove('id')))).sort()).toEqual([false, false, true]);
  expect(await look()).toEqual([false, undefined, undefined]);
});

everywhere('list and removeAll take a prefix as plain text', async ({ store, level }) => {
  await putAll(store, ['a', 'a/1', 'a/2', 'a.*', 'ba/1'], 10, { level });
  await store.persist('a/dataset', [1], { level });
  expect(await store.list({ prefix: 'a.' }).toArray()).toEqual([await store.status('a.*')]);
  expect(await idsIn(store, { prefix: 'a/' })).toEqual(['a/1', 'a/2']);
  expect(await idsIn(store, { prefix: 'a/', kind: 'dataset' })).toEqual(['a/dataset']);
  expect(await store.removeAll({ prefix: 'a/' })).toBe(2);
  expect(await store.removeAll({ prefix: 'a/' })).toBe(0);
  expect(await idsIn(store)).toEqual(['a', 'a.*', 'ba/1']);
  expect(await store.dataset('a/dataset')).toBeDefined();
});

everywhere(
  'a long listing names each block once, and ends although its reader adds blocks',
  async ({ store, level }) => {
    const ids = idsFor('', 1100);
    await Promise.all(ids.map((id) => store.put(id, 0, { level })));
    const listed = [];
    for await (const batch of store.list().batches()) {
      listed.push(...batch.map(({ id }) => id));
      expect(listed.length).toBeLessThanOrEqual(ids.length);
      await Promise.all(batch.flatMap(({ id }) => [id, `${id}+`]).map((id) => store.put(id, 1, { level })));
    }
    expect(listed.sort()).toEqual(ids.sort());
  },
  (level) => level.name === 'MEMORY_AND_DISK_SER',
);
