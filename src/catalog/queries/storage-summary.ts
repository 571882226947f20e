// Totals over the whole catalog, in one pass, so that an observer need not list a million blocks to learn them.

import { groupOf, idOf, kindOf } from '../../core/block-id.ts';
import type { StorageLevelName } from '../../core/storage-level.ts';
import { IN_MEMORY, ON_DISK } from '../../storage/tiers/tier.ts';
import type { Master } from '../master.ts';
import type { HeldCopy } from '../members/members.ts';
import type { Entry } from '../state/entry.ts';

const MAX_GROUPS = 100;

/** What one node holds of some set of blocks. */
export interface NodeShare {
  /** The node's `store.id`. */
  nodeId: string;
  /** How many of the blocks it has a copy of. */
  blocks: number;
  /** The size of those in its memory. */
  memoryBytes: number;
  /** The size of those on its disk. */
  diskBytes: number;
}

/** The totals of some set of blocks. */
export interface BlockSummary {
  /** How many there are. */
  blocks: number;
  /** Their size, counting each once. */
  sizeBytes: number;
  /** The size of those that are in the bucket. */
  bucketBytes: number;
  /** How many have a copy on a live node, but fewer than they asked for. */
  underReplicated: number;
  /** How many have no copy on a live node. */
  lost: number;
  /** The live nodes that hold any of them. */
  placement: NodeShare[];
}

/** The partitions of a dataset, the map outputs of a shuffle, or the pieces of a broadcast. */
export interface GroupSummary extends BlockSummary {
  /** Which of the three it is. */
  kind: 'dataset' | 'shuffle' | 'broadcast';
  /** The number in the names of its blocks. */
  id: number;
  /** A dataset's name, or a name such as `shuffle_3`. It has none while first written, or once removed but still read. */
  name?: string;
  /** The level of its blocks. */
  level: StorageLevelName;
  /** How many copies each of them asked for. */
  replicas: number;
}

/** What `master.getStorageSummary()` gives: the totals of all blocks, and of each group of them. */
export interface StorageSummary extends BlockSummary {
  /** The 100 datasets, shuffles and broadcasts that matter most: those that lack copies, and then the largest. */
  groups: GroupSummary[];
  /** How many there are in all. */
  groupCount: number;
}

/** How a block falls short of the copies that it asked for. */
export type Shortfall = 'underReplicated' | 'lost';

export function shortfallOf(block: Entry, copies: readonly HeldCopy[]): Shortfall | undefined {
  if (block.isInBucket) return undefined;
  let present = 0;
  for (const { member } of copies) if (member.isPresent) present++;
  // A group's owner has no content to lose.
  if (present === 0) return block.ownsGroup === undefined ? 'lost' : undefined;
  return present < block.replicas ? 'underReplicated' : undefined;
}

export async function summarizeStorage({ catalog, members }: Master): Promise<StorageSummary> {
  const total = emptySummary();
  const groups = new Map<number, GroupSummary>();
  for await (const page of catalog.statuses.scanVisible()) {
    for (const block of page) {
      const copies = members.copiesOf(block);
      const shortfall = shortfallOf(block, copies);
      addBlock(total, block, copies);
      if (shortfall !== undefined) total[shortfall]++;

      const ownedId = block.ownsGroup;
      const id = ownedId ?? groupOf(block.key);
      if (id === 0) continue;
      const group = groups.get(id) ?? emptyGroup(id, block);
      groups.set(id, group);
      if (shortfall !== undefined && ownedId === undefined) group[shortfall]++;
      if (ownedId === undefined) addMember(group, block, copies);
      else group.name = idOf(block.key);
    }
  }
  return { ...total, groups: [...groups.values()].sort(byImportance).slice(0, MAX_GROUPS), groupCount: groups.size };
}

/** The summary of the group that this block names, if it names one. */
export function summarizeOwned({ catalog, members }: Master, owner: Entry): GroupSummary | undefined {
  const group = owner.ownsGroup === undefined ? undefined : catalog.groups.get(owner.ownsGroup);
  if (group === undefined) return undefined;
  const summary = { ...emptyGroup(group.id, owner), name: idOf(owner.key) };
  for (const row of group.members) {
    const block = catalog.state.entryAt(row);
    const copies = members.copiesOf(block);
    const shortfall = shortfallOf(block, copies);
    if (shortfall !== undefined) summary[shortfall]++;
    addMember(summary, block, copies);
  }
  return summary;
}

function emptySummary(): BlockSummary {
  return { blocks: 0, sizeBytes: 0, bucketBytes: 0, underReplicated: 0, lost: 0, placement: [] };
}

function emptyGroup(id: number, { key, level, replicas }: Entry): GroupSummary {
  const kind = kindOf(key);
  const groupKind = kind === 'shuffle' || kind === 'broadcast' ? kind : 'dataset';
  return { ...emptySummary(), kind: groupKind, id, level: level.name, replicas };
}

/** The first member sets the level, since the block that describes a group may be kept differently. */
function addMember(group: GroupSummary, block: Entry, copies: readonly HeldCopy[]): void {
  if (group.blocks === 0) Object.assign(group, { level: block.level.name, replicas: block.replicas });
  addBlock(group, block, copies);
}

function addBlock(summary: BlockSummary, { sizeBytes, isInBucket }: Entry, copies: readonly HeldCopy[]): void {
  summary.blocks++;
  summary.sizeBytes += sizeBytes;
  if (isInBucket) summary.bucketBytes += sizeBytes;
  for (const { member, tiers } of copies) {
    if (!member.isPresent) continue;
    const share = shareOf(summary.placement, member.node.id);
    share.blocks++;
    if (tiers & IN_MEMORY) share.memoryBytes += sizeBytes;
    if (tiers & ON_DISK) share.diskBytes += sizeBytes;
  }
}

function shareOf(placement: NodeShare[], nodeId: string): NodeShare {
  for (const share of placement) if (share.nodeId === nodeId) return share;
  const share = { nodeId, blocks: 0, memoryBytes: 0, diskBytes: 0 };
  placement.push(share);
  return share;
}

function byImportance(a: GroupSummary, b: GroupSummary): number {
  return b.lost - a.lost || b.underReplicated - a.underReplicated || b.sizeBytes - a.sizeBytes;
}
