// Entries as bytes: a sequence of frames, each small enough that many streams can be merged at once.
//
//   frame = sizeBytes, keyCount, where each key ends, the keys, the serializer's frames of the values, and a trailer if it is sealed
//
// Numbers are unsigned, of 32 bits, little-endian. The size does not count itself.
import type { Seal } from '../codec/checksum.ts';
import { FRAME_HEADER_BYTES, type FrameReader, frameLength } from '../codec/frames.ts';
import { KeyList, WORD_BYTES } from '../codec/key.ts';
import type { SerializerManager } from '../codec/serializer-manager.ts';
import { weigh } from '../core/batches.ts';
import { copyBytes } from '../core/bytes.ts';
import type { Entries } from './entries.ts';

/** Sorted values lie all over the heap, so weighing each would cost more than encoding it. Light ones are sampled. */
const WEIGH_INTERVAL = 16;

/** Encodes entries into one growing buffer. */
export class FrameEncoder {
  /** The memory that reading the bulkiest frame will take, encoded and decoded together. */
  maxFrameBytes = 0;
  readonly #serializers: SerializerManager;
  readonly #frameBytes: number;
  readonly #seal: Seal | undefined;
  #takenBytes = 0;
  #bytes = Buffer.alloc(0);
  #sizeBytes = 0;

  /** A frame ends once its entries would take `frameBytes` when decoded. A `seal` must leave the bytes as they are. */
  constructor(serializers: SerializerManager, frameBytes: number, seal?: Seal) {
    this.#seal = seal;
    this.#serializers = serializers;
    this.#frameBytes = frameBytes;
  }

  get sizeBytes(): number {
    return this.#sizeBytes;
  }

  /** Where the next frame will lie, among all that have been added. */
  get position(): number {
    return this.#takenBytes + this.#sizeBytes;
  }

  add(entries: Entries<unknown>): void {
    const { keys, values } = entries;
    const keyBytes = keys.sizeBytes / values.length;
    let from = 0;
    let decodedBytes = 0;
    let valueBytes = 0;
    for (let to = 1; to <= values.length; to++) {
      if (to % WEIGH_INTERVAL === 1 || valueBytes > this.#frameBytes / WEIGH_INTERVAL)
        valueBytes = weigh(values[to - 1]);
      decodedBytes += keyBytes + valueBytes;
      if (decodedBytes < this.#frameBytes && to < values.length) continue;
      const encodedBytes = this.#addFrame(entries, from, to);
      // The encoded size reveals a heavy value that the sample missed.
      this.maxFrameBytes = Math.max(this.maxFrameBytes, encodedBytes + Math.max(Math.ceil(decodedBytes), encodedBytes));
      from = to;
      decodedBytes = 0;
    }
  }

  /** The frames added since the last call. They are overwritten by the next `add`. */
  take(): Buffer {
    const frames = this.#bytes.subarray(0, this.#sizeBytes);
    this.#takenBytes += this.#sizeBytes;
    this.#sizeBytes = 0;
    return frames;
  }

  /** Returns the frame's size. */
  #addFrame({ keys, values }: Entries<unknown>, from: number, to: number): number {
    const start = this.#extend(FRAME_HEADER_BYTES);
    if (keys.count > 0) this.#addKeys(keys, from, to);
    else this.#addWord(0);
    for (const encoded of this.#serializers.encodeBatch(values.slice(from, to))) this.#addBytes(encoded);
    const trailerStart = this.#extend(this.#seal?.trailerBytes ?? 0);
    this.#bytes.writeUInt32LE(this.#sizeBytes - start - FRAME_HEADER_BYTES, start);
    this.#seal?.close(this.#bytes.subarray(start, trailerStart), this.#takenBytes + start, this.#bytes, trailerStart);
    return this.#sizeBytes - start;
  }

  #addKeys({ bytes, offsets }: KeyList, from: number, to: number): void {
    this.#addWord(to - from);
    for (let i = from; i < to; i++) this.#addWord(offsets[i + 1] - offsets[from]);
    this.#addBytes(bytes.subarray(offsets[from], offsets[to]));
  }

  #addWord(word: number): void {
    const position = this.#extend(WORD_BYTES);
    this.#bytes.writeUInt32LE(word, position);
  }

  #addBytes(bytes: Uint8Array): void {
    const position = this.#extend(bytes.length);
    this.#bytes.set(bytes, position);
  }

  /** Returns where the added space starts. */
  #extend(sizeBytes: number): number {
    const start = this.#sizeBytes;
    this.#sizeBytes += sizeBytes;
    if (this.#sizeBytes > this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes], 2 * this.#sizeBytes);
    return start;
  }
}

/** The entries of each frame. They never refer to the reader's bytes. */
export function readFrames<V>(serializers: SerializerManager, frames: FrameReader): AsyncGenerator<Entries<V>> {
  const keys = KeyList.allocate();
  return frames.map((frame) => decodeFrame<V>(serializers, frame.subarray(FRAME_HEADER_BYTES), keys));
}

/** The entries of one frame, given without its size. Their keys go into `keys`. */
export function decodeFrame<V>(serializers: SerializerManager, frame: Buffer, keys: KeyList): Entries<V> {
  const count = frame.readUInt32LE(0);
  const { offsets } = keys.clear(count);
  for (let i = 1; i <= count; i++) offsets[i] = frame.readUInt32LE(i * WORD_BYTES);
  const keysStart = (count + 1) * WORD_BYTES;
  const keysEnd = keysStart + offsets[count];
  keys.reserve(offsets[count]);
  copyBytes(frame.subarray(keysStart, keysEnd), keys.bytes, 0);
  keys.count = count;
  let values: V[] = [];
  for (let position = keysEnd; position < frame.length; ) {
    const start = position;
    position += frameLength(frame, start);
    const decoded = serializers.decodeFrame(frame.subarray(start, position)) as V[];
    values = values.length === 0 ? decoded : values.concat(decoded);
  }
  return { keys, values };
}
