// A stable most-significant-digit radix sort of rows by their keys.
//
// Rows stay where they are. What moves is each row's offset, beside one 32-bit word of its key, so that a pass reads
// memory in order. A range is split by the highest bits in which its words differ; once they are all equal, it moves on
// to the first word in which its keys differ. So a shared prefix costs one pass, and no input is worse than linear in
// its bytes.
import assert from 'node:assert';
import { firstDifference, WORD_BYTES } from '../../codec/key.ts';
import { compareRows, KEY_OFFSET, keySizeOf, type RowBuffer, sizeOf } from '../rows/rows.ts';

/** Twice as many as the shortest rows that can be staged. */
const MAX_ROWS = 2 ** 18;
const MAX_INSERTION_SORT_ROWS = 24;
const MAX_DIGIT_BITS = 12;

// Sorting is synchronous, so all callers share these. V8's loops are twice as quick over arrays that are constants, and
// what is never touched takes no memory.
const rows = new Int32Array(MAX_ROWS);
const words = new Int32Array(MAX_ROWS);
const movedRows = new Int32Array(MAX_ROWS);
const movedWords = new Int32Array(MAX_ROWS);
/** For each digit: how many words have it, then where the next of them goes. */
const buckets = new Int32Array(2 ** MAX_DIGIT_BITS);
/**
 * The start, end and depth of each range that is still out of order. Its keys agree before byte `depth`, and `words`
 * holds their word at `depth`.
 */
const pending: number[] = [];

/** The offsets of the rows in order, which are good until the next call. */
export function sortRows({ view, count }: RowBuffer): Int32Array {
  assert(count <= MAX_ROWS);
  for (let i = 0, row = 0; i < count; i++, row += sizeOf(view, row)) rows[i] = row;
  load(view, 0, count, 0);
  while (pending.length > 0) {
    const depth = pending.pop() as number;
    const end = pending.pop() as number;
    refine(view, pending.pop() as number, end, depth);
  }
  return rows;
}

function load(view: DataView, start: number, end: number, depth: number): void {
  for (let i = start; i < end; i++) words[i] = view.getInt32(rows[i] + KEY_OFFSET + depth);
  schedule(view, start, end, depth);
}

function schedule(view: DataView, start: number, end: number, depth: number): void {
  if (end - start > MAX_INSERTION_SORT_ROWS) pending.push(start, end, depth);
  else insertionSort(view, start, end);
}

function refine(view: DataView, start: number, end: number, depth: number): void {
  let differingBits = 0;
  for (let i = start, first = words[start]; i < end; i++) differingBits |= words[i] ^ first;
  if (differingBits !== 0) {
    split(view, start, end, depth, 32 - Math.clz32(differingBits));
    return;
  }
  const keyBytes = keySizeOf(view, rows[start]);
  const nextDepth = depth + WORD_BYTES;
  let sharedBytes = keyBytes;
  for (let i = start + 1; i < end && sharedBytes > nextDepth; i++) {
    sharedBytes = firstDifference(view, rows[start] + KEY_OFFSET, view, rows[i] + KEY_OFFSET, nextDepth, sharedBytes);
  }
  if (sharedBytes < keyBytes) load(view, start, end, sharedBytes);
}

/** A counting sort by the highest of the bits that differ. */
function split(view: DataView, start: number, end: number, depth: number, significantBits: number): void {
  const digitBits = Math.min(31 - Math.clz32(end - start), MAX_DIGIT_BITS, significantBits);
  const shift = significantBits - digitBits;
  const mask = (1 << digitBits) - 1;
  for (let digit = 0; digit <= mask; digit++) buckets[digit] = 0;
  for (let i = start; i < end; i++) buckets[(words[i] >>> shift) & mask]++;
  for (let digit = 0, next = start; digit <= mask; digit++) {
    const count = buckets[digit];
    buckets[digit] = next;
    next += count;
  }
  for (let i = start; i < end; i++) {
    const target = buckets[(words[i] >>> shift) & mask]++;
    movedRows[target] = rows[i];
    movedWords[target] = words[i];
  }
  for (let i = start; i < end; i++) {
    rows[i] = movedRows[i];
    words[i] = movedWords[i];
  }
  for (let digit = 0, from = start; digit <= mask; from = buckets[digit++]) {
    if (buckets[digit] - from > 1) schedule(view, from, buckets[digit], depth);
  }
}

function insertionSort(view: DataView, start: number, end: number): void {
  for (let i = start + 1; i < end; i++) {
    const row = rows[i];
    const word = words[i] >>> 0;
    let gap = i;
    for (; gap > start; gap--) {
      const before = words[gap - 1] >>> 0;
      if (before < word || (before === word && compareRows(view, rows[gap - 1], view, row) <= 0)) break;
      rows[gap] = rows[gap - 1];
      words[gap] = before;
    }
    rows[gap] = row;
    words[gap] = word;
  }
}
