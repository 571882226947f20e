import { chownSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { filesIn, range, tempDir } from '../helpers/index.ts';
import { bytesFor, open, start } from './support.ts';

const DATA_NAME = `${'0'.repeat(24)}.block`;

test('nothing is created until the first write, and nothing is left after close', async () => {
  const dir = tempDir();
  const owner = await open({ spillDirs: [dir] });
  await owner.disk.writeState({ node: 'n1' });
  expect(readdirSync(dir)).toEqual([]);
  await owner.put('small', 1, 100);
  const run = await owner.stage(bytesFor(1, 100_000));
  expect(filesIn(dir)).toHaveLength(2);
  await owner.disk.close();
  run.release();
  expect(readdirSync(dir)).toEqual([]);
});

test('a store that never spills loads no native module', async () => {
  expect(await start('idle.mjs', { spillDirs: [tempDir()] }).next()).toEqual([]);
});

test('files are spread over the spill directories, passing over one that fails', async () => {
  const [first, second, parent] = range(3).map(tempDir);
  writeFileSync(join(parent, 'file'), '');
  const owner = await open({ spillDirs: [join(parent, 'file', 'below'), first, second] });
  await Promise.all(range(9).map((i) => owner.put(`${i}`, i, 70_000)));
  expect(filesIn(first).length).toBeGreaterThanOrEqual(3);
  expect(filesIn(second).length).toBeGreaterThanOrEqual(3);
  for (const i of range(9)) expect(await owner.check(`${i}`)).toBe(i);
});

test('when every spill directory fails a write is ERR_IO, and works once one is mended', async () => {
  const path = join(tempDir(), 'spill');
  writeFileSync(path, '');
  const owner = await open({ spillDirs: [path] });
  await expect(owner.put('a', 1, 100)).rejects.toMatchObject({ code: 'ERR_IO' });
  expect(owner.disk.stats().usedBytes).toBe(0);
  rmSync(path);
  await owner.put('a', 1, 100);
  expect(await owner.check('a')).toBe(1);
});

test('a scratch folder that something has tidied away is made again', async () => {
  const dir = tempDir();
  const owner = await open({ spillDirs: [dir] });
  await owner.put('a', 1, 100_000);
  rmSync(join(dir, readdirSync(dir)[0]), { recursive: true });
  await owner.put('b', 2, 100_000);
  expect(Object.fromEntries(await owner.checkAll())).toEqual({ a: 'ERR_BLOCK_CORRUPT', b: 2 });
});

test('a process that ends without close leaves nothing', async () => {
  const dir = tempDir();
  const { next, child, closed } = start('hold.mjs', { spillDirs: [dir] });
  expect(await next()).toBe('open');
  expect(filesIn(dir)).toHaveLength(2);
  child.stdin.end();
  expect(await closed).toEqual([0, null]);
  expect(readdirSync(dir)).toEqual([]);
});

test("the next store clears what a crashed one left, and never a live one's", async () => {
  const options = { spillDirs: [tempDir()] };
  const { next, kill } = start('hold.mjs', options);
  expect(await next()).toBe('open');
  const theirs = filesIn(options.spillDirs[0]);
  const live = await open(options);
  expect(filesIn(options.spillDirs[0])).toEqual(theirs);
  await live.put('a', 1, 100_000);
  await kill();
  await open(options);
  expect(readdirSync(options.spillDirs[0])).toHaveLength(1);
  expect(await live.check('a')).toBe(1);
});

test('stores that start together do not take folders from each other', async () => {
  const options = { spillDirs: [tempDir()] };
  const spill = async () => {
    for (const i of range(10)) {
      const owner = await open(options);
      await owner.put('a', i, 70_000);
      expect(await owner.check('a')).toBe(i);
      await owner.disk.close();
    }
  };
  await Promise.all(range(4).map(spill));
});

test("look-alikes are left alone: a link, a folder with other files, another user's", async () => {
  const [dir, target] = range(2).map(tempDir);
  const folder = (name, ...files) => {
    mkdirSync(join(dir, name));
    for (const file of files) writeFileSync(join(dir, name, file), '');
    return join(dir, name);
  };
  writeFileSync(join(target, DATA_NAME), '');
  symlinkSync(target, join(dir, 'blockyard-scratch-linked'));
  folder('blockyard-scratch-mixed1', DATA_NAME, 'notes.txt');
  folder('blockyard-other', DATA_NAME);
  if (process.geteuid() === 0) chownSync(folder('blockyard-scratch-nobody', DATA_NAME), 65_534, 65_534);
  const before = filesIn(dir, /./);
  folder('blockyard-scratch-orphan', DATA_NAME);
  await open({ spillDirs: [dir] });
  expect(filesIn(dir, /./)).toEqual(before);
  expect(readdirSync(target)).toEqual([DATA_NAME]);
});
