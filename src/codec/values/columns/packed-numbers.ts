// Numbers that are whole, or have a few decimal places, are stored as 1 to 4 bytes above the least of them.
import { corrupt } from '../../corrupt.ts';
import type { Decoder } from '../decoder.ts';
import type { Encoder } from '../encoder.ts';
import { CHUNK_VALUES } from '../format.ts';

const POWERS_OF_TEN = [1, 10, 100, 1e3, 1e4, 1e5, 1e6];
const PLAIN_BYTES = 0;
const FLOAT_WIDTH = 8;
/** Offsets are written and read as overlapping 32-bit words, so the last one is followed by padding. */
const WORD_BYTES = 4;
const INT32_END = 2 ** 31;

/**
 * The integers that are being packed. No user's code runs meanwhile, so all encoders share them, and V8 makes much quicker
 * loops over an array that it knows than over an argument.
 */
const units = new Int32Array(CHUNK_VALUES);

/** Writes the first `count` of `out.numbers`, exactly. */
export function packNumbers(out: Encoder, count: number): void {
  const { numbers } = out;
  for (let places = 0; places < POWERS_OF_TEN.length; places++) {
    const scale = POWERS_OF_TEN[places];
    const origin = Math.round(numbers[0] * scale);
    if (Math.abs(origin) < 2 ** 51 && toUnits(numbers, count, scale, origin)) {
      packUnits(out, count, origin, places);
      return;
    }
  }
  out.byte(FLOAT_WIDTH);
  const start = out.advance(count * FLOAT_WIDTH);
  const { view } = out;
  for (let i = 0; i < count; i++) view.setFloat64(start + i * FLOAT_WIDTH, numbers[i], true);
}

/** Counts each number from `origin` in `units` of `1 / scale`, if the reader's arithmetic will give it back exactly. */
function toUnits(numbers: Float64Array, count: number, scale: number, origin: number): boolean {
  for (let i = 0; i < count; i++) {
    const value = numbers[i];
    const offset = Math.floor(value * scale + 0.5 - origin) | 0;
    if ((origin + offset) / scale !== value || (value === 0 && 1 / value < 0)) return false;
    units[i] = offset;
  }
  return true;
}

/** Writes the first `count` of `out.integers`. */
export function packIntegers(out: Encoder, count: number): void {
  units.set(out.integers.subarray(0, count));
  packUnits(out, count, 0, 0);
}

/** Each unit stands for `(origin + unit) / 10 ** places`. */
function packUnits(out: Encoder, count: number, origin: number, places: number): void {
  const { least, range } = rangeOfUnits(count);
  const width = Math.ceil((32 - Math.clz32(range | 1)) / 8);
  const base = origin + least;
  out.byte(width | (places << 4));
  out.varint(base < 0 ? -2 * base - 1 : 2 * base);
  out.varint(range);
  const start = out.advance((count - 1) * width + WORD_BYTES);
  writeOffsets(out.view, start, width, count, least);
}

function rangeOfUnits(count: number) {
  let least = units[0];
  let most = least;
  for (let i = 1; i < count; i++) {
    if (units[i] < least) least = units[i];
    if (units[i] > most) most = units[i];
  }
  return { least, range: most - least };
}

// Each loop has a function to itself: V8 compiles a long loop while it runs, before it has seen the code that follows.
export function leastOf(integers: Int32Array, count: number): number {
  let least = integers[0];
  for (let i = 1; i < count; i++) if (integers[i] < least) least = integers[i];
  return least;
}

export function mostOf(integers: Int32Array, count: number): number {
  let most = integers[0];
  for (let i = 1; i < count; i++) if (integers[i] > most) most = integers[i];
  return most;
}

export function sum(integers: Int32Array): number {
  let total = 0;
  for (let i = 0, { length } = integers; i < length; i++) total += integers[i];
  return total;
}

function writeOffsets(view: DataView, start: number, width: number, count: number, least: number): void {
  for (let i = 0, at = start; i < count; i++, at += width) view.setInt32(at, units[i] - least, true);
}

/** Integers come in an Int32Array where they fit, so that V8 keeps them unboxed in the objects made from them. */
export function unpackNumbers(input: Decoder, count: number): Int32Array | Float64Array {
  const header = input.byte();
  if (header === FLOAT_WIDTH) return readFloats(input.view, input.advance(count * FLOAT_WIDTH), input.float64s(count));
  const width = header & 0xf;
  const scale = POWERS_OF_TEN[header >> 4];
  if (width < 1 || width > WORD_BYTES || scale === undefined) throw corrupt('their numbers have an unknown layout');
  const zigzag = input.varint();
  const base = zigzag % 2 === 1 ? -(zigzag + 1) / 2 : zigzag / 2;
  const range = input.varint();
  const start = input.advance((count - 1) * width + WORD_BYTES);
  if (scale === 1 && base >= -INT32_END && base + range < INT32_END)
    return readIntegers(input.view, start, width, base | 0, input.int32s(count));
  return readDecimals(input.view, start, width, base, scale, input.float64s(count));
}

export function skipNumbers(input: Decoder, count: number): void {
  const header = input.byte();
  if (header === FLOAT_WIDTH) {
    input.advance(count * FLOAT_WIDTH);
    return;
  }
  input.varint();
  input.varint();
  input.advance((count - 1) * (header & 0xf) + WORD_BYTES);
}

function readFloats(view: DataView, start: number, target: Float64Array): Float64Array {
  for (let i = 0, { length } = target; i < length; i++) target[i] = view.getFloat64(start + i * FLOAT_WIDTH, true);
  return target;
}

function readIntegers(view: DataView, start: number, width: number, base: number, target: Int32Array): Int32Array {
  const mask = (-1 >>> (32 - 8 * width)) | 0;
  for (let i = 0, at = start, { length } = target; i < length; i++, at += width)
    target[i] = base + (view.getInt32(at, true) & mask);
  return target;
}

function readDecimals(view: DataView, start: number, width: number, base: number, scale: number, target: Float64Array) {
  const mask = (-1 >>> (32 - 8 * width)) | 0;
  for (let i = 0, at = start, { length } = target; i < length; i++, at += width)
    target[i] = (base + ((view.getInt32(at, true) & mask) >>> 0)) / scale;
  return target;
}

/** Writes the first `count` of `out.integers`, which are lengths or indexes. They mostly fit a byte each. */
export function packNaturals(out: Encoder, count: number): void {
  if (allBitsOf(out.integers, count) > 0xff) {
    packIntegers(out, count);
    return;
  }
  out.byte(PLAIN_BYTES);
  const start = out.advance(count);
  out.bytes.set(out.integers.subarray(0, count), start);
}

export function unpackNaturals(input: Decoder, count: number): Int32Array {
  if (input.bytes[input.position] === PLAIN_BYTES) {
    input.byte();
    const bytes = input.borrow(count);
    const naturals = input.int32s(count);
    naturals.set(bytes);
    return naturals;
  }
  const naturals = unpackNumbers(input, count);
  if (naturals instanceof Int32Array && allBitsOf(naturals, count) >= 0) return naturals;
  throw corrupt('a length or index is not a natural number');
}

export function skipNaturals(input: Decoder, count: number): void {
  if (input.bytes[input.position] === PLAIN_BYTES) input.advance(1 + count);
  else skipNumbers(input, count);
}

function allBitsOf(integers: Int32Array, count: number): number {
  let bits = 0;
  for (let i = 0; i < count; i++) bits |= integers[i];
  return bits;
}
