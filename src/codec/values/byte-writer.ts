import { KIB } from '../../core/units.ts';
import { MAX_VALUE_BYTES } from './format.ts';

const INITIAL_BYTES = 16 * KIB;
const MAX_VARINT_BYTES = 8;
/** Up to this length, a loop in JavaScript beats a call into Node. */
const SHORT_TEXT_LENGTH = 40;
const BEYOND_LATIN1 = /[\u0100-\uffff]/;

/** Thrown when a writer would pass its limit. It never reaches the user. */
export const OVER_LIMIT = Symbol('over the limit');

/** Appends to a buffer that grows. `bytes` and `view` are replaced when it does, so read them after `reserve`. */
export class ByteWriter {
  bytes = Buffer.allocUnsafeSlow(INITIAL_BYTES);
  view = new DataView(this.bytes.buffer);
  position = 0;
  #limitBytes = MAX_VALUE_BYTES;
  /** The lesser of the limit and the buffer's length. */
  #end = INITIAL_BYTES;

  /** Goes back to `position`, and from now on throws `OVER_LIMIT` rather than pass `limitBytes`. */
  rewind(position: number, limitBytes: number): void {
    this.position = position;
    this.#limitBytes = limitBytes;
    this.#end = Math.min(this.bytes.length, limitBytes);
  }

  /** Makes room for `sizeBytes` more, and gives the position at which they go. */
  reserve(sizeBytes: number): number {
    if (this.position + sizeBytes > this.#end) this.#grow(this.position + sizeBytes);
    return this.position;
  }

  /** Like `reserve`, but also moves past the bytes. */
  advance(sizeBytes: number): number {
    const start = this.reserve(sizeBytes);
    this.position = start + sizeBytes;
    return start;
  }

  byte(value: number): void {
    const at = this.advance(1);
    this.bytes[at] = value;
  }

  /** A safe integer that is not negative, seven bits at a time from the lowest. */
  varint(value: number): void {
    let at = this.reserve(MAX_VARINT_BYTES);
    const { bytes } = this;
    let rest = value;
    for (; rest >= 0x80; rest = Math.floor(rest / 0x80)) bytes[at++] = rest | 0x80;
    bytes[at] = rest;
    this.position = at + 1;
  }

  float64(value: number): void {
    const at = this.advance(8);
    this.view.setFloat64(at, value, true);
  }

  raw(source: Uint8Array): void {
    const at = this.advance(source.length);
    this.bytes.set(source, at);
  }

  /** Latin-1 where that will do, else UTF-16, which unlike UTF-8 keeps lone surrogates. */
  string(text: string): void {
    if (text.length <= SHORT_TEXT_LENGTH) this.#shortString(text);
    else this.#longString(text);
  }

  #longString(text: string): void {
    const wide = BEYOND_LATIN1.test(text);
    this.varint(text.length * 2 + Number(wide));
    const at = this.advance(wide ? text.length * 2 : text.length);
    this.bytes.write(text, at, wide ? 'utf16le' : 'latin1');
  }

  #shortString(text: string): void {
    const { length } = text;
    const start = this.reserve(1 + length * 2) + 1;
    const { bytes, view } = this;
    let allBits = 0;
    for (let i = 0; i < length; i++) {
      const code = text.charCodeAt(i);
      allBits |= code;
      bytes[start + i] = code;
    }
    const wide = allBits > 0xff;
    if (wide) for (let i = 0; i < length; i++) view.setUint16(start + i * 2, text.charCodeAt(i), true);
    bytes[start - 1] = length * 2 + (wide ? 1 : 0);
    this.position = start + (wide ? length * 2 : length);
  }

  #grow(neededBytes: number): void {
    if (neededBytes > this.#limitBytes) throw OVER_LIMIT;
    // The spare room lets a few small items follow a huge one without another copy.
    this.#end = Math.min(Math.max(neededBytes + INITIAL_BYTES, this.bytes.length * 2), this.#limitBytes);
    const bytes = Buffer.allocUnsafeSlow(this.#end);
    this.bytes.copy(bytes, 0, 0, this.position);
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer);
  }
}
