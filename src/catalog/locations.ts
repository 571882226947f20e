import { type BlockKey, keysWithIdOf, showKey } from '../core/block-id.ts';
import { isForBackup, type ReadMode } from '../core/blocks.ts';
import { BlockyardError } from '../core/errors.ts';
import type { BucketLocation, Location } from '../protocol/cluster.ts';
import type { CopyStore } from '../storage/copy-store.ts';
import { readExtras } from '../storage/table/extras.ts';
import type { Row } from '../storage/table/layout.ts';
import type { Master } from './master.ts';
import type { BlockManagerInfo } from './members/block-manager-info.ts';
import type { Members } from './members/members.ts';
import type { Entry } from './state/entry.ts';

const MAX_GATEWAYS = 3;

/** Where to read a block. A node that has gone silent is named only if there is no other. */
export function locationOf(block: Entry, members: Members): Location {
  const holders = members.copiesOf(block).map(({ member }) => member);
  const present = holders.filter((member) => member.isPresent);
  const reachable =
    present.length > 0 || block.isInBucket ? present : holders.filter(({ state }) => state === 'silent');
  return {
    key: block.key,
    writeId: block.writeId,
    traits: block.traits,
    sizeBytes: block.sizeBytes,
    holders: reachable.map(({ node }) => node),
    isAwaited: present.some(({ state }) => state === 'awaited') || undefined,
  };
}

/** Each block is read through the same few nodes, so that one of them sees when it is read again. */
function bucketLocationOf({ catalog, members }: Master, block: Entry, isForCopy: boolean): BucketLocation | undefined {
  const place = block.isInBucket ? catalog.state.bucket.placeOf(block.row) : undefined;
  if (place === undefined) return undefined;
  const all = members.withBucket();
  const nodes = all.some(({ takesCopies }) => takesCopies) ? all.filter(({ takesCopies }) => takesCopies) : all;
  const via = nodes.slice(0, MAX_GATEWAYS).map((_, index) => nodes[(block.writeId + index) % nodes.length].node);
  return isForCopy ? { place, via, isForCopy } : { place, via };
}

/** The same for a read, with the status that its mode asks for. */
export function locationForRead(master: Master, block: Entry, mode: ReadMode | undefined): Location {
  const bucket = bucketLocationOf(master, block, isForBackup(mode));
  const onNodes = locationOf(block, master.members);
  // The nodes that can read the bucket may be among those that have yet to report.
  const location = bucket ? { ...onNodes, bucket, isAwaited: master.members.isAwaitingAny || undefined } : onNodes;
  const status = master.catalog.statuses.statusForRead(block.row, block.key, mode);
  return status === undefined ? location : Object.assign(location, { status });
}

/** Tells a node to fetch and keep a copy. Whether it did shows in the catalog afterwards. */
export async function orderCopy(
  master: Master,
  target: BlockManagerInfo,
  block: Entry,
  location: Location,
): Promise<void> {
  const { catalog } = master;
  if (!catalog.state.isCurrent(block)) return;
  // These include the write's date. With one of its own, a late copy of an old write would pass for a newer write.
  const extras = readExtras(catalog.state.table, block.row);
  const bucket = bucketLocationOf(master, block, true);
  await target.endpoint?.replicate({ ...location, extras: extras && { ...extras, bucket: undefined }, bucket });
}

/**
 * Whether a read can make do with this node's copy in `row`. One on disk may turn out to be damaged, so while there are
 * other holders it is read in the way that can turn to them.
 */
export function isOwnCopyEnough(copies: CopyStore, row: Row, hasOtherHolders: boolean): boolean {
  return copies.table.isCopy(row) && (!hasOtherHolders || copies.memory.has(row));
}

/** The entry for a read: one that some node can serve, a miss, or `ERR_BLOCK_LOST`. */
export function findReadable({ catalog, members, lineage }: Master, key: BlockKey, mode?: ReadMode): Entry | undefined {
  lineage.checkNotHalted();
  const block = catalog.current(key, mode);
  if (block === undefined || !catalog.statuses.isLost(block)) return block;
  if (!block.isDroppable) throw blockLost(block, members);
  // Once a reader has been told that there is no block, it must not reappear with its node.
  catalog.evict(block);
  return undefined;
}

/** The block that `store.master` means by a key. Its calls give and take the ids of every kind as plain strings. */
export function resolveKey({ catalog }: Master, key: BlockKey): BlockKey {
  const isVisible = (block: Entry | undefined) => block !== undefined && catalog.statuses.isVisible(block);
  return keysWithIdOf(key).find((candidate) => isVisible(catalog.current(candidate))) ?? key;
}

export function blockLost(block: Entry, members: Members): BlockyardError {
  const holders = members.copiesOf(block).map(({ member }) => member.node.id);
  const where = holders.length > 0 ? `It was on ${holders.join(', ')}. Bring one of them back, or put` : 'Put';
  const message = `No node that has block ${showKey(block.key)} can be reached. ${where} the block again.`;
  return new BlockyardError('ERR_BLOCK_LOST', message, { holders });
}
