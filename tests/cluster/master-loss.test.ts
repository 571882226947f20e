// @module-tag slow
import { cpSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { BlockId } from '../../src/index.ts';
import {
  bytesFor,
  connectAudited,
  eventually,
  joinAudited,
  KIB,
  openMaster,
  range,
  recordsFor,
  tempDir,
} from '../helpers/index.ts';
import {
  coded,
  expectBytes,
  freeAddress,
  holdersOf,
  idsOf,
  inOrder,
  lastingMaster,
  leave,
  spawnPeer,
  statusOfNode,
  untilCopies,
  untilHeldBy,
  untilState,
} from './support.ts';

describe('a master that restarts', () => {
  test('after kill -9 has every acknowledged put and removal, and the calls that waited go on', async () => {
    const options = await lastingMaster();
    const killed = await spawnPeer(options);
    const node = await joinAudited(killed, { dir: tempDir() });
    const client = await connectAudited(killed);
    const ids = range(100).map(String);
    const statuses = await Promise.all(
      ids.map((id) => node.put(id, id, { replicas: 1 + (Number(id) % 2), ttl: '1h' })),
    );
    await client.put('removed', 1, { replicas: 2 });
    await client.remove('removed');
    await killed.kill();

    const waiting = client.get('0');
    const master = await openMaster(options);
    expect(master.id).toBe(killed.id);
    expect(await waiting).toBe('0');
    const onDisk = statuses.map(({ memoryBytes: _, ...status }) => status);
    expect(await Promise.all(ids.map((id) => client.status(id)))).toMatchObject(onDisk);
    expect(await Promise.all(ids.map((id) => master.get(id)))).toEqual(ids);
    expect(await node.get('removed')).toBeUndefined();
    expect((await node.put('new', 1)).writeId).toBeGreaterThan(Math.max(...statuses.map(({ writeId }) => writeId)));
  });

  async function restartWithoutNode(heartbeatTimeout: string) {
    const [options, dir] = [await lastingMaster(), tempDir()];
    const first = await openMaster(options);
    const node = await joinAudited(first, { dir });
    await node.put('alone', 1);
    await node.put('evictable', 2, { evictable: true });
    await node.put('shared', 3, { replicas: 2 });
    await first.close();
    await node.close();
    const master = await openMaster({ ...options, heartbeatTimeout });
    return { master, node, dir, spare: await joinAudited(master, { dir: tempDir() }) };
  }

  test('declares nothing lost and repairs nothing while its members may still report', async () => {
    const { master, node, dir, spare } = await restartWithoutNode('1h');
    expect(await statusOfNode(master, node)).toMatchObject({ state: 'awaited', blocks: 3 });
    const reads = Promise.all([master.get('alone'), spare.get('evictable')]);
    expect(await Promise.race([reads, sleep(1000, 'waiting')])).toBe('waiting');

    await joinAudited(master, { dir });
    expect(await reads).toEqual([1, 2]);
    expect((await spare.stats()).blocks).toBe(0);
  });

  test('counts on no member that has not reported, when it drains another', async () => {
    const options = await lastingMaster();
    const first = await openMaster({ ...options, ...inOrder(0) });
    const dir = tempDir();
    const [node, doomed] = [await joinAudited(first, { dir }), await joinAudited(first, { dir: tempDir(), rack: 'a' })];
    await node.put('a', 1);
    await first.master.drain(node.id);
    for (const store of [first, node, doomed]) await store.close();

    const master = await openMaster({ ...options, heartbeatTimeout: '1s' });
    const returned = await joinAudited(master, { dir });
    await master.master.drain(returned.id);
    await returned.close();
    expect(await master.get('a')).toBe(1);
  });

  test('gives up on a member that has had its time, and repairs its blocks', async () => {
    const { master, node, spare } = await restartWithoutNode('500ms');
    await untilHeldBy(master, 'shared', [master, spare]);
    await expect(spare.get('alone')).rejects.toMatchObject({ code: 'ERR_BLOCK_LOST', holders: [node.id] });
  });

  test('brings back nothing that was removed or replaced while a node was down', async () => {
    const [options, dir] = [await lastingMaster(), tempDir()];
    const first = await openMaster(options);
    const node = await joinAudited(first, { dir });
    for (const id of ['removed', 'replaced', 'replaced by a cached block', 'kept']) await node.put(id, 'old');
    await leave(first, node);
    await first.remove('removed');
    await first.put('replaced', 'new');
    await first.put('replaced by a cached block', 'new', { level: 'MEMORY_ONLY' });
    await first.close();

    const returned = await joinAudited(await openMaster(options), { dir });
    await untilCopies(returned, 1);
    const ids = ['removed', 'replaced', 'replaced by a cached block', 'kept'];
    expect(await Promise.all(ids.map((id) => returned.get(id)))).toEqual([undefined, 'new', undefined, 'old']);
  });

  test('finishes a repair that was due, and remembers a drain', async () => {
    const options = await lastingMaster();
    const first = await openMaster(options);
    const [lost, drained] = [
      await joinAudited(first, { dir: tempDir() }),
      await joinAudited(first, { dir: tempDir() }),
    ];
    await first.master.drain(drained.id);
    await lost.put('a', 1, { replicas: 2 });
    await leave(first, lost);
    await first.master.removeExecutor(lost.id);
    await first.close();

    const master = await openMaster(options);
    await untilState(master, drained, 'live');
    await untilHeldBy(master, 'a', [master, await joinAudited(master, { dir: tempDir() })]);
    expect(await statusOfNode(master, drained)).toMatchObject({ isDraining: true, blocks: 0 });
  });

  test('on another address, with its folder moved, is the same master', async () => {
    const [options, dir, moved] = [await lastingMaster(), tempDir(), tempDir()];
    const first = await openMaster(options);
    const node = await joinAudited(first, { dir });
    await node.put('a', 1);
    await first.close();
    await node.close();
    cpSync(options.dir, moved, { recursive: true });
    const master = await openMaster({ dir: moved });
    await joinAudited(master, { dir });
    expect(await master.get('a')).toBe(1);
  });
});

describe('while the master is away', () => {
  test.each([
    ['SIGKILL', 1],
    ['SIGKILL', 2],
    ['SIGSTOP', 1],
  ] as const)(
    'after %s, located partitions of %i replicas stay readable, and other calls fail',
    async (signal, replicas) => {
      const master = await spawnPeer({ listen: await freeAddress() });
      const node = await joinAudited(master);
      const client = await connectAudited(master, { timeout: '1s' });
      const rows = recordsFor('rows', 100);
      await node.persist('rows', rows, { replicas });
      await node.put('a', 1);
      const dataset = await client.dataset('rows');
      await dataset.values().toArray();
      await client.get('a');

      master.child.kill(signal);
      await eventually(() => expect(client.get('a')).rejects.toMatchObject(coded('ERR_MASTER_UNAVAILABLE')));
      expect(await dataset.values().toArray()).toEqual(rows);
      expect((await client.values(BlockId.rdd(dataset.rddId, 0)).toArray()).length).toBe(100);
      const calls = [client.put('a', 2), client.remove('a'), client.list().toArray(), client.master.getPeers()];
      await Promise.all(calls.map((call) => expect(call).rejects.toMatchObject(coded('ERR_MASTER_UNAVAILABLE'))));
    },
  );

  test('a waiting call ends with its signal, or with its store', async () => {
    const master = await openMaster(await lastingMaster());
    const client = await connectAudited(master, { timeout: '1h' });
    await master.close();
    await expect(client.get('a', { signal: AbortSignal.timeout(50) })).rejects.toMatchObject({ name: 'TimeoutError' });
    const calls = [client.get('a'), client.put('a', 1), client.getOrCompute('a', () => 1)];
    const failures = calls.map((call) => expect(call).rejects.toMatchObject(coded('ERR_STORE_CLOSED')));
    await Promise.all([client.close(), ...failures]);
  });

  test('a node that starts waits for it', async () => {
    const options = await lastingMaster();
    const absent = { address: options.listen };
    await expect(joinAudited(absent, { timeout: 100 })).rejects.toMatchObject(coded('ERR_MASTER_UNAVAILABLE'));
    const [node, master] = await Promise.all([joinAudited(absent), sleep(100).then(() => openMaster(options))]);
    expect(await master.master.isExecutorAlive(node.id)).toBe(true);
  });
});

test.each(['1h', '1s'])('a master that stalls declares no node dead, with their timeout at %s', async (timeout) => {
  const master = await spawnPeer({ listen: await freeAddress(), heartbeatTimeout: '2s' });
  const nodes = [];
  for (const index of [1, 2, 3]) nodes.push(await joinAudited(master, { ...inOrder(index), timeout }));
  const client = await connectAudited(master);
  const removed = [];
  client.on('blockManagerRemoved', (node) => removed.push(node));
  await nodes[0].put('a', bytesFor('a', KIB), { replicas: 2 });
  await nodes[0].put('cached', 1, { level: 'MEMORY_ONLY_SER' });
  await client.has('a');

  master.child.kill('SIGSTOP');
  await sleep(3000);
  master.child.kill('SIGCONT');
  expect(await client.get('cached')).toBe(1);
  for (const node of nodes) {
    await eventually(async () => expectBytes(await node.get('a'), bytesFor('a', KIB)));
    await untilState(client, node, 'live');
  }
  expect(removed).toEqual([]);
  expect(await holdersOf(client, 'a')).toEqual(idsOf(nodes.slice(0, 2)));
});
