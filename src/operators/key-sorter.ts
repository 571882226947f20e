// A stable most-significant-digit radix sort of encoded keys.
//
// Keys stay where they are. What moves is each key's id, beside one 32-bit word of the key, so that a pass reads memory
// in order. A range is split by the highest bits in which its words differ; once they are all equal, it moves on to the
// first word in which its keys differ. So a shared prefix costs one pass, and no input is worse than linear in its bytes.
import { compareKeys, type KeyList, WORD_BYTES } from '../codec/key.ts';
import { inSteps, STEP_ENTRIES, type Steps } from './steps.ts';

/** The 32-bit words of working space that each key needs. */
export const SORT_WORDS_PER_KEY = 4;
const MAX_INSERTION_SORT_KEYS = 24;
const MAX_DIGIT_BITS = 12;

/** Ids that are still out of order. Their keys agree before byte `depth`, and `words` holds their word at `depth`. */
interface Range {
  readonly start: number;
  readonly end: number;
  readonly depth: number;
}

/** The ids of the keys in order, in a part of `scratch`. */
export function sortKeys(keys: KeyList, scratch: Int32Array): Steps<Int32Array> {
  return new KeySorter(keys, scratch).sort();
}

/** The ids of the keys as they are, in a part of `scratch`. */
export function* listKeys({ count }: KeyList, scratch: Int32Array): Steps<Int32Array> {
  yield* inSteps(0, count, (from, to) => {
    for (let id = from; id < to; id++) scratch[id] = id;
  });
  return scratch.subarray(0, count);
}

class KeySorter {
  readonly #keys: KeyList;
  readonly #ids: Int32Array;
  readonly #words: Int32Array;
  readonly #movedIds: Int32Array;
  readonly #movedWords: Int32Array;
  /** For each digit: how many words have it, then where the next of them goes. */
  readonly #buckets: Int32Array;
  readonly #pending: Range[] = [];
  #untilPause = STEP_ENTRIES;

  constructor(keys: KeyList, scratch: Int32Array) {
    const part = (index: number) => scratch.subarray(index * keys.count, (index + 1) * keys.count);
    this.#keys = keys;
    this.#ids = part(0);
    this.#words = part(1);
    this.#movedIds = part(2);
    this.#movedWords = part(3);
    this.#buckets = new Int32Array(Math.min(keys.count, 2 ** MAX_DIGIT_BITS));
  }

  *sort(): Steps<Int32Array> {
    yield* listKeys(this.#keys, this.#ids);
    yield* this.#load(0, this.#keys.count, 0);
    for (let range = this.#pending.pop(); range !== undefined; range = this.#pending.pop()) {
      const { start, end } = range;
      if (end - start <= MAX_INSERTION_SORT_KEYS) this.#insertionSort(start, end);
      else yield* this.#refine(range);
      this.#untilPause -= end - start;
      if (this.#untilPause > 0) continue;
      this.#untilPause = STEP_ENTRIES;
      yield;
    }
    return this.#ids;
  }

  *#load(start: number, end: number, depth: number): Steps {
    yield* inSteps(start, end, (from, to) => this.#loadWords(from, to, depth));
    this.#pending.push({ start, end, depth });
  }

  *#refine(range: Range): Steps {
    const { start, end } = range;
    let differingBits = 0;
    yield* inSteps(start, end, (from, to) => {
      differingBits |= this.#differingBits(this.#words[start], from, to);
    });
    if (differingBits !== 0) return yield* this.#split(range, differingBits);

    const first = this.#ids[start];
    const keyBytes = this.#keys.offsets[first + 1] - this.#keys.offsets[first];
    let sharedBytes = keyBytes;
    yield* inSteps(start, end, (from, to) => {
      sharedBytes = this.#sharedBytes(first, from, to, range.depth + WORD_BYTES, sharedBytes);
    });
    if (sharedBytes < keyBytes) yield* this.#load(start, end, sharedBytes);
  }

  *#split({ start, end, depth }: Range, differingBits: number): Steps {
    const significantBits = 32 - Math.clz32(differingBits);
    const digitBits = Math.min(31 - Math.clz32(end - start), MAX_DIGIT_BITS, significantBits);
    const shift = significantBits - digitBits;
    const mask = (1 << digitBits) - 1;
    this.#buckets.fill(0, 0, mask + 1);
    yield* inSteps(start, end, (from, to) => this.#count(from, to, shift, mask));
    this.#placeBuckets(start, mask, depth);
    yield* inSteps(start, end, (from, to) => this.#scatter(from, to, shift, mask));
    yield* inSteps(start, end, (from, to) => this.#moveBack(from, to));
  }

  #loadWords(from: number, to: number, depth: number): void {
    const { view, offsets } = this.#keys;
    const ids = this.#ids;
    const words = this.#words;
    for (let i = from; i < to; i++) words[i] = view.getInt32(offsets[ids[i]] + depth);
  }

  #differingBits(word: number, from: number, to: number): number {
    const words = this.#words;
    let bits = 0;
    for (let i = from; i < to; i++) bits |= words[i] ^ word;
    return bits;
  }

  /** How far the keys agree with the key `first`, which is known to be between `minBytes` and `maxBytes`. */
  #sharedBytes(first: number, from: number, to: number, minBytes: number, maxBytes: number): number {
    const { view, offsets } = this.#keys;
    const firstOffset = offsets[first];
    let sharedBytes = maxBytes;
    for (let i = from; i < to && sharedBytes > minBytes; i++) {
      const offset = offsets[this.#ids[i]];
      let depth = minBytes;
      while (depth < sharedBytes && view.getInt32(offset + depth) === view.getInt32(firstOffset + depth)) {
        depth += WORD_BYTES;
      }
      sharedBytes = depth;
    }
    return sharedBytes;
  }

  #count(from: number, to: number, shift: number, mask: number): void {
    const words = this.#words;
    const buckets = this.#buckets;
    for (let i = from; i < to; i++) buckets[(words[i] >>> shift) & mask]++;
  }

  #placeBuckets(rangeStart: number, mask: number, depth: number): void {
    const buckets = this.#buckets;
    for (let digit = 0, start = rangeStart; digit <= mask; digit++) {
      const end = start + buckets[digit];
      if (end - start > 1) this.#pending.push({ start, end, depth });
      buckets[digit] = start;
      start = end;
    }
  }

  #scatter(from: number, to: number, shift: number, mask: number): void {
    const ids = this.#ids;
    const words = this.#words;
    const movedIds = this.#movedIds;
    const movedWords = this.#movedWords;
    const buckets = this.#buckets;
    for (let i = from; i < to; i++) {
      const target = buckets[(words[i] >>> shift) & mask]++;
      movedIds[target] = ids[i];
      movedWords[target] = words[i];
    }
  }

  #moveBack(from: number, to: number): void {
    const ids = this.#ids;
    const words = this.#words;
    const movedIds = this.#movedIds;
    const movedWords = this.#movedWords;
    for (let i = from; i < to; i++) {
      ids[i] = movedIds[i];
      words[i] = movedWords[i];
    }
  }

  #insertionSort(start: number, end: number): void {
    const keys = this.#keys;
    const ids = this.#ids;
    const words = this.#words;
    for (let i = start + 1; i < end; i++) {
      const id = ids[i];
      const word = words[i] >>> 0;
      let gap = i;
      for (; gap > start; gap--) {
        const before = words[gap - 1] >>> 0;
        if (before < word || (before === word && compareKeys(keys, ids[gap - 1], keys, id) <= 0)) break;
        ids[gap] = ids[gap - 1];
        words[gap] = before;
      }
      ids[gap] = id;
      words[gap] = word;
    }
  }
}
