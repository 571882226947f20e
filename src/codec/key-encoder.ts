// Each `write` function puts one thing at `position` in the output, and returns the position after it.
import { isDate, isUint8Array } from 'node:util/types';
import { BlockyardError, show } from '../core/errors.ts';
import { MIB } from '../core/units.ts';
import { BIGINT_MARK, ESCAPE, isPlainAscii, type KeyOutput, SIGN_BIT, Tag, WORD_BYTES } from './key.ts';

/** Whether a key is in descending order, or whether each part of an array key is. */
export type Direction = boolean | readonly boolean[];

const MAX_DEPTH = 32;
const MAX_KEY_LENGTH = 256 * MIB;
/** A tag and 64 bits, with room for the padding that may follow. */
const SCALAR_BYTES = 12;
const NAN_HIGH_WORD = 0x7ff8_0000;
/** From this length on, a call into Node is quicker than a loop. */
const NATIVE_TEXT_LENGTH = 40;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these two are the characters that need escaping
const NOT_PLAIN_UTF8 = /[\u0000\u0001\ud800-\udfff]/;

/**
 * `Directed` keys have parts that are inverted. Any byte may follow a number there, so each is closed with `END`.
 * `Format1` is how the shuffles of that format place their keys, with every bigint after every number.
 */
const Style = { Ascending: 0, Directed: 1, Format1: 2 } as const;
type Style = (typeof Style)[keyof typeof Style];

/** Writes `key` at `start`, padded to whole words, and gives its end. One with a `descending` part cannot be decoded. */
export function encodeKey(out: KeyOutput, start: number, key: unknown, descending: Direction = false): number {
  if (descending === false) {
    const end = typeof key === 'string' ? writeShortAscii(out, start, key) : 0;
    return end > 0 ? end : pad(out, start, writeKey(out, start, key, 0, Style.Ascending));
  }
  if (descending !== true) return pad(out, start, writeParts(out, start, key, descending));
  const end = writeKey(out, start, key, 0, Style.Directed);
  invert(out, start, end);
  return pad(out, start, end);
}

export function encodeFormat1Key(out: KeyOutput, start: number, key: unknown): number {
  return pad(out, start, writeKey(out, start, key, 0, Style.Format1));
}

function pad(out: KeyOutput, start: number, end: number): number {
  out.reserve(end + WORD_BYTES);
  out.view.setInt32(end, 0);
  return end + ((start - end) & (WORD_BYTES - 1));
}

function writeParts(out: KeyOutput, start: number, key: unknown, descending: readonly boolean[]): number {
  if (!Array.isArray(key) || key.length !== descending.length) {
    const message =
      `"descending" has ${descending.length} directions, so each key must be an array of that length, ` +
      `but one is ${show(key)}.`;
    throw new BlockyardError('ERR_INVALID_OPTION', message);
  }
  let position = start;
  for (let part = 0; part < key.length; part++) {
    const end = writeKey(out, position, key[part], 1, Style.Directed);
    if (descending[part]) invert(out, position, end);
    position = end;
  }
  return position;
}

function writeKey(out: KeyOutput, position: number, key: unknown, depth: number, style: Style): number {
  if (typeof key === 'string') return writeString(out, position, key);
  if (typeof key === 'number') {
    const end = writeDouble(out, position, Tag.NUMBER, key);
    return style === Style.Directed ? writeTag(out, end, Tag.END) : end;
  }
  if (Array.isArray(key)) return writeArray(out, position, key, depth, style);
  if (key === null) return writeTag(out, position, Tag.NULL);
  if (typeof key === 'boolean') return writeTag(out, position, key ? Tag.TRUE : Tag.FALSE);
  if (typeof key === 'bigint') {
    return writeBigInt(out, style === Style.Format1 ? position : writeRank(out, position, key), key);
  }
  if (key instanceof Uint8Array) return writeBytes(out, position, key);
  if (key instanceof Date || isDate(key)) return writeDouble(out, position, Tag.DATE, key.getTime());
  if (isUint8Array(key)) return writeBytes(out, position, key);
  const advice = key === undefined ? 'Use null for a missing key' : 'Have the key function return one of those';
  const message =
    `${show(key)} cannot be a key or part of one. ` +
    `Keys are null, booleans, numbers, bigints, dates, strings, bytes, or arrays of these. ${advice}.`;
  throw new BlockyardError('ERR_UNSUPPORTED_VALUE', message);
}

function writeTag(out: KeyOutput, position: number, tag: number): number {
  out.reserve(position + 1);
  out.bytes[position] = tag;
  return position + 1;
}

function writeArray(out: KeyOutput, start: number, parts: readonly unknown[], depth: number, style: Style): number {
  if (depth === MAX_DEPTH) {
    const message = `The key ${show(parts)} is nested more than ${MAX_DEPTH} arrays deep, or contains itself. Flatten it.`;
    throw new BlockyardError('ERR_UNSUPPORTED_VALUE', message);
  }
  let position = writeTag(out, start, Tag.ARRAY);
  for (let part = 0; part < parts.length; part++) position = writeKey(out, position, parts[part], depth + 1, style);
  return writeTag(out, position, Tag.END);
}

/** A double's bits are in numeric order once the sign is flipped, and the rest too if it was negative. */
function writeDouble(out: KeyOutput, position: number, tag: number, value: number): number {
  out.reserve(position + SCALAR_BYTES);
  const { view } = out;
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

/** Where a bigint stands among the numbers. */
function writeRank(out: KeyOutput, position: number, value: bigint): number {
  const nearest = Number(value);
  const end = writeDouble(out, position, Tag.NUMBER, nearest);
  // Written doubles count up in order, so the one below is one less.
  if (!Number.isSafeInteger(nearest) && nearest > value) {
    out.view.setBigUint64(position + 1, out.view.getBigUint64(position + 1) - 1n);
  }
  return writeTag(out, end, BIGINT_MARK);
}

function writeBigInt(out: KeyOutput, position: number, value: bigint): number {
  if (BigInt.asIntN(64, value) !== value) return writeHugeInt(out, position, value);
  out.reserve(position + SCALAR_BYTES);
  out.bytes[position] = Tag.INT64;
  out.view.setBigInt64(position + 1, value);
  out.view.setInt32(position + 1, out.view.getInt32(position + 1) ^ SIGN_BIT);
  return position + 1 + 2 * WORD_BYTES;
}

/** The number of hex digits, then the digits. */
function writeHugeInt(out: KeyOutput, position: number, value: bigint): number {
  const isNegative = value < 0n;
  const digits = (isNegative ? -value : value).toString(16);
  const start = writeTag(out, position, isNegative ? Tag.HUGE_NEGATIVE : Tag.HUGE_POSITIVE);
  const end = start + WORD_BYTES + digits.length;
  out.reserve(end);
  out.view.setUint32(start, digits.length);
  out.bytes.write(digits, start + WORD_BYTES, 'latin1');
  if (isNegative) invert(out, start, end);
  return end;
}

/** UTF-8, which is in code point order. A lone surrogate is written as if it were a code point. */
function writeString(out: KeyOutput, start: number, text: string): number {
  const { length } = text;
  checkLength(length);
  out.reserve(start + 3 * length + 2);
  const { bytes } = out;
  let position = start;
  bytes[position++] = Tag.STRING;
  const nativeBytes = length >= NATIVE_TEXT_LENGTH ? writePlainUtf8(out, position, text) : 0;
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

/** A whole key of the commonest kind, padded, a word at a time. Gives 0 if the text is not of that kind. */
function writeShortAscii(out: KeyOutput, start: number, text: string): number {
  const { length } = text;
  if (length >= NATIVE_TEXT_LENGTH) return 0;
  out.reserve(start + length + 2 * WORD_BYTES);
  const { view } = out;
  // A character is ASCII that needs no escape if neither it, nor it less 2, has any but the low seven bits.
  let outliers = 0;
  let word: number = Tag.STRING;
  let position = start;
  let i = 0;
  for (; i + 4 <= length; i += 4, position += WORD_BYTES) {
    const a = text.charCodeAt(i);
    const b = text.charCodeAt(i + 1);
    const c = text.charCodeAt(i + 2);
    const d = text.charCodeAt(i + 3);
    outliers |= a | b | c | d | (a - 2) | (b - 2) | (c - 2) | (d - 2);
    view.setInt32(position, word | (a << 8) | (b << 16) | (c << 24), true);
    word = d;
  }
  for (let shift = 8; i < length; i++, shift += 8) {
    const unit = text.charCodeAt(i);
    outliers |= unit | (unit - 2);
    word |= unit << shift;
  }
  view.setInt32(position, word, true);
  view.setInt32(position + WORD_BYTES, 0);
  return outliers >>> 7 === 0 ? start + ((length + 5) & -WORD_BYTES) : 0;
}

/** Returns the number of bytes that Node wrote, or 0 if the text has a character that Node would write otherwise. */
function writePlainUtf8({ bytes, view }: KeyOutput, start: number, text: string): number {
  const sizeBytes = bytes.write(text, start);
  if (sizeBytes !== text.length) return NOT_PLAIN_UTF8.test(text) ? 0 : sizeBytes;
  // The last word may overlap the one before it.
  const last = start + sizeBytes - WORD_BYTES;
  for (let position = start; position < last; position += WORD_BYTES) {
    if (!isPlainAscii(view.getInt32(position, true))) return 0;
  }
  return isPlainAscii(view.getInt32(last, true)) ? sizeBytes : 0;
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

function writeBytes(out: KeyOutput, start: number, content: Uint8Array): number {
  const { length } = content;
  checkLength(length);
  out.reserve(start + 2 * length + 2);
  const { bytes } = out;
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

function checkLength(length: number): void {
  if (length <= MAX_KEY_LENGTH) return;
  throw new BlockyardError('ERR_UNSUPPORTED_VALUE', 'A key is longer than 256 MiB. Use a hash of it as the key.');
}

function writeEscaped(bytes: Buffer, position: number, byte: number): number {
  bytes[position] = ESCAPE;
  bytes[position + 1] = byte + 1;
  return position + 2;
}

function invert({ bytes }: KeyOutput, start: number, end: number): void {
  for (let position = start; position < end; position++) bytes[position] = ~bytes[position];
}
