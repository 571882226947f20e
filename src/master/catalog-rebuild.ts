import { slices } from '../core/batches.ts';
import { groupOf } from '../core/block-id.ts';
import { BlockyardError } from '../core/errors.ts';
import { type CopyReport, type Registration, WRITE_IDS_PER_LEASE } from '../network/messages/cluster.ts';
import { BlockInfo } from '../storage/block-info.ts';
import type { BlockManagerInfo } from './block-manager-info.ts';
import { packHolder } from './holders.ts';
import type { Master } from './master.ts';

/** Write ids skip this far ahead, past any that the lost catalog gave out but no node reports. */
const WRITE_ID_GAP = WRITE_IDS_PER_LEASE * 2 ** 20;

/**
 * Fills a lost or outdated catalog from the copies that nodes have on disk. Nodes know neither the order of commits nor
 * of removals, so where copies of one id differ the last written wins, and a removal that a node had missed is undone.
 */
export class CatalogRebuild {
  /** How many entries have been added or brought up to date. */
  restoredBlocks = 0;
  readonly #master: Master;
  #isClusterKnown: boolean;

  constructor(master: Master) {
    this.#master = master;
    this.#isClusterKnown = master.state.members.length > 0 || master.storage.locks.index.size > 0;
  }

  /** Whether the node knows more than the catalog. An empty folder takes on the cluster of the first node that does. */
  accept({ node, position }: Registration): boolean {
    const { state } = this.#master;
    if (position === undefined || this.#master.hasReached(position)) return false;
    if (!this.#isClusterKnown) state.clusterId = position.clusterId;
    this.#isClusterKnown = true;
    if (position.clusterId === state.clusterId) return !this.#master.members.isRecovered(node.id);
    const message = `Node ${node.id} belongs to cluster ${position.clusterId}, not to ${state.clusterId}.`;
    throw new BlockyardError('ERR_CLUSTER_MISMATCH', message);
  }

  /** The nodes are let back in only once their copies are in the catalog, so that a crash here loses nothing. */
  async apply(nodes: readonly { registration: Registration; reports: readonly CopyReport[] }[]): Promise<void> {
    const { members, state, writeIds } = this.#master;
    if (nodes.length === 0) return;
    const used = nodes
      .flatMap(({ reports }) => reports)
      .reduce((last, { writeId }) => Math.max(last, writeId), state.writeIdMark);
    state.writeIdMark = used - (used % WRITE_IDS_PER_LEASE) + WRITE_ID_GAP;
    await writeIds.raiseMark();
    for (const { registration, reports } of nodes) {
      const member = await members.admit(registration.node, registration.isDurable);
      for (const batch of slices(reports)) await Promise.all(batch.map((report) => this.#restore(member, report)));
    }
    state.recoveredAtWriteId = state.writeIdMark;
    for (const { registration } of nodes) await members.admit(registration.node, registration.isDurable, true);
  }

  async #restore(member: BlockManagerInfo, report: CopyReport): Promise<void> {
    const { catalog, storage } = this.#master;
    const { key, writeId, traits, tiers, sizeBytes, extras } = report;
    // A node may hold two writes of one id, which must be judged one after the other.
    while (storage.locks.isLockedForWriting(key)) await storage.locks.writesEnded();
    const entry = storage.get(key);
    if (entry?.writeId === writeId) {
      catalog.setHolder(entry, member, tiers);
      await storage.saveExtras(entry);
    } else if (tiers !== 0 && this.#isNewer(report, entry)) {
      // Groups that stay without an owner are cleared when the master next starts.
      const groupId = extras?.ownsGroup ?? groupOf(key);
      if (groupId !== 0) catalog.groups.open(groupId).holds++;
      const holders = [packHolder(member.number, tiers)];
      await catalog.commit(new BlockInfo(key, writeId, traits, sizeBytes, { ...extras, holders }), undefined, {});
      this.restoredBlocks++;
    }
  }

  #isNewer({ writeId, extras }: CopyReport, entry: BlockInfo | undefined): boolean {
    if (extras?.writtenAt === undefined) return false;
    if (entry === undefined) return true;
    // A node that missed an earlier recovery must not undo what has been written since.
    const { recoveredAtWriteId = 0 } = this.#master.state;
    if (writeId < recoveredAtWriteId && entry.writeId >= recoveredAtWriteId) return false;
    return (extras.writtenAt - (entry.extras?.writtenAt ?? 0) || writeId - entry.writeId) > 0;
  }
}
