import { rmSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import {
  bytesFor,
  connectAudited,
  eventually,
  filesIn,
  joinAudited,
  KIB,
  MIB,
  openCluster,
  openMaster,
  range,
  recordsFor,
  tempDir,
} from '../helpers/index.ts';
import {
  coded,
  damage,
  expectBytes,
  holdersOf,
  idsOf,
  inOrder,
  leave,
  statusOfNode,
  untilCopies,
  untilHeldBy,
} from './support.ts';

describe('repair', () => {
  test('goes on until the count is met, however late a node comes and however many leave', async () => {
    const [master, first, second] = await openCluster(3);
    const content = bytesFor('a', 3 * MIB);
    await first.put('a', content, { replicas: 3 });
    await leave(master, first);
    await leave(master, second);
    expect(await master.status('a')).toMatchObject({ copies: 1, replicas: 3 });
    expect(await master.master.verify()).toMatchObject({ underReplicated: 1, lost: [] });

    const later = [await joinAudited(master), await joinAudited(master)];
    await untilHeldBy(master, 'a', [master, ...later]);
    for (const node of later) expectBytes(await node.get('a'), content);
  });

  test('is tried again after a failure, even of the policy', async () => {
    let failures = 0;
    const prioritize = (peers) => {
      if (failures++ < 2) throw new Error('not now');
      return peers;
    };
    const master = await openMaster({ replicationPolicy: { prioritize } });
    const nodes = [await joinAudited(master, inOrder(1)), await joinAudited(master, inOrder(2))];
    await nodes[0].put('a', 1, { replicas: 2 });
    await leave(master, nodes[0]);
    await untilHeldBy(master, 'a', [master, nodes[1]]);
  });

  test('is not held up by blocks for which the policy always fails', async () => {
    const prioritize = (peers, _holders, id) => {
      if (id !== 'good') throw new Error('never');
      return peers;
    };
    const master = await openMaster({ replicationPolicy: { prioritize } });
    const nodes = [await joinAudited(master, inOrder(1)), await joinAudited(master, inOrder(2))];
    for (const id of [...range(20).map(String), 'good']) await nodes[0].put(id, 1, { replicas: 2 });
    await leave(master, nodes[0]);
    await untilHeldBy(master, 'good', [master, nodes[1]]);
  });

  test('keeps a dataset whole through the loss of each of its first holders', async () => {
    const [master, ...nodes] = await openCluster(4, inOrder);
    const rows = recordsFor('rows', 2000);
    await nodes[0].persist('rows', rows, { replicas: 2 });
    for (const node of nodes) {
      await eventually(async () =>
        expect(await master.master.verify()).toMatchObject({ underReplicated: 0, lost: [] }),
      );
      await leave(master, node);
    }
    expect(await (await master.dataset('rows')).values().toArray()).toEqual(rows);
  });
});

describe('damage', () => {
  async function setUp(sizeBytes: number, replicas: number, holder: number) {
    const dirs = range(3).map(() => tempDir());
    const nodes = await openCluster(3, (index) => ({ ...inOrder(index), dir: dirs[index] }));
    const content = bytesFor('a', sizeBytes);
    await nodes[holder].put('a', content, { replicas, level: 'DISK_ONLY' });
    damage(dirs[holder], content);
    return { nodes, dirs, content };
  }

  const untilSound = (store) =>
    eventually(async () => expect(await store.master.verify()).toMatchObject({ checked: 2, damaged: [] }));

  test.each([
    [KIB, 0],
    [KIB, 1],
    [3 * MIB, 0],
    [3 * MIB, 1],
  ])('a read of %i bytes on node %i goes on from the replica, and the copy is replaced', async (sizeBytes, holder) => {
    const { nodes, content } = await setUp(sizeBytes, 2, holder);
    expectBytes(Buffer.concat(await nodes[holder].stream('a').toArray()), content);
    // Before any `verify`, which would find the damage by itself.
    await eventually(async () => expect((await nodes[0].status('a')).copies).toBe(2));
    expect(await nodes[0].master.verify()).toMatchObject({ checked: 2, damaged: [] });
  });

  test('verify finds a damaged copy that nobody has read, and has it replaced', async () => {
    const { nodes } = await setUp(KIB, 2, 1);
    expect((await nodes[2].master.verify()).damaged).toEqual([{ id: 'a', node: nodes[1].id }]);
    await untilSound(nodes[0]);
  });

  test.each([0, 1])(
    'the only copy, on node %i, is ERR_BLOCK_CORRUPT for everyone until it is rebuilt',
    async (holder) => {
      const { nodes } = await setUp(KIB, 1, holder);
      const client = await connectAudited(nodes[0]);
      for (const store of [...nodes, client])
        await expect(store.get('a')).rejects.toMatchObject(coded('ERR_BLOCK_CORRUPT'));
      expect(await client.getOrCompute('a', () => 'rebuilt')).toBe('rebuilt');
      expect(await nodes[2].get('a')).toBe('rebuilt');
    },
  );

  test('a copy whose file has gone is withdrawn, and made again', async () => {
    const dir = tempDir();
    const master = await openMaster();
    const node = await joinAudited(master, { dir });
    const content = bytesFor('a', 3 * MIB);
    await node.put('a', content, { replicas: 2, level: 'DISK_ONLY' });
    await leave(master, node);
    const returned = await joinAudited(master, { dir });
    rmSync(filesIn(dir, /\.block$/)[0]);
    expectBytes(await returned.get('a'), content);
    await eventually(() => expect(filesIn(dir, /\.block$/)).toHaveLength(1));
    await untilSound(master);
  });

  test('a node that returns without its copies is no longer named for them', async () => {
    const dir = tempDir();
    const master = await openMaster();
    const node = await joinAudited(master, { dir });
    await node.put('cached', 1, { level: 'MEMORY_ONLY_SER' });
    await leave(master, node);
    await joinAudited(master, { dir });
    expect(await holdersOf(master, 'cached')).toEqual([]);
    expect(await master.get('cached')).toBeUndefined();
  });
});

describe('drain', () => {
  test('moves every block, and sends later writes elsewhere', async () => {
    const [master, leaving, other] = await openCluster(3, inOrder);
    const ids = range(50).map(String);
    for (const id of ids) await leaving.put(id, bytesFor(id, 10 * KIB), { replicas: 1 + (Number(id) % 2) });
    await leaving.put('live', { a: 1 }, { level: 'MEMORY_AND_DISK' });
    await master.master.drain(leaving.id);

    await leaving.put('later', 1);
    await other.put('both', 1, { replicas: 2 });
    expect(await holdersOf(master, 'later')).not.toContain(leaving.id);
    expect(await holdersOf(master, 'both')).toEqual(idsOf([master, other]));
    await leaving.close();
    expect(await master.master.verify()).toMatchObject({ lost: [], underReplicated: 0 });
    for (const id of ids) expectBytes(await master.get(id), bytesFor(id, 10 * KIB));
    expect(await master.get('live')).toEqual({ a: 1 });
  });

  test('is refused if a block has nowhere to go, and the node keeps serving', async () => {
    const [master, node] = await openCluster(2);
    await node.put('a', 1, { replicas: 2 });
    await expect(master.master.drain(node.id)).rejects.toMatchObject({
      code: 'ERR_REPLICATION',
      message: expect.stringContaining("'a'"),
    });
    expect(await statusOfNode(master, node)).toMatchObject({ isDraining: false });
    await master.put('b', 2, { replicas: 2 });
    expect(await holdersOf(master, 'b')).toEqual(idsOf([master, node]));
  });

  test('is not held up by blocks that may be dropped', async () => {
    const [master, node] = await openCluster(2);
    await node.put('a', 1, { replicas: 2, evictable: true });
    await master.master.drain(node.id);
    expect(await statusOfNode(master, node)).toMatchObject({ isDraining: true });
  });

  test.each([0, 5])('of two nodes that prefer each other, %i calls apart, loses nothing', async (calls) => {
    const [master, ...leaving] = await openCluster(3, inOrder);
    const ids = range(60).map(String);
    for (const id of ids) await leaving[Number(id) % 2].put(id, bytesFor(id, 50 * KIB));
    const first = master.master.drain(leaving[0].id);
    for (let call = 0; call < calls; call++) await leaving[1].has('0');
    await Promise.all([first, master.master.drain(leaving[1].id)]);
    for (const node of leaving) await node.close();
    for (const id of ids) expectBytes(await master.get(id), bytesFor(id, 50 * KIB));
  });

  test('misses no write that is made while it runs', async () => {
    const [master, node] = await openCluster(2);
    const written: string[] = [];
    let isDrained = false;
    const writers = range(4).map(async (lane) => {
      for (let count = 0; !isDrained; count++) written.push((await node.put(`${lane}/${count}`, count)).id);
    });
    await eventually(() => expect(written.length).toBeGreaterThan(50));
    await master.master.drain(node.id);
    isDrained = true;
    await Promise.all(writers);
    await node.close();
    for (const id of written) expect(await master.get(id)).toBe(Number(id.split('/')[1]));
  });

  test('is not undone by a node that registers again in the middle of it', async () => {
    const [master, node] = await openCluster(2);
    for (const id of range(200).map(String)) await node.put(id, bytesFor(id, KIB));
    // The registration is sent before the node has heard of the drain.
    await Promise.all([node.master.registerBlockManager(), master.master.drain(node.id)]);
    expect(await statusOfNode(master, node)).toMatchObject({ isDraining: true });
    await leave(master, node);
    expect((await master.master.verify()).lost).toEqual([]);
  });

  test("of the master's node moves its blocks, but not the master", async () => {
    const [master, node] = await openCluster(2, () => ({ dir: tempDir() }));
    await master.put('a', 1);
    await node.master.drain(master.id);
    await master.put('b', 2);
    await master.putStream('c', ['3']);
    await untilCopies(node, 3);
    expect(await holdersOf(node, 'b')).toEqual([node.id]);
    expect(await statusOfNode(node, master)).toMatchObject({ isMaster: true, isDraining: true, state: 'live' });
    await expect(node.master.drain(node.id)).rejects.toMatchObject(coded('ERR_REPLICATION'));
  });
});
