import { dismiss } from '../../core/async/background.ts';
import { type BlockKey, idOf, isWholeBroadcast, keysWithIdOf, kindOf } from '../../core/block-id.ts';
import type { BlockManagerId } from '../../core/block-status.ts';
import { BlockyardError } from '../../core/errors.ts';
import { SECOND_MS } from '../../core/units.ts';
import { aligned } from '../../memory/arena.ts';
import { waitAtMost } from '../../platform/clock.ts';
import type { CopyReport } from '../../protocol/cluster.ts';
import { NO_ROW } from '../../storage/table/layout.ts';
import type { BucketIdentity, Move, MoveVerdict } from '../../storage/tiers/bucket/bucket-master.ts';
import { IN_MEMORY, ON_DISK } from '../../storage/tiers/tier.ts';
import { resolveKey } from '../locations.ts';
import type { Master } from '../master.ts';
import type { BlockManagerInfo } from '../members/block-manager-info.ts';
import type { ClientReport } from '../members/client-reports.ts';
import type { Entry } from '../state/entry.ts';
import { type BlockPage, type BlockSearch, findBlocks } from './block-search.ts';
import type { ClusterControls } from './cluster-controls.ts';
import type { ClusterStatus, CopyStatus, LeaderStatus, MemoryStatus, NodeStatus, StorageStatus } from './statuses.ts';
import { type StorageSummary, summarizeStorage } from './storage-summary.ts';
import { type Verification, verifyCluster } from './verification.ts';

const STATS_WAIT_MS = SECOND_MS;

type Holding = { memoryBytes: number; diskBytes: number };

/** The master's answers to `BlockManagerMaster`. Each takes one JSON value and gives one, so that it can be sent. */
export class MasterQueries {
  readonly #master: Master;
  readonly #controls: ClusterControls | undefined;

  constructor(master: Master, controls: ClusterControls | undefined) {
    this.#master = master;
    this.#controls = controls;
  }

  getLocations(keys: readonly BlockKey[]): BlockManagerId[][] {
    return keys.map((key) => this.#copiesOf(key).map(({ node }) => node));
  }

  getNodes(): { node: BlockManagerId; takesCopies: boolean }[] {
    return this.#master.members.live().map(({ node, takesCopies }) => ({ node, takesCopies }));
  }

  getReplication({ useDisk }: { useDisk: boolean }): { byDefault: number; atMost: number } {
    const { members } = this.#master;
    const targets = members.targets().filter(({ keepsDisk }) => keepsDisk || !useDisk);
    return { byDefault: members.defaultReplicas, atMost: targets.length };
  }

  async getMemoryStatus(): Promise<MemoryStatus[]> {
    const holdings = await this.#holdings();
    return this.#master.members.live().map((member) => {
      const maxBytes = member.stats?.memory.maxBytes ?? 0;
      return { node: member.node, maxBytes, remainingBytes: maxBytes - (holdings.get(member)?.memoryBytes ?? 0) };
    });
  }

  async getNodeStatus({ askNodes }: { askNodes: boolean }): Promise<NodeStatus[]> {
    if (askNodes) await this.#refreshStats();
    return this.#master.members.all().map((member) => this.#nodeStatusOf(member));
  }

  async getClusterStatus(): Promise<ClusterStatus> {
    const { members, departures, clients, accounts } = this.#master;
    await this.#refreshStats();
    const nodes = members.all().map((member) => ({
      ...this.#nodeStatusOf(member),
      silentMs: member === members.self ? 0 : this.#master.clock.monotonic() - member.lastSeenAt,
      copiesInDoubt: accounts.doubtsOn(member.node.id).length,
    }));
    return {
      nodes,
      departures: departures.recent(),
      clients: clients.recent(),
      clientSpilledBytes: clients.spilledBytes,
      bucket: this.#master.bucket?.status(),
      leadership: this.getLeaderStatus(),
    };
  }

  getLeaderStatus(): LeaderStatus | undefined {
    const { tenure, members, state } = this.#master;
    const leader = members.hostId;
    const candidates = state.members.flatMap(({ node, isCandidate }) => (isCandidate ? node.id : []));
    const standbys = candidates.filter((id) => id !== leader && members.find(id)?.state === 'live');
    return tenure && { ...tenure, leader, standbys };
  }

  reportClient(report: ClientReport): void {
    this.#master.clients.add(report);
  }

  async getStorageStatus({ askNodes }: { askNodes: boolean }): Promise<StorageStatus[]> {
    if (askNodes) await this.#refreshStats();
    const holdings = await this.#holdings();
    return this.#master.members.all().map((member) => ({
      ...this.#nodeStatusOf(member),
      blocks: member.blockCount,
      copiesInDoubt: this.#master.accounts.doubtsOn(member.node.id).length,
      ...(holdings.get(member) ?? { memoryBytes: 0, diskBytes: 0 }),
    }));
  }

  getStorageSummary(): Promise<StorageSummary> {
    return summarizeStorage(this.#master);
  }

  findBlocks(search: BlockSearch): Promise<BlockPage> {
    return findBlocks(this.#master, search);
  }

  async getBlockStatus({ key, askNodes }: { key: BlockKey; askNodes: boolean }): Promise<CopyStatus[]> {
    if (!askNodes) return this.#copiesOf(key);
    const copies: CopyStatus[] = [];
    // A block that is not committed yet, or no longer, may be of any kind.
    const resolved = resolveKey(this.#master, key);
    const keys = this.#master.catalog.current(resolved) === undefined ? keysWithIdOf(key) : [resolved];
    await this.#askAll(async (member) => {
      for (const report of (await member.endpoint?.findCopies({ keys })) ?? []) copies.push(copyStatus(member, report));
    });
    return copies;
  }

  async getMatchingKeys({ prefix, askNodes }: { prefix: string; askNodes: boolean }): Promise<BlockKey[]> {
    const keys = new Set<BlockKey>();
    for await (const page of this.#master.catalog.statuses.scanVisible()) {
      for (const { key } of page) if (idOf(key).startsWith(prefix)) keys.add(key);
    }
    if (askNodes) {
      await this.#askAll(async (member) => {
        for (const { key } of (await member.endpoint?.findCopies({ prefix })) ?? []) keys.add(key);
      });
    }
    return [...keys];
  }

  async hasCachedBlocks(nodeId: string): Promise<boolean> {
    const member = this.#master.members.find(nodeId);
    if (member?.state !== 'live') return false;
    for await (const page of this.#master.catalog.statuses.entriesOn(member)) {
      if (page.some(({ key, sizeBytes }) => kindOf(key) !== 'broadcast' && sizeBytes > 0)) return true;
    }
    return false;
  }

  findKey(key: BlockKey): BlockKey {
    return resolveKey(this.#master, key);
  }

  async discardCopiesInDoubt(): Promise<number> {
    const doubts = this.#master.accounts.allDoubts();
    await this.#master.catalog.discard(doubts);
    await this.#master.save();
    return doubts.length + ((await this.#master.bucket?.discardDoubts()) ?? 0);
  }

  /** Gives the number of members that went. Unlike `unpersist`, it does not spare those that are being read. */
  async removeGroup({ id, kind }: { id: number; kind: 'rdd' | 'shuffle' | 'broadcast' }): Promise<number> {
    const { catalog } = this.#master;
    const group = catalog.groups.get(id);
    const members = this.#membersOf(id).filter(({ key }) => kindOf(key) === kind);
    const owner = group === undefined || group.owner === NO_ROW ? undefined : catalog.state.entryAt(group.owner);
    if (owner !== undefined && kindOf(owner.key) === (kind === 'rdd' ? 'dataset' : kind)) {
      await catalog.removeVersion(owner, 'removed');
    }
    await Promise.all(members.map(({ key }) => catalog.remove(key)));
    return members.length;
  }

  /** Removes the copies of a broadcast that readers have kept, and gives their number. The first holders keep theirs. */
  async removeFetchedCopies(groupId: number): Promise<number> {
    const { catalog, members } = this.#master;
    const removals = this.#membersOf(groupId).flatMap((block): unknown[] => {
      if (kindOf(block.key) !== 'broadcast') return [];
      if (isWholeBroadcast(block.key)) return [catalog.remove(block.key)];
      return members.surplusHoldersOf(block).map((member) => catalog.removeCopy(block, member));
    });
    await Promise.all(removals);
    return removals.length;
  }

  /** Has the node keep a copy of a broadcast's piece, if it can. False if the asker holds no blocks. */
  async keepCopy({ key, nodeId }: { key: BlockKey; nodeId: string }): Promise<boolean> {
    const member = this.#master.members.find(nodeId);
    if (!member?.holdsBlocks) return false;
    await this.#controls?.spread(key, member);
    return true;
  }

  async removeExecutor(nodeId: string): Promise<void> {
    const { members } = this.#master;
    const member = members.find(nodeId);
    if (member === undefined) return;
    if (nodeId === members.hostId) {
      throw new BlockyardError('ERR_INVALID_OPTION', `Node ${nodeId} runs the master, and cannot be removed.`);
    }
    this.#controls?.disconnect(member);
    // Forgotten first, so that a node which joins again at once is a new member, and keeps what it reports.
    await Promise.all([members.forget(member), this.#strikeOff(member)]);
  }

  async drain(nodeId: string): Promise<void> {
    const member = this.#master.members.require(nodeId);
    if (this.#controls !== undefined) return this.#controls.drain(member);
    throw new BlockyardError('ERR_REPLICATION', 'An embedded store has no other node to move its blocks to.');
  }

  identifyBucket(): BucketIdentity | undefined {
    return this.#master.bucket?.identity;
  }

  nameBucketObject(): Promise<string> {
    return this.#master.requireBucket().nameObject();
  }

  moveToBucket({ nodeId, moves }: { nodeId: string; moves: readonly Move[] }): Promise<MoveVerdict[]> {
    return this.#master.requireBucket().move(this.#master.members.require(nodeId), moves);
  }

  verify(): Promise<Verification> {
    return verifyCluster(this.#master, this.#controls);
  }

  stop(): void {
    if (this.#controls === undefined) {
      throw new BlockyardError('ERR_INVALID_STATE', "An embedded store's master stops with it. Call close() instead.");
    }
    this.#controls.stop();
  }

  async #strikeOff(member: BlockManagerInfo): Promise<void> {
    const { catalog } = this.#master;
    for await (const page of catalog.statuses.entriesOn(member)) {
      for (const block of page) if (catalog.state.isCurrent(block)) catalog.setHolder(block.row, member, 0);
      this.#controls?.repair.check(page);
    }
  }

  #membersOf(groupId: number): Entry[] {
    const { groups, state } = this.#master.catalog;
    return Array.from(groups.get(groupId)?.members ?? [], (row) => state.entryAt(row));
  }

  #copiesOf(key: BlockKey): CopyStatus[] {
    const block = this.#master.catalog.current(resolveKey(this.#master, key));
    if (block === undefined) return [];
    const copies = this.#master.members.copiesOf(block).filter(({ member }) => member.isPresent);
    return copies.map(({ member, tiers }) =>
      copyStatus(member, { writeId: block.writeId, sizeBytes: block.sizeBytes, tiers }),
    );
  }

  #nodeStatusOf(member: BlockManagerInfo): NodeStatus {
    const { node, state, isDurable, isDraining, holdsBlocks } = member;
    const isMaster = node.id === this.#master.members.hostId;
    return { node, state, isMaster, isDurable, isDraining, holdsBlocks, stats: member.stats };
  }

  /** A stalled node is just when people look, so it may not hold up the figures of the others. */
  async #refreshStats(): Promise<void> {
    const asking = this.#askAll(async (member) => {
      const stats = await member.endpoint?.getStats(undefined);
      if (stats !== undefined) member.noteStats(stats);
    });
    await waitAtMost(this.#master.clock, STATS_WAIT_MS, asking);
  }

  /** The bytes that the catalog places on each node. It takes one pass, which spares every put the bookkeeping. */
  async #holdings(): Promise<Map<BlockManagerInfo, Holding>> {
    const { catalog, members } = this.#master;
    const holdings = new Map(members.all().map((member) => [member, { memoryBytes: 0, diskBytes: 0 }]));
    for await (const page of catalog.state.scan(() => true)) {
      for (const block of page) {
        for (const { member, tiers } of members.copiesOf(block)) {
          const holding = holdings.get(member);
          if (holding === undefined) continue;
          if (tiers & IN_MEMORY) holding.memoryBytes += aligned(block.sizeBytes);
          if (tiers & ON_DISK) holding.diskBytes += block.sizeBytes;
        }
      }
    }
    for (const [member, holding] of holdings) holding.memoryBytes = member.memoryBytesOf(holding.memoryBytes);
    return holdings;
  }

  /** A node that does not answer is left out, as one that had died a moment earlier would be. */
  async #askAll(ask: (member: BlockManagerInfo) => Promise<void>): Promise<void> {
    const { members } = this.#master;
    await Promise.all(members.live().map((member) => ask(member).catch(dismiss)));
  }
}

function copyStatus({ node }: BlockManagerInfo, copy: Pick<CopyReport, 'writeId' | 'sizeBytes' | 'tiers'>): CopyStatus {
  const { writeId, sizeBytes, tiers } = copy;
  return { node, writeId, memoryBytes: tiers & IN_MEMORY ? sizeBytes : 0, diskBytes: tiers & ON_DISK ? sizeBytes : 0 };
}
