import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { expect, test } from 'vitest';
import { attach, BlockId } from '../../src/index.ts';
import {
  atEnd,
  bytesFor,
  connectAudited,
  eventually,
  MIB,
  openAudited,
  openCluster,
  range,
  recordsFor,
  startScript,
  tempDir,
} from '../helpers/index.ts';

const BYTES = bytesFor('broadcast', 13 * MIB + 5);
const ROOMY = { memory: '64MB' };
const coded = (code) => expect.objectContaining({ code });
const counter = async (store, name) => (await store.stats())[name];
const holdersOf = async (store, ref) => (await store.master.getLocations(BlockId.broadcast(ref.id, 0))).length;

test('a value comes back as the type that went in, through a reference that has been JSON', async () => {
  const store = await openAudited();
  const values = [undefined, null, 'text', Buffer.alloc(0), Float64Array.of(1, -0), new Map([[1n, new Date(0)]])];
  for (const value of values) {
    const ref = JSON.stringify(await store.broadcast(value));
    expect(ref.length).toBeLessThan(120);
    expect(await store.readBroadcast(JSON.parse(ref))).toEqual(value);
  }
  const records = recordsFor('table', 120_000);
  const read = await store.readBroadcast(await store.broadcast(records));
  expect([read.length, read[0], read.at(-1)]).toEqual([records.length, records[0], records.at(-1)]);
});

test("bytes larger than memory are read whole, as the caller's own, but cannot be pinned", async () => {
  const store = await openAudited({ memory: '2MB' });
  const ref = await store.broadcast(BYTES);
  (await store.readBroadcast(ref)).fill(0);
  expect((await store.readBroadcast(ref)).equals(BYTES)).toBe(true);
  await expect(store.pin(ref)).rejects.toEqual(coded('ERR_OUT_OF_MEMORY'));
});

test('eight nodes that read at once cost the origin one copy, and each then serves it', async () => {
  const [master, origin, ...others] = await openCluster(9, ROOMY);
  const ref = await origin.broadcast(BYTES);
  const reads = await Promise.all([master, ...others].map((node) => node.readBroadcast(ref)));
  expect(reads.map((bytes) => bytes.equals(BYTES))).toEqual(range(8).map(() => true));
  expect(await counter(origin, 'sentBytes')).toBe(BYTES.length);
  expect(await holdersOf(master, ref)).toBe(9);

  await origin.close();
  const blocks = await master.list({ kind: 'broadcast' }).toArray();
  expect(blocks.filter(({ sizeBytes, copies }) => sizeBytes > 0 && copies < 8)).toEqual([]);
  expect((await master.master.verify()).lost).toEqual([]);
  expect((await (await connectAudited(master)).readBroadcast(ref)).equals(BYTES)).toBe(true);
});

test.each([
  ['several pieces', BYTES],
  ['one piece', BYTES.subarray(0, MIB)],
])('threads that pin %s share one copy, which their node fetches once', async (_, bytes) => {
  const [master, node] = await openCluster(2, ROOMY);
  const ref = await master.broadcast(bytes);
  const answers = range(3).map(async () => {
    const worker = new Worker(new URL('fixtures/reader.mjs', import.meta.url), {
      workerData: { handle: node.handle(), ref },
    });
    atEnd(() => worker.terminate());
    return (await once(worker, 'message'))[0];
  });
  const seen = await Promise.all(answers);
  using pin = await node.pin(ref);
  const own = { offset: pin.bytes.byteOffset, digest: createHash('sha1').update(bytes).digest('hex') };
  expect(seen).toEqual([own, own, own]);
  expect(await counter(node, 'receivedBytes')).toBe(bytes.length);
});

test('a broadcast that takes most of memory can be pinned, but not beside another, and a pin outlasts removal', async () => {
  const store = await openAudited({ memory: '20MB' });
  const [first, second] = [await store.broadcast(BYTES), await store.broadcast(BYTES)];
  const pin = await store.pin(second);
  await expect(store.pin(first)).rejects.toEqual(coded('ERR_OUT_OF_MEMORY'));
  await store.removeBroadcast(second);
  expect(pin.bytes.equals(BYTES)).toBe(true);
  pin.release();
  await store.task(async (task) => expect((await task.pin(first)).bytes.equals(BYTES)).toBe(true));
});

test('clients pin within their own budgets, whatever their node has', async () => {
  const dir = tempDir();
  const [node] = await openCluster(1, { dir, memory: '4MB' });
  for (const client of [await connectAudited(node, ROOMY), await connectAudited({ dir }, ROOMY)]) {
    using pin = await client.pin(await client.broadcast(BYTES));
    expect(pin.bytes.equals(BYTES)).toBe(true);
  }
});

test('a value is decoded once for each thread, however often that attaches', async () => {
  const store = await openAudited();
  const ref = await store.broadcast({ table: [1, 2, 3] });
  const readAttached = async () => {
    await using shared = await attach(store.handle());
    return await shared.readBroadcast(ref);
  };
  const aborted = new AbortController();
  const doomed = store.readBroadcast(ref, { signal: aborted.signal }).catch((error) => error);
  const reads = Promise.all([store.readBroadcast(ref), readAttached()]);
  aborted.abort('enough');
  const values = [...(await reads), await readAttached()];
  expect([...new Set(values)]).toEqual([{ table: [1, 2, 3] }]);
  expect(await doomed).toBe('enough');
});

test('decoded values are bounded by the heap pool, the least recently read going first', async () => {
  const store = await openAudited({ memory: '4MB' });
  const refs = await Promise.all(range(3).map((i) => store.broadcast({ text: String(i).repeat(400_000) })));
  const [first, second] = [await store.readBroadcast(refs[0]), await store.readBroadcast(refs[1])];
  await store.readBroadcast(refs[0]);
  await store.readBroadcast(refs[2]);
  expect((await store.readBroadcast(refs[0])) === first).toBe(true);
  expect((await store.readBroadcast(refs[1])) === second).toBe(false);
});

test('a decoded value is let go once its broadcast has been removed elsewhere', async () => {
  const script = startScript(new URL('fixtures/retention.mjs', import.meta.url), null, {
    nodeOptions: ['--expose-gc'],
  });
  expect(await script.next()).toEqual(['kept', null]);
});

test('keepOrigin frees only the copies of readers, and a plain removal frees all', async () => {
  const [master, origin, reader] = await openCluster(3, ROOMY);
  const ref = await origin.broadcast(BYTES);
  for (const node of [master, reader]) (await node.pin(ref)).release();
  expect(await reader.removeBroadcast(ref, { keepOrigin: true })).toBe(true);
  for (const node of [master, reader]) expect((await node.stats()).memory.usedBytes).toBe(0);
  expect((await reader.readBroadcast(ref)).equals(BYTES)).toBe(true);

  expect(await reader.removeBroadcast(ref)).toBe(true);
  await eventually(async () => expect(await master.list({ kind: 'broadcast' }).toArray()).toEqual([]));
  await expect(origin.readBroadcast(ref)).rejects.toEqual(coded('ERR_BLOCK_NOT_FOUND'));
  await expect(origin.pin(ref)).rejects.toEqual(coded('ERR_BLOCK_NOT_FOUND'));
  for (const keepOrigin of [true, false]) expect(await master.removeBroadcast(ref, { keepOrigin })).toBe(false);
});

test('an expired broadcast is not read from the cache, and its pieces go', async () => {
  const store = await openAudited();
  const ref = await store.broadcast({ brief: true }, { ttl: 200 });
  await eventually(() => expect(store.readBroadcast(ref)).rejects.toEqual(coded('ERR_BLOCK_NOT_FOUND')));
  await eventually(async () => expect((await store.stats()).blocks).toBe(0));
});

test('a broadcast that has been read stays readable while the master is away', async () => {
  const [master, origin, reader] = await openCluster(3, ROOMY);
  const ref = await origin.broadcast(BYTES);
  (await reader.pin(ref)).release();
  await master.close();
  expect((await reader.readBroadcast(ref)).equals(BYTES)).toBe(true);
  using pin = await reader.pin(ref);
  expect(pin.bytes.equals(BYTES)).toBe(true);
});

test('with its only holder lost a broadcast is ERR_BLOCK_LOST, and with replicas it is read', async () => {
  const [master, origin] = await openCluster(2);
  const [single, double] = [await origin.broadcast('one'), await origin.broadcast('two', { replicas: 2 })];
  await origin.close();
  expect(await master.readBroadcast(double)).toBe('two');
  await eventually(() => expect(master.readBroadcast(single)).rejects.toEqual(coded('ERR_BLOCK_LOST')));
});

test.each([MIB, BYTES.length])('a damaged piece of %i bytes is never handed out', async (sizeBytes) => {
  const store = await openAudited(ROOMY);
  const ref = await store.broadcast(BYTES.subarray(0, sizeBytes));
  using piece = await store.pin(BlockId.broadcast(ref.id, 0));
  piece.bytes[1000] ^= 1;
  await expect(store.readBroadcast(ref)).rejects.toEqual(coded('ERR_BLOCK_CORRUPT'));
  await expect(store.pin(ref)).rejects.toEqual(coded('ERR_BLOCK_CORRUPT'));
});

test('bad input is refused, and leaves nothing behind', async () => {
  const store = await openAudited({ memory: '8MB', disk: '1MB' });
  await expect(store.broadcast(() => 1)).rejects.toEqual(coded('ERR_UNSUPPORTED_VALUE'));
  await expect(store.broadcast(1, { level: 'DISK_ONLY' })).rejects.toEqual(coded('ERR_INVALID_OPTION'));
  await expect(store.broadcast(BYTES)).rejects.toEqual(coded('ERR_STORE_FULL'));
  await eventually(async () => expect((await store.stats()).blocks).toBe(0));

  const ref = await store.broadcast({ value: true });
  await expect(store.pin(ref)).rejects.toEqual(coded('ERR_BLOCK_TYPE'));
  const shuffle = await store.createShuffle({ maps: 1, partitions: 1 });
  for (const bad of [{}, shuffle, { ...ref, id: shuffle.id }, await (await openAudited()).broadcast(1)]) {
    await expect(store.readBroadcast(bad)).rejects.toEqual(coded('ERR_INVALID_REFERENCE'));
    await expect(store.pin(bad)).rejects.toEqual(coded('ERR_INVALID_REFERENCE'));
  }
});
