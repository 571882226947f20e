// A backup, as the master takes it. The caller's process only stores the files, and so never needs the store's key.

import type { Master } from '../catalog/master.ts';
import type { ReadView } from '../catalog/read-views.ts';
import { pauseIfDue } from '../core/async/async.ts';
import type { Random } from '../platform/random.ts';
import { NO_ROW, type Row } from '../storage/table/layout.ts';
import { levelOf } from '../storage/version.ts';
import { BackupAttempt } from './attempt.ts';
import { type BackupSource, BlockCopier } from './copier.ts';
import { readManifest } from './format/manifest.ts';
import { attemptOf, latestFinished } from './format/names.ts';
import { type Pack, PackFiles } from './format/pack.ts';
import type { BackupOrder, BackupResult } from './order.ts';
import { PackWriter } from './pack-writer.ts';
import { reusePacks, unlessDamaged } from './reuse.ts';

/** A target whose last backup has been forgotten gets a full one. */
const REMEMBERED_BACKUPS = 32;

export async function takeBackup(source: BackupSource, order: BackupOrder, random: Random): Promise<BackupResult> {
  const { master } = source;
  master.lineage.checkNotHalted();
  return new Backup(source, order, await BackupAttempt.begin(order.files, master.state.clusterId, random)).take();
}

class Backup {
  readonly #source: BackupSource;
  readonly #master: Master;
  readonly #order: BackupOrder;
  readonly #attempt: BackupAttempt;
  readonly #packFiles: PackFiles;

  constructor(source: BackupSource, order: BackupOrder, attempt: BackupAttempt) {
    this.#source = source;
    this.#master = source.master;
    this.#order = order;
    this.#attempt = attempt;
    this.#packFiles = new PackFiles(order.files, source.encryptionKey);
  }

  async take(): Promise<BackupResult> {
    const { catalog, clock, state, storage } = this.#master;
    const base = latestFinished(this.#attempt.found.keys());
    const earlier = { packs: await this.#packsOf(base), files: this.#packFiles, sizes: this.#attempt.found };
    const hasDisk = (row: Row) => levelOf(storage.table.traitsOf(row)).useDisk;
    const takenAt = clock.now();
    const { reused, copied, memoryOnlyBlocks } = await catalog.views.during(hasDisk, async (view) => {
      await this.#remember(base);
      const reused = await reusePacks(earlier, catalog, view);
      const { memoryOnlyBlocks, ...totals } = await this.#measure(view);
      return { reused, memoryOnlyBlocks, copied: await this.#copy(view, totals) };
    });

    const packs = [...reused.packs, ...copied.packs];
    const summary = { takenAt, blocks: reused.blocks + copied.blocks, bytes: reused.bytes + copied.bytes };
    const { clusterId, writeIdMark } = state;
    const manifest = { ...summary, clusterId, writeIdMark, packs };
    this.#order.signal.throwIfAborted();
    this.#master.lineage.checkNotHalted();
    await this.#attempt.finish(manifest, this.#source.encryptionKey);
    state.backups = state.backups?.filter((name) => name !== base);
    return { ...summary, copiedBlocks: copied.blocks, copiedBytes: copied.bytes, memoryOnlyBlocks };
  }

  /**
   * A folder that was rolled back gives out its write ids again, to other content. So an earlier backup is built on only
   * if the catalog remembers taking it, which proves that the ids in it were given out in this catalog's own past.
   */
  async #packsOf(base: string | undefined): Promise<readonly Pack[]> {
    if (base === undefined) return [];
    const { files, isFull } = this.#order;
    const manifest = await readManifest(files, base, this.#attempt.found, this.#source.encryptionKey).catch(
      unlessDamaged,
    );
    const isSealedAlike = manifest?.isSealed === (this.#source.encryptionKey !== undefined);
    return isSealedAlike && !isFull && this.#master.state.backups?.includes(base) ? manifest.packs : [];
  }

  /** Records this attempt in the catalog, and forgets the target's others but for `base`. The view must be open already. */
  #remember(base: string | undefined): Promise<void> {
    const { state } = this.#master;
    const here = new Set(Array.from(this.#attempt.found.keys(), attemptOf));
    const others = (state.backups ?? []).filter((name) => name === base || !here.has(name));
    state.backups = [...others, this.#attempt.name].slice(-REMEMBERED_BACKUPS);
    return this.#master.save();
  }

  async #measure(view: ReadView) {
    const { table } = this.#master.storage;
    const totals = { totalBlocks: 0, totalBytes: 0, memoryOnlyBlocks: 0 };
    for (let row = NO_ROW + 1; row < view.endRow; row++) {
      if (view.has(row)) {
        totals.totalBlocks++;
        totals.totalBytes += table.sizeOf(row);
      } else if (table.isEntry(row) && !levelOf(table.traitsOf(row)).useDisk) totals.memoryOnlyBlocks++;
      const pause = pauseIfDue();
      if (pause !== undefined) await pause;
    }
    return totals;
  }

  async #copy(view: ReadView, { totalBlocks, totalBytes }: { totalBlocks: number; totalBytes: number }) {
    const { signal, onProgress } = this.#order;
    const written = { blocks: 0, bytes: 0 };
    const report = (blocks: number, bytes: number) => {
      written.blocks += blocks;
      written.bytes += bytes;
      // The size of live objects was an estimate.
      onProgress({ ...written, totalBlocks, totalBytes: Math.max(totalBytes, written.bytes) });
    };
    const writer = new PackWriter(this.#packFiles, this.#attempt.name, report);
    const copier = new BlockCopier(this.#source, view, writer, signal);
    report(0, 0);
    try {
      await copier.run();
      const packs = await writer.finish();
      // Blocks may have been evicted meanwhile.
      const { blocks, bytes } = copier.copied;
      onProgress({ blocks, bytes, totalBlocks: blocks, totalBytes: bytes });
      return { packs, blocks, bytes };
    } finally {
      await writer.settled();
    }
  }
}
