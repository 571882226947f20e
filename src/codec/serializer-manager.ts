import { type Encoding, isRaw } from '../core/encoding.ts';
import { BlockyardError } from '../core/errors.ts';
import type { ManagedBuffer } from '../core/managed-buffer.ts';
import { KIB, MIB } from '../core/units.ts';
import { type Binary, rawBytesOf } from '../core/values/built-ins.ts';
import type { Snapshots } from '../core/values/snapshots.ts';
import { Compressor } from './compression.ts';
import { corrupt } from './corrupt.ts';
import { driveExcerpts } from './excerpts.ts';
import { FRAME_HEADER_BYTES, FrameReader, frameLength } from './frames.ts';
import { afterLabel } from './plugin.ts';
import { SerializedSnapshots, UserSerializer } from './user-serializer.ts';
import { wrapBytes } from './values/binary.ts';
import { Checker } from './values/check-value.ts';
import { Encoder } from './values/encoder.ts';
import { Layout, MAX_VALUE_BYTES } from './values/format.ts';
import { encodingOf } from './values/kinds.ts';
import { readRecords, readTable, readValue, readValues, writeRecords, writeValue } from './values/payload.ts';
import { StorableSnapshots } from './values/storable-snapshots.ts';
import { type TableSink, tableOf } from './values/table.ts';
import type { TableReader } from './values/table-reader.ts';
import { Types } from './values/types.ts';

export type { Serializer } from './user-serializer.ts';
export type { CustomType } from './values/types.ts';

/** The layout, and the length before compression. */
const COMPRESSED_HEADER_BYTES = 5;

/** Each frame has a cost of its own, which shows when only a column or two is read. So small records go more to a frame. */
const USUAL_FRAME_RECORDS = 1024;
const MAX_FRAME_RECORDS = 4096;
/** The records of a frame of this size still fit the processor's cache once they are decoded. */
const SMALL_FRAME_BYTES = 112 * KIB;
const MAX_FRAME_BYTES = MIB;
/** Leaves room for records that are larger than those before them. */
const TARGET_FRAME_BYTES = (MAX_FRAME_BYTES * 3) / 4;
/** The last batch is only a hint for the next, which always tries at least this many records in its first frame. */
const MIN_FIRST_FRAME_RECORDS = 256;

/** Turns values and batches of records into bytes, and back. docs/reference/values.md gives the rules. */
export class SerializerManager {
  readonly compressor: Compressor;
  readonly types: Types;
  readonly #serializer: UserSerializer | undefined;
  /** Holds the last result of `encodeRow`. */
  #rowEncoder: Encoder | undefined;
  /** How many records like the last ones make a frame. */
  #frameRecords = USUAL_FRAME_RECORDS;

  constructor({
    serializer,
    types,
    compression,
  }: { serializer?: unknown; types?: unknown; compression?: unknown } = {}) {
    this.types = new Types(types);
    if (serializer !== undefined && this.types.hasCustom) {
      const message = '"types" extends the built-in codec, and "serializer" takes its place. Give only one of them.';
      throw new BlockyardError('ERR_INVALID_OPTION', message);
    }
    this.#serializer = serializer === undefined ? undefined : new UserSerializer(serializer);
    this.compressor = new Compressor(compression);
  }

  /** False if a serializer must be given every value, numbers and strings too. */
  get isBuiltIn(): boolean {
    return this.#serializer === undefined;
  }

  /** Binary data is stored raw, and all else as `Encoding.Value`. */
  encodingOf(value: unknown): Encoding {
    return encodingOf(value);
  }

  /** A view of the caller's own memory for a raw encoding, and otherwise fresh bytes. */
  encode(value: unknown, encoding: Encoding): Uint8Array {
    if (isRaw(encoding)) return rawBytesOf(value as Binary);
    const out = Encoder.acquire(this.types);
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
    if (body[0] === Layout.Value) return readValue(this.types, body, 1);
    const values = this.#readSerialized(body);
    if (values.length !== 1) throw corrupt('they are not one value');
    return values[0];
  }

  /** Throws what `encode` would for a value that cannot be stored. Gives the least that it takes on the heap. */
  check(value: unknown): number {
    const checker = new Checker(this.types);
    return checker.check('value', this.#serializer ? this.#serializer.pack(value) : value);
  }

  /** The same for each of a batch of records. */
  checkBatch(records: readonly unknown[]): number[] {
    const checker = new Checker(this.types);
    return Array.from(records, (record) =>
      checker.check('record', this.#serializer ? this.#serializer.pack(record) : record),
    );
  }

  /** One record by itself, with no header, for bytes that this store will read back. Valid until the next call. */
  encodeRow(record: unknown): Buffer {
    this.#rowEncoder?.release();
    this.#rowEncoder = undefined;
    const out = Encoder.acquire(this.types);
    writeValue(out, 'record', this.#serializer ? this.#serializer.pack(record) : record);
    this.#rowEncoder = out;
    return out.bytes.subarray(0, out.position);
  }

  decodeRow(bytes: Buffer, start = 0, end = bytes.length): unknown {
    const row = readValue(this.types, bytes.subarray(start, end), 0);
    return this.#serializer ? this.#serializer.unpack(row) : row;
  }

  /** What would come back if the record were stored. */
  copy<T>(record: T): T {
    return (typeof record === 'object' && record !== null ? this.decodeRow(this.encodeRow(record)) : record) as T;
  }

  /** Makes copies that keep records as they are now. They are good for nothing but to be encoded by this manager. */
  snapshots(): Snapshots {
    return this.#serializer ? new SerializedSnapshots(this.#serializer) : new StorableSnapshots(this.types);
  }

  /**
   * Frames of about 1 MiB at most, unless one record is larger. Each is valid until the iterator moves or is closed.
   * If all the records are snapshots, saying who took them saves searching them for extras again.
   */
  *encodeBatch(records: readonly unknown[], takenBy?: Snapshots): Iterable<Buffer> {
    const out = Encoder.acquire(this.types, takenBy?.mayHaveExtras);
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
    return this.#readBody(this.#decompress(frame.subarray(FRAME_HEADER_BYTES)));
  }

  /** The records of each frame from `start` up to `end`. The caller still has to release the buffer. */
  async *readBatches(buffer: ManagedBuffer, start = 0, end = buffer.sizeBytes): AsyncGenerator<unknown[]> {
    yield* new FrameReader(buffer, start, end).map((frame) => this.decodeFrame(frame));
  }

  /** Gives `sink` some fields of each frame, and yields at each pause. The caller still has to release the buffer. */
  readTables(buffer: ManagedBuffer, reader: TableReader, sink: TableSink): AsyncGenerator<void> {
    return driveExcerpts(buffer, reader.names, (frame) => {
      const body = this.#decompress(frame.subarray(FRAME_HEADER_BYTES));
      if (body[0] === Layout.Columns) return readTable(this.types, body, 1, reader, sink);
      return sink(tableOf(this.#readBody(body), reader.names));
    });
  }

  #readBody(body: Buffer): unknown[] {
    if (body[0] === Layout.Columns) return readRecords(this.types, body, 1);
    return body[0] === Layout.Rows ? readValues(this.types, body, 1) : this.#readSerialized(body);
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
    const last = Math.min(start + USUAL_FRAME_RECORDS, records.length);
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
    const recordBytes = frameBytes / count;
    let wanted = MAX_FRAME_RECORDS;
    while (wanted > USUAL_FRAME_RECORDS && wanted * recordBytes > SMALL_FRAME_BYTES) wanted /= 2;
    this.#frameRecords = Math.min(Math.floor(TARGET_FRAME_BYTES / recordBytes), wanted);
    return count;
  }

  #startValues(out: Encoder, layout: number): void {
    out.byte(this.#serializer ? Layout.Serialized : layout);
    if (this.#serializer) out.raw(this.#serializer.label);
  }

  #readSerialized(body: Buffer): unknown[] {
    if (body[0] !== Layout.Serialized) throw corrupt('their layout is unknown');
    const rows = afterLabel('serializer', body.subarray(1), this.#serializer?.label);
    return readValues(this.types, rows, 0).map((packed) => this.#serializer?.unpack(packed));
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
