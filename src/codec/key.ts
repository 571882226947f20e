// Keys, as bytes whose order is the order of the keys.
//
// A key is a tag that ranks its type, then its content. No key's bytes are a prefix of another's, which has three uses:
// the parts of an array can simply follow each other, inverting a key's bytes reverses its order, and a key can be
// padded with zeros to whole 32-bit words, so that it is compared, hashed and copied a word at a time.
//
// A bigint ranks among the numbers: it is written as the greatest number that is not above it, `BIGINT_MARK`, and its
// exact value. The mark is higher than any byte that can follow a number, so the rules above still hold.

/** What records are sorted, grouped and joined by. Types are ordered as listed, but numbers and bigints together. */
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
export const BIGINT_MARK = 0x80;
export const SIGN_BIT = 1 << 31;
export const WORD_BYTES = 4;

/** Memory that keys lie in. */
export interface KeyBytes {
  readonly bytes: Buffer;
  readonly view: DataView;
}

/** Memory that keys are written to. */
export interface KeyOutput extends KeyBytes {
  /** Makes `bytes` and `view` at least this long, keeping their content. */
  reserve(sizeBytes: number): void;
}

/**
 * Where the keys at `a` and `b` first differ, as the offset of a word, or `sizeBytes` if they are equal. Keys that
 * differ do so before either ends, so the size of either will do.
 */
export function firstDifference(
  viewA: DataView,
  a: number,
  viewB: DataView,
  b: number,
  from: number,
  sizeBytes: number,
) {
  let offset = from;
  while (offset < sizeBytes && viewA.getInt32(a + offset, true) === viewB.getInt32(b + offset, true)) {
    offset += WORD_BYTES;
  }
  return offset;
}

/** A signed 32-bit hash. For a given `seed` it is the same in every process, and must stay so in every release. */
export function hashKey(view: DataView, start: number, end: number, seed: number): number {
  let hash = seed;
  for (let position = start; position < end; position += WORD_BYTES) hash = hashWord(hash, view, position);
  return hash;
}

/** One step of `hashKey`. */
export function hashWord(hashSoFar: number, view: DataView, position: number): number {
  let hash = Math.imul(hashSoFar ^ view.getInt32(position, true), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 15), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

/** Whether four bytes are all ASCII that needs no escape. Taking 2 from each sets a top bit only if some byte is 0 or 1. */
export function isPlainAscii(word: number): boolean {
  return ((word | (word - 0x0202_0202)) & 0x8080_8080) === 0;
}
