import { expect } from 'vitest';
import { eventually, KIB } from '../helpers/index.ts';
import { everywhere, withoutDisk } from './setups.ts';
import { idsFor, idsIn, putAll } from './support.ts';

everywhere('a listener hears of each write and removal, from any node', async ({ store, master, level }) => {
  const [updates, removals] = [new Set(), []];
  store.on('blockUpdated', ({ writeId }) => updates.add(writeId));
  store.on('blockRemoved', (event) => removals.push(event));
  const first = await store.put('id', 1, { level });
  const second = await master.put('id', 2, { level });
  await store.put('id', 3, { level, ifAbsent: true });
  await store.remove('absent');
  await store.remove('id');
  await eventually(() => expect(removals).toHaveLength(2));
  expect(removals).toEqual(['replaced', 'removed'].map((cause) => ({ id: 'id', kind: 'block', cause })));
  expect([...updates]).toEqual([first.writeId, second.writeId]);
});

everywhere('a listener may use the store, and hears nothing after off', async ({ store, level }) => {
  const [seen, removed] = [[], []];
  const look = async ({ id }) => seen.push([id, await store.has(id)]);
  store.on('blockRemoved', look).on('blockRemoved', ({ id }) => removed.push(id));
  await putAll(store, ['first', 'second'], 10, { level });
  await store.remove('first');
  await eventually(() => expect(seen).toHaveLength(1));
  store.off('blockRemoved', look);
  await store.remove('second');
  await eventually(() => expect(removed).toEqual(['first', 'second']));
  expect(seen).toEqual([['first', false]]);
});

everywhere(
  'no block is dropped without an event',
  async ({ store, level }) => {
    const evicted = [];
    store.on('blockRemoved', ({ id, cause }) => cause === 'evicted' && evicted.push(id));
    const ids = idsFor('id', 16);
    await putAll(store, ids, 300 * KIB, { level });
    await eventually(async () => expect([...evicted, ...(await idsIn(store))].sort()).toEqual(ids.sort()));
    expect(evicted).not.toEqual([]);
  },
  withoutDisk,
);
