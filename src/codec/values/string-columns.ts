import { corrupt } from '../corrupt.ts';
import type { Decoder } from './decoder.ts';
import type { Encoder } from './encoder.ts';
import { Form } from './format.ts';
import { packNumbers, unpackIntegers, unpackLengths } from './packed-numbers.ts';

/** Strings that are longer on average gain nothing from being written together. */
const MAX_MEAN_LENGTH = 256;
/** A substring keeps its parent alive, so text is decoded in pieces of about this length. */
const PIECE_LENGTH = 512;
const MIN_DICTIONARY_VALUES = 32;
const MAX_WORD_LENGTH = 256;
const RECENT_SLOTS = 1024;

/** For each cheap hash, the index of the word that last had it. A stale entry only fails a comparison. */
const recentWords = new Uint16Array(RECENT_SLOTS);

export function writeStrings(out: Encoder, values: readonly unknown[]): boolean {
  const words = values.length < MIN_DICTIONARY_VALUES ? undefined : findWords(values, out.numbers);
  if (words === undefined) return writeText(out, values);
  out.byte(Form.Dictionary);
  packNumbers(out, values.length);
  out.varint(words.length);
  return writeText(out, words);
}

/** The distinct strings, with the index of each value left in `indexes`, unless there seem to be too many. */
function findWords(values: readonly unknown[], indexes: Float64Array): string[] | undefined {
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
  return (text.charCodeAt(0) * 37 + text.charCodeAt(length - 1) + length * 211) & (RECENT_SLOTS - 1);
}

/** The lengths, then all the strings as one. */
function writeText(out: Encoder, values: readonly unknown[]): boolean {
  const { numbers } = out;
  const count = values.length;
  let text = '';
  for (let i = 0; i < count; i++) {
    const value = values[i];
    if (typeof value !== 'string' || text.length + value.length > count * MAX_MEAN_LENGTH) return false;
    numbers[i] = value.length;
    text += value;
  }
  out.byte(Form.Strings);
  packNumbers(out, count);
  out.string(text);
  return true;
}

export function readStrings(input: Decoder, count: number): string[] {
  const { lengths, total } = unpackLengths(input, count);
  const header = input.varint();
  if (Math.floor(header / 2) !== total) throw corrupt('their text has the wrong length');
  const [encoding, unitBytes] = header % 2 === 1 ? (['utf16le', 2] as const) : (['latin1', 1] as const);
  let position = input.advance(total * unitBytes);
  const strings = new Array(count);
  for (let i = 0; i < count; ) {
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

export function readDictionary(input: Decoder, count: number): string[] {
  const indexes = unpackIntegers(input, count, count);
  const wordCount = input.varint();
  if (wordCount > count || input.byte() !== Form.Strings) throw corrupt('a dictionary is malformed');
  const words = readStrings(input, wordCount);
  const strings = new Array(count);
  for (let i = 0; i < count; i++) strings[i] = words[indexes[i]];
  return strings;
}
