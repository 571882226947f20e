import { existsSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { unlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { Roots } from '../../src/spark/files/roots.ts';
import { makeExecutor } from './support.ts';

vi.mock('node:fs/promises', async (original) => {
  const real = await original();
  return { ...real, unlink: vi.fn(real.unlink) };
});

test.runIf(process.platform === 'linux')('a folder swapped for a link after its check is not followed', async () => {
  const { root, outside, path, write } = makeExecutor();
  write('rdd_1_1', Buffer.from('to be removed'));
  writeFileSync(join(outside, 'rdd_1_1'), 'private');
  const folder = dirname(path('rdd_1_1'));
  const moved = join(root, 'moved');
  vi.mocked(unlink).mockImplementationOnce((file) => {
    renameSync(folder, moved);
    symlinkSync(outside, folder);
    return unlink(file);
  });
  expect(await (await Roots.resolve([root])).remove(path('rdd_1_1'))).toBe(true);
  expect([outside, moved].map((parent) => existsSync(join(parent, 'rdd_1_1')))).toEqual([true, false]);
});
