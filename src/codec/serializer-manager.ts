import { type Encoding, isRaw } from '../core/encoding.ts';
import type { ManagedBuffer } from '../core/managed-buffer.ts';
import { MIB } from '../core/units.ts';
import { Compressor } from './compression.ts';
import { corrupt } from './corrupt.ts';
import { FRAME_HEADER_BYTES, FrameReader, frameLength } from './frames.ts';
import { afterLabel } from './plugin.ts';
import { UserSerializer } from './user-serializer.ts';
import { type Binary, rawBytesOf, wrapBytes } from './values/binary.ts';
import { checkValue, suggestsExtras } from './values/check-value.ts';
import { Encoder } from './values/encoder.ts';
import { MAX_VALUE_BYTES } from './values/format.ts';
import { encodingOf } from './values/kinds.ts';
import { readRecords, readValue, readValues, writeRecords, writeValue } from './values/payload.ts';

export type { Serializer } from './user-serializer.ts';

/** The first byte of a stored value or of a frame's body. These numbers are stored on disk: only append. */
const Layout = { Value: 1, Columns: 2, Rows: 3, Serialized: 4, Compressed: 5 } as const;
/** The layout, and the length before compression. */
const COMPRESSED_HEADER_BYTES = 5;

const MAX_FRAME_RECORDS = 4096;
const MAX_FRAME_BYTES = MIB;
/** Leaves room for records that are larger than those before them. */
const TARGET_FRAME_BYTES = (MAX_FRAME_BYTES * 3) / 4;
/** The last batch is only a hint for the next, which always tries at least this many records in its first frame. */
const MIN_FIRST_FRAME_RECORDS = 256;

/** Turns values and batches of records into bytes, and back. docs/values.md gives the rules and the format. */
export class SerializerManager {
  readonly compressor: Compressor;
  readonly #serializer: UserSerializer | undefined;
  /** How many records like the last ones make a frame. */
  #frameRecords = MAX_FRAME_RECORDS;

  constructor({ serializer, compression }: { serializer?: unknown; compression?: unknown } = {}) {
    this.#serializer = serializer === undefined ? undefined : new UserSerializer(serializer);
    this.compressor = new Compressor(compression);
  }

  /** Binary data is stored raw, and all else as `Encoding.Value`. */
  encodingOf(value: unknown): Encoding {
    return encodingOf(value);
  }

  /** A view of the caller's own memory for a raw encoding, and otherwise fresh bytes. */
  encode(value: unknown, encoding: Encoding): Uint8Array {
    if (isRaw(encoding)) return rawBytesOf(value as Binary);
    const out = Encoder.acquire(true);
    try {
      this.#startValues(out, Layout.Value);
      writeValue(out, 'value', this.#serializer ? this.#serializer.pack(value) : value);
      this.#compress(out, 0);
      return out.takeBytes();
    } finally {
      out.release();
    }
  }

  /** The result may wrap raw `bytes`, which must be a private copy. It never refers to those of a serialized value. */
  decode(encoding: Encoding, bytes: Buffer): unknown {
    if (isRaw(encoding)) return wrapBytes(encoding, bytes);
    const body = this.#decompress(bytes);
    if (body[0] === Layout.Value) return readValue(body, 1);
    const values = this.#readSerialized(body);
    if (values.length !== 1) throw corrupt('they are not one value');
    return values[0];
  }

  /** Throws what `encode` would for a value that cannot be stored. */
  check(value: unknown): void {
    if (this.#serializer) this.#serializer.pack(value);
    else checkValue('value', value, true);
  }

  /** Throws what `encodeBatch` would for a record that cannot be stored. */
  checkBatch(records: readonly unknown[]): void {
    const seeksExtras = this.#serializer === undefined && suggestsExtras(records);
    for (const record of records) {
      if (this.#serializer) this.#serializer.pack(record);
      else checkValue('record', record, seeksExtras);
    }
  }

  /** Frames of about 1 MiB at most, unless one record is larger. Each is valid until the iterator moves or is closed. */
  *encodeBatch(records: readonly unknown[]): Iterable<Uint8Array> {
    const out = Encoder.acquire(this.#serializer === undefined && suggestsExtras(records));
    try {
      this.#frameRecords = Math.max(this.#frameRecords, MIN_FIRST_FRAME_RECORDS);
      for (let start = 0; start < records.length; ) {
        start += this.#writeColumns(out, records, start) || this.#writeRows(out, records, start);
        this.#compress(out, FRAME_HEADER_BYTES);
        out.view.setUint32(0, out.position - FRAME_HEADER_BYTES, true);
        yield out.bytes.subarray(0, out.position);
      }
    } finally {
      out.release();
    }
  }

  /** The records of exactly one frame. They never refer to its bytes. */
  decodeFrame(frame: Buffer): unknown[] {
    if (frameLength(frame) !== frame.length) throw corrupt('a frame has the wrong length');
    const body = this.#decompress(frame.subarray(FRAME_HEADER_BYTES));
    if (body[0] === Layout.Columns) return readRecords(body, 1);
    return body[0] === Layout.Rows ? readValues(body, 1) : this.#readSerialized(body);
  }

  /** The records of each frame from `start` up to `end`. The caller still has to release the buffer. */
  async *readBatches(buffer: ManagedBuffer, start = 0, end = buffer.sizeBytes): AsyncGenerator<unknown[]> {
    yield* new FrameReader(buffer, start, end).map((frame) => this.decodeFrame(frame));
  }

  /** Writes a frame's body, and gives the number of records in it: 0 if they must be written one by one. */
  #writeColumns(out: Encoder, records: readonly unknown[], start: number): number {
    if (this.#serializer) return 0;
    for (let count = Math.min(this.#frameRecords, records.length - start); count > 1; count >>= 2) {
      out.rewind(FRAME_HEADER_BYTES, MAX_FRAME_BYTES);
      out.byte(Layout.Columns);
      const part = count === records.length ? records : records.slice(start, start + count);
      const outcome = writeRecords(out, part, MAX_FRAME_BYTES);
      if (outcome === 'irregular') break;
      if (outcome === 'written') return this.#learn(count, out.position);
    }
    return 0;
  }

  #writeRows(out: Encoder, records: readonly unknown[], start: number): number {
    out.rewind(FRAME_HEADER_BYTES, MAX_VALUE_BYTES);
    this.#startValues(out, Layout.Rows);
    const last = Math.min(start + MAX_FRAME_RECORDS, records.length);
    let end = start;
    while (end < last && out.position < TARGET_FRAME_BYTES) {
      const before = out.position;
      writeValue(out, 'record', this.#serializer ? this.#serializer.pack(records[end]) : records[end]);
      if (out.position > MAX_FRAME_BYTES && end > start) {
        out.position = before;
        break;
      }
      end++;
    }
    return this.#learn(end - start, out.position);
  }

  #learn(count: number, frameBytes: number): number {
    this.#frameRecords = Math.min(Math.floor((count * TARGET_FRAME_BYTES) / frameBytes), MAX_FRAME_RECORDS);
    return count;
  }

  #startValues(out: Encoder, layout: number): void {
    out.byte(this.#serializer ? Layout.Serialized : layout);
    if (this.#serializer) out.raw(this.#serializer.label);
  }

  #readSerialized(body: Buffer): unknown[] {
    if (body[0] !== Layout.Serialized) throw corrupt('their layout is unknown');
    const rows = afterLabel('serializer', body.subarray(1), this.#serializer?.label);
    return readValues(rows, 0).map((packed) => this.#serializer?.unpack(packed));
  }

  /** Replaces the output from `start` on with its compressed form, if that pays. */
  #compress(out: Encoder, start: number): void {
    if (!this.compressor.isEnabled) return;
    const sizeBytes = out.position - start;
    const packed = this.compressor.compress(out.bytes.subarray(start, out.position));
    if (packed === undefined) return;
    out.position = start + COMPRESSED_HEADER_BYTES;
    out.bytes[start] = Layout.Compressed;
    out.view.setUint32(start + 1, sizeBytes, true);
    out.raw(packed);
  }

  #decompress(body: Buffer): Buffer {
    if (body[0] !== Layout.Compressed) return body;
    if (body.length < COMPRESSED_HEADER_BYTES) throw corrupt('they end too soon');
    return this.compressor.decompress(body.subarray(COMPRESSED_HEADER_BYTES), body.readUInt32LE(1));
  }
}
