import assert from 'node:assert/strict';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { Records, StorageLevel } from '../../src/index.ts';
import {
  bytesFor,
  ENCRYPTION_KEY,
  eventually,
  expectCode,
  filesIn,
  KIB,
  openAudited,
  range,
  recordsFor,
  snapshot,
  tempDir,
} from '../helpers/index.ts';
import { expectAll, HOUR_MS, idsFor, idsIn, pausing, putAll, skipAhead } from './support.ts';

const LEVELS = Object.values(StorageLevel).filter(({ name, replicas }) => name !== 'NONE' && replicas === 1);
const RECORDS = recordsFor('records', 3000);

test.each([
  ['plain', {}, {}],
  ['compressed, and reopened without', { compression: 'snappy' }, { compression: undefined }],
  [
    'encrypted, with the key as text',
    { encryptionKey: ENCRYPTION_KEY },
    { encryptionKey: ENCRYPTION_KEY.toString('base64') },
  ],
])('%s: exactly the levels with disk survive a restart, with their properties', async (_, before, after) => {
  const dir = tempDir();
  const first = await openAudited({ dir, ...before });
  for (const level of LEVELS) {
    await putAll(first, [`${level.name}/bytes`], 100 * KIB, { level, evictable: true, ttl: '1d' });
    await first.put(`${level.name}/value`, RECORDS[1], { level });
    await first.putValues(`${level.name}/records`, RECORDS, { level });
    await first.persist(level.name, RECORDS, { level });
  }
  const statuses = await first.list().toArray();
  await first.close();

  const store = await openAudited({ dir, ...after });
  const lasting = LEVELS.filter(({ useDisk }) => useDisk).map(({ name }) => name);
  expect(store.id).toBe(first.id);
  expect(await idsIn(store, { kind: 'dataset' })).toEqual(lasting.toSorted());
  for (const status of statuses) {
    expect(await store.status(status.id)).toEqual(
      lasting.includes(status.level) ? { ...status, memoryBytes: 0 } : undefined,
    );
  }
  for (const name of lasting) {
    await expectAll(store, [`${name}/bytes`], 100 * KIB);
    assert.deepEqual(await store.get(`${name}/value`), RECORDS[1]);
    assert.deepEqual(await store.values(`${name}/records`).toArray(), RECORDS);
    assert.deepEqual(await (await store.dataset(name)).values().toArray(), RECORDS);
  }
  expect((await store.put('next', 1)).writeId).toBeGreaterThan(Math.max(...statuses.map(({ writeId }) => writeId)));
});

test('the id of a dataset is not used again, even after its removal and a restart', async () => {
  const dir = tempDir();
  const first = await openAudited({ dir });
  const old = await first.persist('name', [1]);
  await old.unpersist();
  await first.close();
  expect((await (await openAudited({ dir })).persist('name', [1])).rddId).toBeGreaterThan(old.rddId);
});

test('a ttl runs on while the store is closed', async () => {
  const dir = tempDir();
  const first = await openAudited({ dir });
  await putAll(first, ['id'], 100 * KIB, { ttl: '1h' });
  await first.persist('name', RECORDS, { ttl: '1h' });
  await first.close();
  skipAhead(2 * HOUR_MS);
  const store = await openAudited({ dir });
  expect([await store.get('id'), await store.dataset('name')]).toEqual([undefined, undefined]);
  await eventually(async () => expect((await store.stats()).blocks).toBe(0));
});

test('closing keeps exactly the puts that it acknowledged, and no unfinished write', async () => {
  const dir = tempDir();
  const first = await openAudited({ dir });
  const [bytes, rows] = [pausing([bytesFor('', 300 * KIB)]), pausing(range(9).map(() => [bytesFor('', 300 * KIB)]))];
  const unfinished = [first.putStream('stream', bytes.source), first.persist('name', Records.fromBatches(rows.source))];
  await Promise.all([bytes.paused, rows.paused]);
  const ids = idsFor('id', 20);
  const puts = ids.map((id, index) => first.put(id, bytesFor(id, index % 2 ? 100 * KIB : KIB)));
  const settled = Promise.allSettled([...puts, ...unfinished]);
  await first.close();
  const outcomes = await settled;
  const acknowledged = ids.filter((_, index) => outcomes[index].status === 'fulfilled');
  expect(acknowledged.length).toBeGreaterThanOrEqual(ids.length / 2);
  const store = await openAudited({ dir });
  expect(await idsIn(store)).toEqual(acknowledged.sort());
  expect((await store.stats()).blocks).toBe(acknowledged.length);
});

test('reopening under smaller limits drops nothing that is not evictable', async () => {
  const dir = tempDir();
  const first = await openAudited({ dir, memory: '16MB' });
  const [small, large] = [idsFor('small', 100), idsFor('large', 6)];
  await putAll(first, small, 10 * KIB);
  await putAll(first, large, 900 * KIB);
  await putAll(first, idsFor('cached', 5), 100 * KIB, { evictable: true });
  await first.close();

  const store = await openAudited({ dir, memory: '1MB', disk: '2MB' });
  await expectCode(store.put('new', 1), 'ERR_STORE_FULL', 'disk');
  await expectAll(store, small, 10 * KIB);
  await expectAll(store, large, 900 * KIB);
  await store.removeAll({ prefix: 'large' });
  await putAll(store, ['new'], 100 * KIB);
  await expectAll(store, small, 10 * KIB);
});

test('with encryptionKey, no id and no content reaches the disk readable', async () => {
  const isReadable = async (options) => {
    const spillDirs = [tempDir()];
    const store = await openAudited({ memory: '1MB', spillDirs, ...options });
    const text = 'confidential';
    await store.put(text, text, { level: 'DISK_ONLY' });
    await store.put('spilled', Buffer.alloc(500 * KIB, text));
    await store.put('evicts it', Buffer.alloc(500 * KIB));
    const sorting = store.sort(range(40_000).map((index) => `${text} ${index}`))[Symbol.asyncIterator]();
    await sorting.next();
    const folders = new Set(
      [options.dir ?? [], spillDirs]
        .flat()
        .flatMap((root) => filesIn(root))
        .map(dirname),
    );
    const files = [...folders].flatMap((folder) => [...snapshot(folder).values()]);
    await sorting.return();
    return files.some((content) => content.includes(text));
  };
  expect(await isReadable({})).toBe(true);
  expect(await isReadable({ encryptionKey: ENCRYPTION_KEY })).toBe(false);
  expect(await isReadable({ encryptionKey: ENCRYPTION_KEY, dir: tempDir() })).toBe(false);
});
