import { andThen, type MaybePromise } from '../../core/async/async.ts';
import { type BlockKey, groupOf, showKey } from '../../core/block-id.ts';
import { bytesOf, type Content } from '../../core/blocks.ts';
import type { Encoding } from '../../core/encoding.ts';
import { BlockyardError } from '../../core/errors.ts';
import type { StorageLevel } from '../../core/storage-level.ts';
import { formatSize } from '../../core/units.ts';
import type { Requester } from '../../memory/memory-manager.ts';
import type { Evictions } from '../eviction/evictions.ts';
import { type DiskStore, MAX_INLINE_BYTES } from '../tiers/disk/disk-store.ts';
import type { MemoryEntry, MemoryStore } from '../tiers/memory-store.ts';
import { MemoryStaging, releaseFile, type Staged, stageOnDisk } from './staging.ts';
import { Unroller } from './unroller.ts';

const PLAIN_BLOCK: Requester = { use: 'storage', group: 0, spareHot: false };

/** Stages one block of unknown size. */
export type StagedWriter = Pick<Unroller, 'write' | 'finish' | 'abort'>;

/** A way to stage content, whole or as it comes. */
export interface Staging {
  stageWhole(key: BlockKey, encoding: Encoding, content: Content, level: StorageLevel): MaybePromise<Staged>;
  unroll(key: BlockKey, encoding: Encoding, level: StorageLevel, sizeHintBytes?: number): StagedWriter;
}

/**
 * Decides where new content goes. With a `dir`, a level that has disk is written through, so that it survives a crash.
 * Without one the disk takes only what memory will not.
 */
export class Stager implements Staging {
  readonly #memory: MemoryStore;
  readonly #disk: DiskStore;
  readonly #evictions: Evictions;

  constructor(memory: MemoryStore, disk: DiskStore, evictions: Evictions) {
    this.#memory = memory;
    this.#disk = disk;
    this.#evictions = evictions;
  }

  /** Small content bound for disk is not copied, so it must stay as it is until it has been saved. */
  stageWhole(key: BlockKey, encoding: Encoding, content: Content, level: StorageLevel): MaybePromise<Staged> {
    if (!level.useMemory) return this.#withDisk(undefined, encoding, content);
    const group = groupOf(key);
    const requester = group === 0 ? PLAIN_BLOCK : { ...PLAIN_BLOCK, group, spareHot: level.useDisk };
    return andThen(this.#memory.store(content, requester), (memory) => {
      const sizeBytes = content instanceof Uint8Array ? content.length : content.estimatedBytes;
      if (memory !== undefined && !this.#mustWrite(level)) return { sizeBytes, memory, disk: undefined };
      if (!level.useDisk) throw this.#noRoom(key, level, sizeBytes);
      return this.#withDisk(memory, encoding, content);
    });
  }

  unroll(key: BlockKey, encoding: Encoding, level: StorageLevel, sizeHintBytes = 0): Unroller {
    const requester = { ...PLAIN_BLOCK, group: groupOf(key), spareHot: level.useDisk };
    const createDisk = () => stageOnDisk(this.#disk, encoding);
    return new Unroller(this.#memory, this.#evictions, {
      memory: level.useMemory ? new MemoryStaging(this.#memory, requester, sizeHintBytes) : undefined,
      disk: this.#mustWrite(level) ? createDisk() : undefined,
      createDisk: level.useDisk ? createDisk : undefined,
      noRoom: (sizeBytes) => this.#noRoom(key, level, sizeBytes),
    });
  }

  /** Frees content that will not become a copy. */
  discard({ memory, disk }: Staged): void {
    if (memory !== undefined) this.#memory.freeEntry(memory);
    releaseFile(disk);
  }

  #mustWrite(level: StorageLevel): boolean {
    return level.useDisk && (this.#disk.isDurable || !level.useMemory);
  }

  #withDisk(memory: MemoryEntry | undefined, encoding: Encoding, content: Content): MaybePromise<Staged> {
    if (content instanceof Uint8Array && content.length <= MAX_INLINE_BYTES) {
      return { sizeBytes: content.length, memory, disk: content };
    }
    return this.#writeOut(memory, encoding, content);
  }

  async #writeOut(memory: MemoryEntry | undefined, encoding: Encoding, content: Content): Promise<Staged> {
    const staging = stageOnDisk(this.#disk, encoding);
    try {
      await staging.write(bytesOf(content), true);
      return { sizeBytes: staging.sizeBytes, memory, disk: await staging.finish() };
    } catch (error) {
      staging.abort();
      if (memory !== undefined) this.#memory.freeEntry(memory);
      throw error;
    }
  }

  #noRoom(key: BlockKey, level: StorageLevel, sizeBytes: number): BlockyardError {
    const { offHeap, heap } = this.#memory.manager;
    const message =
      `Block ${showKey(key)} needs at least ${formatSize(sizeBytes)}, memory has no room for it ` +
      `(${formatSize(offHeap.maxBytes)} for bytes, ${formatSize(heap.maxBytes)} for live objects), ` +
      `and ${level.name} has no disk. Raise the "memory" option, or use a level with disk.`;
    return new BlockyardError('ERR_STORE_FULL', message);
  }
}
