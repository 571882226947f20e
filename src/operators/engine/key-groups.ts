// The rows of one buffer, linked by key. The rows of a key form a ring in the order that they came, so the last leads
// back to the first, and that is the only link that does not lead forwards.
import { randomInt } from 'node:crypto';
import { KIB } from '../../core/units.ts';
import { hashKeyOf, hashOf, haveSameKey, type RowBuffer, sizeOf } from '../rows/rows.ts';

/** No row is shorter than 16 bytes, so this much of its offset tells it from the others. */
export const ROW_SHIFT = 4;
export const NO_ROW = -1;
/** So many collisions for each row mean that the keys were chosen to collide under a shuffle's fixed hash. */
const MAX_COLLISIONS_PER_ROW = 16;
/** The bytes that rows and their links take together, about, for each byte of rows. */
export const GROUPED_SIZE_RATIO = 2;

/** Larger tables are too large for the processor's cache. */
const MAX_CACHED_BYTES = 512 * KIB;

const CACHE_LINE_BYTES = 64;

const NOTHING = new Int32Array(0);

export class KeyGroups {
  rows!: RowBuffer;
  /** How many keys there are. */
  count = 0;
  /** The first row of each key. */
  firsts = NOTHING;
  /** Whether the last key goes on, as the first of the rows that come next. */
  isOpen = false;
  #links = NOTHING;
  /** A hash table with linear probing, whose slots are two words: the last row of a key, and its hash. */
  #slots = NOTHING;
  #mask = 0;
  #collisionsLeft = 0;
  /** Set once the rows' own hashes have proved useless. */
  #seed: number | undefined;

  /** Without any, the links need not be read, which in a large table would miss the cache. */
  get #hasRepeats(): boolean {
    return this.count < this.rows.count;
  }

  /** The row after this one with the same key, or `NO_ROW`. */
  next(row: number): number {
    if (!this.#hasRepeats) return NO_ROW;
    const next = this.#links[row >> ROW_SHIFT];
    return next > row ? next : NO_ROW;
  }

  /** Fills `list` with the rows of the keys from `index` on, as far as either goes, and gives their number. */
  listRows(index: number, list: Int32Array): number {
    let length = 0;
    for (let i = index; i < this.count && length < list.length; i++) {
      for (let row = this.firsts[i]; row !== NO_ROW && length < list.length; row = this.next(row)) list[length++] = row;
    }
    return length;
  }

  /** Groups rows that are in order of key. */
  linkSorted(rows: RowBuffer, isOpen: boolean): this {
    this.#reset(rows, isOpen);
    const { view, sizeBytes } = rows;
    for (let row = 0, last = NO_ROW; row < sizeBytes; last = row, row += sizeOf(view, row)) {
      this.#link(row, last !== NO_ROW && haveSameKey(view, row, view, last) ? last : NO_ROW);
    }
    return this;
  }

  /** Groups rows that have hashes. */
  linkHashed(rows: RowBuffer): this {
    this.startTable(rows);
    for (let row = 0; row < rows.sizeBytes; ) row = this.addToTable(row, rows.sizeBytes);
    return this;
  }

  /** `linkHashed` in steps: this, and then `addToTable` until it gives the end of the rows. */
  startTable(rows: RowBuffer): void {
    this.#reset(rows, false);
    const slotCount = 2 ** Math.ceil(Math.log2(1.5 * rows.count + 1));
    if (this.#slots.length < 2 * slotCount) this.#slots = new Int32Array(2 * slotCount);
    this.#slots.fill(NO_ROW, 0, 2 * slotCount);
    this.#mask = 2 * (slotCount - 1);
    this.#collisionsLeft = MAX_COLLISIONS_PER_ROW * rows.count;
  }

  /** Adds the rows that start from `start` up to `end`, and gives the row to go on from. */
  addToTable(start: number, end: number): number {
    const { view } = this.rows;
    const slots = this.#slots;
    let row = start;
    for (; row < end; row += sizeOf(view, row)) {
      const slot = this.#slotOf(view, row);
      this.#link(row, slots[slot]);
      slots[slot] = row;
      slots[slot + 1] = hashOf(view, row);
      if (this.#collisionsLeft >= 0 || this.#seed !== undefined) continue;
      this.#seed = randomInt(2 ** 30);
      this.startTable(this.rows);
      return 0;
    }
    return row;
  }

  /** For each of the `probes`, the first row of the table that has its key, or `NO_ROW`. */
  findAll(probes: RowBuffer, found: Int32Array): void {
    const { view, count } = probes;
    const slots = this.#slots;
    if (this.rows.sizeBytes > MAX_CACHED_BYTES) this.#prefetch(probes, found);
    const hasRepeats = this.#hasRepeats;
    for (let i = 0, row = 0; i < count; i++, row += sizeOf(view, row)) {
      const last = slots[this.#slotOf(view, row)];
      found[i] = hasRepeats && last !== NO_ROW ? this.#links[last >> ROW_SHIFT] : last;
    }
  }

  /** Touches the slots of some probes, and then their rows, in loops that do so little that their cache misses overlap. */
  #prefetch({ view, count }: RowBuffer, scratch: Int32Array): void {
    const { view: own, sizeBytes } = this.rows;
    const slots = this.#slots;
    const mask = this.#mask;
    let touched = 0;
    for (let i = 0, row = 0; i < count; i++, row += sizeOf(view, row)) scratch[i] = hashOf(view, row);
    for (let i = 0; i < count; i++) touched ^= slots[(scratch[i] << 1) & mask];
    for (let i = 0; i < count; i++) {
      let slot = (scratch[i] << 1) & mask;
      while (slots[slot] !== NO_ROW && slots[slot + 1] !== scratch[i]) slot = (slot + 2) & mask;
      scratch[i] = Math.max(slots[slot], 0);
    }
    const usualEnd = Math.min(sizeOf(own, 0), CACHE_LINE_BYTES) - 1;
    for (let i = 0; i < count; i++)
      touched ^= own.getInt8(scratch[i]) ^ own.getInt8(Math.min(scratch[i] + usualEnd, sizeBytes - 1));
    if (this.#hasRepeats) for (let i = 0; i < count; i++) touched ^= this.#links[scratch[i] >> ROW_SHIFT];
    scratch[0] = touched;
  }

  #reset(rows: RowBuffer, isOpen: boolean): void {
    this.rows = rows;
    this.count = 0;
    this.isOpen = isOpen;
    const linkCount = (rows.sizeBytes >> ROW_SHIFT) + 1;
    if (this.#links.length < linkCount) this.#links = new Int32Array(withSpare(linkCount));
    if (this.firsts.length < rows.count) this.firsts = new Int32Array(withSpare(rows.count));
  }

  /** The slot that has the key of this row, or the empty one where it belongs. */
  #slotOf(view: DataView, row: number): number {
    const own = this.rows.view;
    const slots = this.#slots;
    const mask = this.#mask;
    const hash = hashOf(view, row);
    let slot = ((this.#seed === undefined ? hash : hashKeyOf(view, row, this.#seed)) << 1) & mask;
    for (let last = slots[slot]; last !== NO_ROW; last = slots[slot]) {
      if (slots[slot + 1] === hash && haveSameKey(view, row, own, last)) break;
      slot = (slot + 2) & mask;
      this.#collisionsLeft--;
    }
    return slot;
  }

  /** Adds a row to the ring that `last` ends, or starts a ring. */
  #link(row: number, last: number): void {
    const links = this.#links;
    if (last === NO_ROW) {
      links[row >> ROW_SHIFT] = row;
      this.firsts[this.count++] = row;
    } else {
      links[row >> ROW_SHIFT] = links[last >> ROW_SHIFT];
      links[last >> ROW_SHIFT] = row;
    }
  }
}

/** The next rows are about as many as these, and should not need new memory. */
function withSpare(length: number): number {
  return length + Math.min(length, 2 ** 14);
}
