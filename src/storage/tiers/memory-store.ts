import { andThen, type MaybePromise } from '../../core/async/async.ts';
import type { Content, LiveObject } from '../../core/blocks.ts';
import { copyBytes } from '../../core/bytes.ts';
import { type Arena, NONE } from '../../memory/arena.ts';
import type { MemoryManager, Requester } from '../../memory/memory-manager.ts';
import type { MemoryPool } from '../../memory/memory-pool.ts';
import type { Clock } from '../../platform/clock.ts';
import { EvictionPolicy, policyColumnsOf } from '../eviction/policy.ts';
import type { BlockTable } from '../table/block-table.ts';
import { NO_ROW, type Row } from '../table/layout.ts';
import { levelOf } from '../version.ts';
import { IN_MEMORY, type Tier } from './tier.ts';

/** One extent of the arena, several in order, or live objects. */
export type MemoryEntry = number | readonly number[] | LiveEntry;

export interface LiveEntry {
  readonly objects: readonly LiveObject[];
  readonly estimatedBytes: number;
}

// What a row has in place of an extent's number.
const ABSENT = 0;
const IN_PIECES = -1;
const LIVE = -2;

export function isLiveEntry(entry: MemoryEntry | undefined): entry is LiveEntry {
  return typeof entry === 'object' && 'objects' in entry;
}

function extentsOf(entry: MemoryEntry): readonly number[] {
  if (typeof entry === 'number') return [entry];
  return isLiveEntry(entry) ? [] : entry;
}

export function joinExtents(extents: readonly number[]): MemoryEntry {
  return extents.length === 1 ? extents[0] : extents;
}

/**
 * The memory tier. An entry is bytes in the arena or live objects on the heap. It counts as unrolling from the moment
 * it is reserved, and as cached, and open to eviction, once it is attached to a row.
 */
export class MemoryStore implements Tier {
  readonly manager: MemoryManager;
  readonly arena: Arena;
  readonly #table: BlockTable;
  /** The entries that are more than one number. The budget bounds them, since each is large or is charged as an object. */
  readonly #compound = new Map<Row, readonly number[] | LiveEntry>();
  readonly #offHeapPolicy: EvictionPolicy;
  readonly #heapPolicy: EvictionPolicy;

  constructor(manager: MemoryManager, table: BlockTable, clock: Clock) {
    this.manager = manager;
    this.arena = manager.arena;
    this.#table = table;
    const shared = { table, clock, columns: policyColumnsOf(table), weightOf: (row: Row) => this.#weightOf(row) };
    this.#offHeapPolicy = new EvictionPolicy({ ...shared, capacityBytes: manager.offHeap.maxBytes, isShared: true });
    this.#heapPolicy = new EvictionPolicy({ ...shared, capacityBytes: manager.heap.maxBytes, isShared: false });
  }

  entryOf(row: Row): MemoryEntry | undefined {
    const extent = this.#table.extentOf(row);
    if (extent === ABSENT) return undefined;
    return extent > 0 ? extent : this.#compound.get(row);
  }

  has(row: Row): boolean {
    return this.#table.extentOf(row) !== ABSENT;
  }

  hasBytes(row: Row): boolean {
    return this.has(row) && !this.isLive(row);
  }

  isLive(row: Row): boolean {
    return this.#table.extentOf(row) === LIVE;
  }

  /** A block whose level has no memory is here only while it is pinned. */
  bitOf(row: Row): number {
    return this.has(row) && levelOf(this.#table.traitsOf(row)).useMemory ? IN_MEMORY : 0;
  }

  /** What it takes to know where blocks are in memory, and which have left it lately. */
  get indexBytes(): number {
    return this.arena.tableBytes + this.#offHeapPolicy.historyBytes + this.#heapPolicy.historyBytes;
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
      return joinExtents(extents);
    });
  }

  /** A view of a row's bytes, if they are here and lie within one extent. */
  peek(row: Row, position: number, length: number): Buffer | undefined {
    const extent = this.#table.extentOf(row);
    if (extent > 0) return this.arena.view(extent, position, length);
    if (extent !== IN_PIECES) return undefined;
    let offset = position;
    for (const piece of this.#compound.get(row) as readonly number[]) {
      const size = this.arena.sizeOf(piece);
      if (offset < size) return offset + length <= size ? this.arena.view(piece, offset, length) : undefined;
      offset -= size;
    }
    return undefined;
  }

  /** Frees an entry that is attached to no row. */
  freeEntry(entry: MemoryEntry): void {
    if (typeof entry === 'number') this.manager.free(entry, 'storage');
    else if (isLiveEntry(entry)) this.manager.heap.refund('storage', entry.estimatedBytes);
    else for (const extent of entry) this.manager.free(extent, 'storage');
  }

  /** `predecessor` is an earlier version of the block, whose standing it takes over. */
  attach(row: Row, entry: MemoryEntry, predecessor: Row = NO_ROW): void {
    const pool = this.poolOf(entry);
    const policy = this.policyOf(pool);
    if (typeof entry === 'number') this.#table.setExtent(row, entry);
    else {
      this.#compound.set(row, entry);
      this.#table.setExtent(row, isLiveEntry(entry) ? LIVE : IN_PIECES);
    }
    pool.cachedBytes += this.sizeOf(entry);
    policy.add(row);
    if (predecessor !== NO_ROW) policy.inherit(row, predecessor);
  }

  detach(row: Row, reason: 'evicted' | 'remove'): void {
    const entry = this.entryOf(row);
    if (entry === undefined) return;
    const pool = this.poolOf(entry);
    if (reason === 'evicted') this.policyOf(pool).evicted(row);
    else this.policyOf(pool).remove(row);
    pool.cachedBytes -= this.sizeOf(entry);
    this.#table.setExtent(row, ABSENT);
    if (typeof entry !== 'number') this.#compound.delete(row);
    this.freeEntry(entry);
  }

  free(row: Row): void {
    this.detach(row, 'remove');
    this.#offHeapPolicy.forget(row);
  }

  touch(row: Row): void {
    (this.isLive(row) ? this.#heapPolicy : this.#offHeapPolicy).touch(row);
  }

  isPinned(row: Row): boolean {
    const extent = this.#table.extentOf(row);
    return extent > 0 && this.arena.isPinned(extent);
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

  read(row: Row, position: number, target: Buffer): void {
    const entry = this.entryOf(row) as MemoryEntry;
    if (typeof entry === 'number') {
      this.arena.read(entry, position, target);
      return;
    }
    let filled = 0;
    for (const view of this.views(extentsOf(entry), position, target.length)) {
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

  /** Lets go of the live objects. */
  close(): void {
    for (const [row, entry] of this.#compound) if (isLiveEntry(entry)) this.detach(row, 'remove');
  }

  #weightOf(row: Row): number {
    const entry = this.entryOf(row);
    return entry === undefined ? 0 : this.sizeOf(entry);
  }
}
