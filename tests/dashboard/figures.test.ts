// @module-tag slow
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { Monitor } from '../../src/dashboard/monitor.ts';
import { countsBetween } from '../../src/dashboard/recorder.ts';
import { attach, openStore } from '../../src/index.ts';
import { leave } from '../cluster/support.ts';
import { cuttable, MemoryJournal, openCandidates } from '../failover/support.ts';
import { bytesFor, connectAudited, eventually, openAudited, openCluster, range, tempDir } from '../helpers/index.ts';
import { ask, openDashboard, startSpilling, TOKEN } from './support.ts';

async function scrape(dashboard): Promise<Record<string, number>> {
  const lines = (await ask(dashboard, '/metrics')).body.split('\n').filter((line) => line.startsWith('blockyard_'));
  return Object.fromEntries(
    lines.map((line) => line.slice(10).split(' ')).map(([name, value]) => [name, Number(value)]),
  );
}

test("a master, a member, a client and a thread all report the whole cluster's figures", async () => {
  const [master, member] = await openCluster(2);
  const client = await connectAudited(master);
  await member.put('both', bytesFor('both', 1000), { replicas: 2 });
  await member.get('both');
  await member.get('none');
  await client.get('none');
  await using thread = await attach(member.handle());
  for (const store of [master, member, client, thread]) {
    const dashboard = await openDashboard(store);
    expect(await scrape(dashboard)).toMatchObject({
      master_up: 1,
      'nodes{state="live"}': 2,
      blocks: 1,
      block_bytes: 1000,
      lost_blocks: 0,
      [`copies{node="${member.id}"}`]: 1,
      [`put_bytes_total{node="${master.id}"}`]: 1000,
      [`reads_total{node="${member.id}",source="memory"}`]: 1,
      [`reads_total{node="${member.id}",source="miss"}`]: 1,
      [`reads_total{node="${master.id}",source="miss"}`]: 1,
      [`memory_used_bytes{node="${member.id}",pool="off_heap",use="cached"}`]: 1000,
    });
    const { blocks } = JSON.parse((await ask(dashboard, '/api/blocks?text=ot')).body);
    expect(blocks.map(({ id, holders }) => [id, new Set(holders)])).toEqual([
      ['both', new Set([master.id, member.id])],
    ]);
  }
});

test('a standby is healthy and names the leader; with no leader it is only alive', async () => {
  const way = cuttable();
  const [leader, standby] = await openCandidates(new MemoryJournal(), 2, {}, way);
  const dashboard = await openDashboard(standby, { token: TOKEN });
  const statuses = () => Promise.all(['/health', '/alive'].map(async (path) => (await ask(dashboard, path)).status));
  expect(await statuses()).toEqual([200, 200]);
  expect(await scrape(await openDashboard(standby))).toMatchObject({
    [`leader{node="${leader.id}"}`]: 1,
    [`leader{node="${standby.id}"}`]: 0,
    standbys: 1,
    leader_epoch: 1,
  });
  for (const node of [leader, standby]) node.on('error', () => {});
  way.isCut = true;
  await eventually(async () => expect(await statuses()).toEqual([503, 200]));
  way.isCut = false;
  await eventually(async () => expect(await statuses()).toEqual([200, 200]));
});

test("a group's count of short blocks leaves out its name, which has no content", async () => {
  const [master, member] = await openCluster(2);
  await master.persist('rows', [1], { replicas: 2 });
  await leave(master, member);
  expect((await master.master.getStorageSummary()).groups).toMatchObject([{ blocks: 1, underReplicated: 1 }]);
});

test('a node that has gone shows in the counts, and its old figures are withdrawn', async () => {
  const [master, member] = await openCluster(2);
  const dashboard = await openDashboard(master);
  await member.put('only', 1);
  await member.put('both', 2, { replicas: 2 });
  await member.close();
  await eventually(async () =>
    expect(await scrape(dashboard)).toMatchObject({
      'nodes{state="gone"}': 1,
      lost_blocks: 1,
      under_replicated_blocks: 1,
    }),
  );
  expect(Object.keys(await scrape(dashboard)).join()).not.toContain(member.id);
});

test('a node that leaves with nothing is counted as departed, unless it was drained or given up on', async () => {
  const [master, drained, forgotten, idle] = await openCluster(4);
  const dashboard = await openDashboard(master);
  await forgotten.put('only', 1);
  await master.master.drain(drained.id);
  for (const node of [drained, forgotten, idle]) await node.close();
  await eventually(async () => expect(await master.master.getNodeStatus()).toMatchObject([{}, { state: 'gone' }]));
  await master.master.removeExecutor(forgotten.id);
  expect(await scrape(dashboard)).toMatchObject({ departed_nodes: 1, 'nodes{state="gone"}': 0 });
});

test('all that a client spills is counted, even if it closes at once', async () => {
  const [master] = await openCluster(1);
  const client = await connectAudited(master);
  await (await startSpilling(client))();
  const { spilledBytes } = await client.stats();
  await client.close();
  const dashboard = await openDashboard(master);
  expect(spilledBytes).toBeGreaterThan(0);
  await eventually(async () =>
    expect(await scrape(dashboard)).toMatchObject({
      client_spilled_bytes_total: spilledBytes,
      client_execution_bytes: 0,
    }),
  );
});

test('a process on a shared folder counts as a client only until it becomes the owner', async () => {
  const options = { dir: tempDir(), shared: true, memory: '8MB' };
  await using first = await openStore(options);
  await using second = await openStore(options);
  const dashboard = await openDashboard(second);
  const finishAsClient = await startSpilling(second);
  await eventually(async () => expect((await scrape(dashboard)).client_execution_bytes).toBeGreaterThan(0));
  await finishAsClient();
  await first.close();
  await second.put('taken over', 1);
  const finishAsOwner = await startSpilling(second);
  // Long enough for a report, if one were still to come.
  await sleep(1200);
  expect(await scrape(dashboard)).toMatchObject({ master_up: 1, client_execution_bytes: 0 });
  await finishAsOwner();
});

test('without its master a node fails the health check, and still reports its own figures', async () => {
  const [master, member] = await openCluster(2, { timeout: '1s' });
  const dashboard = await openDashboard(member);
  expect((await ask(dashboard, '/health')).status).toBe(200);
  await master.close();
  const [health, metrics] = await Promise.all([ask(dashboard, '/health'), scrape(dashboard)]);
  expect(health.status).toBe(503);
  expect(metrics).toMatchObject({ master_up: 0, [`locks{node="${member.id}"}`]: 0 });
  expect(metrics).not.toHaveProperty('lost_blocks');
});

test('many viewers share one summary, and a search that was given up is not made', async () => {
  const store = await openAudited();
  const [summaries, searches] = [vi.spyOn(store.master, 'getStorageSummary'), vi.spyOn(store.master, 'findBlocks')];
  const monitor = new Monitor(store);
  await Promise.all(range(20).map(() => monitor.summary()));
  await Promise.allSettled([monitor.search({}, AbortSignal.abort()), monitor.search({}, new AbortController().signal)]);
  expect([summaries.mock.calls.length, searches.mock.calls.length]).toEqual([1, 1]);
});

test('a slow count of the blocks does not hold up the page, which gets the count before it', async () => {
  const store = await openAudited();
  const monitor = new Monitor(store);
  const first = await monitor.summaryAtHand();
  const summaries = vi.spyOn(store.master, 'getStorageSummary').mockReturnValue(new Promise(() => {}));
  await eventually(async () => {
    expect(await monitor.summaryAtHand()).toEqual({ ...first, blocks: 0 });
    expect(summaries).toHaveBeenCalledOnce();
  });
});

test('the history records what happened while nobody looked', async () => {
  const store = await openAudited();
  const dashboard = await openDashboard(store);
  await ask(dashboard, '/health');
  await store.put('k', bytesFor('k', 500));
  await eventually(async () => {
    const { history } = JSON.parse((await ask(dashboard, '/api/overview')).body);
    expect(history.map(({ putBytes }) => putBytes)).toContain(500);
  });
});

test('a node that joins, leaves or restarts makes no spike in the charts', () => {
  const seen = (misses) => ({
    isMasterUp: true,
    nodes: Object.entries(misses).map(([id, misses]) => ({ node: { id }, stats: { misses } })),
  });
  const before = seen({ steady: 10, restarted: 900, left: 70 });
  expect(countsBetween(before, seen({ steady: 13, restarted: 1, joined: 500 })).misses).toBe(3);
});
