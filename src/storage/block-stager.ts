import { andThen, type MaybePromise } from '../core/async.ts';
import { type BlockKey, groupOf, showKey } from '../core/block-id.ts';
import { bytesOf, type Content } from '../core/blocks.ts';
import { type Encoding, isRaw } from '../core/encoding.ts';
import { BlockyardError } from '../core/errors.ts';
import type { StorageLevel } from '../core/storage-level.ts';
import { formatSize } from '../core/units.ts';
import type { Requester } from '../memory/memory-manager.ts';
import type { MemoryEntry } from './block-info.ts';
import type { BlockStorage } from './block-storage.ts';
import { MAX_INLINE_BYTES } from './disk/disk-store.ts';
import { DiskStaging, MemoryStaging, type Staged } from './staging.ts';
import { Unroller } from './unroller.ts';

const PLAIN_BLOCK: Requester = { use: 'storage', group: 0, spareHot: false };

/**
 * Decides where new content goes. With a `dir`, a level that has disk is written through, so that it survives a crash.
 * Without one the disk takes only what memory will not.
 */
export class BlockStager {
  readonly #storage: BlockStorage;

  constructor(storage: BlockStorage) {
    this.#storage = storage;
  }

  /** Small content bound for disk is not copied, so it must stay as it is until it has been published. */
  stageWhole(key: BlockKey, encoding: Encoding, content: Content, level: StorageLevel): MaybePromise<Staged> {
    if (!level.useMemory) return this.#withDisk(undefined, encoding, content);
    const group = groupOf(key);
    const requester = group === 0 ? PLAIN_BLOCK : { ...PLAIN_BLOCK, group, spareHot: level.useDisk };
    return andThen(this.#storage.memory.store(content, requester), (memory) => {
      const sizeBytes = content instanceof Uint8Array ? content.length : content.estimatedBytes;
      if (memory !== undefined && !this.#mustWrite(level)) return { sizeBytes, memory, disk: undefined };
      if (!level.useDisk) throw this.#noRoom(key, level, sizeBytes);
      return this.#withDisk(memory, encoding, content);
    });
  }

  unroll(key: BlockKey, encoding: Encoding, level: StorageLevel, sizeHintBytes = 0): Unroller {
    const { memory, disk, evictions } = this.#storage;
    const requester = { ...PLAIN_BLOCK, group: groupOf(key), spareHot: level.useDisk };
    const createDisk = () => new DiskStaging(disk, isRaw(encoding));
    return new Unroller(memory, evictions, {
      memory: level.useMemory ? new MemoryStaging(memory, requester, sizeHintBytes) : undefined,
      disk: this.#mustWrite(level) ? createDisk() : undefined,
      createDisk: level.useDisk ? createDisk : undefined,
      noRoom: (sizeBytes) => this.#noRoom(key, level, sizeBytes),
    });
  }

  #mustWrite(level: StorageLevel): boolean {
    return level.useDisk && (this.#storage.disk.isDurable || !level.useMemory);
  }

  #withDisk(memory: MemoryEntry | undefined, encoding: Encoding, content: Content): MaybePromise<Staged> {
    if (content instanceof Uint8Array && content.length <= MAX_INLINE_BYTES) {
      return { sizeBytes: content.length, memory, disk: content };
    }
    return this.#writeOut(memory, encoding, content);
  }

  async #writeOut(memory: MemoryEntry | undefined, encoding: Encoding, content: Content): Promise<Staged> {
    const staging = new DiskStaging(this.#storage.disk, isRaw(encoding));
    try {
      await staging.write(bytesOf(content));
      return { sizeBytes: staging.sizeBytes, memory, disk: await staging.finish() };
    } catch (error) {
      staging.abort();
      if (memory !== undefined) this.#storage.memory.free(memory);
      throw error;
    }
  }

  #noRoom(key: BlockKey, level: StorageLevel, sizeBytes: number): BlockyardError {
    const { offHeap, heap } = this.#storage.memory.manager;
    const message =
      `Block ${showKey(key)} needs at least ${formatSize(sizeBytes)}, memory has no room for it ` +
      `(${formatSize(offHeap.maxBytes)} for bytes, ${formatSize(heap.maxBytes)} for live objects), ` +
      `and ${level.name} has no disk. Raise the "memory" option, or use a level with disk.`;
    return new BlockyardError('ERR_STORE_FULL', message);
  }
}
