import assert from 'node:assert';
import { resolve } from 'node:path';
import type { MaybePromise } from '../../../core/async/async.ts';
import { dismiss } from '../../../core/async/background.ts';
import { showKey } from '../../../core/block-id.ts';
import { BufferPool } from '../../../core/buffer-pool.ts';
import { copyBytes } from '../../../core/bytes.ts';
import { allocateValue, isRaw } from '../../../core/encoding.ts';
import { BlockyardError, hasCode, storeClosed } from '../../../core/errors.ts';
import { type ManagedBuffer, MemoryBuffer } from '../../../core/managed-buffer.ts';
import type { Spill, SpillWriter } from '../../../core/spill.ts';
import type { DiskStats } from '../../../core/stats.ts';
import { formatSize, KIB } from '../../../core/units.ts';
import { unlessMissing } from '../../../platform/files.ts';
import type { FolderLock } from '../../../platform/locks.ts';
import type { BlockTable } from '../../table/block-table.ts';
import { NO_ROW, type Row } from '../../table/layout.ts';
import { encodingOf } from '../../version.ts';
import { ON_DISK, type Tier } from '../tier.ts';
import { DiskBlockManager, type DiskOptions } from './disk-block-manager.ts';
import { type BlockFile, CHUNK_BYTES, pack } from './files/block-file.ts';
import { type BlockFileOptions, BlockFileWriter } from './files/block-file-writer.ts';
import { openStoreFolder, type StoreFolder } from './folder/store-folder.ts';
import { damagedFile, throwCoded } from './io.ts';
import { Checkpointer } from './log/checkpointer.ts';
import { Compactor } from './log/compactor.ts';
import { ContentKind, isInline } from './log/description.ts';
import type { Places } from './log/places.ts';
import { Draft, MAX_RECORD_BYTES, type StoredRecord } from './log/record.ts';
import { Recovery } from './log/recovery.ts';
import { SegmentLog } from './log/segment-log.ts';
import { SlowDiskDetector } from './slow-disk-detector.ts';

export { BlockFile } from './files/block-file.ts';
export type { BlockFileWriter };

/** Content up to this length goes into its record. Longer content needs a file: see `createFile`. */
export const MAX_INLINE_BYTES = CHUNK_BYTES;
/** Below this share of dead bytes, compacting a segment copies so much for so little that evicting comes first. */
const WORTHWHILE_DEAD_SHARE = 1 / 16;

/** For the records that the thread pool reads. */
const recordBuffers = new BufferPool({ minBytes: KIB, maxIdle: 16 });

export interface DiskStoreOptions extends DiskOptions {
  /** Without one the store is scratch space, and creates nothing until its first write. */
  dir?: string;
  /** Asks the owner to drop evictable blocks, or move others to the bucket. False if there are none. */
  evict(neededBytes: number): Promise<boolean>;
  /** Whether the records of a folder with this state are a catalog's entries, one for each key, as well as copies. */
  holdsCatalog(state: unknown): boolean;
}

/** One node's disk tier. The owner holds a row while it is being saved, updated or erased, and never overlaps those. */
export class DiskStore implements Spill, Tier {
  /** Whether what is saved outlasts the process. */
  readonly isDurable: boolean;
  readonly places: Places;
  /** Those of the damaged records that opening found half written, as a crash leaves them. */
  tornRecords = 0;
  readonly #disk: DiskBlockManager;
  readonly #log: SegmentLog;
  readonly #table: BlockTable;
  readonly #compactor: Compactor;
  readonly #checkpointer: Checkpointer;
  readonly #evict: DiskStoreOptions['evict'];
  readonly #slowDisk: SlowDiskDetector;
  #damagedRecords = 0;
  #missingFiles = 0;
  #closing: Promise<void> | undefined;

  private constructor(options: DiskStoreOptions, table: BlockTable, folder: StoreFolder | undefined) {
    this.isDurable = folder !== undefined;
    this.#disk = new DiskBlockManager(options, folder, (neededBytes) => this.#reclaim(neededBytes));
    this.#log = new SegmentLog(this.#disk, table, () => this.#scheduleUpkeep());
    this.#table = table;
    this.places = this.#log.places;
    this.#checkpointer = new Checkpointer(this.#disk, this.#log);
    this.#compactor = new Compactor(this.#disk, this.#log, () => this.#checkpointer.schedule());
    this.#slowDisk = new SlowDiskDetector(() => options.platform.clock.monotonic());
    this.#evict = (neededBytes) => options.evict(neededBytes);
  }

  /** Opens the store, and gives `table` a row for each live record. */
  static async open(options: DiskStoreOptions, table: BlockTable): Promise<DiskStore> {
    let folder: StoreFolder | undefined;
    let store: DiskStore | undefined;
    try {
      if (options.dir !== undefined)
        folder = await openStoreFolder(
          options.platform,
          resolve(options.dir),
          options.encryptionKey,
          options.holdsCatalog,
        );
      store = new DiskStore(options, table, folder);
      await store.#recover(options);
      return store;
    } catch (error) {
      // A failure to clean up must not hide the error that caused it.
      await (store ? store.#disk.close() : folder?.lock.release())?.catch(dismiss);
      throwCoded(error);
    }
  }

  /** The lock on the folder, through which other processes reach this one. A scratch store has none. */
  get lock(): FolderLock | undefined {
    return this.#disk.folder?.lock;
  }

  /** For whoever else keeps a file in the folder. A scratch store has none. */
  get folder(): Pick<StoreFolder, 'path' | 'files'> | undefined {
    return this.#disk.folder;
  }

  /** Grows with every save, update and erasure that may have reached the disk. It never goes back, even after a crash. */
  get sequence(): number {
    return this.#log.sequence;
  }

  /** The quota. */
  get maxBytes(): number {
    return this.#disk.quota.maxBytes;
  }

  /** Space comes back about this much at a time. */
  get segmentBytes(): number {
    return this.#disk.quota.segmentBytes;
  }

  get isClosed(): boolean {
    return this.#disk.activity.isClosed;
  }

  /** What `writeState` was last given, or `undefined`. A scratch store keeps none. */
  readState(): unknown {
    return this.#disk.folder?.manifest.state;
  }

  /** Replaces the owner's small JSON document, atomically and synced. */
  async writeState(state: unknown): Promise<void> {
    this.#disk.activity.checkOpen();
    if (this.isDurable) await this.#disk.saveState(structuredClone(state)).catch(throwCoded);
  }

  /** Makes every record that has been saved or erased outlast a power cut, whatever `fsync` says. Not so block files. */
  async sync(): Promise<void> {
    this.#disk.activity.checkOpen();
    await this.#disk.activity.track(this.#log.sync()).catch(throwCoded);
  }

  /** Starts a file for large content. */
  createFile(options: BlockFileOptions): BlockFileWriter {
    return new BlockFileWriter(this.#disk, options);
  }

  /** Starts a temporary file. Its bytes are stored as they come: whoever encodes records compresses them. */
  createRun(): SpillWriter {
    return this.createFile({ compress: false, temporary: true, isRun: true });
  }

  /**
   * Records the row, and erases the record of `replaces` and any earlier one of its own. Bytes must be left alone until
   * this settles, and a file is retained. Without content, the record is an entry for a block on other nodes. On
   * rejection nothing has changed.
   */
  save(row: Row, content: Uint8Array | BlockFile | undefined, replaces: Row = NO_ROW): Promise<void> {
    try {
      return this.#append(this.#draft(row, content), replaces);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Records the row as it is now, keeping its content. Does nothing if it has no record. */
  async update(row: Row): Promise<void> {
    this.#disk.activity.checkOpen();
    if (this.hasRecord(row)) await this.#append(this.#log.redraft(row, this.#readRecord(row)), NO_ROW);
  }

  /** Ends the row's record for good, if it has one. This needs no free space. The content stays until `free`. */
  erase(row: Row): Promise<void> {
    if (this.#disk.activity.isClosed) return Promise.reject(storeClosed());
    return this.hasRecord(row) ? this.#log.erase(row) : Promise.resolve();
  }

  /** Frees the row's content. A record that has not been erased stays on disk, since it is still the catalog's entry. */
  free(row: Row): void {
    if (this.places.segmentOf(row) === undefined || this.#disk.activity.isClosed) return;
    if (this.hasRecord(row)) return;
    this.#log.free(row);
    this.#scheduleUpkeep();
  }

  /** Whether the next opening would find the row. */
  hasRecord(row: Row): boolean {
    return this.isDurable && this.places.isLive(row);
  }

  hasBytes(row: Row): boolean {
    return this.places.kindOf(row) !== ContentKind.Elsewhere;
  }

  bitOf(row: Row): number {
    return this.hasBytes(row) ? ON_DISK : 0;
  }

  /** The row's content in a form that outlasts its record, or `undefined` if it is damaged. */
  detachContent(row: Row): ManagedBuffer | undefined {
    const file = this.#log.files.get(row);
    if (file !== undefined) return file.retain();
    const bytes = Buffer.allocUnsafe(this.#table.sizeOf(row));
    return this.#tryReadInline(row, bytes) ? new MemoryBuffer(bytes) : undefined;
  }

  /** A copy of inline content, or `undefined` if it would have to wait or has failed. `read` deals with both. */
  readAtOnce(row: Row): Buffer | undefined {
    this.#disk.activity.checkOpen();
    const startedAt = isInline(this.places.kindOf(row)) ? this.#slowDisk.start() : undefined;
    if (startedAt === undefined) return undefined;
    const bytes = allocateValue(encodingOf(this.#table.traitsOf(row)), this.#table.sizeOf(row));
    if (!this.#tryReadInline(row, bytes)) return undefined;
    this.#slowDisk.judge(startedAt, bytes.length);
    return bytes;
  }

  /** It is synchronous for inline content in the page cache. */
  read(row: Row, position: number, target: Buffer): MaybePromise<void> {
    this.#disk.activity.checkOpen();
    const file = this.#log.files.get(row);
    if (file) return file.read(position, target);
    const startedAt = this.#slowDisk.start();
    if (startedAt === undefined) return this.#readInlineInPool(row, position, target);
    this.#readInline(row, position, target);
    this.#slowDisk.judge(startedAt, this.#table.sizeOf(row));
  }

  /** If this read fails, as it does when compaction has moved the record meanwhile, a blocking one has the last word. */
  async #readInlineInPool(row: Row, position: number, target: Buffer): Promise<void> {
    const { activity } = this.#disk;
    const places = this.places;
    const kind = places.kindOf(row);
    const bytes = recordBuffers.borrow(places.recordBytesOf(row));
    const fetching = places.segmentOf(row)?.fetchRecord(places.offsetOf(row), bytes);
    this.#table.hold(row);
    try {
      const fetched = await activity.track(Promise.resolve(fetching).catch(dismiss));
      activity.checkOpen();
      this.#readInline(row, position, target, places.kindOf(row) === kind ? fetched : undefined);
    } finally {
      recordBuffers.giveBack(bytes);
      this.#table.release(row);
    }
  }

  #tryReadInline(row: Row, target: Buffer): boolean {
    try {
      this.#readInline(row, 0, target);
      return true;
    } catch (error) {
      if (hasCode(error, 'ERR_BLOCK_CORRUPT', 'ERR_IO')) return false;
      throw error;
    }
  }

  #readInline(row: Row, position: number, target: Buffer, fetched?: StoredRecord): void {
    const segment = this.places.segmentOf(row);
    const sizeBytes = this.#table.sizeOf(row);
    const end = position + target.length;
    assert(segment && end <= sizeBytes, 'read what is not on disk');
    const stored = fetched?.openInline() ?? this.#readRecord(row)?.openInline();
    if (stored === undefined) throw damagedFile(segment.path);
    const isCompressed = this.places.kindOf(row) === ContentKind.InlineCompressed;
    const content = isCompressed ? this.#disk.compressor.decompress(stored, sizeBytes) : stored;
    copyBytes(target.length === content.length ? content : content.subarray(position, end), target, 0);
  }

  /** The part of the index that is this tier's own. */
  get indexBytes(): number {
    return this.places.sizeBytes;
  }

  /** The quota and its use. */
  stats(): DiskStats {
    const { maxBytes, usedBytes } = this.#disk.quota;
    let deadBytes = this.#disk.orphanBytes;
    for (const segment of this.#log.segments) deadBytes += segment.deadBytes;
    let spillBytes = 0;
    for (const file of this.#disk.runFiles) spillBytes += file.sizeBytes;
    return {
      maxBytes,
      usedBytes,
      deadBytes,
      spillBytes,
      damagedRecords: this.#damagedRecords,
      missingFiles: this.#missingFiles,
    };
  }

  /** Whether the row has a record that only a checkpoint could find again. Reading its content does not show that. */
  hasDamagedDescription(row: Row): boolean {
    this.#disk.activity.checkOpen();
    if (!this.hasRecord(row)) return false;
    const record = this.#readRecord(row);
    return !record?.isLive || record.openDescription() === undefined;
  }

  /** Segments that something has deleted since the folder was opened. They may still be readable, until it is closed. */
  countVanishedSegments(): number {
    return this.isDurable
      ? [...this.#log.segments].filter(({ path }) => this.#disk.platform.files.sizeOf(path) === undefined).length
      : 0;
  }

  /** Finishes the compaction and deletion that are due, after which the files on disk agree with `stats`. */
  async settle(): Promise<void> {
    await this.#disk.activity.idle();
    await this.#compactor.catchUp().catch(throwCoded);
    await this.#disk.activity.idle();
  }

  /** Waits for the work under way, deletes whatever no record names, and frees the folder. */
  close(): Promise<void> {
    this.#closing ??= this.#close().catch(throwCoded);
    return this.#closing;
  }

  async #recover({ holdsCatalog }: DiskStoreOptions): Promise<void> {
    await this.#disk.clearAbandonedScratch();
    if (this.#disk.folder) {
      const recovery = new Recovery(this.#disk, this.#disk.folder, this.#log, holdsCatalog(this.readState()));
      await recovery.run();
      this.#damagedRecords = recovery.damagedRecords;
      this.tornRecords = recovery.tornRecords;
      this.#missingFiles = recovery.missingFiles;
      if (this.#log.segments.size > 0) await this.#disk.trySaveSegmentList();
      this.#scheduleUpkeep();
    }
  }

  #scheduleUpkeep(): void {
    this.#compactor.schedule();
    this.#checkpointer.schedule();
  }

  #draft(row: Row, content: Uint8Array | BlockFile | undefined): Draft {
    this.#disk.activity.checkOpen();
    const table = this.#table;
    const { trailerBytes } = this.#disk;
    if (content === undefined) return new Draft(table, row, ContentKind.Elsewhere, undefined, trailerBytes);
    const isBytes = content instanceof Uint8Array;
    assert((isBytes ? content.length : content.sizeBytes) === table.sizeOf(row), 'saved content of another size');
    if (!isBytes) return new Draft(table, row, ContentKind.File, content, trailerBytes);
    const stored = isRaw(encodingOf(table.traitsOf(row))) ? pack(this.#disk, content) : content;
    const kind = stored === content ? ContentKind.Inline : ContentKind.InlineCompressed;
    return new Draft(table, row, kind, stored, trailerBytes);
  }

  #append(draft: Draft, replaces: Row): Promise<void> {
    if (draft.sizeBytes > MAX_RECORD_BYTES) {
      const message = `The record of ${showKey(this.#table.keyOf(draft.row))} is longer than ${formatSize(MAX_RECORD_BYTES)}.`;
      throw new BlockyardError('ERR_UNSUPPORTED_VALUE', `${message} Use fewer partitions.`);
    }
    const { quota, activity } = this.#disk;
    draft.file?.retain();
    if (quota.tryTake(draft.sizeBytes)) return this.#log.append(draft, replaces);
    if (draft.kind === ContentKind.Elsewhere && this.hasBytes(draft.row)) {
      // A record that gives up its content is how room is made, so it cannot wait for room.
      quota.force(draft.sizeBytes);
      return this.#log.append(draft, replaces);
    }
    const onRefusal = (error: unknown) => {
      draft.file?.release();
      throwCoded(error);
    };
    return activity.track(quota.take(draft.sizeBytes).then(() => this.#log.append(draft, replaces), onRefusal));
  }

  #readRecord(row: Row): StoredRecord | undefined {
    try {
      return this.places.readRecord(row);
    } catch (error) {
      throwCoded(error);
    }
  }

  async #reclaim(neededBytes: number): Promise<boolean> {
    this.#disk.activity.checkOpen();
    return (
      this.#disk.acceptLosses() ||
      (await this.#compactor.reclaim(WORTHWHILE_DEAD_SHARE)) ||
      (await this.#evict(Math.max(neededBytes, this.#disk.quota.segmentBytes))) ||
      (await this.#compactor.reclaim(0)) ||
      this.#checkpointer.dropOne()
    );
  }

  async #close(): Promise<void> {
    const disk = this.#disk;
    disk.activity.isClosed = true;
    await disk.activity.idle();
    try {
      if (disk.folder?.lock.isLost()) return;
      await this.#log.markOwed();
      // With the sequence number in a file of its own, damage to the newest record cannot make it go backwards.
      await this.#log.storeSequence(this.sequence).catch(unlessMissing);
      await disk.trySaveSegmentList();
      await this.#checkpointer.finish();
      const saved = this.#log.files.references((row) => this.places.isLive(row));
      await disk.clearLeftovers(new Set(Array.from(saved, ({ id }) => id))).catch(unlessMissing);
    } finally {
      await disk.close();
    }
  }
}
