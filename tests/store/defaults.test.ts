// The limits that a store sets itself when it is given none.
import { totalmem } from 'node:os';
import { getHeapStatistics } from 'node:v8';
import { expect, test, vi } from 'vitest';
import { nodeSettingsOf } from '../../src/store/cluster-options.ts';
import { serializersOf, storageOptionsOf } from '../../src/store/options.ts';
import {
  atEnd,
  expectCode,
  MIB,
  mayMount,
  openAudited,
  startScript,
  tempDir,
  withSmallDisk,
} from '../helpers/index.ts';

function limitContainerTo(sizeBytes: number): void {
  const limit = vi.spyOn(process, 'constrainedMemory').mockReturnValue(sizeBytes);
  atEnd(() => limit.mockRestore());
}

test.each([
  ['a container', 64 * MIB, 16 * MIB],
  ['the machine, if Node finds no container', 0, Math.floor(totalmem() / 4)],
  ['the machine, if the container has no limit', 2 ** 64, Math.floor(totalmem() / 4)],
])('memory is a quarter of %s', async (_, containerBytes, maxBytes) => {
  limitContainerTo(containerBytes);
  expect((await (await openAudited({ memory: undefined })).stats()).memory.maxBytes).toBe(maxBytes);
});

test("the heap pool is at most half of V8's limit, and the rest of the budget goes off the heap", async () => {
  const limitBytes = getHeapStatistics().heap_size_limit;
  // Only worked out: this machine may not have room for such a store.
  const { heapBytes, offHeapBytes } = storageOptionsOf({ memory: 4 * limitBytes }, serializersOf({})).memory;
  expect(heapBytes).toBeLessThanOrEqual(limitBytes / 2);
  expect(heapBytes + offHeapBytes).toBe(4 * limitBytes);
  const memory = { offHeap: '8MB', heap: limitBytes / 2 + MIB };
  await expectCode(openAudited({ memory }), 'ERR_INVALID_OPTION', "half of V8's heap limit");
});

test('a call waits 30 s for the master, and the master 30 s for a heartbeat', () => {
  expect(nodeSettingsOf({ listen: '127.0.0.1:0' })).toMatchObject({ timeoutMs: 30_000, heartbeatTimeoutMs: 30_000 });
});

// On a shared file system the free space would change under the test.
test.skipIf(!mayMount())('disk is 90% of the free space', async () => {
  const dir = tempDir();
  const script = startScript(new URL('fixtures/default-quota.mjs', import.meta.url), dir, {
    wrapper: withSmallDisk(dir),
  });
  const { freeBytes, maxBytes } = await script.next();
  expect(maxBytes / freeBytes).toBeCloseTo(0.9, 1);
});
