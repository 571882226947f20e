// Keys, as bytes whose order is the order of the keys.
//
// A key is a tag that ranks its type, then its content. No key's bytes are a prefix of another's, which has three uses:
// the parts of an array can simply follow each other, inverting a key's bytes reverses its order, and a key can be
// padded with zeros to whole 32-bit words, so that it is compared, hashed and copied a word at a time.
import { BlockyardError } from '../core/errors.ts';
import { GIB, KIB } from '../core/units.ts';

/** What records are sorted, grouped and joined by. Types are ordered as they are listed here. */
export type Key = null | boolean | number | bigint | Date | string | Uint8Array | KeyParts;
/** Naming a tuple makes TypeScript infer `[a, b]` as one, so that a result's key keeps the type of each part. */
type KeyParts = readonly [] | readonly Key[];

export const Tag = {
  /** Closes an array, a string or bytes. */
  END: 0,
  NULL: 1,
  FALSE: 2,
  TRUE: 3,
  NUMBER: 4,
  HUGE_NEGATIVE: 5,
  INT64: 6,
  HUGE_POSITIVE: 7,
  DATE: 8,
  STRING: 9,
  BYTES: 10,
  ARRAY: 11,
} as const;

/** Within strings and bytes, 0 and 1 are written as this and then their value plus one, which leaves 0 for `END`. */
export const ESCAPE = 1;
export const SIGN_BIT = 1 << 31;
export const WORD_BYTES = 4;

const TYPICAL_KEY_BYTES = 16;
/** The encoder makes room for the worst case, which must not double a list at its last key. */
const SPARE_KEYS = 4;
const MAX_BATCH_KEY_BYTES = 256 * KIB;
/** Keeps offsets within 31 bits. It allows for three bytes a character in a key of 256 MiB. */
const MAX_LIST_BYTES = GIB;

/** Encoded keys, one after another. */
export class KeyList {
  bytes: Buffer;
  view: DataView;
  /** Key `i` lies between `offsets[i]` and `offsets[i + 1]`. */
  offsets: Int32Array;
  count = 0;

  constructor(bytes: Buffer, offsets: Int32Array) {
    this.bytes = bytes;
    this.view = viewOf(bytes);
    this.offsets = offsets;
    offsets[0] = 0;
  }

  /** An empty list for up to `capacity` keys of any length. */
  static allocate(capacity = 0): KeyList {
    return new KeyList(Buffer.allocUnsafe((capacity + SPARE_KEYS) * TYPICAL_KEY_BYTES), new Int32Array(capacity + 1));
  }

  get sizeBytes(): number {
    return this.offsets[this.count];
  }

  /** Whether these keys are as bulky as one batch's should be. */
  get fillsBatch(): boolean {
    return this.sizeBytes >= MAX_BATCH_KEY_BYTES;
  }

  /** Empties the list, to hold up to `capacity` keys next. */
  clear(capacity: number): this {
    if (capacity >= this.offsets.length) this.offsets = new Int32Array(capacity + 1);
    this.count = 0;
    return this;
  }

  /** A new list of this one key. */
  copyOf(index: number): KeyList {
    const copy = KeyList.allocate(1);
    copy.append(this, index);
    return copy;
  }

  /** Makes `bytes` at least this long, keeping its content. */
  reserve(sizeBytes: number): void {
    if (sizeBytes > this.bytes.length) this.#grow(sizeBytes);
  }

  /** Appends a key of `source`, which may be a later key of this very list. */
  append(source: KeyList, index: number): void {
    const end = source.offsets[index + 1];
    let from = source.offsets[index];
    let to = this.sizeBytes;
    this.reserve(to + end - from);
    const { view } = this;
    const sourceView = source.view;
    for (; from < end; from += WORD_BYTES, to += WORD_BYTES) view.setInt32(to, sourceView.getInt32(from, true), true);
    this.offsets[++this.count] = to;
  }

  #grow(sizeBytes: number): void {
    if (sizeBytes > MAX_LIST_BYTES) {
      throw new BlockyardError('ERR_UNSUPPORTED_VALUE', 'A key is longer than 256 MiB. Use a hash of it as the key.');
    }
    this.bytes = Buffer.concat([this.bytes], Math.min(Math.max(sizeBytes, 2 * this.bytes.length), MAX_LIST_BYTES));
    this.view = viewOf(this.bytes);
  }
}

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Negative, zero or positive as key `i` of `a` is before, equal to or after key `j` of `b`. */
export function compareKeys(a: KeyList, i: number, b: KeyList, j: number): number {
  const end = a.offsets[i + 1];
  const viewA = a.view;
  const viewB = b.view;
  // Keys that differ do so before either ends, so one length is enough.
  for (let p = a.offsets[i], q = b.offsets[j]; p < end; p += WORD_BYTES, q += WORD_BYTES) {
    const wordA = viewA.getUint32(p);
    const wordB = viewB.getUint32(q);
    if (wordA !== wordB) return wordA < wordB ? -1 : 1;
  }
  return 0;
}

/** A signed 32-bit hash. For a given `seed` it is the same in every process, and must stay so in every release. */
export function hashKey(keys: KeyList, index: number, seed: number): number {
  const { view, offsets } = keys;
  const end = offsets[index + 1];
  let hash = seed;
  for (let position = offsets[index]; position < end; position += WORD_BYTES) {
    hash = Math.imul(hash ^ view.getInt32(position, true), 0x85ebca6b);
    hash = Math.imul(hash ^ (hash >>> 15), 0xc2b2ae35);
    hash ^= hash >>> 16;
  }
  return hash;
}
