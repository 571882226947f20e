import assert from 'node:assert/strict';
import { cpSync } from 'node:fs';
import { expect, test } from 'vitest';
import { BATCHES, EXPIRING, FOLDERS, RECORDS, VALUES } from '../fixtures/format-1/contents.mjs';
import { openAudited, tempDir } from '../helpers/index.ts';
import { idsIn } from './support.ts';

test.each(Object.entries(FOLDERS))('the %s folder of format 1 opens whole, and takes writes', async (name, options) => {
  const dir = tempDir();
  cpSync(new URL(`../fixtures/format-1/${name}`, import.meta.url), dir, { recursive: true });
  const store = await openAudited({ dir, ...options });
  expect((await store.stats()).disk.damagedRecords).toBe(0);
  expect(await idsIn(store)).toEqual([...Object.keys(VALUES), 'expiring', 'records'].sort());
  for (const [id, value] of Object.entries(VALUES)) assert.deepEqual(await store.get(id), value);
  assert.deepEqual(await store.values('records').toArray(), RECORDS);

  const dataset = await store.dataset('dataset');
  expect(dataset).toMatchObject({ count: BATCHES.flat().length, partitions: BATCHES.length });
  assert.deepEqual(await dataset.values().toArray(), BATCHES.flat());

  const { level, evictable } = EXPIRING;
  expect(await store.status('expiring')).toMatchObject({ level, evictable, expiresAt: expect.any(Number) });
  expect((await store.put('new', 1)).writeId).toBeGreaterThan(dataset.rddId);
});
