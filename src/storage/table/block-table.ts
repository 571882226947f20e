// The index: one row for each version of a block that this node knows of, in shared memory and off the heap.
//
// A row has up to two roles. It is an *entry* while the catalog names it as its id's current write, and a *copy* while
// the CopyStore has its content. Each side sets only its own role. Where both run on one node they share the row, which
// is how a lone store pays for one index and not two. A row also counts *holds*: readers, and changes under way. It is
// freed once it has neither roles nor holds.
//
// The versions of one key form a chain, and share the key's bytes. The hash index points at the first, and an entry is
// always first. What only one part needs, such as a place on disk, is in columns that this part asks for.
//
// Only the owner writes. `table-reader.ts` has the rule by which other threads read beside it.

import assert from 'node:assert';
import { readLatin1 } from '../../codec/latin1.ts';
import { ignore } from '../../core/async/async.ts';
import type { BlockKey } from '../../core/block-id.ts';
import { growShared, noteDropped, reserveShared } from '../../memory/shared-memory.ts';
import { isEvictable } from '../version.ts';
import { type Column, FloatColumn, IntColumn } from './columns.ts';
import { EncodedKey, hashWords, isAscii } from './encoded-key.ts';
import { EvictableRows } from './evictable-rows.ts';
import { findSlot, HashIndex, rowAt } from './hash-index.ts';
import {
  CLOCK,
  COPY,
  ENTRY,
  EXPIRES_AT,
  EXTENT,
  FLAGS,
  HOLDS,
  IN_USE,
  IS_FIRST,
  IS_SUSPENDED,
  KEY,
  KEY_LENGTH_MASK,
  KEY_LENGTH_SHIFT,
  MAX_ROWS,
  NO_ROW,
  ROW_BYTES,
  ROW_DOUBLES,
  ROW_WORDS,
  type Row,
  SIZE,
  STAMP,
  THREAD_HITS,
  TRAITS_MASK,
  USAGE,
  WRITE_ID,
} from './layout.ts';
import { RowDetails } from './row-details.ts';
import type { SharedTable } from './table-reader.ts';
import { MAX_HEAP_BYTES, WordHeap, wordsFor } from './word-heap.ts';

/** Somewhat under `MAX_ROWS`, which leaves room for versions that are being written or still being read. */
export const MAX_BLOCKS = 64_000_000;
/** What a block is taken to cost beside its key, in the table and its usual columns. */
const BLOCK_BYTES = 100;

export interface TableOptions {
  readonly seed: number;
  /** The table calls itself full at this size. */
  readonly maxBytes: number;
}

export class BlockTable {
  /** How many rows have a role. */
  blockCount = 0;
  /** The holds on all rows together. */
  holdCount = 0;
  /** Every row is below this. */
  endRow: Row = NO_ROW + 1;
  /** For keys, and whatever else of a row has no fixed size. */
  readonly heap = new WordHeap();
  readonly details: RowDetails;
  readonly evictable: EvictableRows;
  /** Told when a row that is no copy has lost its last hold, so that any content can go. */
  onUnwanted: (row: Row) => void = ignore;
  readonly #maxBytes: number;
  readonly #rowBuffer = reserveShared(MAX_ROWS * ROW_BYTES);
  #words = new Int32Array(this.#rowBuffer, 0, 0);
  #doubles = new Float64Array(this.#rowBuffer, 0, 0);
  readonly #index = new HashIndex();
  readonly #columns: Column[] = [];
  readonly #nextVersions = this.addIntColumn();
  #firstFreeRow: Row = NO_ROW;
  /** The key that was last asked for. The steps of one put each ask, and it is encoded once. */
  readonly #asked: EncodedKey;
  #askedText: BlockKey | undefined;
  readonly #rowKey: EncodedKey;
  #lastStamp = 0;
  #isShared = false;

  constructor({ seed, maxBytes }: TableOptions) {
    this.#maxBytes = maxBytes;
    this.#asked = new EncodedKey(seed);
    this.#rowKey = new EncodedKey(seed);
    this.details = new RowDetails(this.heap, this);
    this.evictable = new EvictableRows(this);
    this.#grow();
  }

  addIntColumn(): IntColumn {
    const column = new IntColumn();
    this.#columns.push(column);
    return column;
  }

  addFloatColumn(): FloatColumn {
    const column = new FloatColumn();
    this.#columns.push(column);
    return column;
  }

  /** The memory that it has taken. Space that blocks leave is reused, and is not given back. */
  get sizeBytes(): number {
    const ownBytes = this.endRow * ROW_BYTES + this.heap.sizeBytes + this.#index.sizeBytes;
    return this.#columns.reduce((sum, column) => sum + column.sizeBytes, ownBytes);
  }

  /** Whether writers should add no further ids. The table itself takes them. */
  get isFull(): boolean {
    const { usedBytes } = this.heap;
    if (this.blockCount >= MAX_BLOCKS || usedBytes >= 0.75 * MAX_HEAP_BYTES) return true;
    return this.blockCount * BLOCK_BYTES + usedBytes >= this.#maxBytes;
  }

  /** The first of the key's versions, in any role or none. */
  find(key: BlockKey): Row {
    return rowAt(this.#index.slots, this.#findSlot(this.#encode(key)));
  }

  nextVersion(row: Row): Row {
    return this.#nextVersions.get(row);
  }

  findEntry(key: BlockKey): Row {
    const row = this.find(key);
    return this.isEntry(row) ? row : NO_ROW;
  }

  findVersion(key: BlockKey, writeId: number): Row {
    return this.#versionFrom(this.find(key), writeId);
  }

  isFirst(row: Row): boolean {
    return this.#has(row, IS_FIRST);
  }

  /** The first of the versions that have this row's key. */
  firstVersion(row: Row): Row {
    return rowAt(this.#index.slots, this.#slotOf(row));
  }

  /** The version's row, which is made if there is none. The caller has a hold on it. */
  acquire(key: BlockKey, writeId: number, traits: number, sizeBytes: number): Row {
    return this.#acquire(this.#encode(key), writeId, traits, sizeBytes);
  }

  /** The same for a key that is in UTF-8 already, from `start` up to `end` of `bytes`. */
  acquireStored(bytes: Buffer, start: number, end: number, writeId: number, traits: number, sizeBytes: number): Row {
    return this.#acquire(this.#rowKey.setBytes(bytes, start, end - start), writeId, traits, sizeBytes);
  }

  hold(row: Row): void {
    assert(this.#has(row, IN_USE), 'held a row that has been freed');
    this.#words[row * ROW_WORDS + HOLDS]++;
    this.holdCount++;
  }

  release(row: Row): void {
    const holds = --this.#words[row * ROW_WORDS + HOLDS];
    assert(holds >= 0, 'released a row too often');
    this.holdCount--;
    if (holds === 0) this.#collect(row);
  }

  holdsOf(row: Row): number {
    return this.#words[row * ROW_WORDS + HOLDS];
  }

  isEntry(row: Row): boolean {
    return this.#has(row, ENTRY);
  }

  isCopy(row: Row): boolean {
    return this.#has(row, COPY);
  }

  /** The caller has a hold on the row, and the key has no other entry. */
  setEntry(row: Row, isEntry: boolean): void {
    if (isEntry && !this.isFirst(row)) this.#moveToFront(row);
    this.#setRole(row, ENTRY, isEntry);
    this.#restamp(row);
  }

  /** The caller has a hold on the row. */
  setCopy(row: Row, isCopy: boolean): void {
    this.#setRole(row, COPY, isCopy);
  }

  keyOf(row: Row): BlockKey {
    const start = this.#keyStartOf(row);
    const lengthBytes = this.keyBytesOf(row);
    const { words, bytes } = this.heap;
    if (isAscii(words, start / 4, lengthBytes)) return readLatin1(bytes, start, lengthBytes);
    return bytes.toString('utf8', start, start + lengthBytes);
  }

  keyBytesOf(row: Row): number {
    return (this.#words[row * ROW_WORDS + FLAGS] >> KEY_LENGTH_SHIFT) & KEY_LENGTH_MASK;
  }

  keyStartsWith(row: Row, prefix: Uint8Array): boolean {
    if (prefix.length > this.keyBytesOf(row)) return false;
    const { bytes } = this.heap;
    const start = this.#keyStartOf(row);
    for (let i = 0; i < prefix.length; i++) if (bytes[start + i] !== prefix[i]) return false;
    return true;
  }

  /** Copies the key's UTF-8. Keys are mostly so short that a loop is quicker than a call. */
  copyKey(row: Row, target: Uint8Array, targetStart: number): void {
    const { bytes } = this.heap;
    const start = this.#keyStartOf(row);
    for (let i = 0, length = this.keyBytesOf(row); i < length; i++) target[targetStart + i] = bytes[start + i];
  }

  hashOf(row: Row): number {
    return hashWords(this.#asked.seed, this.heap.words, this.#words[row * ROW_WORDS + KEY], this.keyBytesOf(row));
  }

  /** The hash that a key with this text would have. */
  hashOfText(text: string): number {
    return this.#rowKey.setText(text).hash;
  }

  writeIdOf(row: Row): number {
    return this.#doubles[row * ROW_DOUBLES + WRITE_ID];
  }

  traitsOf(row: Row): number {
    return this.#words[row * ROW_WORDS + FLAGS] & TRAITS_MASK;
  }

  /** The length of the content's bytes, or an estimate while it exists only as live objects. */
  sizeOf(row: Row): number {
    return this.#doubles[row * ROW_DOUBLES + SIZE];
  }

  setSize(row: Row, sizeBytes: number): void {
    this.#doubles[row * ROW_DOUBLES + SIZE] = sizeBytes;
  }

  /** In milliseconds since 1970, or 0 for never. */
  expiresAtOf(row: Row): number {
    return this.#doubles[row * ROW_DOUBLES + EXPIRES_AT];
  }

  setExpiresAt(row: Row, expiresAt: number): void {
    this.#doubles[row * ROW_DOUBLES + EXPIRES_AT] = expiresAt;
  }

  /** Above zero, the one extent of the arena that has the whole content. Other values are the memory tier's own. */
  extentOf(row: Row): number {
    return this.#words[row * ROW_WORDS + EXTENT];
  }

  /** Once this returns, no thread will trust what it reads from the former extent. */
  setExtent(row: Row, extent: number): void {
    this.#setStamp(row, 0);
    this.#words[row * ROW_WORDS + EXTENT] = extent;
    this.#restamp(row);
  }

  usageOf(row: Row): number {
    return this.#words[row * ROW_WORDS + USAGE];
  }

  setUsage(row: Row, usage: number): void {
    this.#words[row * ROW_WORDS + USAGE] = usage;
  }

  /** Sets the time that threads give to their reads. */
  setClock(now: number): void {
    this.#words[CLOCK] = now;
  }

  /** What another thread needs to read the entries that are in memory. */
  share(): SharedTable {
    this.#isShared = true;
    return { rows: this.#rowBuffer, keys: this.heap.buffer, slots: this.#index.buffer, seed: this.#asked.seed };
  }

  get threadHits(): number {
    return (Atomics.load(this.#words, THREAD_HITS) >>> 0) + 2 ** 32 * Atomics.load(this.#words, THREAD_HITS + 1);
  }

  /** While it is suspended, threads ask the owner for everything. */
  setSuspended(isSuspended: boolean): void {
    Atomics.store(this.#words, IS_SUSPENDED, Number(isSuspended));
  }

  close(): void {
    this.setSuspended(true);
    for (const buffer of [this.#rowBuffer, this.heap.buffer, this.#index.buffer]) noteDropped(buffer);
  }

  #has(row: Row, flag: number): boolean {
    return (this.#words[row * ROW_WORDS + FLAGS] & flag) !== 0;
  }

  #setRole(row: Row, role: number, hasRole: boolean): void {
    const at = row * ROW_WORDS + FLAGS;
    const before = this.#words[at];
    const after = hasRole ? before | role : before & ~role;
    this.#words[at] = after;
    this.blockCount += Number((after & (ENTRY | COPY)) !== 0) - Number((before & (ENTRY | COPY)) !== 0);
  }

  #restamp(row: Row): void {
    const isReadable = this.isEntry(row) && this.extentOf(row) > 0;
    if (isReadable) this.#lastStamp = (this.#lastStamp % 2 ** 30) + 1;
    this.#setStamp(row, isReadable ? this.#lastStamp : 0);
  }

  /** An exchange orders the writes on both sides of it, where a store would order only those before. */
  #setStamp(row: Row, stamp: number): void {
    const at = row * ROW_WORDS + STAMP;
    if (this.#isShared && this.#words[at] !== stamp) Atomics.exchange(this.#words, at, stamp);
    else this.#words[at] = stamp;
  }

  #keyStartOf(row: Row): number {
    return 4 * this.#words[row * ROW_WORDS + KEY];
  }

  #encode(key: BlockKey): EncodedKey {
    if (key === this.#askedText) return this.#asked;
    // `setText` may throw after overwriting the buffer, so forget the cached key first.
    this.#askedText = undefined;
    this.#asked.setText(key);
    this.#askedText = key;
    return this.#asked;
  }

  #findSlot(key: EncodedKey): number {
    return findSlot(this.#index.slots, this.#words, this.heap.words, key);
  }

  #slotOf(row: Row): number {
    const keyAt = this.#words[row * ROW_WORDS + KEY];
    return this.#findSlot(this.#rowKey.setWords(this.heap.words, keyAt, this.keyBytesOf(row)));
  }

  #versionFrom(first: Row, writeId: number): Row {
    let row = first;
    while (row !== NO_ROW && this.writeIdOf(row) !== writeId) row = this.nextVersion(row);
    return row;
  }

  #acquire(key: EncodedKey, writeId: number, traits: number, sizeBytes: number): Row {
    const slot = this.#findSlot(key);
    const first = rowAt(this.#index.slots, slot);
    if (first === NO_ROW && this.#index.makeRoom(slot, key.hash)) return this.#acquire(key, writeId, traits, sizeBytes);
    let row = this.#versionFrom(first, writeId);
    if (row === NO_ROW) {
      row = first === NO_ROW ? this.#addKey(key, slot) : this.#addVersion(first);
      this.#words[row * ROW_WORDS + FLAGS] |= IN_USE | (key.lengthBytes << KEY_LENGTH_SHIFT) | (traits & TRAITS_MASK);
      this.#doubles[row * ROW_DOUBLES + WRITE_ID] = writeId;
      this.setSize(row, sizeBytes);
      if (isEvictable(traits)) this.evictable.add(row);
    }
    this.#words[row * ROW_WORDS + HOLDS]++;
    this.holdCount++;
    return row;
  }

  #addKey(key: EncodedKey, slot: number): Row {
    const wordCount = wordsFor(key.lengthBytes);
    const keyAt = this.heap.allocate(wordCount);
    const { words } = this.heap;
    for (let i = 0; i < wordCount; i++) words[keyAt + i] = key.words[i];
    const row = this.#takeRow(keyAt);
    this.#words[row * ROW_WORDS + FLAGS] = IS_FIRST;
    this.#index.add(slot, key.hash, row);
    return row;
  }

  #addVersion(first: Row): Row {
    const row = this.#takeRow(this.#words[first * ROW_WORDS + KEY]);
    this.#linkAfter(first, row);
    return row;
  }

  #takeRow(keyAt: number): Row {
    let row = this.#firstFreeRow;
    if (row !== NO_ROW) this.#firstFreeRow = this.#words[row * ROW_WORDS + KEY];
    else {
      if ((this.endRow + 1) * ROW_WORDS > this.#words.length) this.#grow();
      row = this.endRow++;
    }
    this.#words[row * ROW_WORDS + KEY] = keyAt;
    return row;
  }

  #grow(): void {
    const sizeBytes = growShared(this.#rowBuffer, (this.endRow + 1) * ROW_BYTES);
    this.#words = new Int32Array(this.#rowBuffer, 0, sizeBytes / 4);
    this.#doubles = new Float64Array(this.#rowBuffer, 0, sizeBytes / 8);
  }

  #linkAfter(previous: Row, row: Row): void {
    this.#nextVersions.set(row, this.nextVersion(previous));
    this.#nextVersions.set(previous, row);
  }

  /** Takes a row out of the chain that `first`, another row, begins. */
  #unlink(first: Row, row: Row): void {
    let previous = first;
    while (this.nextVersion(previous) !== row) previous = this.nextVersion(previous);
    this.#nextVersions.set(previous, this.nextVersion(row));
  }

  #makeFirst(slot: number, row: Row): void {
    this.#words[rowAt(this.#index.slots, slot) * ROW_WORDS + FLAGS] &= ~IS_FIRST;
    this.#words[row * ROW_WORDS + FLAGS] |= IS_FIRST;
    this.#index.replace(slot, row);
  }

  #moveToFront(row: Row): void {
    const slot = this.#slotOf(row);
    const first = rowAt(this.#index.slots, slot);
    this.#unlink(first, row);
    this.#nextVersions.set(row, first);
    this.#makeFirst(slot, row);
  }

  #collect(row: Row): void {
    if (this.isCopy(row)) return;
    this.onUnwanted(row);
    if (!this.isEntry(row)) this.#free(row);
  }

  #free(row: Row): void {
    const at = row * ROW_WORDS;
    const slot = this.#slotOf(row);
    const next = this.nextVersion(row);
    if (!this.isFirst(row)) this.#unlink(rowAt(this.#index.slots, slot), row);
    else if (next !== NO_ROW) this.#makeFirst(slot, next);
    else {
      this.#index.delete(slot);
      this.heap.free(this.#words[at + KEY], wordsFor(this.keyBytesOf(row)));
    }
    if (isEvictable(this.traitsOf(row))) this.evictable.delete(row);
    this.details.clear(row);
    this.#nextVersions.set(row, NO_ROW);
    this.setExpiresAt(row, 0);
    this.#words[at + FLAGS] = 0;
    this.#words[at + USAGE] = 0;
    this.#words[at + KEY] = this.#firstFreeRow;
    this.#firstFreeRow = row;
  }
}
