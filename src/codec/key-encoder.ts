// Each `write` function puts one thing at `position` in the list's bytes, and returns the position after it.
import { isDate, isUint8Array } from 'node:util/types';
import { BlockyardError, show } from '../core/errors.ts';
import { ESCAPE, type KeyList, SIGN_BIT, Tag, WORD_BYTES } from './key.ts';

/** Whether a key is in descending order, or whether each part of an array key is. */
export type Direction = boolean | readonly boolean[];

const MAX_DEPTH = 32;
/** A tag and 64 bits, with room for the padding that may follow. */
const SCALAR_BYTES = 12;
const NAN_HIGH_WORD = 0x7ff8_0000;
/** From this length on, a call into Node is quicker than a loop. */
const NATIVE_TEXT_LENGTH = 40;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these two are the characters that need escaping
const NOT_PLAIN_UTF8 = /[\u0000\u0001\ud800-\udfff]/;

/** Appends `key` to the list. A key that is descending in any part cannot be decoded. */
export function encodeKey(keys: KeyList, key: unknown, descending: Direction = false): void {
  const start = keys.sizeBytes;
  let end: number;
  if (typeof descending === 'boolean') {
    end = writeKey(keys, start, key, 0);
    if (descending) invert(keys, start, end);
  } else {
    end = writeParts(keys, start, key, descending);
  }
  keys.reserve((end + WORD_BYTES - 1) & -WORD_BYTES);
  while (end % WORD_BYTES !== 0) keys.bytes[end++] = 0;
  keys.offsets[++keys.count] = end;
}

function writeParts(keys: KeyList, start: number, key: unknown, descending: readonly boolean[]): number {
  if (!Array.isArray(key) || key.length !== descending.length) {
    const message =
      `"descending" has ${descending.length} directions, so each key must be an array of that length, ` +
      `but one is ${show(key)}.`;
    throw new BlockyardError('ERR_INVALID_OPTION', message);
  }
  let position = start;
  for (let part = 0; part < key.length; part++) {
    const end = writeKey(keys, position, key[part], 1);
    if (descending[part]) invert(keys, position, end);
    position = end;
  }
  return position;
}

function writeKey(keys: KeyList, position: number, key: unknown, depth: number): number {
  if (typeof key === 'string') return writeString(keys, position, key);
  if (typeof key === 'number') return writeDouble(keys, position, Tag.NUMBER, key);
  if (Array.isArray(key)) return writeArray(keys, position, key, depth);
  if (key === null) return writeTag(keys, position, Tag.NULL);
  if (typeof key === 'boolean') return writeTag(keys, position, key ? Tag.TRUE : Tag.FALSE);
  if (typeof key === 'bigint') return writeBigInt(keys, position, key);
  if (isUint8Array(key)) return writeBytes(keys, position, key);
  if (key instanceof Date || isDate(key)) return writeDouble(keys, position, Tag.DATE, key.getTime());
  const advice = key === undefined ? 'Use null for a missing key' : 'Have the key function return one of those';
  const message =
    `${show(key)} cannot be a key or part of one. ` +
    `Keys are null, booleans, numbers, bigints, dates, strings, bytes, or arrays of these. ${advice}.`;
  throw new BlockyardError('ERR_UNSUPPORTED_VALUE', message);
}

function writeTag(keys: KeyList, position: number, tag: number): number {
  keys.reserve(position + 1);
  keys.bytes[position] = tag;
  return position + 1;
}

function writeArray(keys: KeyList, start: number, parts: readonly unknown[], depth: number): number {
  if (depth === MAX_DEPTH) {
    const message = `The key ${show(parts)} is nested more than ${MAX_DEPTH} arrays deep, or contains itself. Flatten it.`;
    throw new BlockyardError('ERR_UNSUPPORTED_VALUE', message);
  }
  let position = writeTag(keys, start, Tag.ARRAY);
  for (let part = 0; part < parts.length; part++) position = writeKey(keys, position, parts[part], depth + 1);
  return writeTag(keys, position, Tag.END);
}

/** A double's bits are in numeric order once the sign is flipped, and the rest too if it was negative. */
function writeDouble(keys: KeyList, position: number, tag: number, value: number): number {
  keys.reserve(position + SCALAR_BYTES);
  const { view } = keys;
  const high = position + 1;
  const low = high + WORD_BYTES;
  view.setUint8(position, tag);
  if (Number.isNaN(value)) {
    view.setInt32(high, NAN_HIGH_WORD);
    view.setInt32(low, 0);
  } else {
    view.setFloat64(high, value === 0 ? 0 : value);
  }
  if (value < 0) view.setInt32(low, ~view.getInt32(low));
  view.setInt32(high, view.getInt32(high) ^ (value < 0 ? -1 : SIGN_BIT));
  return low + WORD_BYTES;
}

function writeBigInt(keys: KeyList, position: number, value: bigint): number {
  if (BigInt.asIntN(64, value) !== value) return writeHugeInt(keys, position, value);
  keys.reserve(position + SCALAR_BYTES);
  keys.bytes[position] = Tag.INT64;
  keys.view.setBigInt64(position + 1, value);
  keys.view.setInt32(position + 1, keys.view.getInt32(position + 1) ^ SIGN_BIT);
  return position + 1 + 2 * WORD_BYTES;
}

/** The number of hex digits, then the digits. */
function writeHugeInt(keys: KeyList, position: number, value: bigint): number {
  const isNegative = value < 0n;
  const digits = (isNegative ? -value : value).toString(16);
  const start = writeTag(keys, position, isNegative ? Tag.HUGE_NEGATIVE : Tag.HUGE_POSITIVE);
  const end = start + WORD_BYTES + digits.length;
  keys.reserve(end);
  keys.view.setUint32(start, digits.length);
  keys.bytes.write(digits, start + WORD_BYTES, 'latin1');
  if (isNegative) invert(keys, start, end);
  return end;
}

/** UTF-8, which is in code point order. A lone surrogate is written as if it were a code point. */
function writeString(keys: KeyList, start: number, text: string): number {
  const { length } = text;
  keys.reserve(start + 3 * length + 2);
  const { bytes } = keys;
  let position = start;
  bytes[position++] = Tag.STRING;
  const nativeBytes = length >= NATIVE_TEXT_LENGTH ? writePlainUtf8(keys, position, text) : 0;
  if (nativeBytes > 0) {
    position += nativeBytes;
  } else {
    for (let i = 0; i < length; i++) {
      const unit = text.charCodeAt(i);
      if (unit > ESCAPE && unit < 0x80) {
        bytes[position++] = unit;
      } else {
        const codePoint = text.codePointAt(i) as number;
        if (codePoint > 0xffff) i++;
        position = writeCodePoint(bytes, position, codePoint);
      }
    }
  }
  bytes[position] = Tag.END;
  return position + 1;
}

/** Returns the number of bytes that Node wrote, or 0 if the text has a character that Node would write otherwise. */
function writePlainUtf8({ bytes, view }: KeyList, start: number, text: string): number {
  const sizeBytes = bytes.write(text, start);
  if (sizeBytes !== text.length) return NOT_PLAIN_UTF8.test(text) ? 0 : sizeBytes;
  // It is ASCII, so taking 2 from each byte sets a top bit only if some byte is 0 or 1. The last word may overlap.
  const last = start + sizeBytes - WORD_BYTES;
  let borrows = view.getInt32(last, true) - 0x0202_0202;
  for (let position = start; position < last; position += WORD_BYTES) {
    borrows |= view.getInt32(position, true) - 0x0202_0202;
  }
  return (borrows & 0x8080_8080) === 0 ? sizeBytes : 0;
}

function writeCodePoint(bytes: Buffer, start: number, codePoint: number): number {
  if (codePoint <= ESCAPE) return writeEscaped(bytes, start, codePoint);
  const tailBytes = codePoint < 0x800 ? 1 : codePoint < 0x1_0000 ? 2 : 3;
  let position = start;
  bytes[position++] = (0xff80 >> tailBytes) | (codePoint >> (6 * tailBytes));
  for (let shift = 6 * (tailBytes - 1); shift >= 0; shift -= 6)
    bytes[position++] = 0x80 | ((codePoint >> shift) & 0x3f);
  return position;
}

function writeBytes(keys: KeyList, start: number, content: Uint8Array): number {
  const { length } = content;
  keys.reserve(start + 2 * length + 2);
  const { bytes } = keys;
  let position = start;
  bytes[position++] = Tag.BYTES;
  for (let i = 0; i < length; i++) {
    const byte = content[i];
    if (byte > ESCAPE) bytes[position++] = byte;
    else position = writeEscaped(bytes, position, byte);
  }
  bytes[position] = Tag.END;
  return position + 1;
}

function writeEscaped(bytes: Buffer, position: number, byte: number): number {
  bytes[position] = ESCAPE;
  bytes[position + 1] = byte + 1;
  return position + 2;
}

function invert({ bytes }: KeyList, start: number, end: number): void {
  for (let position = start; position < end; position++) bytes[position] = ~bytes[position];
}
