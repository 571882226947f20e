import assert from 'node:assert';
import { copyBytes, copyColdBytes } from '../core/bytes.ts';
import { storeClosed } from '../core/errors.ts';
import { GIB } from '../core/units.ts';
import { ExtentTable, NONE } from './extent-table.ts';
import { noteDropped } from './shared-memory.ts';

export { NONE };

const ALIGNMENT = 8;
const MAX_VIEW_BYTES = 2 * GIB;

/** The arena bytes that content of this length takes. */
export function aligned(sizeBytes: number): number {
  return Math.max(ALIGNMENT, Math.ceil(sizeBytes / ALIGNMENT) * ALIGNMENT);
}

/**
 * All of a store's off-heap memory, in one SharedArrayBuffer that every thread can see. It costs no RSS until touched.
 *
 * Owners hold an extent's number, never its address. That lets the arena slide unpinned extents together when its free
 * space is in holes too small to use. So a view is good only until the next allocation, unless its extent is pinned.
 * All sizes given here are already `aligned`, except the lengths of views.
 */
export class Arena {
  readonly sizeBytes: number;
  freeBytes: number;
  #buffer: SharedArrayBuffer | undefined;
  /** The start of the buffer, as far as one view reaches. Writing through it saves making a view each time. */
  #front: Buffer;
  readonly #table: ExtentTable;
  /** Where the last search for space to gather ended. Going on from there leaves the packed part behind. */
  #cursor: number;

  constructor(sizeBytes: number) {
    this.sizeBytes = this.freeBytes = sizeBytes;
    this.#buffer = new SharedArrayBuffer(sizeBytes);
    this.#front = Buffer.from(this.#buffer, 0, Math.min(sizeBytes, MAX_VIEW_BYTES));
    this.#table = new ExtentTable(sizeBytes);
    this.#cursor = this.#table.head;
  }

  get buffer(): SharedArrayBuffer {
    if (this.#buffer === undefined) throw storeClosed();
    return this.#buffer;
  }

  /** What another thread needs, beside the buffer, to find an extent by its number. */
  get offsets(): SharedArrayBuffer {
    return this.#table.shared.buffer;
  }

  /** The size of the bookkeeping. */
  get tableBytes(): number {
    return this.#table.sizeBytes;
  }

  /** Lets go of the memory. Views that are still in use keep it alive, and extents may still be freed. */
  close(): void {
    if (this.#buffer !== undefined) noteDropped(this.#buffer);
    this.#buffer = undefined;
    this.#front = Buffer.alloc(0);
  }

  /** An extent from an existing hole, or `NONE`. */
  allocate(sizeBytes: number): number {
    const hole = this.#table.findFree(sizeBytes);
    return hole === NONE ? NONE : this.#take(hole, sizeBytes);
  }

  /** Like `allocate`, but moves other extents to make a hole. `NONE` if no stretch between pins has enough free. */
  allocateByMoving(sizeBytes: number): number {
    const extent = this.allocate(sizeBytes);
    if (extent !== NONE) return extent;
    let hole = this.#gather(this.#cursor, sizeBytes);
    if (hole === NONE) hole = this.#gather(this.#table.head, sizeBytes);
    return hole === NONE ? NONE : this.#take(hole, sizeBytes);
  }

  /** Extents that add up to `sizeBytes`. This cannot fail while that much is free. */
  allocatePieces(sizeBytes: number): number[] {
    assert(sizeBytes <= this.freeBytes);
    const pieces: number[] = [];
    for (let left = sizeBytes; left > 0; ) {
      const hole = this.#table.findLargestFree();
      const taken = Math.min(left, this.#table.sizeOf(hole));
      pieces.push(this.#take(hole, taken));
      left -= taken;
    }
    return pieces;
  }

  free(extent: number): void {
    const table = this.#table;
    assert(table.pins[extent] === 0, 'freed an extent that is pinned or free');
    this.freeBytes += table.sizeOf(extent);
    const before = table.previous[extent];
    const after = table.next[extent];
    if (table.isFree(after)) {
      table.unlist(after);
      this.#delete(after);
    }
    if (table.isFree(before)) {
      table.unlist(before);
      this.#delete(extent);
      table.list(before);
    } else {
      table.list(extent);
    }
  }

  /** Gives back the end of an extent. */
  shrink(extent: number, sizeBytes: number): void {
    const table = this.#table;
    if (sizeBytes === table.sizeOf(extent)) return;
    const rest = table.insertAfter(extent, table.offsets[extent] + sizeBytes);
    table.pins[rest] = 0;
    this.free(rest);
  }

  sizeOf(extent: number): number {
    return this.#table.sizeOf(extent);
  }

  view(extent: number, position: number, length: number): Buffer {
    return Buffer.from(this.buffer, this.#table.offsets[extent] + position, length);
  }

  write(extent: number, position: number, bytes: Uint8Array): void {
    const offset = this.#table.offsets[extent] + position;
    if (offset + bytes.length < this.#front.length) copyBytes(bytes, this.#front, offset);
    else copyBytes(bytes, this.view(extent, position, bytes.length), 0);
  }

  /** Fills `target`. */
  read(extent: number, position: number, target: Buffer): void {
    copyColdBytes(new Uint8Array(this.buffer, this.#table.offsets[extent] + position, target.length), target);
  }

  pin(extent: number): void {
    this.#table.pins[extent]++;
  }

  unpin(extent: number): void {
    assert(this.#table.pins[extent]-- > 0, 'unpinned an extent too often');
  }

  isPinned(extent: number): boolean {
    return this.#table.pins[extent] > 0;
  }

  /** The longest extent there could be if everything unpinned were freed. */
  longestUnpinnedBytes(): number {
    const { head, tail, next, offsets, pins } = this.#table;
    let longest = 0;
    let start = 0;
    for (let extent = head; extent !== tail; ) {
      if (pins[extent] > 0) start = offsets[next[extent]];
      extent = next[extent];
      longest = Math.max(longest, offsets[extent] - start);
    }
    return longest;
  }

  #take(hole: number, sizeBytes: number): number {
    const table = this.#table;
    table.unlist(hole);
    if (table.sizeOf(hole) > sizeBytes) table.list(table.insertAfter(hole, table.offsets[hole] + sizeBytes));
    this.freeBytes -= sizeBytes;
    return hole;
  }

  #delete(extent: number): void {
    if (this.#cursor === extent) this.#cursor = this.#table.previous[extent];
    this.#table.delete(extent);
  }

  /** Finds the first unpinned stretch from `start` whose holes add up to `sizeBytes`, and makes them one. */
  #gather(start: number, sizeBytes: number): number {
    const table = this.#table;
    let firstHole = NONE;
    let foundBytes = 0;
    for (let extent = start; extent !== table.tail; extent = table.next[extent]) {
      if (table.pins[extent] > 0) {
        foundBytes = 0;
      } else if (table.isFree(extent)) {
        if (foundBytes === 0) firstHole = extent;
        foundBytes += table.sizeOf(extent);
        if (foundBytes >= sizeBytes) return this.#slide(firstHole, extent);
      }
    }
    return NONE;
  }

  /** Moves all that lies between two holes down, so that the last hole takes in the others. */
  #slide(firstHole: number, lastHole: number): number {
    const table = this.#table;
    table.shared.noteMove();
    for (let hole = firstHole; hole !== lastHole; ) {
      const distance = table.sizeOf(hole);
      const first = table.next[hole];
      const from = table.offsets[first];
      table.unlist(hole);
      this.#delete(hole);
      for (hole = first; !table.isFree(hole); hole = table.next[hole]) table.offsets[hole] -= distance;
      this.#moveDown(from, table.offsets[hole], distance);
      table.unlist(hole);
      table.offsets[hole] -= distance;
      table.list(hole);
    }
    table.shared.noteMove();
    this.#cursor = lastHole;
    return lastHole;
  }

  #moveDown(start: number, end: number, distance: number): void {
    for (let at = start; at < end; at += GIB) {
      const length = Math.min(GIB, end - at);
      new Uint8Array(this.buffer, at - distance, length).set(new Uint8Array(this.buffer, at, length));
    }
  }
}
