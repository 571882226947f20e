// The two places where content of unknown size can collect before it is committed.

import { dismiss } from '../../core/async/background.ts';
import type { LiveObject } from '../../core/blocks.ts';
import { transitBuffers } from '../../core/buffer-pool.ts';
import { copyBytes } from '../../core/bytes.ts';
import { type Encoding, isRaw } from '../../core/encoding.ts';
import type { ManagedBuffer } from '../../core/managed-buffer.ts';
import type { SpillWriter } from '../../core/spill.ts';
import { KIB, MIB } from '../../core/units.ts';
import { aligned } from '../../memory/arena.ts';
import type { Requester } from '../../memory/memory-manager.ts';
import type { Uploaded } from '../tiers/bucket/leases.ts';
import { type BlockFile, type DiskStore, MAX_INLINE_BYTES } from '../tiers/disk/disk-store.ts';
import { joinExtents, type MemoryEntry, type MemoryStore } from '../tiers/memory-store.ts';
import { IN_MEMORY, ON_DISK } from '../tiers/tier.ts';

/** Content that is ready to be committed, in memory, on its way to disk, or both. */
export interface Staged {
  readonly sizeBytes: number;
  readonly memory: MemoryEntry | undefined;
  /** Small content goes to disk with the block's record; large content is in a file already. */
  readonly disk: Uint8Array | BlockFile | undefined;
  /** Its place in the bucket, if it has one. Whoever commits it releases that. */
  readonly bucket?: Uploaded;
}

/** Where the content will be once it is a copy. */
export function tiersOfStaged({ memory, disk }: Staged): number {
  return (memory === undefined ? 0 : IN_MEMORY) | (disk === undefined ? 0 : ON_DISK);
}

export function releaseFile(content: Staged['disk']): void {
  if (content !== undefined && !(content instanceof Uint8Array)) content.release();
}

const FIRST_PIECE_BYTES = 16 * KIB;
const MAX_PIECE_BYTES = 4 * MIB;
/** Each piece adds this share of what is there, so that little is reserved and never used. */
const GROWTH = 1 / 4;

/** Reserves memory as the content arrives. */
export class MemoryStaging {
  sizeBytes = 0;
  readonly #store: MemoryStore;
  readonly #requester: Requester;
  readonly #sizeHintBytes: number;
  readonly #objects: LiveObject[] = [];
  readonly #extents: number[] = [];
  #capacityBytes = 0;
  /** The extent that the next byte goes to, and how much of it is taken. */
  #filling = 0;
  #filledBytes = 0;

  constructor(store: MemoryStore, requester: Requester, sizeHintBytes: number) {
    this.#store = store;
    this.#requester = requester;
    this.#sizeHintBytes = sizeHintBytes;
  }

  get entry(): MemoryEntry {
    return this.#objects.length > 0 ? { objects: this.#objects, estimatedBytes: this.sizeBytes } : this.#extents;
  }

  /** False, with nothing added, if there is no room. */
  async addObject(object: LiveObject): Promise<boolean> {
    const { manager } = this.#store;
    if (!(await manager.reserve(manager.heap, object.estimatedBytes, this.#requester))) return false;
    this.#objects.push(object);
    this.sizeBytes += object.estimatedBytes;
    return true;
  }

  /** False, with nothing added, if there is no room. */
  async addBytes(bytes: Uint8Array): Promise<boolean> {
    // Even an empty block takes an extent, as one that is put whole does.
    const missingBytes = aligned(this.sizeBytes + bytes.length) - this.#capacityBytes;
    if (missingBytes > 0 && !(await this.#grow(missingBytes))) return false;
    const { arena } = this.#store;
    for (let copied = 0; copied < bytes.length; ) {
      if (this.#filledBytes === arena.sizeOf(this.#extents[this.#filling])) {
        this.#filling++;
        this.#filledBytes = 0;
      }
      const extent = this.#extents[this.#filling];
      const part = bytes.subarray(copied, copied + arena.sizeOf(extent) - this.#filledBytes);
      arena.write(extent, this.#filledBytes, part);
      this.#filledBytes += part.length;
      copied += part.length;
    }
    this.sizeBytes += bytes.length;
    return true;
  }

  /** Gives back what was reserved and not used. */
  finish(): MemoryEntry {
    if (this.#objects.length > 0) return this.entry;
    this.#store.freeEntry(this.#extents.splice(this.#filling + 1));
    if (this.#extents.length > 0)
      this.#store.manager.shrink(this.#extents[this.#filling], this.#filledBytes, 'storage');
    return joinExtents(this.#extents);
  }

  async #grow(missingBytes: number): Promise<boolean> {
    const { manager } = this.#store;
    const hintedBytes = this.#sizeHintBytes - this.#capacityBytes;
    const stepBytes = Math.min(MAX_PIECE_BYTES, Math.max(FIRST_PIECE_BYTES, Math.ceil(this.#capacityBytes * GROWTH)));
    const wantedBytes = Math.max(missingBytes, hintedBytes > 0 ? hintedBytes : stepBytes);
    let extents = await manager.allocatePieces(wantedBytes, this.#requester);
    // A block that has no disk to go to takes the last bytes too, but evicts nothing if it is not expected to fit.
    const mayFit = this.#sizeHintBytes <= manager.offHeap.maxBytes || missingBytes <= manager.offHeap.freeBytes;
    if (!this.#requester.spareHot && mayFit) extents ??= await manager.allocatePieces(missingBytes, this.#requester);
    if (extents === undefined) return false;
    for (const extent of extents) this.#extents.push(extent);
    this.#capacityBytes += this.#store.sizeOf(extents);
    return true;
  }
}

/** Small writes are gathered into this much, since each trip through the thread pool costs as much as 100 KiB do. */
const GATHER_BYTES = 256 * KIB;
const NO_BYTES = Buffer.alloc(0);

/**
 * Keeps content aside while it is small enough for a segment, and moves to a file of its own beyond that. What has been
 * gathered is written while the next is, so a write's failure may be reported by a later call.
 */
export class DiskStaging<File extends ManagedBuffer = BlockFile> {
  sizeBytes = 0;
  readonly #createFile: () => SpillWriter<File>;
  #file: SpillWriter<File> | undefined;
  #gathered: Buffer = NO_BYTES;
  #gatheredBytes = 0;
  /** The other buffer, once the file has taken what was in it. */
  #spare: Promise<Buffer> = Promise.resolve(NO_BYTES);

  constructor(createFile: () => SpillWriter<File>) {
    this.#createFile = createFile;
  }

  /** Content that `isWhole` has nothing to be gathered with, so it goes to a file from where it lies. */
  async write(bytes: Uint8Array, isWhole = false): Promise<void> {
    this.sizeBytes += bytes.length;
    if (this.#gatheredBytes + bytes.length > GATHER_BYTES) await this.#passOn();
    if (bytes.length <= (isWhole ? MAX_INLINE_BYTES : GATHER_BYTES)) return this.#gather(bytes);
    await this.#spare;
    await this.#openFile().write(bytes, isWhole);
  }

  async finish(): Promise<Uint8Array | File> {
    if (this.sizeBytes <= MAX_INLINE_BYTES) return this.#gathered.subarray(0, this.#gatheredBytes);
    await this.#passOn(true);
    for (const buffer of [await this.#spare, this.#gathered]) transitBuffers.giveBack(buffer);
    [this.#gathered, this.#spare] = [NO_BYTES, Promise.resolve(NO_BYTES)];
    return this.#openFile().finish();
  }

  abort(): void {
    this.#file?.abort();
  }

  #gather(bytes: Uint8Array): void {
    const neededBytes = this.#gatheredBytes + bytes.length;
    if (neededBytes > this.#gathered.length) {
      // The buffers grow with the content, so that many small writes at once hold little.
      const grown = transitBuffers.borrow(Math.min(GATHER_BYTES, this.sizeBytes + this.#gathered.length));
      this.#gathered.copy(grown, 0, 0, this.#gatheredBytes);
      transitBuffers.giveBack(this.#gathered);
      this.#gathered = grown;
    }
    copyBytes(bytes, this.#gathered, this.#gatheredBytes);
    this.#gatheredBytes = neededBytes;
  }

  async #passOn(isLast = false): Promise<void> {
    if (this.#gatheredBytes === 0) return;
    const full = this.#gathered;
    this.#gathered = await this.#spare;
    this.#spare = this.#openFile()
      .write(full.subarray(0, this.#gatheredBytes), isLast)
      .then(() => full);
    // Not lost: the next `write`, or `finish`, rejects with this failure.
    this.#spare.catch(dismiss);
    this.#gatheredBytes = 0;
  }

  #openFile(): SpillWriter<File> {
    this.#file ??= this.#createFile();
    return this.#file;
  }
}

/** Stages a block. Only raw content is compressed here: whoever encodes values and records has compressed them. */
export function stageOnDisk(disk: DiskStore, encoding: Encoding): DiskStaging {
  return new DiskStaging(() => disk.createFile({ compress: isRaw(encoding), temporary: false }));
}
