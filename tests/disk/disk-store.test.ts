import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, expect, test, vi } from 'vitest';
import { nodeFiles } from '../../src/platform/node/files.ts';
import { Descriptors } from '../../src/storage/tiers/disk/files/descriptors.ts';
import { DiskFile } from '../../src/storage/tiers/disk/files/disk-file.ts';
import { bytesIn, ENCRYPTION_KEY, filesIn, range, seeded, tempDir } from '../helpers/index.ts';
import { audit, bytesFor, open, reopen } from './support.ts';

afterEach(() => vi.restoreAllMocks());

const CLOSED = { code: 'ERR_STORE_CLOSED' };

test('the saves of one tick share one write, and small content is read synchronously', async () => {
  const owner = await open({ dir: tempDir() });
  const writes = vi.spyOn(DiskFile.prototype, 'writeSync');
  const blocks = await Promise.all(range(64).map((i) => owner.put(`${i}`, i, 4096)));
  expect(writes).toHaveBeenCalledTimes(1);
  const target = Buffer.alloc(96);
  expect(owner.disk.read(blocks[7].row, 4000, target)).toBe(undefined);
  expect(target).toEqual(bytesFor(7, 4096).subarray(4000));
});

test('once the disk proves slow, small reads wait for it without blocking', async () => {
  let now = performance.now();
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
  const owner = await open({ dir: tempDir() });
  const block = await owner.put('a', 1, 4096);
  clock.mockImplementation(() => (now += 5));
  const wasAsynchronous = [];
  for (const target of range(6).map(() => Buffer.alloc(4096))) {
    const reading = owner.disk.read(block.row, 0, target);
    wasAsynchronous.push(reading instanceof Promise);
    await reading;
    expect(target).toEqual(bytesFor(1, 4096));
  }
  expect(wasAsynchronous).toEqual([false, false, false, false, true, true]);
});

test('every field of a block comes back', async () => {
  const dir = tempDir();
  let owner = await open({ dir });
  const extras = { expiresAt: 1.8e12, note: range(400_000) };
  const block = owner.create('\0dataset_é😀', Number.MAX_SAFE_INTEGER, 0xffff, 2 ** 40 + 1, extras);
  await owner.disk.save(block.row, undefined, undefined);
  owner = await reopen(owner, { dir });
  const { key, writeId, traits, sizeBytes } = block;
  const found = owner.index.get(key);
  expect(found).toMatchObject({ key, writeId, traits, sizeBytes });
  expect(JSON.stringify(found.extras)).toBe(JSON.stringify(extras));
  expect([owner.disk.hasRecord(found.row), owner.disk.hasBytes(found.row)]).toEqual([true, false]);
});

test('a block that is saved again, even after being freed, has one record through a compaction', async () => {
  const options = { dir: tempDir(), maxBytes: 1_000_000 };
  let owner = await open(options);
  for (const i of range(8)) await owner.put(`${i}`, i, 3000);
  const block = await owner.put('again', 9, 100);
  await owner.disk.erase(block.row);
  owner.disk.free(block.row);
  await owner.disk.save(block.row, undefined, undefined);
  await owner.disk.save(block.row, bytesFor(9, 100), undefined);
  await owner.put('next segment', 11, 30_000);
  await Promise.all(range(7).map((i) => owner.remove(`${i}`)));
  await owner.disk.settle();
  expect(owner.disk.stats().deadBytes).toBe(0);
  expect(await owner.check('again')).toBe(9);
  await owner.remove('again');
  owner = await reopen(owner, options);
  expect([...owner.index.keys()].sort()).toEqual(['7', 'next segment']);
});

test.each([
  ['plain', {}],
  ['compressed and encrypted', { compression: 'lz4', encryptionKey: ENCRYPTION_KEY }],
])('%s: a file written in any pieces from one reused buffer reads back in any ranges', async (_, settings) => {
  const owner = await open({ ...settings, spillDirs: [tempDir()] });
  const random = seeded(5);
  const mixed = Buffer.concat(range(30).map((i) => bytesFor(i, 170_000)));
  const reused = Buffer.alloc(mixed.length);
  for (const size of [0, 1, 65_535, 65_536, 131_072, 4_194_305, mixed.length]) {
    const writer = owner.disk.createFile({ compress: true, temporary: true });
    for (let start = 0; start < size; ) {
      const length = mixed.copy(reused, 0, start, Math.min(size, start + random(2 ** random(24))));
      await writer.write(reused.subarray(0, length));
      start += length;
    }
    const file = await writer.finish();
    writer.abort();
    expect(file.sizeBytes).toBe(size);
    for (const round of range(12)) {
      const start = round === 0 ? 0 : random(size);
      const target = Buffer.alloc(round === 0 ? size : random(size - start + 1));
      await file.read(start, target);
      expect(target.equals(mixed.subarray(start, start + target.length))).toBe(true);
    }
    file.release();
  }
  expect(owner.disk.stats().usedBytes).toBe(0);
});

test('raw content is compressed, and reads back whatever the option is later', async () => {
  const dir = tempDir();
  let owner = await open({ dir, compression: 'lz4' });
  await owner.put('small', 2, 60_000);
  await owner.put('large', 4, 1_000_000);
  expect(bytesIn(dir)).toBeLessThan(50_000);
  for (const compression of [undefined, 'snappy']) {
    owner = await reopen(owner, { dir, compression });
    expect(Object.fromEntries(await owner.checkAll())).toEqual({ small: 2, large: 4 });
  }
});

test('content above 4 GiB survives a reopen, and a range read takes only its chunks', async () => {
  // Stores a run of one byte as that byte, so that the test needs little time and disk.
  const compression = {
    name: 'run',
    compress: (bytes) => bytes.subarray(0, 1),
    decompress: (bytes, sizeBytes) => Buffer.alloc(sizeBytes, bytes[0]),
  };
  const options = { dir: tempDir(), compression };
  let owner = await open(options);
  const piece = Buffer.alloc(2 ** 20);
  const writer = owner.disk.createFile({ compress: true, temporary: false });
  for (const i of range(4100)) await writer.write(piece.fill(i % 251));
  const file = await writer.finish();
  await owner.disk.save(owner.create('huge', 1, 0, file.sizeBytes).row, file, undefined);
  owner = await reopen(owner, options);
  const block = owner.index.get('huge');
  expect(block.sizeBytes).toBe(4100 * 2 ** 20);
  await owner.read(block, 0, 1);
  const reads = vi.spyOn(DiskFile.prototype, 'read');
  const edge = 4098 * 2 ** 20;
  expect([...(await owner.read(block, edge - 1, edge + 1))]).toEqual([4097 % 251, 4098 % 251]);
  const piecesPerChunk = 2;
  expect(reads.mock.calls.flatMap(([targets]) => targets)).toHaveLength(2 * piecesPerChunk);
});

test('a file lives while a record or a reader has it, and no longer', async () => {
  const dir = tempDir();
  const owner = await open({ dir });
  const block = await owner.put('a', 1, 5_000_000);
  owner.disk.free(block.row);
  await owner.disk.settle();
  const [path] = filesIn(dir, /\.block$/);
  await owner.disk.erase(block.row);
  const reading = owner.read(block);
  owner.disk.free(block.row);
  expect((await reading).equals(bytesFor(1, 5_000_000))).toBe(true);
  await audit(owner, dir);
  expect(existsSync(path)).toBe(false);
});

test('abort during a write leaves nothing, and ends the writer', async () => {
  const dir = tempDir();
  const owner = await open({ dir });
  const run = owner.disk.createRun();
  const writing = run.write(bytesFor(1, 9_000_000));
  run.abort();
  await expect(writing).rejects.toMatchObject({ code: 'ERR_INVALID_STATE' });
  await expect(run.finish()).rejects.toMatchObject({ code: 'ERR_INVALID_STATE' });
  await audit(owner, dir);
  expect(filesIn(dir)).toEqual([]);
});

test('close finishes the saves under way, deletes unsaved files, and refuses what comes after', async () => {
  const dir = tempDir();
  const owner = await open({ dir });
  const block = await owner.put('large', 1, 100_000);
  const run = await owner.stage(bytesFor(1, 100_000), true);
  const saving = owner.put('small', 2, 100);
  await owner.disk.close();
  await saving;
  await expect(owner.put('late', 3, 100)).rejects.toMatchObject(CLOSED);
  await expect(owner.read(block)).rejects.toMatchObject(CLOSED);
  await expect(owner.disk.erase(block.row)).rejects.toMatchObject(CLOSED);
  await expect(run.read(0, Buffer.alloc(1))).rejects.toMatchObject(CLOSED);
  await expect(owner.disk.createRun().write(Buffer.alloc(1))).rejects.toMatchObject(CLOSED);
  expect(filesIn(dir, /\.block$/)).toHaveLength(1);
  expect(Object.fromEntries(await (await open({ dir })).checkAll())).toEqual({ large: 1, small: 2 });
});

test('work on one file reuses descriptors, never shares one, and leaves none open', async () => {
  const open = new Set();
  let opened = 0;
  const descriptors = new Descriptors({
    open() {
      const file = { number: opened++, isBusy: false, close: () => open.delete(file) };
      open.add(file);
      return file;
    },
  });
  const work = async (file) => {
    expect([open.has(file), file.isBusy]).toEqual([true, false]);
    file.isBusy = true;
    await nextTurn();
    file.isBusy = false;
  };
  await Promise.all(range(200).map(() => descriptors.lend('segment', work)));
  expect(opened).toBeLessThan(100);
  expect(open.size).toBe(0);
});

test.runIf(process.platform === 'linux')('open files are bounded, however many are in use at once', async () => {
  const countOpen = () => readdirSync('/proc/self/fd').length;
  const dir = tempDir();
  const paths = range(300).map((i) => join(dir, `${i}`));
  for (const path of paths) writeFileSync(path, path);
  const descriptors = new Descriptors(nodeFiles);
  const before = countOpen();
  let most = 0;
  const textOf = (file, bytes = Buffer.alloc(1000)) => bytes.toString('utf8', 0, file.readSync(bytes, 0, 1000, 0));
  const readThrough = async (file) => {
    await nextTurn();
    most = Math.max(most, countOpen());
    return textOf(file);
  };
  for (const path of paths) expect(textOf(descriptors.get(path))).toBe(path);
  expect(await Promise.all(paths.map((path) => descriptors.lend(path, readThrough)))).toEqual(paths);
  expect(most - before).toBeLessThanOrEqual(160);
  descriptors.closeAll();
  expect(countOpen()).toBeLessThanOrEqual(before);
});
