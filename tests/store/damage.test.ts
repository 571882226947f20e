import assert from 'node:assert/strict';
import { cpSync, readFileSync, rmSync, statSync, truncateSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import {
  bytesFor,
  ENCRYPTION_KEY,
  expectBytes,
  expectCode,
  filesIn,
  flip,
  KIB,
  openAudited,
  range,
  recordsFor,
  seeded,
  tempDir,
} from '../helpers/index.ts';
import { buffer, expectAll, idsFor, putAll } from './support.ts';

/** Flips a bit of the stored copy of `content`, or of the record's head that lies `before` it. */
function damage(folder, content, before = 0) {
  const start = content.subarray(0, 32);
  const path = filesIn(folder).find((file) => readFileSync(file).includes(start));
  flip(path, readFileSync(path).indexOf(start) - before);
}

test('a small block that stays on disk is checked at every get, and each counts once', async () => {
  const dir = tempDir();
  const store = await openAudited({ dir });
  await store.put('id', bytesFor('id', 4 * KIB), { level: 'DISK_ONLY' });
  for (const bytes of await store.getMany(range(100).map(() => 'id'))) expectBytes(bytes, bytesFor('id', 4 * KIB));
  expect((await store.stats()).diskHits).toBe(100);
  damage(dir, bytesFor('id', 4 * KIB));
  for (const _ of range(3)) await expectCode(() => store.get('id'), 'ERR_BLOCK_CORRUPT');
  expect(await store.getOrCompute('id', () => 'built again')).toBe('built again');
});

describe.each([KIB, 200 * KIB])('a flipped bit in a block of %i bytes', (sizeBytes) => {
  test.each(['dir', 'spillDirs'])('under %s fails every read of it, and no other', async (option) => {
    const folder = tempDir();
    const store = await openAudited({ memory: '1MB', [option]: option === 'dir' ? folder : [folder] });
    await putAll(store, ['before', 'id', 'after'], sizeBytes);
    await putAll(store, ['evicts them'], 768 * KIB);
    damage(folder, bytesFor('id', sizeBytes));
    for (const read of [() => store.get('id'), () => store.pin('id'), () => buffer(store.stream('id'))]) {
      await expectCode(read, 'ERR_BLOCK_CORRUPT');
    }
    await expectAll(store, ['before', 'after'], sizeBytes);
    expect(await Promise.all(range(3).map((index) => store.getOrCompute('id', () => index)))).toEqual([0, 0, 0]);
    expect(await store.get('id')).toBe(0);
  });
});

test('damage in the middle of a dataset is an error, never a short read', async () => {
  const dir = tempDir();
  const store = await openAudited({ dir });
  const dataset = await store.persist('name', recordsFor('name', 30_000), { level: 'DISK_ONLY' });
  const [path] = filesIn(dir, /\.block$/);
  flip(path, statSync(path).size >> 1);
  await expectCode(dataset.values().toArray(), 'ERR_BLOCK_CORRUPT');
});

test('a block whose file is gone or cut short is corrupt, and can be replaced or removed', async () => {
  const dir = tempDir();
  const first = await openAudited({ dir });
  await putAll(first, ['a', 'b'], 200 * KIB);
  await first.close();
  const [gone, cut] = filesIn(dir, /\.block$/);
  rmSync(gone);
  truncateSync(cut, 100 * KIB);
  const store = await openAudited({ dir });
  for (const id of ['a', 'b']) await expectCode(store.get(id), 'ERR_BLOCK_CORRUPT');
  await putAll(store, ['a'], 200 * KIB);
  expect(await store.remove('b')).toBe(true);
  await expectAll(store, ['a'], 200 * KIB);
});

test('a range is read without the rest of the block', async () => {
  const dir = tempDir();
  const bytes = bytesFor('id', 1024 * KIB);
  const first = await openAudited({ dir });
  await first.put('id', bytes);
  await first.close();
  const [path] = filesIn(dir, /\.block$/);
  for (const position of [200 * KIB, 900 * KIB]) flip(path, position);
  const store = await openAudited({ dir });
  for (const start of [0, 500 * KIB, 1000 * KIB]) {
    expectBytes(await buffer(store.stream('id', { start, end: start + 9999 })), bytes.subarray(start, start + 10_000));
  }
  await expectCode(store.get('id'), 'ERR_BLOCK_CORRUPT');
});

test.each([0, 12, 30, 52])('damage %i bytes before a newer content does not bring back the older', async (before) => {
  const dir = tempDir();
  const first = await openAudited({ dir });
  await putAll(first, ['ballast'], 60 * KIB);
  await first.put('id', bytesFor('old', KIB));
  await first.put('id', bytesFor('new', KIB));
  await first.close();
  damage(dir, bytesFor('new', KIB), before);
  const store = await openAudited({ dir });
  expect(await store.get('id').catch(({ code }) => code)).toBeOneOf([undefined, 'ERR_BLOCK_CORRUPT']);
});

test.each([
  ['plain', {}],
  ['sealed', { encryptionKey: ENCRYPTION_KEY, compression: 'lz4' }],
])('%s: a flip or a cut anywhere gives no wrong byte, and no removed block', async (_, options) => {
  const pristine = tempDir();
  const first = await openAudited({ dir: pristine, ...options });
  const ids = idsFor('id', 12);
  const contentOf = (id) => bytesFor(id, ids.indexOf(id) < 2 ? 70 * KIB : 100);
  for (const id of [...ids, 'removed']) await first.put(id, `old ${id}`);
  for (const id of ids) await first.put(id, contentOf(id));
  await first.remove('removed');
  await first.close();

  const random = seeded(7);
  for (const round of range(24)) {
    const dir = tempDir();
    cpSync(pristine, dir, { recursive: true });
    const files = filesIn(dir, round % 4 === 3 ? /\.block$|manifest|sequence/ : /\.segment$/);
    const path = files[random(files.length)];
    const position = random(statSync(path).size);
    const isCut = round % 3 === 0;
    if (isCut) truncateSync(path, position);
    else flip(path, position, 1 << random(8));

    const store = await openAudited({ dir, ...options });
    store.on('error', ({ code }) => expect(code).toBe('ERR_BLOCK_CORRUPT'));
    let lost = 0;
    for (const id of ids) {
      const read = await store.get(id).catch((error) => assert.equal(error.code, 'ERR_BLOCK_CORRUPT'));
      if (read === undefined) lost++;
      else expectBytes(read, contentOf(id));
    }
    expect(await store.has('removed')).toBe(false);
    if (!isCut) expect(lost, `lost to one flip in round ${round}`).toBeLessThanOrEqual(1);
    // The quota goes on counting a block file at its recorded length, until the block is removed.
    await store.removeAll({ prefix: '' });
  }
});
