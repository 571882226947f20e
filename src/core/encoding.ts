import { freshBuffer, mayShareMemory } from './fresh-buffers.ts';

/** What a block's bytes stand for. These numbers are stored on disk: only append. */
export const Encoding = {
  /** One serialized value. */
  Value: 0,
  /** Frames that each hold a batch of records. */
  Records: 1,
  // The rest are raw content, which comes back as the named type. A stream is stored as a Buffer.
  Buffer: 2,
  Uint8Array: 3,
  Uint8ClampedArray: 4,
  Int8Array: 5,
  Uint16Array: 6,
  Int16Array: 7,
  Uint32Array: 8,
  Int32Array: 9,
  Float32Array: 10,
  Float64Array: 11,
  BigUint64Array: 12,
  BigInt64Array: 13,
  DataView: 14,
  ArrayBuffer: 15,
} as const;
export type Encoding = (typeof Encoding)[keyof typeof Encoding];

/** Whether the bytes are the user's own, so that they can be pinned and streamed. */
export function isRaw(encoding: Encoding): boolean {
  return encoding >= Encoding.Buffer;
}

/** Memory for a value's bytes. A Buffer may share it with others, as in Node's pool. A typed array gets exactly its own. */
export function allocateValue(encoding: Encoding, sizeBytes: number): Buffer {
  return encoding <= Encoding.Buffer && mayShareMemory(sizeBytes)
    ? Buffer.allocUnsafe(sizeBytes)
    : freshBuffer(sizeBytes);
}
