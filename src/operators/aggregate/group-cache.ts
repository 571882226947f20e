// Finds the groups of numbers, dates and short texts straight from their column, with no key encoded.
//
// Each such value fits four words: its bytes as they lie in the column, zeros, and a last byte that tells its type and
// length. So it is hashed and compared with no loop and no branch, which lets the misses of the processor's cache overlap.
import { randomInt } from 'node:crypto';
import { WORD_BYTES } from '../../codec/key.ts';
import { DateColumn } from '../../codec/values/columns/number-columns.ts';
import { TextColumn } from '../../codec/values/columns/string-columns.ts';
import { CHUNK_VALUES } from '../../codec/values/format.ts';
import type { Vector } from '../../codec/values/table.ts';
import { groupOfRecord, numbers } from './scratch.ts';

const VALUE_WORDS = 4;
const VALUE_BYTES = VALUE_WORDS * WORD_BYTES;
const MAX_TEXT_LENGTH = VALUE_BYTES - 1;
const KIND_SHIFT = 24;
/** The last byte of a value. For text it is `TEXT` plus the length. */
const Kind = { NONE: 0, NUMBER: 1, DATE: 2, TOO_LONG: 3, TEXT: 4 } as const;

const INITIAL_GROUPS = 32;
/** Later groups are not cached, which keeps the cache within 12 MiB. */
const MAX_GROUPS = 2 ** 19;
const SLOTS_PER_GROUP = 2;
const EMPTY = -1;
const SEED = randomInt(2 ** 30);

/** For each length of text, four words whose bits are set where its characters lie. */
const TEXT_MASKS = new Int32Array((MAX_TEXT_LENGTH + 1) * VALUE_WORDS);
for (let length = 0; length <= MAX_TEXT_LENGTH; length++)
  new Uint8Array(TEXT_MASKS.buffer, length * VALUE_BYTES, length).fill(0xff);

// The values of the column that was last looked up, and their hashes. See scratch.ts.
const probes = new Int32Array(CHUNK_VALUES * VALUE_WORDS);
const hashes = new Int32Array(CHUNK_VALUES);
const textLengths = new Int32Array(CHUNK_VALUES);
const numberHalves = new Int32Array(numbers.buffer);
const missed = new Int32Array(CHUNK_VALUES);

export class GroupCache {
  /** The value of each group, or zeros. */
  #values = new Int32Array(INITIAL_GROUPS * VALUE_WORDS);
  /** A hash table of groups, with linear probing from the slot that a hash's top bits give. */
  #slots = new Int32Array(INITIAL_GROUPS * SLOTS_PER_GROUP).fill(EMPTY);

  get sizeBytes(): number {
    return this.#values.byteLength + this.#slots.byteLength;
  }

  /**
   * Sets `groupOfRecord` where it can, and gives the other records, in order. Gives `undefined` for a column that it
   * does not suit.
   */
  lookUp(column: Vector, count: number): Int32Array | undefined {
    if (!loadProbes(column, count)) return undefined;
    guessGroups(this.#slots, count);
    const wrongCount = listWrongGuesses(this.#values, count);
    return missed.subarray(0, searchOn(this.#slots, this.#values, wrongCount));
  }

  /** Takes the group of a record that the last `lookUp` missed. */
  learn(record: number, group: number): void {
    const at = record * VALUE_WORDS;
    if (group >= MAX_GROUPS || kindOf(probes, at) === Kind.TOO_LONG) return;
    while (group * VALUE_WORDS >= this.#values.length) this.#grow();
    if (kindOf(this.#values, group * VALUE_WORDS) !== Kind.NONE) return;
    for (let word = 0; word < VALUE_WORDS; word++) this.#values[group * VALUE_WORDS + word] = probes[at + word];
    insert(this.#slots, hashes[record], group);
  }

  #grow(): void {
    const old = this.#values;
    this.#values = new Int32Array(2 * old.length);
    this.#values.set(old);
    this.#slots = new Int32Array(2 * this.#slots.length).fill(EMPTY);
    for (let at = 0; at < old.length; at += VALUE_WORDS) {
      if (kindOf(old, at) === Kind.NONE) continue;
      insert(this.#slots, hashOf(old[at], old[at + 1], old[at + 2], old[at + 3]), at / VALUE_WORDS);
    }
  }
}

const kindOf = (values: Int32Array, at: number): number => values[at + VALUE_WORDS - 1] >> KIND_SHIFT;
/** How far a hash is shifted to give a slot. */
const shiftFor = (slots: Int32Array): number => Math.clz32(slots.length - 1);
const mix = (hash: number, word: number): number => Math.imul(hash ^ (hash >>> 15) ^ word, 0x9e3779b1);
const hashOf = (a: number, b: number, c: number, d: number): number => mix(mix(mix(mix(SEED, a), b), c), d);

function loadProbes(column: Vector, count: number): boolean {
  if (column instanceof DateColumn) loadNumbers(column.times, Kind.DATE);
  else if (ArrayBuffer.isView(column)) loadNumbers(column, Kind.NUMBER);
  else if (
    column instanceof TextColumn &&
    column.encoding === 'latin1' &&
    column.totalLength <= count * MAX_TEXT_LENGTH
  )
    loadTexts(column);
  else return false;
  return true;
}

function setProbe(record: number, a: number, b: number, c: number, d: number): void {
  const at = record * VALUE_WORDS;
  probes[at] = a;
  probes[at + 1] = b;
  probes[at + 2] = c;
  probes[at + 3] = d;
  hashes[record] = hashOf(a, b, c, d);
}

function loadNumbers(column: Int32Array | Float64Array, kind: number): void {
  numbers.set(column);
  for (let i = 0, count = column.length; i < count; i++)
    setProbe(i, numberHalves[2 * i], numberHalves[2 * i + 1], 0, kind << KIND_SHIFT);
}

/** Four words are read whatever a text's length, so one that lies at the very end of its frame counts as too long. */
function loadTexts({ input: { view }, start, lengths }: TextColumn): void {
  const lastStart = view.byteLength - VALUE_BYTES;
  textLengths.set(lengths);
  for (let i = 0, at = start, count = lengths.length; i < count; at += textLengths[i++]) {
    const length = textLengths[i];
    if (length > MAX_TEXT_LENGTH || at > lastStart) {
      setProbe(i, 0, 0, 0, Kind.TOO_LONG << KIND_SHIFT);
      continue;
    }
    const masks = length * VALUE_WORDS;
    const a = view.getInt32(at, true) & TEXT_MASKS[masks];
    const b = view.getInt32(at + WORD_BYTES, true) & TEXT_MASKS[masks + 1];
    const c = view.getInt32(at + 2 * WORD_BYTES, true) & TEXT_MASKS[masks + 2];
    const d = view.getInt32(at + 3 * WORD_BYTES, true) & TEXT_MASKS[masks + 3];
    setProbe(i, a, b, c, d | ((Kind.TEXT + length) << KIND_SHIFT));
  }
}

/** Zero if a record has a group's value. */
function differenceOf(record: number, values: Int32Array, group: number): number {
  const a = record * VALUE_WORDS;
  const b = group * VALUE_WORDS;
  const firstHalf = (probes[a] ^ values[b]) | (probes[a + 1] ^ values[b + 1]);
  return firstHalf | (probes[a + 2] ^ values[b + 2]) | (probes[a + 3] ^ values[b + 3]);
}

/** Takes the group in each record's first slot. If that is empty, it takes group 0, which will prove wrong. */
function guessGroups(slots: Int32Array, count: number): void {
  const shift = shiftFor(slots);
  for (let i = 0; i < count; i++) {
    const group = slots[hashes[i] >>> shift];
    groupOfRecord[i] = group & ~(group >> 31);
  }
}

/** Lists those records in `missed`, and gives their number. */
function listWrongGuesses(values: Int32Array, count: number): number {
  let wrongCount = 0;
  for (let i = 0; i < count; i++) {
    const difference = differenceOf(i, values, groupOfRecord[i]);
    missed[wrongCount] = i;
    wrongCount += (difference | -difference) >>> 31;
  }
  return wrongCount;
}

/** Looks for the records of `missed` in the slots after their first, and gives the number that it leaves there. */
function searchOn(slots: Int32Array, values: Int32Array, count: number): number {
  const shift = shiftFor(slots);
  const mask = slots.length - 1;
  let missedCount = 0;
  for (let i = 0; i < count; i++) {
    const record = missed[i];
    let slot = ((hashes[record] >>> shift) + 1) & mask;
    while (slots[slot] !== EMPTY && differenceOf(record, values, slots[slot]) !== 0) slot = (slot + 1) & mask;
    if (slots[slot] === EMPTY) missed[missedCount++] = record;
    else groupOfRecord[record] = slots[slot];
  }
  return missedCount;
}

function insert(slots: Int32Array, hash: number, group: number): void {
  let slot = hash >>> shiftFor(slots);
  while (slots[slot] !== EMPTY) slot = (slot + 1) & (slots.length - 1);
  slots[slot] = group;
}
