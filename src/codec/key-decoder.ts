import { corrupt } from './corrupt.ts';
import { BIGINT_MARK, ESCAPE, isPlainAscii, type Key, type KeyBytes, SIGN_BIT, Tag, WORD_BYTES } from './key.ts';
import { readLatin1 } from './latin1.ts';
import { copyOut } from './small-buffers.ts';

/** The first byte of U+D000 to U+DFFF, where the lone surrogates are that Node's UTF-8 decoder would replace. */
const SURROGATE_LEAD = 0xed;
const DOUBLE_BYTES = 8;

const scalar = new DataView(new ArrayBuffer(DOUBLE_BYTES));
/** Where the next byte is read. Decoding is synchronous, so one position serves all callers. */
let position = 0;

/** A key equal to the one that was encoded: `-0` comes back as `0`, and bytes as a Buffer. */
export function decodeKey(keys: KeyBytes, start: number): Key {
  position = start;
  return readKey(keys);
}

function readKey(keys: KeyBytes): Key {
  const tag = keys.bytes[position++];
  switch (tag) {
    case Tag.STRING:
      return readString(keys);
    case Tag.NUMBER:
      if (keys.bytes[position + DOUBLE_BYTES] !== BIGINT_MARK) return readDouble(keys.view);
      position += DOUBLE_BYTES + 1;
      return readKey(keys);
    case Tag.ARRAY:
      return readArray(keys);
    case Tag.BYTES:
      return readBytes(keys);
    case Tag.DATE:
      return new Date(readDouble(keys.view));
    case Tag.NULL:
      return null;
    case Tag.FALSE:
    case Tag.TRUE:
      return tag === Tag.TRUE;
    case Tag.INT64:
      return readScalar(keys.view, SIGN_BIT, 0).getBigInt64(0);
    case Tag.HUGE_POSITIVE:
      return readMagnitude(keys, 0);
    case Tag.HUGE_NEGATIVE:
      return -readMagnitude(keys, -1);
    default:
      throw corrupt(`${tag} is not the tag of a key`);
  }
}

function readArray(keys: KeyBytes): Key[] {
  const parts: Key[] = [];
  while (keys.bytes[position] !== Tag.END) parts.push(readKey(keys));
  position++;
  return parts;
}

/** The next 64 bits, with the bits of each mask flipped. */
function readScalar(view: DataView, highMask: number, lowMask: number): DataView {
  scalar.setInt32(0, view.getInt32(position) ^ highMask);
  scalar.setInt32(WORD_BYTES, view.getInt32(position + WORD_BYTES) ^ lowMask);
  position += DOUBLE_BYTES;
  return scalar;
}

function readDouble(view: DataView): number {
  const negativeMask = ~view.getInt32(position) >> 31;
  return readScalar(view, negativeMask | SIGN_BIT, negativeMask).getFloat64(0);
}

function readMagnitude({ bytes, view }: KeyBytes, mask: number): bigint {
  const start = position + WORD_BYTES;
  position = start + (view.getInt32(position) ^ mask);
  const digits = bytes.subarray(start, position).map((byte) => byte ^ mask);
  return BigInt(`0x${digits.toString()}`);
}

function readBytes({ bytes, view }: KeyBytes): Buffer {
  const start = position;
  let end = start;
  while (bytes[end] > ESCAPE) end++;
  if (bytes[end] === ESCAPE) return readEscaped(bytes);
  position = end + 1;
  return copyOut(bytes, view, start, end - start);
}

function readEscaped(bytes: Buffer): Buffer {
  let length = 0;
  for (let end = position; bytes[end] > Tag.END; end += bytes[end] === ESCAPE ? 2 : 1) length++;
  const content = Buffer.allocUnsafe(length);
  let next = position;
  for (let i = 0; i < length; i++) {
    const byte = bytes[next++];
    content[i] = byte === ESCAPE ? bytes[next++] - 1 : byte;
  }
  position = next + 1;
  return content;
}

function readString({ bytes, view }: KeyBytes): string {
  const start = position;
  let end = start;
  for (const last = bytes.length - WORD_BYTES; end <= last && isPlainAscii(view.getInt32(end, true)); )
    end += WORD_BYTES;
  let allBits = 0;
  for (; bytes[end] > Tag.END; end++) {
    allBits |= bytes[end];
    if (bytes[end] === ESCAPE || bytes[end] === SURROGATE_LEAD) return decodeCodePoints(readEscaped(bytes));
  }
  position = end + 1;
  return allBits < 0x80 ? readLatin1(bytes, start, end - start) : bytes.toString(undefined, start, end);
}

/** Decodes UTF-8, keeping lone surrogates. */
function decodeCodePoints(bytes: Buffer): string {
  let text = '';
  let start = 0;
  for (let lead = bytes.indexOf(SURROGATE_LEAD); lead >= 0; lead = bytes.indexOf(SURROGATE_LEAD, start)) {
    const unit = 0xd000 | ((bytes[lead + 1] & 0x3f) << 6) | (bytes[lead + 2] & 0x3f);
    text += bytes.toString('utf8', start, lead) + String.fromCharCode(unit);
    start = lead + 3;
  }
  return text + bytes.toString('utf8', start);
}
