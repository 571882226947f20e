import { type Direction, encodeKey } from '../../codec/key-encoder.ts';
import { BlockyardError, show } from '../../core/errors.ts';
import { formatSize, KIB } from '../../core/units.ts';
import type { OperatorContext } from '../operation.ts';
import { KEY_OFFSET, type RowBuffer, type RowBytes, type Rows } from './rows.ts';
import { ShapeTable } from './shapes.ts';
import { ValueReader } from './value-reader.ts';
import { ValueWriter } from './value-writer.ts';

/** Rows move between stages in chunks of about this size, and records in batches that were this size as rows. */
export const CHUNK_BYTES = 256 * KIB;
/** Few enough that the processor still knows where each record is when its reader comes to it. */
export const BATCH_RECORDS = 512;

/** Turns records into rows, and rows into records. Only the codec that wrote a row knows its shapes. */
export class RowCodec<V> {
  readonly shapes: ShapeTable;
  readonly #writer: ValueWriter;
  readonly #reader: ValueReader<V>;
  readonly #maxRecordBytes: number;

  constructor({ serializers, pages }: OperatorContext, shapes = new ShapeTable()) {
    this.shapes = shapes;
    this.#writer = new ValueWriter(serializers, shapes);
    this.#reader = new ValueReader(serializers, shapes);
    this.#maxRecordBytes = pages.maxOffHeapBytes + pages.maxHeapBytes;
  }

  /** Starts a row with its key, and gives the position of its value. */
  start(out: RowBuffer, key: unknown, descending: Direction = false): number {
    const keyEnd = encodeKey(out, out.sizeBytes + KEY_OFFSET, key, descending);
    out.startRow(keyEnd);
    return keyEnd;
  }

  /** Ends a row with its value. */
  end(out: RowBuffer, valueStart: number, value: V): void {
    const valueEnd = this.#writer.write(out, valueStart, value);
    if (valueEnd - out.sizeBytes > this.#maxRecordBytes) throw this.#tooLarge(valueEnd - out.sizeBytes, value);
    out.endRow(valueEnd);
  }

  write(out: RowBuffer, key: unknown, value: V): void {
    this.end(out, this.start(out, key), value);
  }

  /** Appends a row with the key of another. Its value is a result, which may be of any size. */
  writeLike(out: RowBuffer, source: RowBytes, row: number, value: V): void {
    out.endRow(this.#writer.write(out, out.startRowLike(source, row), value));
  }

  read(rows: RowBytes, row: number): V {
    return this.#reader.read(rows, row);
  }

  /** Says that the rows at the offsets from `start` up to `end` are about to be read. A negative one is no row. */
  prefetch(_rows: RowBytes, _offsets: Int32Array, _start: number, _end: number): void {}

  /** The same for a batch of rows from this one on. */
  prefetchFrom(_rows: Rows, _row: number): void {}

  /** Says that the rows so far will not be read again. */
  forget(): void {}

  /** Whether `count` records, with the values read since `startBatch` and `otherBytes`, make a batch. */
  fillsBatch(count: number, otherBytes = 0): boolean {
    return count >= BATCH_RECORDS || this.#reader.readBytes + otherBytes >= CHUNK_BYTES;
  }

  startBatch(): void {
    this.#reader.readBytes = 0;
  }

  #tooLarge(sizeBytes: number, value: V): BlockyardError {
    const message =
      `A record of ${formatSize(sizeBytes)} is larger than the memory budget of ${formatSize(this.#maxRecordBytes)}: ` +
      `${show(value)}. Raise the "memory" option, or store the bulk as a block and keep its id in the record.`;
    return new BlockyardError('ERR_OUT_OF_MEMORY', message);
  }
}
