import type { Source } from '../../core/records/records.ts';
import { heapLimitBytes, isHeapTight } from '../../memory/heap-limit.ts';
import type { OperatorContext } from '../operation.ts';
import { BATCH_RECORDS, RowCodec } from './row-codec.ts';
import { type RowBuffer, type RowBytes, type Rows, sizeOf, valueStartOf } from './rows.ts';

/** A shorter array is encoded in no time. */
const MIN_ARRAY_LENGTH = 2 ** 14;
/** V8 makes a hash table of a longer array that is allocated at once. */
const MAX_ARRAY_LENGTH = 2 ** 25;
const REFERENCE_BYTES = 8;
const MAX_HEAP_FRACTION = 1 / 16;
/** These first records are checked, so that a program whose records cannot be stored fails whatever its source is. */
const CHECKED_RECORDS = 64;

/** Prefetching is synchronous, so all codecs share this. */
const places = new Int32Array(BATCH_RECORDS);

/** For records that stay alive and unchanged anyway. A row's value is its record's place in a list. */
export class ReferenceCodec<V> extends RowCodec<V> {
  readonly #context: OperatorContext;
  readonly #records: V[];
  #count = 0;
  #uncheckedCount = CHECKED_RECORDS;

  constructor(context: OperatorContext, capacity = 0) {
    super(context);
    this.#context = context;
    this.#records = new Array(capacity);
  }

  override end(out: RowBuffer, valueStart: number, record: V): void {
    if (this.#uncheckedCount > 0) {
      this.#uncheckedCount--;
      this.#context.serializers.checkBatch([record]);
    }
    this.#records[this.#count] = record;
    out.reserve(valueStart + 4);
    out.view.setInt32(valueStart, this.#count++, true);
    out.endRow(valueStart + 4);
  }

  override read({ view }: RowBytes, row: number): V {
    return this.#records[view.getInt32(valueStartOf(view, row), true)];
  }

  override prefetch({ view }: RowBytes, offsets: Int32Array, start: number, end: number): void {
    let length = 0;
    for (let i = start; i < end && length < BATCH_RECORDS; i++) {
      if (offsets[i] >= 0) places[length++] = view.getInt32(valueStartOf(view, offsets[i]), true);
    }
    this.#touch(length);
  }

  override prefetchFrom({ view, sizeBytes }: Rows, first: number): void {
    let length = 0;
    for (let row = first; row < sizeBytes && length < BATCH_RECORDS; row += sizeOf(view, row)) {
      places[length++] = view.getInt32(valueStartOf(view, row), true);
    }
    this.#touch(length);
  }

  /** The records lie all over the heap. In loops that do nothing else, their cache misses overlap. */
  #touch(length: number): void {
    const records = this.#records;
    let found = 0;
    for (let i = 0; i < length; i++) if (records[places[i]] !== undefined) found++;
    for (let i = 0; i < length; i++) if (typeof records[places[i]] === 'object') found++;
    places[0] = found;
  }

  override forget(): void {
    this.#records.length = 0;
    this.#count = 0;
  }
}

/** The codec for an operator that gives back the records of `source`. Those of a long array need not be copied. */
export function codecFor<V>(context: OperatorContext, source: Source<V>): RowCodec<V> {
  const length = Array.isArray(source) ? source.length : 0;
  const isWorthIt = length >= MIN_ARRAY_LENGTH && length <= MAX_ARRAY_LENGTH;
  const hasRoom = isWorthIt && length * REFERENCE_BYTES <= heapLimitBytes() * MAX_HEAP_FRACTION && !isHeapTight();
  return hasRoom ? new ReferenceCodec(context, length) : new RowCodec(context);
}
