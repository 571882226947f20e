import { expect } from 'vitest';
import { eventually, expectCode, KIB } from '../helpers/index.ts';
import { everywhere } from './setups.ts';
import { buffer, HOUR_MS, idsIn, putAll, skipAhead } from './support.ts';

everywhere('a block is gone for every call once its ttl has passed, and is then freed', async (setup) => {
  const { store, master, level } = setup;
  const removals = [];
  master.on('blockRemoved', ({ id, cause }) => removals.push(`${id} ${cause}`));
  const before = Date.now();
  await putAll(store, ['id'], 100 * KIB, { level, ttl: '1h' });
  const { expiresAt } = await store.status('id');
  expect(expiresAt).toBeGreaterThanOrEqual(before + HOUR_MS);
  expect(expiresAt).toBeLessThanOrEqual(Date.now() + HOUR_MS);
  await store.persist('dataset', [1], { level, ttl: '1h' });
  await store.putValues('later', [1], { level, ttl: '3h' });
  for (const id of ['renewed', 'ifAbsent', 'computed']) await store.put(id, 'old', { level, ttl: '1h' });
  await store.put('renewed', 'for good', { level });
  const pin = await store.pin('id');

  skipAhead(2 * HOUR_MS);
  expect(await idsIn(store)).toEqual(['later', 'renewed']);
  const looks = [store.get('id'), store.status('id'), store.pin('id'), store.dataset('dataset'), store.has('id')];
  expect(await Promise.all(looks)).toEqual([undefined, undefined, undefined, undefined, false]);
  await expectCode(buffer(store.stream('id')), 'ERR_BLOCK_NOT_FOUND');
  expect(await store.put('ifAbsent', 'new', { level, ifAbsent: true })).toMatchObject({ written: true });
  expect(await store.getOrCompute('computed', () => 'new', { level })).toBe('new');
  expect(pin.bytes).toHaveLength(100 * KIB);
  pin.release();

  await eventually(async () => expect((await master.stats()).blocks).toBe(4));
  expect(removals).toEqual(expect.arrayContaining(['id expired', 'dataset expired', 'computed expired']));
  expect(await idsIn(store)).toEqual(['computed', 'ifAbsent', 'later', 'renewed']);
});
