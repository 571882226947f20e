// The cluster as Prometheus metrics. No label holds a block's id or a dataset's name, so there are few series.

import type { StorageSummary } from '../catalog/queries/storage-summary.ts';
import type { StoreStats } from '../core/stats.ts';
import type { Metric, Sample } from '../http/prometheus.ts';
import type { Observation } from './monitor.ts';

type NodeMetric = [name: string, help: string, read: (stats: StoreStats) => number | Sample[]];

const POOLS = { off_heap: 'offHeap', heap: 'heap' } as const;
const STATES = ['live', 'silent', 'awaited', 'gone'] as const;

const NODE_METRICS: NodeMetric[] = [
  ['memory_max_bytes', 'The budget of each memory pool.', poolBudgets],
  ['memory_used_bytes', 'Memory held by cached blocks, by blocks being written, and by tasks.', poolUses],
  ['disk_max_bytes', 'The disk quota.', ({ disk }) => disk.maxBytes],
  ['disk_used_bytes', 'Live, dead, staged and spilled bytes on disk.', ({ disk }) => disk.usedBytes],
  ['disk_dead_bytes', 'Bytes on disk that compaction can give back.', ({ disk }) => disk.deadBytes],
  ['disk_spill_bytes', "Bytes in operators' temporary files.", ({ disk }) => disk.spillBytes],
  ['disk_damaged_records', 'Records found unreadable when the folder was opened.', ({ disk }) => disk.damagedRecords],
  ['disk_missing_files', 'Files found missing when the folder was opened.', ({ disk }) => disk.missingFiles],
  ['index_bytes', 'The memory that the index has taken, outside the budget.', ({ indexBytes }) => indexBytes],
  ['locks', 'Pins, open streams and writes in progress.', ({ locks }) => locks],
  ['puts_total', 'Copies of blocks stored.', ({ puts }) => puts],
  ['put_bytes_total', 'The size of the copies stored.', ({ putBytes }) => putBytes],
  ['reads_total', 'Reads, by where they found their block.', readsBySource],
  ['evictions_total', 'Blocks that had to give up their memory or disk.', ({ evictions }) => evictions],
  ['spilled_bytes_total', 'Bytes written to disk because memory was short.', ({ spilledBytes }) => spilledBytes],
  ['sent_bytes_total', 'Block bytes sent to other processes.', ({ sentBytes }) => sentBytes],
  ['received_bytes_total', 'Block bytes received from other processes.', ({ receivedBytes }) => receivedBytes],
  [
    'bucket_failing',
    "1 while the node's requests to the bucket fail.",
    ({ bucket }) => (bucket ? Number(bucket.failure !== undefined) : []),
  ],
  ['bucket_reads_total', 'Reads served from the bucket.', ({ bucket }) => bucket?.hits ?? []],
  ['bucket_moved_blocks_total', 'Copies given up to the bucket.', ({ bucket }) => bucket?.movedBlocks ?? []],
  ['bucket_uploaded_bytes_total', 'Block bytes sent to the bucket.', ({ bucket }) => bucket?.uploadedBytes ?? []],
  [
    'bucket_downloaded_bytes_total',
    'Block bytes fetched from the bucket.',
    ({ bucket }) => bucket?.downloadedBytes ?? [],
  ],
];

export function metricsOf(observation: Observation, summary: StorageSummary | undefined): Metric[] {
  const metrics = [...clusterMetrics(observation, summary), ...nodeMetrics(observation)];
  return metrics.map((metric) => ({ ...metric, name: `blockyard_${metric.name}` }));
}

function clusterMetrics(observation: Observation, summary: StorageSummary | undefined): Metric[] {
  const { isMasterUp, nodes, departures } = observation;
  const masterUp = single('master_up', 'Whether the master answered.', Number(isMasterUp));
  if (summary === undefined) return [masterUp];
  const counts = STATES.map((state) => [state, nodes.filter((node) => node.state === state).length]);
  const copies = summary.placement.map(({ nodeId, blocks }) => [nodeId, blocks]);
  const copiesInDoubt = nodes.reduce((sum, node) => sum + node.copiesInDoubt, 0);
  return [
    masterUp,
    { name: 'nodes', help: 'Nodes, by state.', samples: labelled('state', Object.fromEntries(counts)) },
    single('departed_nodes', 'Nodes that left lately, undrained, and that no block depends on.', departures.length),
    single('blocks', 'Blocks of every kind.', summary.blocks),
    single('block_bytes', 'The size of all blocks, counting each once.', summary.sizeBytes),
    single('under_replicated_blocks', 'Blocks with some, but too few, live copies.', summary.underReplicated),
    single('lost_blocks', 'Blocks with no live copy.', summary.lost),
    { name: 'copies', help: 'Copies that each node holds.', samples: labelled('node', Object.fromEntries(copies)) },
    single('copies_in_doubt', 'Copies that nodes keep, though the catalog does not list them.', copiesInDoubt),
    ...clientMetrics(observation),
    ...leaderMetrics(observation),
    ...bucketMetrics(observation),
  ];
}

function leaderMetrics({ leadership }: Observation): Metric[] {
  if (leadership === undefined) return [];
  const { leader, standbys, epoch } = leadership;
  const roles = Object.fromEntries([[leader, 1], ...standbys.map((nodeId) => [nodeId, 0])]);
  return [
    { name: 'leader', help: '1 for the node that leads, and 0 for each standby.', samples: labelled('node', roles) },
    single('leader_epoch', 'A number that grows with each change of leader.', epoch),
    single('standbys', 'Live nodes that could take over from the leader.', standbys.length),
  ];
}

function bucketMetrics({ bucket }: Observation): Metric[] {
  if (bucket === undefined) return [];
  return [
    single('bucket_blocks', 'Blocks in the bucket.', bucket.blocks),
    single('bucket_block_bytes', 'The size of the blocks in the bucket.', bucket.sizeBytes),
    single('bucket_objects', 'Objects that hold those blocks.', bucket.objects),
    single(
      'bucket_stored_bytes',
      'What the bucket stores, with space that is yet to be reclaimed.',
      bucket.storedBytes,
    ),
    single('bucket_objects_in_doubt', 'Objects that are kept, though no block is in them.', bucket.objectsInDoubt),
  ];
}

/** Clients come and go, so they have only totals. */
function clientMetrics({ clients, clientSpilledBytes }: Observation): Metric[] {
  const executionBytes = clients.reduce((sum, { memory }) => sum + memory.executionBytes, 0);
  return [
    single('client_execution_bytes', "Memory held by clients' operators and transfers.", executionBytes),
    single(
      'client_spilled_bytes_total',
      'Bytes that clients wrote to disk because memory was short.',
      clientSpilledBytes,
    ),
  ];
}

/** A node that is not live has only old figures, which would pass for current ones. */
function nodeMetrics({ nodes }: Observation): Metric[] {
  return NODE_METRICS.map(([name, help, read]) => ({
    name,
    help,
    samples: nodes.flatMap(({ node, state, stats }) => {
      if (state !== 'live' || stats === undefined) return [];
      const figures = read(stats);
      return withLabel('node', node.id, typeof figures === 'number' ? [{ value: figures }] : figures);
    }),
  }));
}

function poolBudgets({ memory }: StoreStats): Sample[] {
  return Object.entries(POOLS).map(([pool, field]) => ({ labels: { pool }, value: memory[field].maxBytes }));
}

function poolUses({ memory }: StoreStats): Sample[] {
  return Object.entries(POOLS).flatMap(([pool, field]) => {
    const { cachedBytes: cached, unrollBytes: unroll, executionBytes: execution } = memory[field];
    return withLabel('pool', pool, labelled('use', { cached, unroll, execution }));
  });
}

function readsBySource({ memoryHits, diskHits, remoteHits, misses }: StoreStats): Sample[] {
  return labelled('source', { memory: memoryHits, disk: diskHits, remote: remoteHits, miss: misses });
}

function single(name: string, help: string, value: number): Metric {
  return { name, help, samples: [{ value }] };
}

function labelled(label: string, values: Record<string, number>): Sample[] {
  return Object.entries(values).map(([name, value]) => ({ labels: { [label]: name }, value }));
}

function withLabel(label: string, name: string, samples: Sample[]): Sample[] {
  return samples.map(({ labels, value }) => ({ labels: { [label]: name, ...labels }, value }));
}
