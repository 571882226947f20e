import type { BlockKey } from '../../core/block-id.ts';
import { invalidOption } from '../../core/errors.ts';
import { KEY_LENGTH_MASK } from './layout.ts';
import { wordsFor } from './word-heap.ts';

const MAX_KEY_BYTES = KEY_LENGTH_MASK;

/** Two rounds for each word: with one, some pairs of keys would collide whatever the seed. */
function mixWord(hash: number, word: number): number {
  let mixed = Math.imul(hash ^ word, 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 15), 0xc2b2ae35);
  return mixed ^ (mixed >>> 16);
}

export function hashWords(seed: number, words: Int32Array, at: number, lengthBytes: number): number {
  let hash = seed ^ lengthBytes;
  for (let i = 0, count = wordsFor(lengthBytes); i < count; i++) hash = mixWord(hash, words[at + i]);
  return hash;
}

export function isAscii(words: Int32Array, at: number, lengthBytes: number): boolean {
  let allBytes = 0;
  for (let i = 0, count = wordsFor(lengthBytes); i < count; i++) allBytes |= words[at + i];
  return (allBytes & 0x80808080) === 0;
}

/** One key at a time, as the table keeps it: UTF-8, padded with zeros to whole words, and hashed. */
export class EncodedKey {
  /** Unknown to whoever chooses the ids, so that they cannot choose ones that collide. */
  readonly seed: number;
  readonly words = new Int32Array(wordsFor(MAX_KEY_BYTES) + 1);
  lengthBytes = 0;
  hash = 0;
  readonly #bytes = Buffer.from(this.words.buffer);

  constructor(seed: number) {
    this.seed = seed;
  }

  /** ASCII is packed and hashed in one pass, four characters to a word. */
  setText(key: BlockKey): this {
    const { length } = key;
    if (length > MAX_KEY_BYTES) return this.#setAnyText(key);
    const { words } = this;
    let hash = this.seed ^ length;
    let allCodes = 0;
    let word = 0;
    for (let i = 0; i < length; i++) {
      const code = key.charCodeAt(i);
      allCodes |= code;
      word |= code << (8 * (i & 3));
      if ((i & 3) !== 3 && i !== length - 1) continue;
      words[i >> 2] = word;
      hash = mixWord(hash, word);
      word = 0;
    }
    if (allCodes > 0x7f) return this.#setAnyText(key);
    this.lengthBytes = length;
    this.hash = hash;
    return this;
  }

  /** Whole words are stored, since loading a word that was stored as bytes stalls the processor. */
  setBytes(source: Uint8Array, start: number, lengthBytes: number): this {
    const { words } = this;
    const wholeWords = lengthBytes >> 2;
    for (let i = 0, at = start; i < wholeWords; i++, at += 4) {
      words[i] = source[at] | (source[at + 1] << 8) | (source[at + 2] << 16) | (source[at + 3] << 24);
    }
    let lastWord = 0;
    for (let i = lengthBytes - 1; i >= 4 * wholeWords; i--) lastWord = (lastWord << 8) | source[start + i];
    words[wholeWords] = lastWord;
    return this.#finish(lengthBytes);
  }

  setWords(source: Int32Array, at: number, lengthBytes: number): this {
    for (let i = 0, count = wordsFor(lengthBytes); i < count; i++) this.words[i] = source[at + i];
    return this.#finish(lengthBytes);
  }

  equals(stored: Int32Array, at: number): boolean {
    const { words } = this;
    for (let i = 0, count = wordsFor(this.lengthBytes); i < count; i++) if (stored[at + i] !== words[i]) return false;
    return true;
  }

  #setAnyText(key: BlockKey): this {
    const lengthBytes = Buffer.byteLength(key);
    if (lengthBytes > MAX_KEY_BYTES) throw invalidOption('id', `at most ${MAX_KEY_BYTES} bytes long`, key);
    this.words[lengthBytes >> 2] = 0;
    this.#bytes.write(key);
    return this.#finish(lengthBytes);
  }

  #finish(lengthBytes: number): this {
    this.lengthBytes = lengthBytes;
    this.hash = hashWords(this.seed, this.words, 0, lengthBytes);
    return this;
  }
}
