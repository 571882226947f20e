// Reads blocks from another thread's table and arena, with no lock and no message.
//
// A row has a *stamp* while it is an entry whose content is in one extent. Its other fields do not change meanwhile, and
// the owner clears the stamp before they do, or before the extent is freed. So a reader notes the stamp, copies, and looks
// at the stamp again: if it is the same, and the arena has not moved its extents, the copy is whole and was current.
//
// Nothing else is trusted. A key that is not found may only have been on the move, so misses are left to the owner.
import type { BlockKey } from '../../core/block-id.ts';
import { copyColdBytes } from '../../core/bytes.ts';
import { allocateValue, Encoding } from '../../core/encoding.ts';
import { MIB } from '../../core/units.ts';
import { SharedOffsets } from '../../memory/shared-offsets.ts';
import type { Clock } from '../../platform/clock.ts';
import { encodingOf } from '../version.ts';
import { EncodedKey } from './encoded-key.ts';
import { findSlot, rowAt } from './hash-index.ts';
import {
  CLOCK,
  EXPIRES_AT,
  EXTENT,
  FLAGS,
  IS_SUSPENDED,
  KEY,
  KEY_LENGTH_MASK,
  KEY_LENGTH_SHIFT,
  NO_ROW,
  ROW_DOUBLES,
  ROW_WORDS,
  type Row,
  SIZE,
  STAMP,
  THREAD_HITS,
  USAGE,
  WRITE_ID,
} from './layout.ts';
import { afterRead } from './usage.ts';

export interface SharedTable {
  readonly rows: SharedArrayBuffer;
  readonly keys: SharedArrayBuffer;
  readonly slots: SharedArrayBuffer;
  readonly seed: number;
}

/** A node's table, and where its arena's extents are. It can be sent to another thread. */
export interface SharedIndex extends SharedTable {
  readonly offsets: SharedArrayBuffer;
}

export interface CopiedBlock {
  readonly encoding: Encoding;
  readonly bytes: Buffer;
}

/** A block that is rewritten all the time could starve its reader, who then asks the owner. */
const MAX_ATTEMPTS = 4;
/** Beyond this a message costs nothing beside the copy, and a copy that must be repeated costs much. */
const MAX_BLOCK_BYTES = 64 * MIB;

const wordsOf = (buffer: SharedArrayBuffer) => new Int32Array(buffer, 0, buffer.byteLength / 4);

export class TableReader {
  readonly #shared: SharedIndex;
  readonly #arena: SharedArrayBuffer;
  /** Asking the buffer is a slow call. */
  readonly #arenaBytes: number;
  readonly #clock: Clock;
  readonly #key: EncodedKey;
  readonly #extents: SharedOffsets;
  // The views end where the buffers did when they were made.
  #words!: Int32Array;
  #doubles!: Float64Array;
  #keys!: Int32Array;
  #slots!: Int32Array;
  #offsets!: Float64Array;
  #viewedBytes = 0;

  constructor(shared: SharedIndex, arena: SharedArrayBuffer, clock: Clock) {
    this.#shared = shared;
    this.#arena = arena;
    this.#arenaBytes = arena.byteLength;
    this.#clock = clock;
    this.#key = new EncodedKey(shared.seed);
    this.#extents = new SharedOffsets(shared.offsets);
    this.#renewViews();
  }

  /** A copy of the key's current content, or `undefined` if the owner must be asked. */
  read(key: BlockKey): CopiedBlock | undefined {
    if (Atomics.load(this.#words, IS_SUSPENDED) !== 0) return undefined;
    this.#key.setText(key);
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const row = this.#findRow();
      const stamp = this.#stampOf(row);
      const moves = this.#extents.moves;
      const block = stamp === 0 ? undefined : this.#copy(row);
      if (block === undefined) {
        if (!this.#renewViews()) return undefined;
      } else if (this.#isUnchanged(row, stamp, moves)) {
        this.#countHit(row);
        return block;
      }
    }
    return undefined;
  }

  /** Fills `target` from one write of a key. If the owner must be asked it gives false, and `target` may hold anything. */
  readPart(key: BlockKey, writeId: number, position: number, target: Buffer): boolean {
    if (Atomics.load(this.#words, IS_SUSPENDED) !== 0) return false;
    this.#key.setText(key);
    this.#renewViews();
    const row = this.#findRow();
    const stamp = this.#stampOf(row);
    const moves = this.#extents.moves;
    if (stamp === 0 || this.#doubles[row * ROW_DOUBLES + WRITE_ID] !== writeId) return false;
    const offset = this.#offsets[this.#words[row * ROW_WORDS + EXTENT]] + position;
    const isInArena = offset + target.length <= this.#arenaBytes;
    if (isInArena) copyColdBytes(new Uint8Array(this.#arena, offset, target.length), target);
    return isInArena && this.#isUnchanged(row, stamp, moves);
  }

  /** Whether the key's block is in memory. If not, only the owner knows whether there is one. */
  has(key: BlockKey): boolean {
    if (Atomics.load(this.#words, IS_SUSPENDED) !== 0) return false;
    this.#key.setText(key);
    do {
      const row = this.#findRow();
      const stamp = this.#stampOf(row);
      if (stamp !== 0 && this.#isLiveEntry(row)) return this.#hasStamp(row, stamp);
    } while (this.#renewViews());
    return false;
  }

  #findRow(): Row {
    return rowAt(this.#slots, findSlot(this.#slots, this.#words, this.#keys, this.#key));
  }

  #stampOf(row: Row): number {
    // The slot may have been given a new row, beyond the view, since the search looked at it.
    const isInView = row > NO_ROW && (row + 1) * ROW_WORDS <= this.#words.length;
    return isInView ? Atomics.load(this.#words, row * ROW_WORDS + STAMP) : 0;
  }

  /** Whether the row is that of the key that was asked for, and has not expired. */
  #isLiveEntry(row: Row): boolean {
    const words = this.#words;
    const at = row * ROW_WORDS;
    const isAsLong = ((words[at + FLAGS] >> KEY_LENGTH_SHIFT) & KEY_LENGTH_MASK) === this.#key.lengthBytes;
    if (!isAsLong || !this.#key.equals(this.#keys, words[at + KEY])) return false;
    const expiresAt = this.#doubles[row * ROW_DOUBLES + EXPIRES_AT];
    return expiresAt === 0 || expiresAt > this.#clock.now();
  }

  /** The owner may be reusing the row, so any field may be nonsense, which must do no harm before it is found out. */
  #copy(row: Row): CopiedBlock | undefined {
    const words = this.#words;
    const at = row * ROW_WORDS;
    if (!this.#isLiveEntry(row)) return undefined;
    const encoding = encodingOf(words[at + FLAGS]);
    const sizeBytes = this.#doubles[row * ROW_DOUBLES + SIZE];
    const offset = this.#offsets[words[at + EXTENT]];
    const isInArena = sizeBytes <= MAX_BLOCK_BYTES && offset + sizeBytes <= this.#arenaBytes;
    if (!isInArena || encoding === Encoding.Records) return undefined;
    const bytes = allocateValue(encoding, sizeBytes);
    copyColdBytes(new Uint8Array(this.#arena, offset, sizeBytes), bytes);
    return { encoding, bytes };
  }

  #isUnchanged(row: Row, stamp: number, moves: number): boolean {
    return this.#hasStamp(row, stamp) && (moves & 1) === 0 && this.#extents.moves === moves;
  }

  /** Adding zero, unlike a load, keeps the processor from putting off earlier reads until afterwards. */
  #hasStamp(row: Row, stamp: number): boolean {
    return Atomics.add(this.#words, row * ROW_WORDS + STAMP, 0) === stamp;
  }

  #countHit(row: Row): void {
    const words = this.#words;
    words[row * ROW_WORDS + USAGE] = afterRead(words[row * ROW_WORDS + USAGE], words[CLOCK]);
    if (Atomics.add(words, THREAD_HITS, 1) === -1) Atomics.add(words, THREAD_HITS + 1, 1);
  }

  /** False if no buffer has grown. */
  #renewViews(): boolean {
    const { rows, keys, slots, offsets } = this.#shared;
    const sizeBytes = rows.byteLength + keys.byteLength + slots.byteLength + offsets.byteLength;
    if (sizeBytes === this.#viewedBytes) return false;
    this.#viewedBytes = sizeBytes;
    this.#words = wordsOf(rows);
    this.#doubles = new Float64Array(rows, 0, this.#words.length / 2);
    this.#keys = wordsOf(keys);
    this.#slots = wordsOf(slots);
    this.#offsets = this.#extents.view();
    return true;
  }
}
