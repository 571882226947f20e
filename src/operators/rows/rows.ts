// A row is a record as bytes: the one form that it has in memory, in a spill and in a map's output.
//
//   row = its size, its key's hash, its key's size, the key, the value
//
// The first three are little-endian words of 32 bits. Key and value are each padded with zeros to whole words. A row
// refers to nothing around it, so it is moved, sorted and merged by copying, and is named by the offset of its start.
import { Buffer } from 'node:buffer'; // The global is a getter, which a hot loop would call each time.
import { copyShort, MAX_SHORT_BYTES } from '../../codec/copy-short.ts';
import { firstDifference, hashKey, type Key, type KeyBytes, type KeyOutput, WORD_BYTES } from '../../codec/key.ts';
import { decodeKey } from '../../codec/key-decoder.ts';
import { copyBytes } from '../../core/bytes.ts';
import { BlockyardError } from '../../core/errors.ts';
import { GIB, KIB, MIB } from '../../core/units.ts';

const HASH_OFFSET = 4;
const KEY_SIZE_OFFSET = 8;
export const KEY_OFFSET = 12;

/** Offsets have 31 bits. */
const MAX_BUFFER_BYTES = 2 * GIB - WORD_BYTES;
const INITIAL_BYTES = KIB;
const MAX_SPARE_BUFFERS = 6;
const MAX_SPARE_BYTES = 4 * MIB;

/** Memory that rows lie in. */
export type RowBytes = KeyBytes;

/** Memory that is filled with rows, from its start up to `sizeBytes`. */
export interface Rows extends RowBytes {
  readonly sizeBytes: number;
}

export const sizeOf = (view: DataView, row: number): number => view.getInt32(row, true);
export const hashOf = (view: DataView, row: number): number => view.getInt32(row + HASH_OFFSET, true);
export const keySizeOf = (view: DataView, row: number): number => view.getInt32(row + KEY_SIZE_OFFSET, true);
export const valueStartOf = (view: DataView, row: number): number => row + KEY_OFFSET + keySizeOf(view, row);
export const keyOf = (rows: RowBytes, row: number): Key => decodeKey(rows, row + KEY_OFFSET);

export function setHash(view: DataView, row: number, hash: number): void {
  view.setInt32(row + HASH_OFFSET, hash, true);
}

export function hashKeyOf(view: DataView, row: number, seed: number): number {
  return hashKey(view, row + KEY_OFFSET, valueStartOf(view, row), seed);
}

export function haveSameKey(viewA: DataView, a: number, viewB: DataView, b: number): boolean {
  const keyBytes = keySizeOf(viewA, a);
  return firstDifference(viewA, a + KEY_OFFSET, viewB, b + KEY_OFFSET, 0, keyBytes) === keyBytes;
}

/** Negative, zero or positive as the key of row `a` is before, equal to or after that of row `b`. */
export function compareRows(viewA: DataView, a: number, viewB: DataView, b: number): number {
  const keyBytes = keySizeOf(viewA, a);
  const offset = firstDifference(viewA, a + KEY_OFFSET, viewB, b + KEY_OFFSET, 0, keyBytes);
  if (offset === keyBytes) return 0;
  return viewA.getUint32(a + KEY_OFFSET + offset) < viewB.getUint32(b + KEY_OFFSET + offset) ? -1 : 1;
}

/** Copies some rows, or the part of one that comes before its value. */
export function copyRows(source: RowBytes, start: number, end: number, target: RowBytes, position: number): void {
  if (end - start > MAX_SHORT_BYTES) copyBytes(source.bytes.subarray(start, end), target.bytes, position);
  else if (end > start) copyShort(source.view, start, end, target.view, position);
}

export function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function rowsIn(bytes: Buffer): Rows {
  return { bytes, view: viewOf(bytes), sizeBytes: bytes.length };
}

const spareBuffers: RowBuffer[] = [];

/** Rows, one after another, in private memory that grows. `bytes` and `view` are replaced when it does. */
export class RowBuffer implements Rows, KeyOutput {
  bytes: Buffer = Buffer.allocUnsafe(INITIAL_BYTES);
  view = viewOf(this.bytes);
  sizeBytes = 0;
  count = 0;
  #capacityBytes = INITIAL_BYTES;

  /** An empty buffer. Memory that has been used before is ten times quicker to fill than fresh memory. */
  static acquire(): RowBuffer {
    return spareBuffers.pop() ?? new RowBuffer();
  }

  /** Offers it to `acquire`. Work that has failed may still be using its buffers, and leaves them to the collector. */
  recycle(): void {
    if (spareBuffers.length < MAX_SPARE_BUFFERS && this.#capacityBytes <= MAX_SPARE_BYTES) {
      spareBuffers.push(this.clear());
    }
  }

  clear(): this {
    this.sizeBytes = 0;
    this.count = 0;
    return this;
  }

  /** The offset of a row, found by passing all those before it. */
  rowAt(index: number): number {
    let row = 0;
    for (let i = 0; i < index; i++) row += sizeOf(this.view, row);
    return row;
  }

  lastRow(): number {
    return this.rowAt(this.count - 1);
  }

  truncate(count: number): void {
    this.sizeBytes = this.rowAt(count);
    this.count = count;
  }

  reserve(sizeBytes: number): void {
    if (sizeBytes > this.#capacityBytes) this.#grow(sizeBytes);
  }

  /** Appends the `count` rows from `start` up to `end`. */
  append(source: RowBytes, start: number, end: number, count: number): void {
    const position = this.sizeBytes;
    this.reserve(position + end - start);
    copyRows(source, start, end, this, position);
    this.sizeBytes = position + end - start;
    this.count += count;
  }

  appendRow(source: RowBytes, row: number): void {
    this.append(source, row, row + sizeOf(source.view, row), 1);
  }

  /** Starts the next row, whose key has been written from `sizeBytes + KEY_OFFSET` up to `keyEnd`. */
  startRow(keyEnd: number): void {
    setHash(this.view, this.sizeBytes, 0);
    this.view.setInt32(this.sizeBytes + KEY_SIZE_OFFSET, keyEnd - this.sizeBytes - KEY_OFFSET, true);
  }

  /** Starts the next row with the hash and key of another, and gives the position of its value. */
  startRowLike(source: RowBytes, row: number): number {
    const keyEnd = valueStartOf(source.view, row);
    this.reserve(this.sizeBytes + keyEnd - row);
    copyRows(source, row, keyEnd, this, this.sizeBytes);
    return this.sizeBytes + keyEnd - row;
  }

  /** Ends the row that was started. Until then it is not one of the buffer's rows, and may be abandoned. */
  endRow(valueEnd: number): void {
    const end = (valueEnd + WORD_BYTES - 1) & -WORD_BYTES;
    this.reserve(valueEnd + WORD_BYTES);
    this.view.setInt32(valueEnd, 0);
    this.view.setInt32(this.sizeBytes, end - this.sizeBytes, true);
    this.sizeBytes = end;
    this.count++;
  }

  #grow(sizeBytes: number): void {
    if (sizeBytes > MAX_BUFFER_BYTES) {
      const message = 'A record encodes to more than 2 GiB. Store the bulk as a block, and keep its id in the record.';
      throw new BlockyardError('ERR_UNSUPPORTED_VALUE', message);
    }
    this.#capacityBytes = Math.min(Math.max(sizeBytes + INITIAL_BYTES, 2 * this.#capacityBytes), MAX_BUFFER_BYTES);
    const bytes = Buffer.allocUnsafeSlow(this.#capacityBytes);
    bytes.set(this.bytes);
    this.bytes = bytes;
    this.view = viewOf(bytes);
  }
}

/** A place in rows that are read forwards. */
export class RowCursor implements RowBytes {
  bytes: Buffer;
  view: DataView;
  position = 0;
  end: number;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
    this.view = viewOf(bytes);
    this.end = bytes.length;
  }

  get isAtEnd(): boolean {
    return this.position === this.end;
  }

  /** Goes on to other rows. */
  reset(bytes: Buffer): void {
    this.bytes = bytes;
    this.view = viewOf(bytes);
    this.position = 0;
    this.end = bytes.length;
  }
}
