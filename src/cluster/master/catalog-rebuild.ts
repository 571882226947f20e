import type { Master } from '../../catalog/master.ts';
import type { BlockManagerInfo } from '../../catalog/members/block-manager-info.ts';
import type { Entry } from '../../catalog/state/entry.ts';
import { WRITE_ID_RANGE } from '../../catalog/write-ids.ts';
import { type BlockKey, groupOf } from '../../core/block-id.ts';
import { BlockyardError } from '../../core/errors.ts';
import { slices } from '../../core/records/batches.ts';
import type { CatalogPosition, CopyReport, Introduction } from '../../protocol/cluster.ts';
import { packHolder } from '../../storage/holders.ts';
import { NO_ROW } from '../../storage/table/layout.ts';

/** Write ids skip this far ahead, past any that the lost catalog gave out but no node reports. */
const WRITE_ID_GAP = WRITE_ID_RANGE * 2 ** 20;

export interface NodeReport {
  readonly introduction: Introduction & { readonly position: CatalogPosition };
  readonly reports: readonly CopyReport[];
}

interface FoundCopy {
  readonly member: BlockManagerInfo;
  readonly report: CopyReport;
  /** When it was made. It is not known for a copy in memory, nor for one that a store made before it joined a cluster. */
  readonly writtenAt: number | undefined;
  /** Whether the catalog may have lost the outcome of its write. */
  readonly isUnaccounted: boolean;
}

/**
 * Fills a lost or outdated catalog from the copies that nodes have on disk. Nodes know neither the order of commits nor
 * of removals, so where copies of one id differ the last written wins, and a removal that a node had missed is undone.
 */
export class CatalogRebuild {
  /** How many entries have been added or brought up to date. */
  restoredBlocks = 0;
  readonly #master: Master;
  #clusterId: string | undefined;

  constructor(master: Master) {
    this.#master = master;
    // What a new master stored before the first old node called is kept. A store that was never called is another's.
    const isUnused = master.storage.table.blockCount === 0 || master.lineage.haltError !== undefined;
    this.#clusterId = master.isNew && isUnused ? undefined : master.state.clusterId;
  }

  /** Refuses a node of another cluster. A new folder takes on the cluster of the first node. */
  accept({ node, position }: NodeReport['introduction']): void {
    this.#clusterId ??= position.clusterId;
    if (position.clusterId === this.#clusterId) return;
    const message = `Node ${node.id} belongs to cluster ${position.clusterId}, not to ${this.#clusterId}.`;
    throw new BlockyardError('ERR_CLUSTER_MISMATCH', message);
  }

  /** The nodes are let back in only once their copies are in the catalog, so that a crash here loses nothing. */
  async apply(nodes: readonly NodeReport[]): Promise<void> {
    const master = this.#master;
    const { state, catalog, accounts, lineage, log } = master;
    const used = nodes
      .flatMap(({ reports }) => reports)
      .reduce((last, { writeId }) => Math.max(last, writeId), state.writeIdMark);
    state.writeIdMark = used - (used % WRITE_ID_RANGE) + WRITE_ID_GAP;
    state.clusterId = this.#clusterId ?? state.clusterId;
    await master.save();

    const copiesByKey = await this.#gather(nodes);
    const keys = [...copiesByKey.keys()];
    const restoreAll = async (chosen: readonly BlockKey[]) => {
      for (const batch of slices(chosen)) await Promise.all(batch.map((key) => this.#restore(key, copiesByKey)));
    };
    const isOwnerless = (key: BlockKey) =>
      groupOf(key) !== 0 && (catalog.groups.get(groupOf(key))?.owner ?? NO_ROW) === NO_ROW;
    await restoreAll(keys.filter((key) => groupOf(key) === 0));
    await restoreAll(keys.filter((key) => groupOf(key) !== 0 && !isOwnerless(key)));
    await catalog.collector.collectOwnerless();
    await log.sync();

    for (const { introduction } of nodes) accounts.noteRecovery(introduction.node.id, introduction.position);
    // The owner of these may be on a node that has not reported, and come with a later recovery.
    for (const { member, report, isUnaccounted } of keys
      .filter(isOwnerless)
      .flatMap((key) => copiesByKey.get(key) ?? [])) {
      if (isUnaccounted) accounts.doubt(member.node.id, [report.key, report.writeId]);
    }
    state.recoveredAtWriteId = state.writeIdMark;
    lineage.noteRecovery(nodes.map(({ introduction }) => introduction.position));
    await master.save();
  }

  async #gather(nodes: readonly NodeReport[]): Promise<Map<BlockKey, FoundCopy[]>> {
    const { members, accounts, lineage } = this.#master;
    const copiesByKey = new Map<BlockKey, FoundCopy[]>();
    for (const { introduction, reports } of nodes) {
      const { node, isDurable, position } = introduction;
      const isKnown = accounts.isRecovered(node.id, position) || lineage.standingOf(position) === 'contained';
      const isProven = isKnown && accounts.isProven(node.id);
      const member = await members.admit(node, isDurable);
      for (const report of reports) {
        const { key, writeId, tiers, extras } = report;
        if (tiers === 0) continue;
        const isUnaccounted = !isProven || accounts.isInDoubt(node.id, [key, writeId]);
        const copy = { member, report, writtenAt: extras?.writtenAt, isUnaccounted };
        copiesByKey.set(key, [...(copiesByKey.get(key) ?? []), copy]);
      }
    }
    return copiesByKey;
  }

  async #restore(key: BlockKey, copiesByKey: ReadonlyMap<BlockKey, FoundCopy[]>): Promise<void> {
    const { catalog } = this.#master;
    const copies = copiesByKey.get(key) ?? [];
    const entry = catalog.state.find(key);
    const newest = this.#newerThan(entry, copies);
    const holdersOf = (writeId: number) => copies.filter(({ report }) => report.writeId === writeId);
    if (newest !== undefined) {
      const { writeId, sizeBytes, extras } = newest;
      if (extras?.ownsGroup !== undefined) catalog.groups.open(extras.ownsGroup);
      const holders = holdersOf(writeId).map(({ member, report }) => packHolder(member.number, report.tiers));
      await catalog.commitVersion(newest, sizeBytes, holders, {});
      this.restoredBlocks++;
    } else if (entry !== undefined && holdersOf(entry.writeId).length > 0) {
      for (const { member, report } of holdersOf(entry.writeId)) catalog.setHolder(entry.row, member, report.tiers);
      await catalog.saveHolders(entry);
    }
  }

  /** The last written of the copies that the catalog cannot account for, if that is later than its entry. */
  #newerThan(entry: Entry | undefined, copies: readonly FoundCopy[]): CopyReport | undefined {
    const { catalog, lineage, state } = this.#master;
    // Repair makes copies long after the write, so a write is as old as its first copy.
    const timeOf = (writeId: number) =>
      Math.min(...copies.map((copy) => (copy.report.writeId === writeId && copy.writtenAt) || Infinity));
    // A write with no date is from before its folder was a member's.
    const dateOf = (writeId: number) => (timeOf(writeId) === Infinity ? 0 : timeOf(writeId));
    const newest = copies
      .filter(({ isUnaccounted, member }) => isUnaccounted && member.isDurable)
      .map(({ report }) => report)
      .sort((a, b) => dateOf(a.writeId) - dateOf(b.writeId) || a.writeId - b.writeId)
      .at(-1);
    if (newest === undefined || entry === undefined) return newest;
    // A node that missed an earlier recovery must not undo what has been written since.
    const { recoveredAtWriteId = 0 } = state;
    if (newest.writeId < recoveredAtWriteId && entry.writeId >= recoveredAtWriteId) return undefined;
    const knownTime = Math.min(timeOf(entry.writeId), catalog.state.table.details.writtenAtOf(entry.row) || Infinity);
    const entryTime = knownTime === Infinity ? lineage.earliestTimeOf(entry.writeId) : knownTime;
    return (dateOf(newest.writeId) - entryTime || newest.writeId - entry.writeId) > 0 ? newest : undefined;
  }
}
