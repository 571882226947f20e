// Moves small Buffers off the heap while a map sorts them. There each would cost more than its content, and be copied by
// the garbage collector. So a value is packed behind its key, and the two are sorted as one long key:
//
//   packed = the key, a serial number, the value padded to whole words, the value's length
//
// The serial number keeps equal keys in the order that they came, and ends every comparison before it reaches the value.
// Any other value has a length of 0 here, and stays in its place among the entries' values.
import { Buffer } from 'node:buffer'; // The global is a getter, which a hot loop would call each time.
import { KeyList, WORD_BYTES } from '../../codec/key.ts';
import { MAX_BATCH_RECORDS } from '../../core/batches.ts';
import type { Entries } from '../../operators/entries.ts';

/** Keys are moved a word at a time, so a longer value is better left where it is. */
const MAX_PACKED_BYTES = 256;
/** A big-endian double, whose bytes are in the order of the numbers while those are not negative. */
const SERIAL_BYTES = 8;

// Packing is synchronous, so all packers share these.
const lengths = new Int32Array(MAX_BATCH_RECORDS);
const touched = new Uint8Array(1);

/** Packs the entries of one map. It must be given all of them, or none. */
export class ValuePacker {
  readonly #packed = KeyList.allocate();
  readonly #unpacked = KeyList.allocate();
  #serial = 0;

  pack({ keys, values }: Entries<unknown>): Entries<unknown> {
    const packed = this.#packed.clear(values.length);
    const unpacked = new Array<unknown>(values.length);
    measure(values);
    for (let i = 0; i < values.length; i++) {
      const value = values[i];
      const valueBytes = lengths[i];
      packed.append(keys, i);
      const keyEnd = packed.sizeBytes;
      const end = keyEnd + suffixBytes(valueBytes);
      packed.reserve(end);
      packed.view.setFloat64(keyEnd, this.#serial++);
      if (valueBytes > 0) packed.bytes.set(value as Buffer, keyEnd + SERIAL_BYTES);
      packed.view.setInt32(end - WORD_BYTES, valueBytes, true);
      packed.offsets[i + 1] = end;
      unpacked[i] = valueBytes > 0 ? 0 : value;
    }
    return { keys: packed, values: unpacked };
  }

  /** The entries as they were. Their Buffers are views of the packed keys. */
  unpack({ keys: packed, values: unpacked }: Entries<unknown>): Entries<unknown> {
    const { view, offsets, count } = packed;
    const { buffer, byteOffset } = packed.bytes;
    const keys = this.#unpacked.clear(count);
    const values = new Array<unknown>(count);
    for (let i = 0; i < count; i++) {
      const valueBytes = view.getInt32(offsets[i + 1] - WORD_BYTES, true);
      const keyEnd = offsets[i + 1] - suffixBytes(valueBytes);
      appendKey(keys, view, offsets[i], keyEnd);
      values[i] = valueBytes > 0 ? Buffer.from(buffer, byteOffset + keyEnd + SERIAL_BYTES, valueBytes) : unpacked[i];
    }
    return { keys, values };
  }
}

export function isPackable(value: unknown): value is Buffer {
  return value instanceof Buffer && value.constructor === Buffer && value.length <= MAX_PACKED_BYTES;
}

/** Fills `lengths`, and then reads each Buffer in a loop that does nothing else, where their cache misses overlap. */
function measure(values: readonly unknown[]): void {
  for (let i = 0; i < values.length; i++) {
    const value = values[i];
    lengths[i] = isPackable(value) ? value.length : 0;
  }
  for (let i = 0; i < values.length; i++) {
    if (lengths[i] > 0) touched[0] = (values[i] as Buffer)[0] + (values[i] as Buffer)[lengths[i] - 1];
  }
}

/** Appends the key that lies from `start` up to `end`. */
function appendKey(keys: KeyList, source: DataView, start: number, end: number): void {
  const distance = keys.sizeBytes - start;
  keys.reserve(end + distance);
  const { view } = keys;
  for (let at = start; at < end; at += WORD_BYTES) view.setInt32(at + distance, source.getInt32(at, true), true);
  keys.offsets[++keys.count] = end + distance;
}

/** All that follows the key. */
function suffixBytes(valueBytes: number): number {
  return SERIAL_BYTES + ((valueBytes + WORD_BYTES - 1) & -WORD_BYTES) + WORD_BYTES;
}
