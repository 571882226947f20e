// Numbers that are whole, or have a few decimal places, are stored as 1 to 4 bytes above the least of them.
import { corrupt } from '../corrupt.ts';
import type { Decoder } from './decoder.ts';
import type { Encoder } from './encoder.ts';

const POWERS_OF_TEN = [1, 10, 100, 1e3, 1e4, 1e5, 1e6];
const FLOAT_WIDTH = 8;
/** Offsets are written and read as overlapping 32-bit words, so the last one is followed by padding. */
const WORD_BYTES = 4;

/** `value` in units of `1 / scale`, or NaN if dividing that by `scale` would not give `value` back exactly. */
function toUnits(value: number, scale: number): number {
  const units = Math.floor(value * scale + 0.5);
  return units / scale === value && !Object.is(value, -0) ? units : Number.NaN;
}

/** Writes the first `count` of `out.numbers`, exactly. */
export function packNumbers(out: Encoder, count: number): void {
  const { numbers } = out;
  let places = 0;
  let scale = 1;
  let least = Infinity;
  let most = -Infinity;
  for (let i = 0; i < count; i++) {
    const value = numbers[i];
    if (Number.isNaN(toUnits(value, scale))) {
      if (++places === POWERS_OF_TEN.length) {
        writeFloats(out, count);
        return;
      }
      // Start again, because rounding may not treat the earlier numbers as well at the new scale.
      scale = POWERS_OF_TEN[places];
      i = -1;
    }
    if (value < least) least = value;
    if (value > most) most = value;
  }
  const base = toUnits(least, scale);
  const range = toUnits(most, scale) - base;
  if (range < 2 ** 32 && Math.abs(base) < 2 ** 52) writeOffsets(out, count, places, base, range);
  else writeFloats(out, count);
}

function writeFloats(out: Encoder, count: number): void {
  out.byte(FLOAT_WIDTH);
  const start = out.advance(count * FLOAT_WIDTH);
  const { numbers, view } = out;
  for (let i = 0; i < count; i++) view.setFloat64(start + i * FLOAT_WIDTH, numbers[i], true);
}

function writeOffsets(out: Encoder, count: number, places: number, base: number, range: number): void {
  const width = Math.ceil((32 - Math.clz32(range | 1)) / 8);
  out.byte(width | (places << 4));
  out.varint(base < 0 ? -2 * base - 1 : 2 * base);
  out.varint(range);
  const start = out.advance((count - 1) * width + WORD_BYTES);
  const { numbers, view } = out;
  const scale = POWERS_OF_TEN[places];
  for (let i = 0; i < count; i++) view.setUint32(start + i * width, Math.floor(numbers[i] * scale + 0.5) - base, true);
}

/** Integers come in an Int32Array where they fit, so that V8 keeps them unboxed in the objects made from them. */
export function unpackNumbers(input: Decoder, count: number): Int32Array | Float64Array {
  const header = input.byte();
  if (header === FLOAT_WIDTH) return readFloats(input, count);
  const width = header & 0xf;
  const scale = POWERS_OF_TEN[header >> 4];
  if (width < 1 || width > WORD_BYTES || scale === undefined) throw corrupt('their numbers have an unknown layout');
  const zigzag = input.varint();
  const base = zigzag % 2 === 1 ? -(zigzag + 1) / 2 : zigzag / 2;
  const range = input.varint();
  const start = input.advance((count - 1) * width + WORD_BYTES);
  const mask = -1 >>> (32 - 8 * width);
  const { view } = input;
  if (scale === 1 && base >= -(2 ** 31) && base + range < 2 ** 31) {
    const integers = input.int32s(count);
    const least = base | 0;
    for (let i = 0; i < count; i++) integers[i] = least + (view.getInt32(start + i * width, true) & mask);
    return integers;
  }
  const numbers = input.float64s(count);
  for (let i = 0; i < count; i++) numbers[i] = (base + ((view.getInt32(start + i * width, true) & mask) >>> 0)) / scale;
  return numbers;
}

function readFloats(input: Decoder, count: number): Float64Array {
  const start = input.advance(count * FLOAT_WIDTH);
  const { view } = input;
  const numbers = input.float64s(count);
  for (let i = 0; i < count; i++) numbers[i] = view.getFloat64(start + i * FLOAT_WIDTH, true);
  return numbers;
}

/** Lengths or indexes, each of which must be below `limit`. */
export function unpackIntegers(input: Decoder, count: number, limit: number): Int32Array {
  const integers = unpackNumbers(input, count);
  if (!(integers instanceof Int32Array)) throw corrupt('a length is not a whole number');
  for (let i = 0; i < count; i++) if (integers[i] >>> 0 >= limit) throw corrupt('a length or index is out of range');
  return integers;
}

/** The lengths of things that lie end to end, with their sum. */
export function unpackLengths(input: Decoder, count: number): { lengths: Int32Array; total: number } {
  const lengths = unpackIntegers(input, count, input.bytes.length);
  let total = 0;
  for (let i = 0; i < count; i++) total += lengths[i];
  return { lengths, total };
}
