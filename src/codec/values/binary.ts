import { Encoding } from '../../core/encoding.ts';
import { corrupt } from '../corrupt.ts';

export type Binary = ArrayBufferView | ArrayBuffer;

interface ViewType {
  new (buffer: ArrayBuffer, byteOffset: number, length: number): ArrayBufferView;
  readonly prototype: unknown;
  readonly BYTES_PER_ELEMENT?: number;
}

/** The views that the language has. Buffer and ArrayBuffer are made in other ways. */
export const BINARY_TYPES = new Map<Encoding, ViewType>([
  [Encoding.Uint8Array, Uint8Array],
  [Encoding.Uint8ClampedArray, Uint8ClampedArray],
  [Encoding.Int8Array, Int8Array],
  [Encoding.Uint16Array, Uint16Array],
  [Encoding.Int16Array, Int16Array],
  [Encoding.Uint32Array, Uint32Array],
  [Encoding.Int32Array, Int32Array],
  [Encoding.Float32Array, Float32Array],
  [Encoding.Float64Array, Float64Array],
  [Encoding.BigUint64Array, BigUint64Array],
  [Encoding.BigInt64Array, BigInt64Array],
  [Encoding.DataView, DataView],
]);

/** Whether its memory has been transferred away, after which it would pass for empty. */
export function isDetached(value: Binary): boolean {
  try {
    if (value.byteLength === 0) new DataView(ArrayBuffer.isView(value) ? value.buffer : value);
    return false;
  } catch {
    return true;
  }
}

/** The same memory, as bytes. */
export function rawBytesOf(value: Binary): Uint8Array {
  if (value instanceof Uint8Array) return value;
  if (!ArrayBuffer.isView(value)) return new Uint8Array(value);
  return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
}

/** Gives bytes that nobody else uses the type that `encoding` names. */
export function wrapBytes(encoding: Encoding, bytes: Buffer): Binary {
  if (encoding === Encoding.Buffer) return bytes;
  // Unlike a Buffer, these types are expected to own the whole of their `buffer`.
  const isWhole = bytes.buffer instanceof ArrayBuffer && bytes.length === bytes.buffer.byteLength;
  return viewOf(encoding, isWhole ? bytes.buffer : new Uint8Array(bytes).buffer);
}

/** All of `buffer`, as the type other than Buffer that `encoding` names. */
export function viewOf(encoding: Encoding, buffer: ArrayBuffer): Binary {
  if (encoding === Encoding.ArrayBuffer) return buffer;
  const View = BINARY_TYPES.get(encoding);
  const length = buffer.byteLength / (View?.BYTES_PER_ELEMENT ?? 1);
  if (View === undefined || !Number.isInteger(length)) throw corrupt('they do not fit their binary type');
  return new View(buffer, 0, length);
}
