// Rows by the top bits of their hash. That brings equal keys near each other without comparing any, in buckets that
// are small enough to be finished in the processor's cache.
import { randomInt } from 'node:crypto';
import { hashKey, hashWord, WORD_BYTES } from '../../codec/key.ts';
import {
  copyRows,
  hashOf,
  KEY_OFFSET,
  keySizeOf,
  type RowBuffer,
  type RowBytes,
  type RowCursor,
  setHash,
  sizeOf,
  valueStartOf,
} from '../rows/rows.ts';
import type { RowOrder } from './row-order.ts';

export const BUCKET_BITS = 10;
const MAX_BUCKET_BITS = 16;
/** Past every bucket. */
export const END_BUCKET = 2 ** MAX_BUCKET_BITS;
/** Unknown outside this thread, so that no input can be made to collide. */
const SEED = randomInt(2 ** 30);

/** Arranging is synchronous, so all orders share this. */
const bucketStarts = new Int32Array(END_BUCKET);

/** Gives the rows from `start` on their hashes. */
export function hashRows({ view, sizeBytes }: RowBuffer, start: number, seed = SEED): void {
  for (let row = start; row < sizeBytes; ) {
    const next = row + sizeOf(view, row);
    const partner = next < sizeBytes ? next : row;
    hashPair(view, row, partner, seed);
    row = partner + sizeOf(view, partner);
  }
}

/** Each step of a hash waits for the one before, so two keys side by side take little longer than one. */
function hashPair(view: DataView, a: number, b: number, seed: number): void {
  const sharedEnd = KEY_OFFSET + Math.min(keySizeOf(view, a), keySizeOf(view, b));
  let hashA = seed;
  let hashB = seed;
  for (let offset = KEY_OFFSET; offset < sharedEnd; offset += WORD_BYTES) {
    hashA = hashWord(hashA, view, a + offset);
    hashB = hashWord(hashB, view, b + offset);
  }
  setHash(view, a, hashKey(view, a + sharedEnd, valueStartOf(view, a), hashA));
  setHash(view, b, hashKey(view, b + sharedEnd, valueStartOf(view, b), hashB));
}

export class BucketOrder implements RowOrder {
  readonly #shift: number;

  constructor(bits = BUCKET_BITS) {
    this.#shift = 32 - bits;
  }

  /** A counting sort. */
  arrange(rows: RowBuffer, target: RowBytes): void {
    const { view, sizeBytes } = rows;
    const shift = this.#shift;
    const buckets = 2 ** (32 - shift);
    bucketStarts.fill(0, 0, buckets);
    for (let row = 0; row < sizeBytes; row += sizeOf(view, row))
      bucketStarts[hashOf(view, row) >>> shift] += sizeOf(view, row);
    for (let bucket = 0, start = 0; bucket < buckets; bucket++) {
      const bucketBytes = bucketStarts[bucket];
      bucketStarts[bucket] = start;
      start += bucketBytes;
    }
    for (let row = 0; row < sizeBytes; ) {
      const rowBytes = sizeOf(view, row);
      const bucket = hashOf(view, row) >>> shift;
      copyRows(rows, row, row + rowBytes, target, bucketStarts[bucket]);
      bucketStarts[bucket] += rowBytes;
      row += rowBytes;
    }
  }

  merge(cursors: readonly RowCursor[], out: RowBuffer, limitBytes: number): void {
    while (this.gather(cursors, out, limitBytes, this.#firstBucket(cursors) + 1));
  }

  bucketOf(view: DataView, row: number): number {
    return hashOf(view, row) >>> this.#shift;
  }

  /** How many of the rows, which are in order, are in the buckets before this one. */
  countBefore({ view, sizeBytes }: RowBuffer, bucket: number): number {
    let count = 0;
    for (let row = 0; row < sizeBytes && this.bucketOf(view, row) < bucket; row += sizeOf(view, row)) count++;
    return count;
  }

  #firstBucket(cursors: readonly RowCursor[]): number {
    let first = END_BUCKET;
    for (const { view, position } of cursors) first = Math.min(first, this.bucketOf(view, position));
    return first;
  }

  /**
   * Moves the rows of the buckets before `endBucket` to `out`, one cursor after another. False if it stopped early, as
   * `merge` does; the next call goes on from there.
   */
  gather(cursors: readonly RowCursor[], out: RowBuffer, limitBytes: number, endBucket: number): boolean {
    const shift = this.#shift;
    for (const cursor of cursors) {
      const { view, position } = cursor;
      const stop = Math.min(cursor.end, position + limitBytes - out.sizeBytes);
      let row = position;
      let count = 0;
      for (; row < stop && hashOf(view, row) >>> shift < endBucket; row += sizeOf(view, row)) count++;
      out.append(cursor, position, row, count);
      cursor.position = row;
      if (row >= stop) return false;
    }
    return true;
  }
}

export const BY_BUCKET = new BucketOrder();
