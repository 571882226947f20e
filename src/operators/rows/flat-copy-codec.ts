import { Shape } from '../../codec/values/shape.ts';
import { isPlainObject, type PlainObject } from '../../core/values/built-ins.ts';
import { symbolKeysOf } from '../../core/values/extras.ts';
import { unsliced } from '../../core/values/strings.ts';
import type { OperatorContext } from '../operation.ts';
import { BATCH_RECORDS, CHUNK_BYTES, RowCodec } from './row-codec.ts';
import { type RowBuffer, type RowBytes, valueStartOf } from './rows.ts';
import { ValueTag } from './value-format.ts';

/** Copies are outside the budget, so a batch of them must be about as light as a batch of rows. */
const MAX_FIELDS = 64;
const MAX_TEXT_LENGTH = CHUNK_BYTES / BATCH_RECORDS;

/**
 * For rows that are read again before the next batch is written. A small plain object of primitives is quicker to copy
 * than to encode and decode, so the records that are shaped like the first are copied, until one is not so simple.
 */
export class FlatCopyCodec<V> extends RowCodec<V> {
  #copies: PlainObject[] = [];
  #isCopying: boolean;
  #shape: Shape | undefined;
  #textLength = 0;

  constructor(context: OperatorContext) {
    super(context);
    this.#isCopying = context.serializers.isBuiltIn && !context.serializers.types.hasCustom;
  }

  override end(out: RowBuffer, valueStart: number, record: V): void {
    const copy = this.#isCopying ? this.#tryCopy(record) : undefined;
    if (copy === undefined) {
      super.end(out, valueStart, record);
      return;
    }
    out.reserve(valueStart + 5);
    out.view.setUint8(valueStart, ValueTag.Copy);
    out.view.setInt32(valueStart + 1, this.#copies.push(copy) - 1, true);
    out.endRow(valueStart + 5);
  }

  override read(rows: RowBytes, row: number): V {
    const { view } = rows;
    const start = valueStartOf(view, row);
    if (view.getUint8(start) !== ValueTag.Copy) return super.read(rows, row);
    return this.#copies[view.getInt32(start + 1, true)] as V;
  }

  override forget(): void {
    this.#copies = [];
  }

  #tryCopy(record: unknown): PlainObject | undefined {
    this.#shape ??= smallShapeOf(record);
    this.#isCopying = this.#shape !== undefined;
    this.#textLength = 0;
    const copy = this.#shape?.loopsFor(1).copy?.(record as PlainObject, this.#copyField, 0);
    return this.#isCopying && copy !== undefined && symbolKeysOf(record as object).length === 0 ? copy : undefined;
  }

  /** Is given each field that is not a number. One that cannot be copied ends all copying, this record's included. */
  readonly #copyField = (field: unknown): unknown => {
    if (typeof field === 'string') {
      this.#textLength += field.length;
      if (this.#textLength <= MAX_TEXT_LENGTH) return unsliced(field);
    }
    if (field !== null && field !== undefined && typeof field !== 'boolean') this.#isCopying = false;
    return field;
  };
}

function smallShapeOf(record: unknown): Shape | undefined {
  const keys = isPlainObject(record) ? Object.keys(record) : [];
  return keys.length > 0 && keys.length <= MAX_FIELDS ? Shape.of(JSON.stringify(keys)) : undefined;
}
