import { spawnSync } from 'node:child_process';
import { tmpdir } from 'node:os';
import { expect, test } from 'vitest';
import { start, tempDir } from './helpers.ts';

/** Runs a command with a small file system on `path`, which only that command can see. */
const withSmallDisk = (path) => [
  'unshare',
  '-rm',
  'sh',
  '-c',
  'mount -t tmpfs -o size=4m none "$0" && exec "$@"',
  path,
];

const [command, ...args] = withSmallDisk(tmpdir());
const mayMount = spawnSync(command, [...args, 'true']).status === 0;

test.skipIf(!mayMount).each([
  ['a write is refused, changes nothing, and works once there is room', 'refusal'],
  ['reopening, removal, compaction and the state work without a free byte', 'removal'],
  ['evictable blocks make way, and no others', 'eviction'],
  ['the default quota leaves a tenth, and grows when space appears', 'defaultQuota'],
  ['spills go to the directory that has room', 'spillDirs'],
])('on a full file system: %s', async (_, scenario) => {
  const small = tempDir();
  const { next } = start('full-disk.mjs', { scenario, small, roomy: tempDir() }, withSmallDisk(small));
  expect(await next()).toBe('done');
});
