// Turns the `by` columns of a table into rows that have a key and no value, as few as it can.
import { ESCAPE, type Key, Tag, WORD_BYTES } from '../../codec/key.ts';
import { encodeKey } from '../../codec/key-encoder.ts';
import { leastOf, mostOf } from '../../codec/values/columns/packed-numbers.ts';
import { DictionaryColumn, TextColumn } from '../../codec/values/columns/string-columns.ts';
import { CHUNK_VALUES } from '../../codec/values/format.ts';
import { ABSENT, type Table, type Vector, valueAt } from '../../codec/values/table.ts';
import { BlockyardError, hasCode, show } from '../../core/errors.ts';
import { hashRows } from '../engine/bucket-order.ts';
import { KEY_OFFSET, RowBuffer } from '../rows/rows.ts';
import { groupOfRecord, groupOfRow } from './scratch.ts';

/** Columns with more combinations of values than this are not worth numbering. */
const MAX_CODES = 4096;
const UNSEEN = -1;
const ONE_IN_EACH_BYTE = 0x01010101;
const FIRST_PLAIN_IN_EACH_BYTE = (ESCAPE + 1) * ONE_IN_EACH_BYTE;
const TOP_OF_EACH_BYTE = (0x80 * ONE_IN_EACH_BYTE) | 0;

// See scratch.ts.
const combinedCodes = new Int32Array(CHUNK_VALUES);
const byCode = new Int32Array(MAX_CODES);
const ALL_RECORDS = new Int32Array(CHUNK_VALUES).map((_, record) => record);

/** A column whose values are told apart by small integers, from `first` up to `first + size`. */
interface Coded {
  readonly codes: Int32Array;
  readonly first: number;
  readonly size: number;
}

export class KeyRows {
  readonly rows = new RowBuffer();
  readonly #by: readonly string[];
  readonly #parts: unknown[];
  /** The code of each row that `loadDistinct` made. */
  readonly #codeOfRow: number[] = [];

  constructor(by: readonly string[]) {
    this.#by = by;
    this.#parts = by.map(() => null);
  }

  /** The value of each `by` field in a key. */
  partsOf(key: Key): readonly Key[] {
    return this.#by.length === 1 ? [key] : (key as readonly Key[]);
  }

  /** Replaces the rows with one for each of these records of a table, which are in order. By default, for all. */
  load({ vectors, count }: Table, records: Int32Array = ALL_RECORDS.subarray(0, count)): void {
    const keys = vectors.slice(0, this.#by.length);
    this.rows.clear();
    if (keys.length === 1 && keys[0] instanceof TextColumn) this.#writeText(keys[0], records);
    else for (let i = 0, { length } = records; i < length; i++) this.#write(keys, records[i]);
    hashRows(this.rows, 0);
  }

  /** Replaces the rows with one for each distinct key of a table, if those are few and cheap to tell apart. */
  loadDistinct({ vectors, count }: Table): Coded | undefined {
    const keys = vectors.slice(0, this.#by.length);
    const columns = codedAll(keys, count);
    if (columns === undefined) return undefined;
    const coded = columns.length === 1 ? columns[0] : combine(columns, combinedCodes, count);
    this.rows.clear();
    this.#codeOfRow.length = 0;
    this.#writeDistinct(keys, coded, count);
    hashRows(this.rows, 0);
    return coded;
  }

  /** After `loadDistinct`, turns `groupOfRow` into `groupOfRecord`. */
  spreadGroups({ codes, first }: Coded, count: number): void {
    for (let row = 0; row < this.#codeOfRow.length; row++) byCode[this.#codeOfRow[row]] = groupOfRow[row];
    groupOfRecord.set(codes.subarray(0, count));
    for (let i = 0; i < count; i++) groupOfRecord[i] = byCode[groupOfRecord[i] - first];
  }

  #writeDistinct(keys: readonly Vector[], { codes, first, size }: Coded, count: number): void {
    if (keys.length === 1 && keys[0] instanceof DictionaryColumn) {
      // Every word of a dictionary is some record's.
      const words = [keys[0].words];
      for (let code = 0; code < size; code++) this.#writeShared(words, code, code);
      return;
    }
    byCode.fill(UNSEEN, 0, size);
    noteRecordOfEachCode(codes, first, count);
    for (let code = 0; code < size; code++) if (byCode[code] !== UNSEEN) this.#writeShared(keys, byCode[code], code);
  }

  #writeShared(keys: readonly Vector[], index: number, code: number): void {
    this.#codeOfRow.push(code);
    this.#write(keys, index);
  }

  #writeText(column: TextColumn, records: Int32Array): void {
    const { lengths, input, encoding } = column;
    const keys = [column];
    const lastWord = encoding === 'latin1' ? input.bytes.length - WORD_BYTES : 0;
    for (let i = 0, record = 0, at = column.start, count = records.length; i < count; i++) {
      for (const next = records[i]; record < next; record++) at += lengths[record];
      const length = lengths[record];
      if (at + length > lastWord || !appendPlainText(this.rows, input.view, at, length)) this.#write(keys, record);
    }
  }

  #write(keys: readonly Vector[], index: number): void {
    const { rows } = this;
    const parts = this.#parts;
    for (let part = 0; part < keys.length; part++) {
      const value = valueAt(keys[part], index);
      parts[part] = value === undefined || value === ABSENT ? null : value;
    }
    try {
      const keyEnd = encodeKey(rows, rows.sizeBytes + KEY_OFFSET, parts.length === 1 ? parts[0] : parts);
      rows.startRow(keyEnd);
      rows.endRow(keyEnd);
    } catch (cause) {
      if (!hasCode(cause, 'ERR_UNSUPPORTED_VALUE')) throw cause;
      const message =
        `Cannot group by ${show(this.#by)}, since a record has ${show(parts)} there. Each must be null, a boolean, ` +
        'a number, a bigint, a date, a string, bytes, or an array of these.';
      throw new BlockyardError('ERR_UNSUPPORTED_VALUE', message, { cause });
    }
  }
}

function noteRecordOfEachCode(codes: Int32Array, first: number, count: number): void {
  for (let i = 0; i < count; i++) byCode[codes[i] - first] = i;
}

function codedAll(keys: readonly Vector[], count: number): Coded[] | undefined {
  const all: Coded[] = [];
  let combinations = 1;
  for (const vector of keys) {
    const coded = codedOf(vector, count);
    combinations *= coded?.size ?? Infinity;
    if (coded === undefined || combinations > MAX_CODES) return undefined;
    all.push(coded);
  }
  return all;
}

function codedOf(vector: Vector, count: number): Coded | undefined {
  if (vector instanceof DictionaryColumn) return { codes: vector.indexes, first: 0, size: vector.words.length };
  if (!(vector instanceof Int32Array)) return undefined;
  const first = leastOf(vector, count);
  return { codes: vector, first, size: mostOf(vector, count) - first + 1 };
}

/** Numbers each combination of codes, in `target`. */
function combine(columns: readonly Coded[], target: Int32Array, count: number): Coded {
  let combinations = 1;
  target.fill(0, 0, count);
  for (const { codes, first, size } of columns) {
    for (let i = 0; i < count; i++) target[i] = target[i] * size + (codes[i] - first);
    combinations *= size;
  }
  return { codes: target, first: 0, size: combinations };
}

/**
 * Appends the row that `encodeKey` would make of some Latin-1 text, four characters at a time, with no string made.
 * False if a character is not its own encoding. It reads up to a word past the text.
 */
function appendPlainText(rows: RowBuffer, source: DataView, start: number, length: number): boolean {
  const keyStart = rows.sizeBytes + KEY_OFFSET;
  rows.reserve(keyStart + length + 4 * WORD_BYTES);
  const { view } = rows;
  let unusual = 0;
  let at = 0;
  view.setUint8(keyStart, Tag.STRING);
  for (; at + WORD_BYTES <= length; at += WORD_BYTES) {
    const word = source.getInt32(start + at, true);
    unusual |= word | (word - FIRST_PLAIN_IN_EACH_BYTE);
    view.setInt32(keyStart + 1 + at, word, true);
  }
  const mask = (1 << (8 * (length - at))) - 1;
  const tail = source.getInt32(start + at, true) & mask;
  unusual |= (tail | (tail - FIRST_PLAIN_IN_EACH_BYTE)) & mask;
  if ((unusual & TOP_OF_EACH_BYTE) !== 0) return false;
  // The zeros after the text are its `END`, and the padding.
  view.setInt32(keyStart + 1 + at, tail, true);
  view.setInt32(keyStart + 1 + at + WORD_BYTES, 0);
  const keyEnd = keyStart + ((length + 1 + WORD_BYTES) & -WORD_BYTES);
  rows.startRow(keyEnd);
  rows.endRow(keyEnd);
  return true;
}
