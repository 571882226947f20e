import type { Background } from '../../core/async/background.ts';
import type { BlockManagerId } from '../../core/block-status.ts';
import { BlockyardError, show } from '../../core/errors.ts';
import type { StoreStats } from '../../core/stats.ts';
import type { StorageLevel } from '../../core/storage-level.ts';
import type { Clock } from '../../platform/clock.ts';
import type { Target } from '../../protocol/cluster.ts';
import { nodeNumberOf, tiersOf } from '../../storage/holders.ts';
import type { Row } from '../../storage/table/layout.ts';
import type { MasterState, StateKeeper } from '../log/master-state.ts';
import type { Entry } from '../state/entry.ts';
import type { HolderCounts } from '../state/state.ts';
import type { BlockManagerInfo } from './block-manager-info.ts';
import type { OwnNode } from './own-node.ts';
import { RemoteNode } from './remote-node.ts';

export interface HeldCopy {
  readonly member: BlockManagerInfo;
  readonly tiers: number;
}

/** The node that a master runs on. */
export interface HostNode<Own> {
  readonly nodeId: string;
  readonly isDurable: boolean;
  /** The node itself, if the catalog is in its folder. With a journal it joins its own master as any other node does. */
  readonly ownNode: Own;
}

/** The nodes of the cluster, including those that are away but still hold blocks. */
export class Members<Own extends OwnNode | undefined = OwnNode | undefined> implements HolderCounts {
  readonly self: Own;
  /** The id of the node that the master runs on. */
  readonly hostId: string;
  /** The replica count of a write that names none. */
  defaultReplicas = 1;
  readonly #background: Background;
  readonly #clock: Clock;
  readonly #state: MasterState;
  readonly #host: HostNode<Own> & StateKeeper;
  readonly #byNumber = new Map<number, BlockManagerInfo>();
  readonly #byId = new Map<string, BlockManagerInfo>();

  constructor(host: HostNode<Own> & StateKeeper, background: Background, clock: Clock) {
    this.#background = background;
    this.#clock = clock;
    this.#state = host.state;
    this.#host = host;
    this.hostId = host.nodeId;
    this.self = host.ownNode;
    if (this.self !== undefined) this.#enter(this.self);
    for (const { number, node, isDurable } of host.state.members) {
      this.#enter(new RemoteNode(number, node, isDurable, background, clock));
    }
  }

  all(): BlockManagerInfo[] {
    return [...this.#byNumber.values()];
  }

  live(): BlockManagerInfo[] {
    return this.all().filter((member) => member.state === 'live');
  }

  /** Whether the master has just restarted or stalled, and some node may yet report. */
  get isAwaitingAny(): boolean {
    return this.all().some(({ state }) => state === 'awaited');
  }

  find(nodeId: string): BlockManagerInfo | undefined {
    return this.#byId.get(nodeId);
  }

  require(nodeId: string): BlockManagerInfo {
    const member = this.find(nodeId);
    if (member !== undefined) return member;
    const known = [...this.#byId.keys()].slice(0, 20).join(', ');
    throw new BlockyardError('ERR_INVALID_OPTION', `The cluster has no node ${show(nodeId)}. It has: ${known}.`);
  }

  /** `undefined` for a node that has been forgotten. */
  ofHolder(holder: number): BlockManagerInfo | undefined {
    return this.#byNumber.get(nodeNumberOf(holder));
  }

  noteHeld(holder: number): void {
    const member = this.ofHolder(holder);
    if (member !== undefined) member.blockCount++;
  }

  noteGone(holder: number, row: Row): void {
    const member = this.ofHolder(holder);
    if (member === undefined) return;
    member.blockCount--;
    member.unconfirmed?.delete(row);
  }

  /** Every known copy of the block, whatever the state of its node. */
  copiesOf(block: Entry): HeldCopy[] {
    const copies: HeldCopy[] = [];
    for (const holder of block.holders) {
      const member = this.ofHolder(holder);
      if (member !== undefined) copies.push({ member, tiers: tiersOf(holder) });
    }
    return copies;
  }

  /** Whether the bucket has the block, or a node whose copies are taken to exist. */
  isReadable(block: Entry): boolean {
    return block.isInBucket || this.copiesOf(block).some(({ member }) => member.isPresent);
  }

  /** The live nodes that can read and write the bucket. */
  withBucket(): BlockManagerInfo[] {
    return this.live().filter(({ stats }) => stats?.bucket !== undefined);
  }

  /** Whether a copy on this node counts towards the replicas of a block at this level. */
  counts(member: BlockManagerInfo, level: StorageLevel): boolean {
    return member.isPresent && member.takesCopies && (!level.useDisk || this.keepsDisk(member));
  }

  /** The holders that a block can do without: those after the first that meet its replica count. */
  surplusHoldersOf(block: Entry): BlockManagerInfo[] {
    const holders = this.copiesOf(block).map(({ member }) => member);
    const kept = holders
      .filter((member) => member.state === 'live' && this.counts(member, block.level))
      .slice(0, block.replicas);
    return kept.length < block.replicas ? [] : holders.filter((member) => !kept.includes(member));
  }

  targets(): Target[] {
    return this.live()
      .filter((member) => member.takesCopies)
      .map((member) => {
        const { memory, disk } = member.stats as StoreStats;
        const freeBytes = memory.maxBytes - memory.usedBytes + disk.maxBytes - disk.usedBytes;
        return { node: member.node, keepsDisk: this.keepsDisk(member), freeBytes };
      });
  }

  /** Finds or adds the node. It is on disk before this resolves, since catalog entries will refer to its number. */
  async admit(node: BlockManagerId, isDurable: boolean, isCandidate?: boolean): Promise<BlockManagerInfo> {
    const member =
      this.find(node.id) ??
      this.#enter(new RemoteNode(this.#state.nextMemberNumber++, node, isDurable, this.#background, this.#clock));
    member.node = node;
    member.isDurable = isDurable;
    const others = this.#state.members.filter(({ number }) => number !== member.number);
    this.#state.members = [...others, { number: member.number, node, isDurable, isCandidate }];
    await this.#host.save();
    return member;
  }

  async forget(member: BlockManagerInfo): Promise<void> {
    // By now its id may be that of a new member.
    if (!this.#byNumber.delete(member.number)) return;
    this.#byId.delete(member.node.id);
    this.#state.members = this.#state.members.filter(({ number }) => number !== member.number);
    await this.#host.save();
  }

  /** If the catalog outlasts a restart, so must the copies that it counts on. */
  keepsDisk(member: BlockManagerInfo): boolean {
    return member.isDurable || !this.#host.isDurable;
  }

  #enter(member: BlockManagerInfo): BlockManagerInfo {
    this.#byNumber.set(member.number, member);
    this.#byId.set(member.node.id, member);
    return member;
  }
}
