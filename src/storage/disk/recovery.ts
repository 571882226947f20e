import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { MIB } from '../../core/units.ts';
import type { BlockIndex } from '../block-index.ts';
import type { BlockInfo } from '../block-info.ts';
import { BlockFile } from './block-file.ts';
import type { DiskBlockManager } from './disk-block-manager.ts';
import { DiskFile } from './disk-file.ts';
import { blockFileName, SEGMENT_NAME } from './file-names.ts';
import { damagedFile } from './io.ts';
import { MAX_SEGMENT_BYTES } from './quota.ts';
import { ALIGNMENT, type Description, type FileReference, StoredRecord } from './record.ts';
import { hasInlineContent, type Segment, segmentOf } from './segment.ts';
import type { Place, SegmentLog } from './segment-log.ts';
import { SEQUENCE_NAME, SequenceFile } from './sequence-file.ts';
import type { StoreFolder } from './store-folder.ts';

/** No record is longer, so no segment is. Anything beyond it in a file is not ours, and is not read. */
export const MAX_RECORD_BYTES = 64 * MIB;

/** Rebuilds the log and the index from a folder, and finishes what a crash interrupted. */
export class Recovery {
  damagedRecords = 0;
  readonly #disk: DiskBlockManager;
  readonly #folder: StoreFolder;
  readonly #log: SegmentLog;
  readonly #index: BlockIndex;
  readonly #fileReferences = new Map<BlockInfo, FileReference>();
  /** Live records that have lost to another of the same key. */
  readonly #losers: Place[] = [];
  #buffer = Buffer.alloc(0);

  constructor(disk: DiskBlockManager, folder: StoreFolder, log: SegmentLog, index: BlockIndex) {
    this.#disk = disk;
    this.#folder = folder;
    this.#log = log;
    this.#index = index;
  }

  async run(): Promise<void> {
    const { path, reserve } = this.#folder;
    const log = this.#log;
    const sequenceFile = new SequenceFile(join(path, SEQUENCE_NAME), this.#disk);
    log.sequenceFile = sequenceFile;
    log.sequence = await reserve.lendIfFull(() => sequenceFile.load());
    let dataBytes = 0;
    for (const name of (await readdir(path)).sort()) {
      const match = SEGMENT_NAME.exec(name);
      if (match === null) continue;
      const segment = this.#disk.adoptSegment(join(path, name), Number(match[1]), match[2]);
      const damagedBefore = this.damagedRecords;
      await this.#scan(segment);
      log.segments.add(segment);
      log.active = this.damagedRecords === damagedBefore ? segment : undefined;
      reserve.cover(segment.sizeBytes, Math.min(segment.sizeBytes, MAX_SEGMENT_BYTES));
      dataBytes += segment.sizeBytes;
    }
    await log.mark(this.#losers);
    const files = this.#attachFiles();
    for (const { file } of files.values()) dataBytes += file.sizeBytes;
    await this.#disk.clearLeftovers(new Set(files.keys()));
    this.#disk.quota.adopt(dataBytes, reserve.sizeBytes);
  }

  async #scan(segment: Segment): Promise<void> {
    const bytes = await this.#read(segment);
    for (let at = 0; at < bytes.length; ) {
      const record = new StoredRecord(bytes, at, segment, at);
      const { isFramed } = record;
      if (isFramed ? at + record.sizeBytes > bytes.length : record.isCutShort) {
        // The file ends inside this record, most likely because a crash cut the write short.
        this.damagedRecords++;
        segment.truncateSync(at);
        segment.sizeBytes = at;
        return;
      }
      if (!isFramed) {
        this.damagedRecords++;
        at = nextFrame(bytes, at, segment);
        continue;
      }
      const description = record.isLive ? record.openDescription() : undefined;
      if (description) this.#admit(description, segment, at, record.sizeBytes);
      else if (!record.isDead) this.damagedRecords++;
      at += record.sizeBytes;
    }
  }

  async #read(segment: Segment): Promise<Buffer> {
    segment.sizeBytes = (await stat(segment.path)).size;
    const length = Math.min(segment.sizeBytes, MAX_RECORD_BYTES);
    if (this.#buffer.length < length) this.#buffer = Buffer.allocUnsafeSlow(Math.ceil(length / MIB) * MIB);
    const bytes = this.#buffer.subarray(0, length);
    if (length > 0 && !(await segment.read([bytes], 0))) throw damagedFile(segment.path);
    return bytes;
  }

  #admit({ sequence, block, kind, file }: Description, segment: Segment, offset: number, sizeBytes: number): void {
    if (sequence > this.#log.sequence) this.#log.sequence = sequence;
    segment.hold(block, offset, sizeBytes, kind, true);
    if (file) this.#fileReferences.set(block, file);
    const rival = this.#index.get(block.key);
    if (rival && !outranks(block, rival)) {
      this.#discard(block);
      return;
    }
    if (rival) this.#discard(rival);
    this.#index.set(block.key, block);
  }

  #discard(block: BlockInfo): void {
    const segment = segmentOf(block) as Segment;
    this.#losers.push({ segment, offset: block.diskOffset });
    this.#fileReferences.delete(block);
    segment.drop(block);
  }

  /** A file is not looked at here. If it is missing, reading its block says so. */
  #attachFiles(): Map<string, BlockFile> {
    const files = new Map<string, BlockFile>();
    for (const [block, { id, storedBytes, isCompressed }] of this.#fileReferences) {
      let content = files.get(id)?.retain();
      if (content === undefined) {
        const file = new DiskFile(join(this.#folder.path, blockFileName(id)), id, this.#disk);
        file.sizeBytes = storedBytes;
        content = new BlockFile(this.#disk, file, block.sizeBytes, isCompressed);
        files.set(id, content);
      }
      this.#log.files.set(block, content);
    }
    return files;
  }
}

function nextFrame(bytes: Buffer, damagedAt: number, segment: Segment): number {
  for (let at = damagedAt + ALIGNMENT; at + ALIGNMENT <= bytes.length; at += ALIGNMENT) {
    if (StoredRecord.hasTag(bytes, at) && new StoredRecord(bytes, at, segment, at).isFramed) return at;
  }
  return bytes.length;
}

/**
 * Two live records of one key mean that a replacement or a compaction was never finished, so either may stand. The
 * later does, unless a power cut has left it without its content. Between equals the original, found first, stays.
 */
function outranks(block: BlockInfo, rival: BlockInfo): boolean {
  return rank(block) > rank(rival);
}

function rank(block: BlockInfo): number {
  const record = segmentOf(block)?.readRecord(block);
  if (hasInlineContent(block) && record?.openInline() === undefined) return -1;
  return record?.openDescription()?.sequence ?? -1;
}
