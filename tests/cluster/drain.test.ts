import { expect, test } from 'vitest';
import { expectCode, joinAudited, openCluster, openMaster, tempDir } from '../helpers/index.ts';
import { inOrder, lastingMaster } from './support.ts';

test('a drain that can move only some of the blocks is refused', async () => {
  const [master, node] = await openCluster(2);
  await node.put('movable', 1);
  await node.put('stuck', 2, { replicas: 2 });
  await expectCode(master.master.drain(node.id), 'ERR_REPLICATION', "'stuck'");
});

test('a master that restarts waits for the node that a drain moved a block to', async () => {
  const [options, dir] = [await lastingMaster(), tempDir()];
  const first = await openMaster({ ...options, ...inOrder(0) });
  const leaving = await joinAudited(first, { ...inOrder(1), dir: tempDir() });
  const heir = await joinAudited(first, { ...inOrder(2), dir });
  await leaving.put('a', 1);
  await first.master.drain(leaving.id);
  for (const store of [first, leaving, heir]) await store.close();

  const master = await openMaster({ ...options, heartbeatTimeout: '1h' });
  await master.master.removeExecutor(leaving.id);
  const reading = master.get('a');
  await Promise.all([expect(reading).resolves.toBe(1), joinAudited(master, { dir })]);
});
