import { locationOf, orderCopy } from '../../catalog/locations.ts';
import type { Master } from '../../catalog/master.ts';
import type { BlockManagerInfo } from '../../catalog/members/block-manager-info.ts';
import type { Entry } from '../../catalog/state/entry.ts';
import { inLanes } from '../../core/async/lanes.ts';
import { idOf, showKey } from '../../core/block-id.ts';
import { BlockyardError } from '../../core/errors.ts';
import { sleep } from '../../platform/clock.ts';
import type { CopyName } from '../../protocol/cluster.ts';
import type { Row } from '../../storage/table/layout.ts';
import { RowSet } from '../../storage/table/row-set.ts';
import { prioritize, type ReplicationPolicy } from '../replication-policy.ts';
import { BLOCKS_AT_ONCE, Worklist } from './worklist.ts';

const AWAIT_NODES_MS = 50;

/** Makes copies until each block has as many as it asked for. Draining a node does the same for that node's blocks. */
export class Repair {
  readonly #master: Master;
  readonly #policy: ReplicationPolicy;
  /** The blocks that may be short of copies. */
  readonly #suspects: Worklist;

  constructor(master: Master, policy: ReplicationPolicy) {
    this.#master = master;
    this.#policy = policy;
    this.#suspects = new Worklist(master, 'repair a block', (row) => this.#restore(row));
  }

  /** Looks at these blocks soon, and again at those that could not be repaired earlier. */
  check(blocks: Iterable<{ readonly row: Row }>): void {
    this.#suspects.add(blocks);
  }

  /** Strikes off a bad copy. A damaged one stays while it is the only one, so that its readers are told the truth. */
  async withdraw(copy: CopyName, member: BlockManagerInfo, isMissing: boolean): Promise<void> {
    const { catalog, members } = this.#master;
    const [key, writeId] = copy;
    const block = catalog.current(key);
    if (block?.writeId !== writeId) return;
    const hasOthers = members.copiesOf(block).some((other) => other.member !== member && other.member.isPresent);
    if (!hasOthers && !isMissing && !block.isInBucket) return;
    await catalog.removeCopy(block, member);
    this.check([block]);
  }

  /** Resolves once nothing depends on the node. Otherwise the node goes back into service. */
  async drain(member: BlockManagerInfo): Promise<void> {
    member.isDraining = true;
    try {
      if (member.state === 'live') await member.endpoint?.setDraining(true);
      // A node that has not reported may never do so, and its copies are nothing to rely on.
      while (this.#master.members.isAwaitingAny && !this.#suspects.isClosed)
        await sleep(this.#master.clock, AWAIT_NODES_MS);
      await this.#master.storage.locks.settled();
      // A target may start to drain, or die, during a pass. So passes go on until one has nothing to do.
      for (let short = await this.#shortOn(member); short.size > 0; ) {
        await inLanes(BLOCKS_AT_ONCE, short, (row) => this.#restore(row));
        await this.#moveToBucket(member);
        const left = await this.#shortOn(member, (block) => !block.isDroppable);
        if (left.size >= short.size) throw this.#cannotDrain(member, left);
        short = left;
      }
      if (!member.isDraining) {
        const message = `Node ${member.node.id} went back into service while it was being drained. Drain it again.`;
        throw new BlockyardError('ERR_REPLICATION', message);
      }
    } catch (error) {
      member.isDraining = false;
      const report = this.#master.storage.background.reporter('put a node back into service');
      await Promise.resolve(member.endpoint?.setDraining(false)).catch(report);
      throw error;
    }
  }

  close(): void {
    this.#suspects.close();
  }

  async #restore(row: Row): Promise<void> {
    const { members } = this.#master;
    const tried = new Set<string>();
    for (let block = this.#shortBlock(row); block !== undefined; block = this.#shortBlock(row)) {
      if (this.#suspects.isClosed) return;
      const { level } = block;
      const holders = members.copiesOf(block).map(({ member }) => member);
      const peers = members
        .live()
        .filter((peer) => members.counts(peer, level) && !holders.includes(peer) && !tried.has(peer.node.id));
      const placed = holders.filter((holder) => members.counts(holder, level));
      const [target] = prioritize(this.#policy, nodesOf(peers), nodesOf(placed), idOf(block.key));
      const location = locationOf(block, members);
      if (target === undefined || location.holders.length === 0) return;
      tried.add(target.id);
      // A full node is passed over, and a block may be replaced or lose its holders while it is being copied.
      const expected = ['ERR_STORE_FULL', 'ERR_REPLICATION', 'ERR_BLOCK_NOT_FOUND', 'ERR_BLOCK_LOST'] as const;
      const report = this.#master.storage.background.reporter(`copy a block to node ${target.id}`, ...expected);
      await orderCopy(this.#master, members.require(target.id), block, location).catch(report);
    }
    this.#suspects.finish(row);
  }

  /** Has the node put in the bucket what no other has taken. */
  async #moveToBucket(member: BlockManagerInfo): Promise<void> {
    const { catalog, members } = this.#master;
    if (!members.withBucket().includes(member)) return;
    // A block is passed over while its id is locked, as it is just after it has gained a holder.
    await catalog.locks.settled();
    for await (const page of catalog.statuses.entriesOn(member)) {
      const left = page.filter((block) => !block.isDroppable && this.#shortBlock(block.row) !== undefined);
      if (left.length > 0) await member.endpoint?.moveToBucket(left.map(({ key, writeId }) => [key, writeId]));
    }
  }

  /** The entry in this row, if it has fewer copies than it asked for and is not in the bucket. */
  #shortBlock(row: Row): Entry | undefined {
    const { catalog, members } = this.#master;
    if (!catalog.state.table.isEntry(row)) return undefined;
    const block = catalog.state.entryAt(row);
    if (!catalog.statuses.isVisible(block) || block.isInBucket) return undefined;
    const counted = members.copiesOf(block).filter(({ member }) => members.counts(member, block.level));
    return counted.length < block.replicas ? block : undefined;
  }

  async #shortOn(member: BlockManagerInfo, matters: (block: Entry) => boolean = () => true): Promise<RowSet> {
    const rows = new RowSet();
    for await (const page of this.#master.catalog.statuses.entriesOn(member)) {
      for (const block of page) if (matters(block) && this.#shortBlock(block.row) !== undefined) rows.add(block.row);
    }
    return rows;
  }

  #cannotDrain(member: BlockManagerInfo, rows: RowSet): BlockyardError {
    const [first] = rows;
    const example = showKey(this.#master.catalog.state.table.keyOf(first));
    const message =
      `Node ${member.node.id} cannot be drained, and keeps serving: ${rows.size} of its blocks, ${example} ` +
      'among them, found too few other nodes with room. Add a node, or remove those blocks.';
    return new BlockyardError('ERR_REPLICATION', message);
  }
}

const nodesOf = (members: readonly BlockManagerInfo[]) => members.map(({ node }) => node);
