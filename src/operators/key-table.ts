import assert from 'node:assert';
import { compareKeys, hashKey, KeyList, WORD_BYTES } from '../codec/key.ts';
import { MAX_BATCH_RECORDS } from '../core/batches.ts';
import { copyBytes } from '../core/bytes.ts';
import { KIB } from '../core/units.ts';
import { listKeys, SORT_WORDS_PER_KEY, sortKeys } from './key-sorter.ts';
import { inSteps, type Steps } from './steps.ts';

export const NOT_FOUND = -1;

const NUMBER_BYTES = 8;
/** A number, an offset, and space to sort in, which until then holds two hash slots. */
export const TABLE_BYTES_PER_KEY = NUMBER_BYTES + WORD_BYTES + SORT_WORDS_PER_KEY * WORD_BYTES;
/** Keys are looked up this many at a time, so that their cache misses overlap. */
const LOOKAHEAD_KEYS = 256;
/** The most that is set aside for a batch of keys: a little more than fills one. */
const MAX_GATHER_BYTES = 272 * KIB;
/** Differs between processes, so that keys cannot be picked to collide. The order of results does not depend on it. */
const SEED = (Math.random() * 2 ** 32) | 0;

// Lookups are synchronous, so all tables share these.
const foundIds = new Int32Array(MAX_BATCH_RECORDS);
const hashes = new Int32Array(LOOKAHEAD_KEYS);
/** Memory is read into this ahead of need, in loops with no branches, where the processor does not wait for each read. */
const touched = new Int32Array(LOOKAHEAD_KEYS);

/**
 * Keys in one page, each known by its id, which counts from 0. They are either appended as they come or interned in an
 * open-addressing hash table. The page also has the space to sort them, so a full table can spill with no more memory.
 */
export class KeyTable {
  readonly keys: KeyList;
  /** One for each key, for the table's owner. */
  readonly numbers: Float64Array;
  readonly #capacity: number;
  /** Pairs of a hash and an id plus one, so that zero is an empty slot. */
  readonly #slots: Int32Array;
  /** The top bits of a hash choose its slot, so that moving to a larger table writes memory in order. */
  readonly #slotShift: number;
  readonly #isHashed: boolean;

  /** The size of a page for `capacity` keys that take `keyBytes` in all. */
  static pageBytes(capacity: number, keyBytes: number): number {
    return capacity * TABLE_BYTES_PER_KEY + WORD_BYTES + keyBytes;
  }

  /** `capacity` is a power of two. The table is ready after `adopt`. */
  constructor(page: Buffer, capacity: number, isHashed: boolean) {
    const { buffer, byteOffset } = page;
    this.numbers = new Float64Array(buffer, byteOffset, capacity);
    this.#slots = new Int32Array(buffer, byteOffset + this.numbers.byteLength, SORT_WORDS_PER_KEY * capacity);
    const offsets = new Int32Array(buffer, this.#slots.byteOffset + this.#slots.byteLength, capacity + 1);
    this.keys = new KeyList(page.subarray(KeyTable.pageBytes(capacity, 0)), offsets);
    this.#capacity = capacity;
    this.#slotShift = Math.clz32(capacity);
    this.#isHashed = isHashed;
  }

  /** Starts with the content of a smaller table, or empty. */
  *adopt(old?: KeyTable): Steps {
    if (this.#isHashed) yield* inSteps(0, this.#slots.length, (from, to) => this.#slots.fill(0, from, to));
    if (old === undefined) return;
    const { bytes, offsets, count } = old.keys;
    yield* inSteps(0, count, (from, to) => {
      copyBytes(bytes.subarray(offsets[from], offsets[to]), this.keys.bytes, offsets[from]);
      this.keys.offsets.set(offsets.subarray(from, to + 1), from);
      if (this.#isHashed) this.numbers.set(old.numbers.subarray(from, to), from);
    });
    this.keys.count = count;
    if (this.#isHashed) yield* inSteps(0, old.#slots.length, (from, to) => this.#rehash(old.#slots, from, to));
  }

  /** The end of the longest stretch of `keys` that starts at `from` and would fit even if each were new. */
  fit({ offsets, count }: KeyList, from: number): number {
    const freeBytes = this.keys.bytes.length - this.keys.sizeBytes;
    let to = Math.min(count, from + this.#capacity - this.keys.count);
    while (offsets[to] - offsets[from] > freeBytes) to--;
    return to;
  }

  append({ bytes, offsets }: KeyList, from: number, to: number): void {
    const own = this.keys;
    const distance = own.sizeBytes - offsets[from];
    copyBytes(bytes.subarray(offsets[from], offsets[to]), own.bytes, own.sizeBytes);
    for (let i = from; i < to; i++) own.offsets[++own.count] = offsets[i + 1] + distance;
  }

  /** The id of each key from `from` up to `to`. A new key takes the next id. The next lookup overwrites them. */
  intern(keys: KeyList, from: number, to: number): Int32Array {
    return this.#lookUp(keys, from, to, true);
  }

  /** The id of each key, or `NOT_FOUND`. The next lookup overwrites them. */
  find(keys: KeyList): Int32Array {
    return this.#lookUp(keys, 0, keys.count, false);
  }

  /** Every id, in the order of the keys or as they came. It overwrites the hash slots, and lives in the page. */
  order(isSorted: boolean): Steps<Int32Array> {
    return isSorted ? sortKeys(this.keys, this.#slots) : listKeys(this.keys, this.#slots);
  }

  /** Fills `copies` with the keys that have these ids, or with as many of the first as make a batch. */
  gather(ids: Int32Array, copies: KeyList): void {
    copies.clear(ids.length);
    copies.reserve(Math.min(ids.length * Math.ceil(this.keys.sizeBytes / this.keys.count), MAX_GATHER_BYTES));
    for (let start = 0; start < ids.length; start += LOOKAHEAD_KEYS) {
      const end = Math.min(start + LOOKAHEAD_KEYS, ids.length);
      this.#prefetchKeys(ids, start, end);
      for (let i = start; i < end; i++) {
        copies.append(this.keys, ids[i]);
        if (copies.fillsBatch) return;
      }
    }
  }

  #lookUp(keys: KeyList, from: number, to: number, mayInsert: boolean): Int32Array {
    assert(to - from <= foundIds.length, 'looked up more keys than a batch has');
    const ids = foundIds.subarray(0, to - from);
    for (let start = 0; start < ids.length; start += LOOKAHEAD_KEYS) {
      const end = Math.min(start + LOOKAHEAD_KEYS, ids.length);
      for (let i = start; i < end; i++) hashes[i - start] = hashKey(keys, from + i, SEED);
      this.#guessIds(ids, start, end);
      this.#prefetchKeys(ids, start, end);
      for (let i = start; i < end; i++) {
        if (ids[i] !== NOT_FOUND && compareKeys(keys, from + i, this.keys, ids[i]) === 0) continue;
        ids[i] = this.#probe(keys, from + i, hashes[i - start], mayInsert);
      }
    }
    return ids;
  }

  /** For each hash, the first key that has it. */
  #guessIds(ids: Int32Array, start: number, end: number): void {
    const slots = this.#slots;
    for (let i = 0; i < end - start; i++) touched[i] = slots[this.#home(hashes[i])];
    for (let i = 0; i < end - start; i++) {
      let slot = this.#home(hashes[i]);
      while (slots[slot] !== hashes[i] && slots[slot + 1] !== 0) slot = this.#after(slot);
      ids[start + i] = slots[slot + 1] - 1;
    }
  }

  #prefetchKeys(ids: Int32Array, start: number, end: number): void {
    const { bytes, offsets } = this.keys;
    for (let i = start; i < end; i++) touched[i - start] = offsets[ids[i] + 1];
    // Both ends and the middle, since a key may lie across several cache lines.
    for (let i = start; i < end; i++) {
      if (ids[i] === NOT_FOUND) continue;
      const first = offsets[ids[i]];
      const last = offsets[ids[i] + 1] - 1;
      touched[i - start] = bytes[first] + bytes[(first + last) >>> 1] + bytes[last];
    }
  }

  #probe(keys: KeyList, index: number, hash: number, mayInsert: boolean): number {
    const slots = this.#slots;
    let slot = this.#home(hash);
    for (; slots[slot + 1] !== 0; slot = this.#after(slot)) {
      const id = slots[slot + 1] - 1;
      if (slots[slot] === hash && compareKeys(keys, index, this.keys, id) === 0) return id;
    }
    if (!mayInsert) return NOT_FOUND;
    this.keys.append(keys, index);
    slots[slot] = hash;
    slots[slot + 1] = this.keys.count;
    return this.keys.count - 1;
  }

  #rehash(oldSlots: Int32Array, from: number, to: number): void {
    const slots = this.#slots;
    for (let oldSlot = from; oldSlot < to; oldSlot += 2) {
      if (oldSlots[oldSlot + 1] === 0) continue;
      let slot = this.#home(oldSlots[oldSlot]);
      while (slots[slot + 1] !== 0) slot = this.#after(slot);
      slots[slot] = oldSlots[oldSlot];
      slots[slot + 1] = oldSlots[oldSlot + 1];
    }
  }

  #home(hash: number): number {
    return (hash >>> this.#slotShift) << 1;
  }

  #after(slot: number): number {
    return (slot + 2) & (SORT_WORDS_PER_KEY * this.#capacity - 1);
  }
}
