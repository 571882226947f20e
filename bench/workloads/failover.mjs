import { connect } from 'blockyard';
import { JOURNALS } from '../../scripts/fault-test/journals.mjs';
import { key } from '../harness/blocks.mjs';
import { secret, startNode } from '../harness/cluster.mjs';
import { block, KIB, MIB } from '../harness/data.mjs';
import { check, measure, quick, report, scratch, since, timed } from '../harness/measure.mjs';

export const title = 'Journals and failover';
export const description =
  'A client puts 1 KiB blocks on disk, 64 at a time, through a master whose catalog is in its folder, in Postgres or in ' +
  'MinIO, all on one machine. Postgres and MinIO sync each write, and the folder does not. A failover is timed from ' +
  '`kill -9` of the leader, one of three masters with default settings, to the end of a put that began then. ' +
  'A `node-rss` row is the peak RSS of the worst of three nodes on Postgres, under the budget that it names. With two ' +
  'replicas they take twice that in blocks of 1 MiB, then 300,000 or a million blocks of 200 bytes, and then lose ' +
  'their leader. Its target is what the [sizing rule](operating/deployment.md#size-a-container) gives.';

const KINDS = Object.keys(JOURNALS);
const ON_DISK = { level: 'DISK_ONLY' };

const ID_BYTES = 32;
const SIZINGS = {
  'node-rss-256m': { budgetMiB: 256, count: 300_000 },
  'node-rss-1g': { budgetMiB: 1024, count: 1_000_000 },
};

const startMaster = (journal, options) =>
  startNode({ listen: '127.0.0.1:0', secret, dir: scratch(), journal, ...options });

async function leaderOf(client, masters) {
  const { node } = (await client.master.getStorageStatus()).find(({ isMaster }) => isMaster);
  return [...masters].find(({ address }) => address === node.address);
}

async function withJournal(kind, use) {
  const server = await JOURNALS[kind]();
  await use(server.journalAt(server.address)).finally(server.stop);
}

async function commits(workload, journal) {
  const count = 20_000;
  const master = await startMaster(journal);
  const client = await connect(master.address, { secret });
  await measure(async () => {
    const seconds = await timed(count, 64, (i) => client.put(key(i), block(i, KIB), ON_DISK));
    check((await client.get(key(count - 1))).equals(block(count - 1, KIB)), 'content');
    return [[workload, 'ops/s', count / seconds]];
  });
  await client.close();
  await master.kill();
}

async function failovers(workload, journal) {
  const masters = new Set([await startMaster(journal), await startMaster(journal), await startMaster(journal)]);
  const addresses = [...masters].map(({ address }) => address);
  const client = await connect(addresses, { secret });
  const samples = [];
  for (let round = 0; round < (quick ? 1 : 5); round++) {
    // The lease has then just been renewed, which is the worst case.
    await timed(1000, 64, (i) => client.put(key(i), block(i, KIB), { ...ON_DISK, replicas: 2 }));
    const leader = await leaderOf(client, masters);
    const start = performance.now();
    await leader.kill();
    await client.put('after', round);
    samples.push(1000 * since(start));
    check((await client.get(key(999))).equals(block(999, KIB)), 'content');
    masters.delete(leader);
    masters.add(await startMaster(journal));
  }
  report(workload, 'ms', ...samples);
  await client.close();
  await Promise.all([...masters].map((master) => master.kill()));
}

async function peakOfNodes(workload, journal) {
  const { budgetMiB, count } = SIZINGS[workload];
  const masters = new Set();
  while (masters.size < 3) masters.add(await startMaster(journal, { memory: budgetMiB * MIB, replicas: 2 }));
  const addresses = [...masters].map(({ address }) => address);
  const client = await connect(addresses, { secret });
  const longKey = (i) => String(i).padStart(ID_BYTES, '0');
  const peaks = () => Promise.all([...masters].map((master) => master.ask('peakRssMiB')));
  await timed(2 * budgetMiB, 32, (i) => client.put(key(i), block(i, MIB)));
  await timed(2 * budgetMiB, 32, (i) => client.get(key(i)));
  await timed(quick ? count / 20 : count, 512, (i) => client.put(longKey(i), block(i, 200)));
  const before = await peaks();
  const leader = await leaderOf(client, masters);
  masters.delete(leader);
  await leader.kill();
  await timed(2000, 64, async (i) => check((await client.get(longKey(i))).equals(block(i, 200)), 'content'));
  report(workload, 'MiB', Math.max(...before, ...(await peaks())));
  await client.close();
  await Promise.all([...masters].map((master) => master.kill()));
}

/** The budget, the overhead, and the index of the node's copies and of the catalog. */
const sizingRuleMiB = ({ budgetMiB, count }) =>
  Math.round(budgetMiB + 256 + ((2 / 3 + 1) * count * (130 + ID_BYTES)) / MIB);

function forEachJournal(name, run) {
  return KINDS.map((kind) => ({
    workloads: [`${name}-${kind}`],
    run: () => withJournal(kind, (journal) => run(`${name}-${kind}`, journal)),
  }));
}

export const scenarios = [
  { workloads: ['commit-folder'], run: () => commits('commit-folder') },
  ...forEachJournal('commit', commits),
  ...forEachJournal('failover', failovers),
  ...Object.keys(SIZINGS).map((workload) => ({
    workloads: [workload],
    run: () => withJournal('postgres', (journal) => peakOfNodes(workload, journal)),
    nodeFlags: [],
  })),
];

export const targets = {
  'commit-postgres': [{ workload: 'commit-folder', atLeast: 0.5 }],
  'failover-postgres': [{ atMost: 5000 }],
  'failover-bucket': [{ atMost: 5000 }],
  ...Object.fromEntries(Object.entries(SIZINGS).map(([name, sizing]) => [name, [{ atMost: sizingRuleMiB(sizing) }]])),
};
