// One call is held at its most delicate step, while another runs from start to end.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { DiskStore } from '../../src/storage/disk/disk-store.ts';
import {
  atEnd,
  bytesFor,
  connectAudited,
  eventually,
  expectBytes,
  expectCode,
  joinAudited,
  KIB,
  MIB,
  openCluster,
  openMaster,
  range,
  tempDir,
} from '../helpers/index.ts';
import { deferred, pausing, restOf } from '../store/support.ts';
import { freeAddress, holdersOf, inOrder, proxyTo, untilCopies } from './support.ts';

/** A client that reaches the master through a proxy, and whose puts go to `node`, which has the most room. */
async function openProxiedClient() {
  const listen = await freeAddress();
  const proxy = await proxyTo(listen);
  const master = await openMaster({ listen, disk: '20MB' });
  const node = await joinAudited(master, { disk: '200MB' });
  return { proxy, master, node, client: await connectAudited(proxy, { sameHostSocket: false }) };
}

const untilHeldBack = (proxy) => eventually(() => expect(proxy.heldBytes).toBeGreaterThan(0));

test('a stream that began before its node was drained does not commit there', async () => {
  const [master, node] = await openCluster(2);
  await master.put('a', 'old');
  const { source, paused, resume } = pausing([bytesFor('a', 100 * KIB)]);
  const writing = node.putStream('a', source);
  await paused;
  await master.master.drain(node.id);
  resume();
  await expectCode(writing, 'ERR_REPLICATION', 'drain');
  await node.close();
  expect(await master.get('a')).toBe('old');
});

test('a drain moves a block whose commit was still being logged when it began', async () => {
  const [master, node] = await openCluster(2, () => ({ dir: tempDir() }));
  const [reached, gate] = [deferred(), deferred()];
  const { save } = DiskStore.prototype;
  const saves = vi.spyOn(DiskStore.prototype, 'save').mockImplementation(async function (block, content, replaces) {
    // Only an entry of the catalog has no content.
    if (content === undefined) await (reached.resolve() ?? gate.promise);
    return save.call(this, block, content, replaces);
  });
  atEnd(() => saves.mockRestore());
  const writing = node.put('a', 1);
  await reached.promise;
  const draining = master.master.drain(node.id);
  await Promise.race([draining, sleep(200)]);
  gate.resolve();
  await Promise.all([writing, draining]);
  await node.close();
  expect(await master.get('a')).toBe(1);
});

test('a copy that is still on its way to the master when its block is replaced does not bring the old back', async () => {
  const listen = await freeAddress();
  const proxy = await proxyTo(listen);
  const master = await openMaster();
  const node = await joinAudited(master, { listen, advertise: proxy.address, sameHostSocket: false });
  await node.put('a', bytesFor('old', 3 * MIB));
  proxy.cutAfter(100 * KIB);
  const draining = master.master.drain(node.id);
  await untilHeldBack(proxy);
  await master.put('a', 'new');
  proxy.setCut(false);
  await draining;
  expect(await master.get('a')).toBe('new');
});

test('a copy that awaits its commit is kept, although its node reports all that it has meanwhile', async () => {
  const { proxy, node, client } = await openProxiedClient();
  const content = bytesFor('a', 100 * KIB);
  async function* cutBeforeCommit() {
    // Large enough to be staged at once. After that the master hears nothing of it until the commit.
    yield content;
    proxy.setCut(true, ['up']);
  }
  const writing = client.putStream('a', cutBeforeCommit());
  await untilCopies(node, 1);
  await node.master.registerBlockManager();
  proxy.setCut(false);
  await writing;
  expectBytes(await client.get('a'), content);
});

test('a write cannot be committed on a later connection than the one that it began on', async () => {
  const { proxy, master, node, client } = await openProxiedClient();
  await client.put('a', 'old');
  expect(await holdersOf(master, 'a')).toEqual([node.id]);
  const { source, paused, resume } = pausing([bytesFor('a', 100 * KIB)]);
  const writing = client.putStream('a', source);
  await paused;
  proxy.reset();
  await client.has('a');
  resume();
  await expectCode(writing, 'ERR_MASTER_UNAVAILABLE');
  await untilCopies(node, 1);
  expect(await client.get('a')).toBe('old');
});

test('a block that is replaced between its lookup and its fetch is looked up again', async () => {
  const { proxy, master, client } = await openProxiedClient();
  // Too large to come with the answer to the lookup.
  await master.put('a', bytesFor('old', 100 * KIB));
  const text = 'new'.repeat(50 * KIB);
  proxy.setCut(true, ['down']);
  const reading = client.get('a');
  await untilHeldBack(proxy);
  await master.put('a', text);
  proxy.setCut(false);
  expect((await reading) === text, 'the new value, as its own type').toBe(true);
});

test('a read of live objects that loses its holder does not go on in another encoding of them', async () => {
  // Like a serializer that encrypts, this one never gives the same bytes twice.
  let lastMask = 0;
  const masked = (bytes: Uint8Array, mask: number) => bytes.map((byte) => byte ^ mask);
  const serializer = {
    name: 'masked',
    serialize: (text) => masked(Buffer.from(`\0${text}`), ++lastMask),
    deserialize: (bytes) => masked(bytes, bytes[0]).toString().slice(1),
  };
  const [master, ...holders] = await openCluster(3, (index) => ({ ...inOrder(index), serializer, memory: '64MB' }));
  const records = range(20).map((index) => `${index}`.padEnd(300_000, '.'));
  await holders[0].putValues('a', records, { level: 'MEMORY_AND_DISK', replicas: 2 });
  const reading = master.values('a')[Symbol.asyncIterator]();
  await reading.next();
  for (const node of holders) if ((await node.stats()).sentBytes > 0) await node.close();
  await expectCode(restOf(reading), 'ERR_FETCH_FAILED');
});
