import type { Master } from '../../catalog/master.ts';
import type { BlockManagerInfo } from '../../catalog/members/block-manager-info.ts';
import { yieldIfBusy } from '../../core/async/async.ts';
import { type BlockKey, showKey } from '../../core/block-id.ts';
import { BlockyardError } from '../../core/errors.ts';
import type { StoreStats } from '../../core/stats.ts';
import type {
  CatalogPosition,
  CopyName,
  CopyReport,
  Endpoint,
  Introduction,
  NodeMessages,
  Registration,
  StorageMessages,
  Welcome,
} from '../../protocol/cluster.ts';
import { NO_ROW } from '../../storage/table/layout.ts';
import { RowSet } from '../../storage/table/row-set.ts';
import type { BlockManagerMasterEndpoint } from './block-manager-master-endpoint.ts';
import { judgeCopies } from './copy-verdicts.ts';

/** How many rows are looked at between chances for the event loop to run. */
const SCAN_STEP = 16 * 1024;

/** The master's side of one node's connection: its registration, heartbeats and reports. */
export class NodeSession implements Endpoint<NodeMessages> {
  readonly #endpoint: BlockManagerMasterEndpoint;
  readonly #master: Master;
  readonly #storageEndpoint: Endpoint<StorageMessages>;
  #introduced: (Introduction & { readonly session: number }) | undefined;
  #member: BlockManagerInfo | undefined;
  /** The copies that are in doubt on the node, less those that its full report has named so far. */
  readonly #unconfirmedDoubts = new Map<number, BlockKey>();
  #isClosed = false;

  constructor(endpoint: BlockManagerMasterEndpoint, storageEndpoint: Endpoint<StorageMessages>) {
    this.#endpoint = endpoint;
    this.#master = endpoint.master;
    this.#storageEndpoint = storageEndpoint;
  }

  /** The node, once it has registered. */
  get member(): BlockManagerInfo | undefined {
    return this.#member;
  }

  async introduce(introduction: Introduction): Promise<CatalogPosition> {
    const { lineage, accounts } = this.#master;
    await this.#endpoint.admission.check(introduction);
    const session = lineage.beginSession();
    const { node, isDurable, position } = introduction;
    // Release 0.1 kept no accounts, so for its nodes the lack of one proves nothing.
    if (position !== undefined && position.session === undefined && accounts.isProven(node.id))
      accounts.distrust(node.id);
    if (isDurable) accounts.open(node.id, session);
    this.#introduced = { ...introduction, session };
    await this.#master.save();
    lineage.noteSaved(session);
    return lineage.position;
  }

  async registerBlockManager({ isDraining, holdsBlocks, isEncrypted, stats }: Registration): Promise<Welcome> {
    const { members, accounts, catalog } = this.#master;
    const { liveness } = this.#endpoint;
    const { background } = this.#master.storage;
    if (this.#introduced === undefined) throw new BlockyardError('ERR_PROTOCOL', 'A node must first introduce itself.');
    const { node, isDurable, incarnation, session, isCandidate } = this.#introduced;
    const member = await members.admit(this.#endpoint.place(node), isDurable, isCandidate);
    if (this.#isClosed || members.find(member.node.id) !== member) {
      throw new BlockyardError('ERR_CONNECTION', 'The node left, or was forgotten, while it was registering.');
    }
    this.#member = member;
    member.endpoint = this.#storageEndpoint;
    // A drain ends when the node restarts. It outlasts the master's restart, after which only the node knows of it.
    if (member.incarnation !== incarnation) member.isDraining = isDraining;
    else {
      const tell = () => this.#storageEndpoint.setDraining(member.isDraining);
      background.run('tell a node whether it is being drained', tell);
    }
    member.holdsBlocks = holdsBlocks;
    member.isEncrypted = isEncrypted;
    member.incarnation = incarnation;
    member.session = session;
    member.noteStats(stats);
    // A node can restart, with other settings, before its old connection is seen to end.
    if (member.state === 'live') background.run("review a node's blocks", () => liveness.reviewBlocksOn(member));
    liveness.heardFrom(member);
    await this.#master.storage.locks.settled();
    const unconfirmed = new RowSet();
    member.unconfirmed = unconfirmed;
    const { table } = catalog.state;
    for (let row = NO_ROW + 1; row < table.endRow && member.blockCount > 0; row++) {
      if (table.isEntry(row) && catalog.statuses.holderOn(row, member) !== 0) unconfirmed.add(row);
      if (row % SCAN_STEP === 0) await yieldIfBusy();
    }
    for (const [key, writeId] of accounts.doubtsOn(node.id)) this.#unconfirmedDoubts.set(writeId, key);
    return {
      node: member.node,
      heartbeatIntervalMs: liveness.intervalMs,
      keepsDisk: members.keepsDisk(member),
      defaultReplicas: members.defaultReplicas,
    };
  }

  updateBlockInfo(reports: readonly CopyReport[]): Promise<CopyName[]> {
    const member = this.#registered();
    if (this.#unconfirmedDoubts.size > 0) for (const { writeId } of reports) this.#unconfirmedDoubts.delete(writeId);
    return judgeCopies(this.#endpoint, member, reports);
  }

  /** The node has now named all its copies, so any other that the catalog lists for it is struck off. */
  async endFullReport(): Promise<void> {
    const member = this.#registered();
    const { catalog, accounts } = this.#master;
    for (const [writeId, key] of this.#unconfirmedDoubts) accounts.endDoubt(member.node.id, [key, writeId]);
    this.#unconfirmedDoubts.clear();
    const { unconfirmed } = member;
    for (const row of unconfirmed ?? []) {
      catalog.setHolder(row, member, 0);
      this.#endpoint.repair.check([{ row }]);
      await yieldIfBusy();
      // A new registration has a report of its own.
      if (member.unconfirmed !== unconfirmed) return;
    }
    member.unconfirmed = undefined;
    accounts.noteFullReport(member.node.id);
    this.#reportDoubts(member.node.id);
  }

  heartbeat(stats: StoreStats): CatalogPosition {
    const member = this.#registered();
    member.noteStats(stats);
    this.#endpoint.liveness.heardFrom(member);
    return this.#master.lineage.position;
  }

  close(): void {
    this.#isClosed = true;
    if (this.#member?.endpoint !== this.#storageEndpoint) return;
    this.#member.endpoint = undefined;
    this.#endpoint.liveness.disconnected(this.#member);
  }

  #reportDoubts(nodeId: string): void {
    const doubts = this.#master.accounts.doubtsOn(nodeId);
    if (doubts.length === 0) return;
    const message =
      `Node ${nodeId} keeps ${doubts.length} copies in doubt, of ${showKey(doubts[0][0])} among others: the master cannot ` +
      "tell whether their writes took effect. If the master's folder or journal was restored or lost power, stop the master and run " +
      '`blockyard recover`. If it only crashed, they go when their ids are next written or removed, or with `blockyard discard`.';
    this.#master.storage.background.report(new BlockyardError('ERR_CLUSTER_MISMATCH', message));
  }

  #registered(): BlockManagerInfo {
    const member = this.#member;
    if (member?.endpoint === this.#storageEndpoint) return member;
    throw new BlockyardError('ERR_CONNECTION', 'The master does not know this node. It must register again.');
  }
}
