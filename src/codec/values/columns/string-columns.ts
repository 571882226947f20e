import { corrupt } from '../../corrupt.ts';
import type { Decoder } from '../decoder.ts';
import type { Encoder } from '../encoder.ts';
import { Form } from '../format.ts';
import { readArray, writeColumn } from './columns.ts';
import { PackedColumn } from './packed-column.ts';
import { packNaturals, sum, unpackNaturals } from './packed-numbers.ts';

/** Strings that are longer on average gain nothing from being written together. */
const MAX_MEAN_LENGTH = 64;
/** A substring keeps its parent alive, so text is decoded in pieces of about this length. */
const PIECE_LENGTH = 512;
const MIN_DICTIONARY_VALUES = 32;
const MAX_WORD_LENGTH = 256;
const RECENT_BITS = 11;

/** For each cheap hash, the index of the word that last had it. A stale entry only fails a comparison. */
const recentWords = new Uint16Array(2 ** RECENT_BITS);

export function writeStrings(out: Encoder, values: readonly unknown[]): boolean {
  const words = values.length < MIN_DICTIONARY_VALUES ? undefined : findWords(values, out.integers);
  if (words === undefined) return writeText(out, values);
  out.byte(Form.Dictionary);
  packNaturals(out, values.length);
  out.varint(words.length);
  writeColumn(out, words, 0);
  return true;
}

/** The distinct strings, with the index of each value left in `indexes`, unless there seem to be too many. */
function findWords(values: readonly unknown[], indexes: Int32Array): string[] | undefined {
  const count = values.length;
  const words: string[] = [];
  const indexOf = new Map<string, number>();
  // New words come thick at first, so the start is given some grace.
  const graceWords = 8 + (count >> 6);
  for (let i = 0; i < count; i++) {
    const value = values[i];
    if (typeof value !== 'string' || value.length > MAX_WORD_LENGTH) return undefined;
    const slot = cheapHash(value);
    let index = recentWords[slot];
    if (index >= words.length || words[index] !== value) {
      index = indexOf.get(value) ?? words.length;
      if (index === words.length) {
        if (words.push(value) > graceWords + (i >> 1)) return undefined;
        indexOf.set(value, index);
      }
      recentWords[slot] = index;
    }
    indexes[i] = index;
  }
  return words;
}

function cheapHash(text: string): number {
  const { length } = text;
  if (length === 0) return 0;
  const sample = (text.charCodeAt(0) << 16) ^ (text.charCodeAt((length - 1) >> 1) << 8) ^ text.charCodeAt(length - 1);
  return Math.imul(sample + (length << 24), 0x9e3779b1) >>> (32 - RECENT_BITS);
}

/** The lengths, then all the strings as one. */
function writeText(out: Encoder, values: readonly unknown[]): boolean {
  const text = concatenate(values, out.integers);
  if (text === undefined) return false;
  out.byte(Form.Strings);
  packNaturals(out, values.length);
  out.string(text);
  return true;
}

function concatenate(values: readonly unknown[], lengths: Int32Array): string | undefined {
  const maxLength = values.length * MAX_MEAN_LENGTH;
  let text = '';
  for (let i = 0; i < values.length; i++) {
    const value = values[i];
    if (typeof value !== 'string' || text.length + value.length > maxLength) return undefined;
    lengths[i] = value.length;
    text += value;
  }
  return text;
}

/** Strings that lie end to end. */
export class TextColumn extends PackedColumn {
  readonly input: Decoder;
  readonly lengths: Int32Array;
  readonly totalLength: number;
  /** The position in the input of the first string. */
  readonly start: number;
  readonly encoding: 'latin1' | 'utf16le';
  #strings: string[] | undefined;

  constructor(input: Decoder, count: number) {
    super();
    this.input = input;
    this.lengths = unpackNaturals(input, count);
    const total = sum(this.lengths);
    this.totalLength = total;
    const header = input.varint();
    if (Math.floor(header / 2) !== total) throw corrupt('their text has the wrong length');
    this.encoding = header % 2 === 1 ? 'utf16le' : 'latin1';
    this.start = input.advance(header % 2 === 1 ? 2 * total : total);
  }

  at(index: number): string {
    this.#strings ??= this.unpack();
    return this.#strings[index];
  }

  unpack(): string[] {
    const { input, lengths, encoding } = this;
    const count = lengths.length;
    const unitBytes = encoding === 'latin1' ? 1 : 2;
    const strings = new Array(count);
    for (let i = 0, position = this.start; i < count; ) {
      let end = i;
      let pieceLength = 0;
      do pieceLength += lengths[end++];
      while (end < count && pieceLength + lengths[end] <= PIECE_LENGTH);
      const piece = input.bytes.toString(encoding, position, position + pieceLength * unitBytes);
      position += pieceLength * unitBytes;
      for (let at = 0; i < end; at += lengths[i++]) strings[i] = piece.slice(at, at + lengths[i]);
    }
    return strings;
  }
}

/** Strings as indexes into a list of the distinct ones. */
export class DictionaryColumn extends PackedColumn {
  readonly indexes: Int32Array;
  readonly words: unknown[];

  constructor(input: Decoder, count: number) {
    super();
    this.indexes = unpackNaturals(input, count);
    this.words = readArray(input, input.varint());
  }

  at(index: number): unknown {
    return this.words[this.indexes[index]];
  }

  unpack(): unknown[] {
    const { indexes, words } = this;
    const strings = new Array(indexes.length);
    for (let i = 0; i < strings.length; i++) strings[i] = words[indexes[i]];
    return strings;
  }
}
