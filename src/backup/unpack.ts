// Writes a backup's blocks into a new store's folder. There each record is an entry, so no catalog has to run.
import { ignore } from '../core/async/async.ts';
import { inLanes } from '../core/async/lanes.ts';
import { kindOf } from '../core/block-id.ts';
import { StorageLevel } from '../core/storage-level.ts';
import type { CopyStore } from '../storage/copy-store.ts';
import { type BlockExtras, encodingOf, type Properties } from '../storage/version.ts';
import type { Staged } from '../storage/write/staging.ts';
import type { BackupManifest } from './format/manifest.ts';
import { type Pack, type PackFiles, type PlacedBlock, partCountOf } from './format/pack.ts';
import type { BackupProgress } from './order.ts';
import { PARTS_AT_ONCE, PartBuffers } from './part-buffers.ts';

/** Enough to fill the batches of the disk, and few enough that their files can all be open. */
const BLOCKS_AT_ONCE = 128;
/** Each may be waiting for one part while it writes another. */
const PACKS_AT_ONCE = PARTS_AT_ONCE - 1;

export interface UnpackOptions {
  readonly signal: AbortSignal | undefined;
  onProgress(progress: BackupProgress): void;
}

export class Unpacker {
  readonly #manifest: BackupManifest;
  readonly #files: PackFiles;
  readonly #storage: CopyStore;
  readonly #options: UnpackOptions;
  readonly #buffers = new PartBuffers();
  readonly #done = { blocks: 0, bytes: 0 };

  constructor(manifest: BackupManifest, files: PackFiles, storage: CopyStore, options: UnpackOptions) {
    this.#manifest = manifest;
    this.#files = files;
    this.#storage = storage;
    this.#options = options;
  }

  async run(): Promise<void> {
    this.#advance(0, 0);
    const { packs } = this.#manifest;
    const isInParts = (pack: Pack) => partCountOf(pack.contentBytes) > 1;
    await inLanes(
      PACKS_AT_ONCE,
      packs.filter((pack) => !isInParts(pack)),
      (pack) => this.#unpackWhole(pack),
    );
    for (const pack of packs.filter(isInParts)) await this.#unpackInParts(pack);
  }

  async #unpackWhole(pack: Pack): Promise<void> {
    const blocks = await this.#files.readIndex(pack);
    const buffer = await this.#buffers.take();
    try {
      const content = await this.#files.readPart(pack, 0, buffer);
      const { stager } = this.#storage;
      await inLanes(BLOCKS_AT_ONCE, blocks, async (block) => {
        const { key, traits, offset, sizeBytes } = block;
        const bytes = content.subarray(offset, offset + sizeBytes);
        await this.#add(block, await stager.stageWhole(key, encodingOf(traits), bytes, StorageLevel.DISK_ONLY));
      });
    } finally {
      this.#buffers.giveBack(buffer);
    }
    const bytes = blocks.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
    this.#advance(blocks.length, bytes);
  }

  /** Parts are read ahead of the one that is being written, each into a buffer of its own. */
  async #unpackInParts(pack: Pack): Promise<void> {
    const [block] = await this.#files.readIndex(pack);
    const count = partCountOf(pack.contentBytes);
    const buffers = await Promise.all(Array.from({ length: PARTS_AT_ONCE }, () => this.#buffers.take()));
    const reads: Promise<Buffer>[] = [];
    const writer = this.#storage.stager.unroll(block.key, encodingOf(block.traits), StorageLevel.DISK_ONLY);
    try {
      for (let part = 0; part < count; part++) {
        for (let next = reads.length; next < Math.min(count, part + buffers.length); next++) {
          reads.push(this.#files.readPart(pack, next, buffers[next % buffers.length]));
          // Its failure is met when its turn comes.
          reads[next].catch(ignore);
        }
        const bytes = await reads[part];
        await writer.write(bytes);
        this.#advance(0, bytes.length);
      }
      await this.#add(block, await writer.finish());
      this.#advance(1, 0);
    } finally {
      writer.abort();
      await Promise.allSettled(reads);
      for (const buffer of buffers) this.#buffers.giveBack(buffer);
    }
  }

  /** Takes the content over. */
  async #add(block: PlacedBlock, staged: Staged): Promise<void> {
    const storage = this.#storage;
    const { key, writeId, traits } = block;
    const row = storage.add({ key, writeId, traits, extras: this.#extrasOf(block) }, staged);
    try {
      await storage.keep(row, key);
    } finally {
      storage.table.release(row);
    }
  }

  #extrasOf({ key, expiresAt, propertiesJson }: PlacedBlock): BlockExtras | undefined {
    if (propertiesJson === '') return expiresAt === 0 ? undefined : { expiresAt };
    const properties: Properties = JSON.parse(propertiesJson);
    if (properties.ownsGroup === undefined || kindOf(key) === 'dataset') return { ...properties, expiresAt };
    // References to a broadcast or a shuffle name the cluster that made it, and go on working in the new one.
    return { ...properties, expiresAt, note: { madeBy: this.#manifest.clusterId, ...properties.note } };
  }

  #advance(blocks: number, bytes: number): void {
    this.#options.signal?.throwIfAborted();
    this.#done.blocks += blocks;
    this.#done.bytes += bytes;
    this.#options.onProgress({ ...this.#done, totalBlocks: this.#manifest.blocks, totalBytes: this.#manifest.bytes });
  }
}
