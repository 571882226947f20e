import { andThen, type MaybePromise } from '../core/async.ts';
import type { Content } from '../core/blocks.ts';
import { copyBytes } from '../core/bytes.ts';
import { type Arena, NONE } from '../memory/arena.ts';
import type { MemoryManager, Requester } from '../memory/memory-manager.ts';
import type { MemoryPool } from '../memory/memory-pool.ts';
import type { BlockInfo, LiveEntry, MemoryEntry } from './block-info.ts';
import { EvictionPolicy } from './eviction-policy.ts';

export function isLiveEntry(entry: MemoryEntry | undefined): entry is LiveEntry {
  return typeof entry === 'object' && 'objects' in entry;
}

function extentsOf(entry: MemoryEntry): readonly number[] {
  if (typeof entry === 'number') return [entry];
  return isLiveEntry(entry) ? [] : entry;
}

export function entryOf(extents: readonly number[]): MemoryEntry {
  return extents.length === 1 ? extents[0] : extents;
}

/**
 * The memory tier. An entry is bytes in the arena or live objects on the heap. It counts as unrolling from the moment
 * it is reserved, and as cached, and open to eviction, once it is attached to a block.
 */
export class MemoryStore {
  readonly manager: MemoryManager;
  readonly arena: Arena;
  readonly #offHeapPolicy: EvictionPolicy;
  readonly #heapPolicy: EvictionPolicy;

  constructor(manager: MemoryManager) {
    const weightOf = ({ memory }: BlockInfo) => (memory === undefined ? 0 : this.sizeOf(memory));
    this.manager = manager;
    this.arena = manager.arena;
    this.#offHeapPolicy = new EvictionPolicy(manager.offHeap.maxBytes, weightOf);
    this.#heapPolicy = new EvictionPolicy(manager.heap.maxBytes, weightOf);
  }

  policyOf(pool: MemoryPool): EvictionPolicy {
    return pool === this.manager.heap ? this.#heapPolicy : this.#offHeapPolicy;
  }

  poolOf(entry: MemoryEntry): MemoryPool {
    return isLiveEntry(entry) ? this.manager.heap : this.manager.offHeap;
  }

  /** The bytes charged for an entry. */
  sizeOf(entry: MemoryEntry): number {
    if (typeof entry === 'number') return this.arena.sizeOf(entry);
    return isLiveEntry(entry)
      ? entry.estimatedBytes
      : entry.reduce((sum, extent) => sum + this.arena.sizeOf(extent), 0);
  }

  /** An entry that holds the content, or `undefined` if there is no room. */
  store(content: Content, requester: Requester): MaybePromise<MemoryEntry | undefined> {
    if (!(content instanceof Uint8Array)) {
      const { estimatedBytes } = content;
      const reserved = this.manager.reserve(this.manager.heap, estimatedBytes, requester);
      return andThen(reserved, (isReserved) => (isReserved ? { objects: [content], estimatedBytes } : undefined));
    }
    const extent = this.manager.tryAllocate(content.length, 'storage');
    if (extent !== NONE) {
      this.arena.write(extent, 0, content);
      return extent;
    }
    return andThen(this.manager.allocatePieces(content.length, requester), (extents) => {
      if (extents === undefined) return undefined;
      let position = 0;
      for (const view of this.views(extents, 0, content.length)) {
        copyBytes(content.subarray(position, position + view.length), view, 0);
        position += view.length;
      }
      return entryOf(extents);
    });
  }

  /** Frees an entry that is attached to no block. */
  free(entry: MemoryEntry): void {
    if (typeof entry === 'number') this.manager.free(entry, 'storage');
    else if (isLiveEntry(entry)) this.manager.heap.refund('storage', entry.estimatedBytes);
    else for (const extent of entry) this.manager.free(extent, 'storage');
  }

  attach(block: BlockInfo, entry: MemoryEntry, replaced?: BlockInfo): void {
    const pool = this.poolOf(entry);
    const policy = this.policyOf(pool);
    block.memory = entry;
    pool.cachedBytes += this.sizeOf(entry);
    policy.add(block);
    if (replaced !== undefined) policy.inherit(block, replaced);
  }

  detach(block: BlockInfo, reason: 'evicted' | 'remove'): void {
    const entry = block.memory;
    if (entry === undefined) return;
    const pool = this.poolOf(entry);
    this.policyOf(pool)[reason](block);
    pool.cachedBytes -= this.sizeOf(entry);
    block.memory = undefined;
    this.free(entry);
  }

  touch(block: BlockInfo): void {
    (isLiveEntry(block.memory) ? this.#heapPolicy : this.#offHeapPolicy).touch(block);
  }

  isPinned({ memory }: BlockInfo): boolean {
    return typeof memory === 'number' && this.arena.isPinned(memory);
  }

  /** The views that cover a range of the content. Each is good until the next allocation. */
  *views(extents: readonly number[], position: number, length: number): Generator<Buffer> {
    let skip = position;
    let left = length;
    for (const extent of extents) {
      if (left === 0) return;
      const size = this.arena.sizeOf(extent);
      const taken = Math.min(left, size - skip);
      if (taken > 0) yield this.arena.view(extent, skip, taken);
      left -= Math.max(0, taken);
      skip = Math.max(0, skip - size);
    }
  }

  read(entry: number | readonly number[], position: number, target: Buffer): void {
    if (typeof entry === 'number') {
      copyBytes(this.arena.view(entry, position, target.length), target, 0);
      return;
    }
    let filled = 0;
    for (const view of this.views(entry, position, target.length)) {
      copyBytes(view, target, filled);
      filled += view.length;
    }
  }

  /** Gives an entry's bytes to `write` in order, holding them in place meanwhile. */
  async drain(entry: MemoryEntry, sizeBytes: number, write: (bytes: Uint8Array) => MaybePromise<void>): Promise<void> {
    if (isLiveEntry(entry)) {
      for (const object of entry.objects) await write(object.encode());
      return;
    }
    const extents = extentsOf(entry);
    for (const extent of extents) this.arena.pin(extent);
    try {
      for (const view of this.views(extents, 0, sizeBytes)) await write(view);
    } finally {
      for (const extent of extents) this.arena.unpin(extent);
    }
  }
}
