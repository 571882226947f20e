import type { Command } from 'commander';
import type { BucketStatus } from '../../catalog/bucket/bucket-keeper.ts';
import { formatSize } from '../../core/units.ts';
import type { LeaderStatus, StorageStatus } from '../../index.ts';
import { printable, table } from '../format.ts';
import { withTarget } from '../target.ts';

const HEADING = ['NODE', 'ADDRESS', 'RACK', 'STATE', 'BLOCKS', 'MEMORY', 'DISK'];

export function status(_options: unknown, command: Command): Promise<void> {
  return withTarget(command, async ({ store, output, signal }) => {
    const [nodes, { leadership, bucket }] = await Promise.all([
      store.master.getStorageStatus({ askNodes: true, signal }),
      store.master.getClusterStatus(signal),
    ]);
    await output.result({ nodes, leadership, bucket }, () => {
      const rows = table([HEADING, ...nodes.map((node) => rowOf(node, leadership))]);
      const lines = [
        leadership && journalLine(leadership),
        bucket && bucketLine(bucket),
        ...nodes.map(bucketFailureLine),
      ];
      const services = lines.flatMap((line) => (line ? printable(line) : []));
      return services.length === 0 ? rows : [rows, '', ...services].join('\n');
    });
  });
}

function rowOf(status: StorageStatus, leadership: LeaderStatus | undefined): string[] {
  const { node, state, isMaster, isDraining, holdsBlocks, blocks, copiesInDoubt, stats } = status;
  const use = (tier: { usedBytes: number; maxBytes: number } | undefined) =>
    tier === undefined || state !== 'live' ? '-' : `${formatSize(tier.usedBytes)} of ${formatSize(tier.maxBytes)}`;
  const roles = [
    isMaster && (leadership === undefined ? 'master' : 'leader'),
    leadership?.standbys.includes(node.id) && 'standby',
    !holdsBlocks && 'no blocks',
    isDraining && 'draining',
  ];
  const states = [state, ...roles].filter(Boolean).join(', ');
  const copies = copiesInDoubt === 0 ? `${blocks}` : `${blocks} (+${copiesInDoubt} in doubt)`;
  return [node.id, node.address ?? '-', node.rack ?? '-', states, copies, use(stats?.memory), use(stats?.disk)];
}

function journalLine({ journal, epoch, standbys }: LeaderStatus): string {
  const warning = standbys.length === 0 ? ' There is no standby, so no node could take over.' : '';
  return `Journal: ${journal}, in epoch ${epoch}.${warning}`;
}

function bucketLine({ url, blocks, sizeBytes, storedBytes, objectsInDoubt }: BucketStatus): string {
  const doubts = objectsInDoubt === 0 ? '' : ` Objects in doubt: ${objectsInDoubt}.`;
  return `Bucket: ${url}. Blocks: ${blocks}, of ${formatSize(sizeBytes)}. Stored: ${formatSize(storedBytes)}.${doubts}`;
}

function bucketFailureLine({ node, state, stats }: StorageStatus): string | undefined {
  const failure = state === 'live' ? stats?.bucket?.failure : undefined;
  return (
    failure && `The bucket has failed ${node.id} since ${new Date(failure.since).toISOString()}. ${failure.message}`
  );
}
