// A master whose folder has gone back in time, or that cannot prove that it has not.
import { cpSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { serveDashboard } from '../../src/dashboard/index.ts';
import {
  connectAudited,
  eventually,
  filesIn,
  flip,
  joinAudited,
  openAudited,
  openMaster,
  range,
  recordsFor,
  snapshot,
  tempDir,
} from '../helpers/index.ts';
import { backUp, coded, lastingMaster, leave, statusOfNode, untilCopies, untilHalted, untilState } from './support.ts';

const mismatch = coded('ERR_CLUSTER_MISMATCH');

/** A folder that is open, as a power cut would leave it now. */
function snapshotOf(dir: string): string {
  const copy = tempDir();
  backUp(dir, copy);
  return copy;
}

function errorsOf(store) {
  const errors = [];
  store.on('error', (error) => errors.push(`${error.code}: ${error.message}`));
  return errors;
}

describe('ERR_CLUSTER_MISMATCH', () => {
  async function formerCluster() {
    const [masterDir, dir] = [tempDir(), tempDir()];
    const early = await openMaster({ dir: masterDir });
    const node = await joinAudited(early, { dir });
    await node.put('old', 1);
    const backup = snapshotOf(masterDir);
    await node.put('new', 2);
    await node.close();
    await early.close();
    return { masterDir, dir, backup };
  }

  test("a node's folder joins no other cluster, does not open alone, and is left untouched", async () => {
    const { masterDir, dir } = await formerCluster();
    const before = snapshot(dir);
    const stranger = await openMaster();
    const errors = errorsOf(stranger);
    await joinAudited(stranger);
    for (const _ of range(2)) await expect(joinAudited(stranger, { dir })).rejects.toMatchObject(mismatch);
    await expect(openAudited({ dir })).rejects.toMatchObject(mismatch);
    await expect(openMaster({ dir })).rejects.toMatchObject(mismatch);
    await expect(joinAudited(stranger, { dir: masterDir })).rejects.toMatchObject(mismatch);
    expect(snapshot(dir)).toEqual(before);
    expect(await stranger.master.getStorageStatus()).toHaveLength(2);
    expect(errors).toEqual([
      expect.stringMatching(/^ERR_CLUSTER_MISMATCH: Node .* was refused. It belongs to cluster/),
    ]);

    const master = await openMaster({ dir: masterDir });
    expect(await (await joinAudited(master, { dir })).get('new')).toBe(2);
  });

  test('a master with an older catalog halts, however much it has written and however often it restarts', async () => {
    const { dir, backup } = await formerCluster();
    const before = snapshot(dir);
    const overtaking = await openMaster({ dir: backup });
    for (const id of range(20)) await overtaking.put(`${id}`, id);
    await overtaking.close();
    for (const _ of range(2)) {
      const restored = await openMaster({ dir: backup });
      await expect(joinAudited(restored, { dir })).rejects.toThrow(/newer catalog.*blockyard recover/);
      await restored.close();
    }
    await expect(openAudited({ dir: backup })).rejects.toThrow('has halted');
    expect(snapshot(dir)).toEqual(before);
  });

  test('a commit since the last heartbeat is evidence enough', async () => {
    const options = await lastingMaster();
    const master = await openMaster(options);
    const node = await joinAudited(master, { dir: tempDir() });
    const backup = snapshotOf(options.dir);
    await node.put('a', 1);
    await master.close();
    const restored = await openMaster({ ...options, dir: backup });
    await untilHalted(restored);
    expect((await node.stats()).blocks).toBe(1);
    await restored.close();
  });

  test('so is a session that the catalog lacks, though the node heard of no commit before it lost power', async () => {
    const [options, dir] = [await lastingMaster(), tempDir()];
    const master = await openMaster(options);
    const backup = snapshotOf(options.dir);
    const node = await joinAudited(master, { dir });
    await node.put('a', 1);
    const crashed = snapshotOf(dir);
    for (const store of [node, master]) await store.close();
    const restored = await openMaster({ dir: backup });
    await expect(joinAudited(restored, { dir: crashed })).rejects.toThrow('has halted');
    await restored.close();
  });

  test('a new master that an old node calls fails its calls and its health, and the node keeps all', {
    tags: 'slow',
  }, async () => {
    const options = await lastingMaster();
    const master = await openMaster(options);
    const peers = [await joinAudited(master, { dir: tempDir() }), await connectAudited(master)];
    const errors = errorsOf(peers[0]);
    await peers[0].put('a', 1);
    await master.close();
    const emptied = await openMaster({ ...options, dir: tempDir() });
    await untilHalted(emptied);
    const calls = [
      () => emptied.get('a'),
      () => emptied.put('a', 2),
      () => emptied.putStream('a', ['text']),
      () => emptied.remove('a'),
      () => emptied.list().toArray(),
      () => emptied.dataset('rows'),
      () => emptied.getOrCompute('a', () => 2),
      () => emptied.master.getLocations('a'),
      () => connectAudited(emptied),
      () => joinAudited(emptied),
    ];
    for (const call of calls) await expect(call()).rejects.toThrow('blockyard recover');
    for (const peer of peers) await expect(peer.get('a')).rejects.toMatchObject(mismatch);
    expect(errors).toContainEqual(expect.stringMatching(/^ERR_CLUSTER_MISMATCH: .*blockyard recover/));
    const dashboard = await serveDashboard(emptied, { listen: '127.0.0.1:0' });
    const health = await fetch(new URL('/health', dashboard.url));
    expect([health.status, await health.text()]).toEqual([503, expect.stringContaining('blockyard recover')]);
    await dashboard.close();
    await emptied.close();

    await openMaster(options);
    for (const peer of peers) await eventually(async () => expect(await peer.get('a')).toBe(1));
  });
});

describe('copies in doubt', () => {
  const IDS = ['replaced', 'put again', 'removed', 'prefix/1', 'left'];
  const doubtsOf = async (master, node) => (await statusOfNode(master, node))?.copiesInDoubt;

  /** Everything loses power: the master loses its last commits, and the node had not saved that it heard of them. */
  async function afterPowerCut() {
    const [masterDir, nodeDir] = [tempDir(), tempDir()];
    // The first heartbeat is a second away.
    const first = await openMaster({ dir: masterDir });
    const early = await joinAudited(first, { dir: nodeDir });
    await early.put('listed', 0);
    await early.put('replaced', 'old');
    await early.master.registerBlockManager();
    const [backup, dir] = [snapshotOf(masterDir), snapshotOf(nodeDir)];
    await Promise.all(IDS.map((id) => early.put(id, 'new')));
    await early.put('evictable', 1, { evictable: true });
    for (const store of [early, first]) await store.close();
    cpSync(nodeDir, dir, { recursive: true, filter: (path) => !path.includes('blockyard.manifest') });
    return { backup, dir };
  }

  test('are kept, and reported, through clean restarts of both', async () => {
    const { backup, dir } = await afterPowerCut();
    for (const _ of range(3)) {
      const master = await openMaster({ dir: backup });
      const errors = errorsOf(master);
      const node = await joinAudited(master, { dir });
      expect(await statusOfNode(master, node)).toMatchObject({ blocks: 1, copiesInDoubt: 5 });
      expect((await node.stats()).blocks).toBe(6);
      await eventually(() => expect(errors).toEqual([expect.stringMatching(/MISMATCH.*5 copies in doubt.*recover/)]));
      for (const store of [node, master]) await store.close();
    }
  });

  test('go when their ids are written or removed, or when they are discarded', async () => {
    const { backup, dir } = await afterPowerCut();
    const master = await openMaster({ dir: backup });
    await master.put('replaced', 'before the node is back');
    const node = await joinAudited(master, { dir });
    expect(await doubtsOf(master, node)).toBe(4);
    await master.put('put again', 1);
    await master.remove('removed');
    await master.removeAll({ prefix: 'prefix/' });
    await untilCopies(node, 2);
    expect(await node.master.discardCopiesInDoubt()).toBe(1);
    await untilCopies(node, 1);
    expect([await doubtsOf(master, node), await master.get('listed')]).toEqual([0, 0]);
  });

  test('do not include what the master has itself retired since its crash', async () => {
    const [masterDir, dir] = [tempDir(), tempDir()];
    const first = await openMaster({ dir: masterDir });
    const early = await joinAudited(first, { dir });
    await early.put('removed', 1);
    const dataset = await early.persist('rows', recordsFor('rows', 10));
    const crashed = snapshotOf(masterDir);
    for (const store of [early, first]) await store.close();
    const master = await openMaster({ dir: crashed });
    await master.remove('removed');
    await master.master.removeRdd(dataset.rddId);
    await untilCopies(await joinAudited(master, { dir }), 0);
  });

  test('do not include what was removed while the node was away, though the master then crashed', async () => {
    const [masterDir, dir] = [tempDir(), tempDir()];
    const first = await openMaster({ dir: masterDir });
    const early = await joinAudited(first, { dir });
    for (const id of ['removed', 'kept']) await early.put(id, 1);
    await leave(first, early);
    await first.remove('removed');
    // The node's account is closed in the background.
    await eventually(() =>
      expect(readFileSync(`${masterDir}/blockyard.manifest-copy`, 'latin1')).toContain('"accounts":[]'),
    );
    const crashed = snapshotOf(masterDir);
    await first.close();
    await untilCopies(await joinAudited(await openMaster({ dir: crashed }), { dir }), 1);
  });

  test("include one whose entry was destroyed by damage to the master's disk", async () => {
    const [masterDir, dir] = [tempDir(), tempDir()];
    const first = await openMaster({ dir: masterDir });
    const early = await joinAudited(first, { dir });
    for (const id of ['damaged entry', 'kept']) await early.put(id, 1);
    for (const store of [early, first]) await store.close();
    const segment = filesIn(masterDir).find((path) => path.endsWith('.segment'));
    flip(segment, readFileSync(segment).indexOf('damaged entry'));
    const master = await openMaster({ dir: masterDir });
    const node = await joinAudited(master, { dir });
    expect([await doubtsOf(master, node), (await node.stats()).blocks]).toEqual([1, 2]);
    await master.close();
  });
});

// The node was away when 'removed' was removed. 'recovered-master' was rebuilt from it, and it has not been back since.
test.each([
  ['master', { own: 'on the master', removed: undefined }, 1],
  ['recovered-master', { own: undefined, removed: 'removed' }, 0],
])('the folders of release 0.1 open and rejoin: %s', async (name, values, copiesInDoubt) => {
  const [masterDir, dir] = [tempDir(), tempDir()];
  cpSync(new URL(`../fixtures/cluster-0.1/${name}`, import.meta.url), masterDir, { recursive: true });
  cpSync(new URL('../fixtures/cluster-0.1/node', import.meta.url), dir, { recursive: true });
  for (const _ of range(2)) {
    const master = await openMaster({ dir: masterDir });
    const node = await joinAudited(master, { dir });
    await untilState(master, node, 'live');
    for (const [id, value] of Object.entries({ ...values, alone: 'alone', shared: 'shared' })) {
      expect(await node.get(id)).toBe(value);
    }
    expect(await (await master.dataset('rows')).values().toArray()).toEqual([{ n: 1 }, { n: 2 }]);
    expect(await statusOfNode(master, node)).toMatchObject({ copiesInDoubt });
    for (const store of [node, master]) await store.close();
  }
});
