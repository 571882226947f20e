// @module-tag slow
import { appendFileSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  bytesFor,
  bytesIn,
  ENCRYPTION_KEY,
  eventually,
  expectCode,
  filesIn,
  flip,
  KIB,
  MIB,
  openAudited,
  range,
  startScript,
  tempDir,
} from '../helpers/index.ts';
import { folderAsKilled, foldersAtEveryKill } from '../helpers/kills.ts';
import { watchingFiles } from '../helpers/watched-files.ts';
import { idsFor, idsIn, putAll } from '../store/support.ts';
import { fixture } from './support.ts';

const SEGMENTS = /\.segment$/;
const BLOCK_BYTES = 8 * KIB;
/** Just enough for a checkpoint. */
const IDS = idsFor('block/', 36);
const EDGE_BYTES = 16;

const hasCheckpoint = (path: string) => readFileSync(path).subarray(-EDGE_BYTES).toString('latin1').startsWith('CHKP');
const checkpointStartIn = (path: string) => readFileSync(path).subarray(-EDGE_BYTES).readUInt32LE(4);

/** A closed store whose one segment has a checkpoint. */
async function checkpointed(options = {}) {
  const dir = tempDir();
  await using store = await openAudited({ dir, ...options });
  await putAll(store, IDS, BLOCK_BYTES);
  await store.close();
  const [segment] = filesIn(dir, SEGMENTS);
  expect(hasCheckpoint(segment)).toBe(true);
  return { dir, segment };
}

async function removeAndReplace(store) {
  await store.remove('block/3');
  await store.put('block/20', 'new');
}

/** What a folder has in place of each block that is not as it was first written. */
async function changesIn(dir: string, options = {}) {
  await using store = await openAudited({ dir, ...options });
  const changes = {};
  for (const id of IDS) {
    const value = await store.get(id);
    if (!Buffer.isBuffer(value) || !value.equals(bytesFor(id, BLOCK_BYTES))) changes[id] = value ?? 'missing';
  }
  return changes;
}

const CHANGES = { 'block/3': 'missing', 'block/20': 'new' };

describe.each([
  ['plain', {}],
  ['encrypted', { encryptionKey: ENCRYPTION_KEY }],
])('in a store that is %s, what a checkpoint lists does not come back once removed or replaced', (_, options) => {
  async function changed() {
    const { dir, segment } = await checkpointed(options);
    await using store = await openAudited({ dir, ...options });
    await removeAndReplace(store);
    return { dir, segment, killed: folderAsKilled(dir) };
  }

  test('after closing or kill -9', async () => {
    const { dir, killed } = await changed();
    for (const folder of [dir, killed, dir, killed]) expect(await changesIn(folder, options)).toEqual(CHANGES);
  });

  test('after damage to the newer record', async () => {
    const { dir } = await changed();
    flip(filesIn(dir, SEGMENTS)[1], 25);
    expect(await changesIn(dir, options)).toEqual({ ...CHANGES, 'block/20': 'missing' });
  });

  test.each([
    ['a bit of it is flipped', flip],
    ['it is cut short', truncateSync],
  ])('if %s, which costs no block', async (_, damage) => {
    const { dir, segment } = await changed();
    const [start, end] = [checkpointStartIn(segment), statSync(segment).size];
    // The head, the body, and then every other voucher and the tail.
    const positions = [0, 4, 12, 16, 30, 500].map((at) => start + at).concat(range(12).map((at) => end - 1 - 8 * at));
    for (const position of positions) {
      const copy = folderAsKilled(dir);
      damage(join(copy, basename(segment)), position);
      expect(await changesIn(copy, options), `at ${position - start}`).toEqual(CHANGES);
      await using store = await openAudited({ dir: copy, ...options });
      expect((await store.stats()).disk).toMatchObject({ damagedRecords: 0, missingFiles: 0 });
    }
  });
});

test('a record that a crash cut short is counted by one opening, and not by the checkpoint that follows', async () => {
  const { dir, segment } = await checkpointed();
  const recordsBytes = checkpointStartIn(segment);
  truncateSync(segment, recordsBytes);
  appendFileSync(segment, 'LIVE');
  for (const damagedRecords of [1, 0]) {
    await using store = await openAudited({ dir });
    expect((await store.stats()).disk.damagedRecords).toBe(damagedRecords);
  }
  expect(checkpointStartIn(segment)).toBe(recordsBytes);
});

test('a kill at any point of changing, renewing and writing checkpoints leaves each block old or new', async () => {
  const { dir, segment } = await checkpointed();
  const removed = IDS.filter((_, index) => index % 6 === 0);
  const sizeBytes = statSync(segment).size;
  const folders = await foldersAtEveryKill(dir, async (watching) => {
    await using store = await openAudited({ dir, ...watching });
    for (const id of removed) await store.remove(id);
    await eventually(() => expect(statSync(segment).size).toBeLessThan(sizeBytes));
  });
  let removedCount = 0;
  for (const folder of folders) {
    const missing = Object.keys(await changesIn(folder));
    expect(missing.length).toBeGreaterThanOrEqual(removedCount);
    removedCount = missing.length;
    expect(missing).toEqual(removed.slice(0, removedCount));
  }
  expect(removedCount).toBe(removed.length);
});

test('a copy of an open folder has no block that was removed before the copying began', async () => {
  const { dir, segment } = await checkpointed();
  const store = await openAudited({ dir });
  await removeAndReplace(store);
  const copy = folderAsKilled(dir);
  const before = readFileSync(segment);
  const removedMeanwhile = IDS.filter((_, index) => index % 6 === 0);
  for (const id of removedMeanwhile) await store.remove(id);
  const unrenewed = readFileSync(segment);
  await eventually(() => expect(statSync(segment).size).toBeLessThan(before.length));
  // The copy has the start of the file from one moment, and the rest from a later one.
  for (const after of [unrenewed, readFileSync(segment)]) {
    for (const at of [100 * KIB, checkpointStartIn(segment), checkpointStartIn(segment) + 100, after.length - 40]) {
      const mixed = folderAsKilled(copy);
      writeFileSync(join(mixed, basename(segment)), Buffer.concat([before.subarray(0, at), after.subarray(at)]));
      const changes = await changesIn(mixed);
      for (const id of removedMeanwhile) if (changes[id] === 'missing') delete changes[id];
      expect(changes).toEqual(CHANGES);
    }
  }
});

test('under a full quota checkpoints make way for blocks, and removals still hold', async () => {
  const dir = tempDir();
  const options = { dir, disk: '10MB' };
  const first = await openAudited(options);
  // Long ids make the checkpoints a large part of the folder.
  const ids = idsFor('i'.repeat(1000), 10_000);
  await Promise.all(ids.slice(0, 3000).map((id) => first.put(id, 1)));
  await eventually(() => expect(filesIn(dir, SEGMENTS).filter(hasCheckpoint).length).toBeGreaterThan(5));
  await first.remove(ids[0]);
  let count = 3000;
  await expectCode(async () => {
    for (; ; count++) await first.put(ids[count], 1);
  }, 'ERR_STORE_FULL');
  expect(count).toBeGreaterThan(8500);
  await first.remove(ids[1]);
  await first.close();
  expect(bytesIn(dir)).toBeLessThanOrEqual(10 * MIB);
  expect(await idsIn(await openAudited(options))).toEqual(ids.slice(2, count).sort());
});

test.each([
  ['power cuts, with fsync', true],
  ['kill -9', false],
])('seeded work around checkpoints loses and revives nothing in %s', async (_, cutsPower) => {
  const outcome = await startScript(fixture('checkpoint-crashes.mjs'), { cutsPower, seeds: 12 }).next();
  expect(outcome.faults).toEqual([]);
  expect(outcome.checkpointsMet).toBeGreaterThan(20);
});

test.each(['closed', 'killed'])('opening a store that was %s reads its checkpoints, not its records', async (end) => {
  const dir = tempDir();
  const first = await openAudited({ dir, disk: '16MB' });
  const ids = idsFor('block/', 1000);
  await putAll(first, ids, BLOCK_BYTES);
  await first.remove(ids.shift());
  await eventually(() => expect(filesIn(dir, SEGMENTS).slice(0, -1).every(hasCheckpoint)).toBe(true));
  if (end === 'closed') await first.close();
  let readBytes = 0;
  const watching = watchingFiles({ onRead: (_, bytes) => (readBytes += bytes) });
  const store = await openAudited({ dir: folderAsKilled(dir), disk: '16MB', ...watching });
  // The segment that was still growing has none, and is at most 512 KiB.
  expect(readBytes).toBeLessThan(bytesIn(dir) / 10);
  expect(await idsIn(store)).toEqual(ids.sort());
});

test('a checkpoint counts only once its segment is synced, so that a power cut cannot make it untrue', async () => {
  const hadOneWhenSynced = [];
  await checkpointed(
    watchingFiles({ onSynced: (path) => SEGMENTS.test(path) && hadOneWhenSynced.push(hasCheckpoint(path)) }),
  );
  expect(hadOneWhenSynced).toEqual([false]);
});

describe('damage to a record that opening no longer reads', () => {
  // The first record of the segment: its frame is 20 bytes, and its key starts 29 after that.
  async function damagedAt(position: number) {
    const { dir, segment } = await checkpointed();
    flip(segment, position);
    return openAudited({ dir });
  }

  test.each([
    ['frame', 12],
    ['content', 1000],
  ])('is found in its %s by reads and by verify', async (_, position) => {
    const store = await damagedAt(position);
    await expectCode(store.get(IDS[0]), 'ERR_BLOCK_CORRUPT');
    const again = await damagedAt(position);
    expect(await again.master.verify()).toMatchObject({ damaged: [{ id: IDS[0] }], damagedRecords: 0 });
  });

  test.each([
    ['mark', 5],
    ['description', 50],
  ])('is found in its %s by verify, since only the checkpoint now keeps the block', async (_, position) => {
    const store = await damagedAt(position);
    expect(await store.master.verify()).toMatchObject({ damaged: [], damagedRecords: 1 });
    await putAll(store, [IDS[0]], BLOCK_BYTES);
    expect(await store.master.verify()).toMatchObject({ damaged: [], damagedRecords: 0 });
  });
});
