import { yieldIfBusy } from '../../../core/async/async.ts';
import type { BlockKey } from '../../../core/block-id.ts';
import { transitBuffers } from '../../../core/buffer-pool.ts';
import { hasCode } from '../../../core/errors.ts';
import { pump } from '../../../core/pump.ts';
import { SECOND_MS } from '../../../core/units.ts';
import { type Clock, sleep } from '../../../platform/clock.ts';
import type { CopyStore } from '../../copy-store.ts';
import { NO_ROW, type Row } from '../../table/layout.ts';
import { isLiveEntry } from '../memory-store.ts';
import type { BlockUpload } from './block-upload.ts';
import type { BucketMaster, Move } from './bucket-master.ts';
import { ColdCopies } from './cold-copies.ts';
import { MAX_PACKED_BYTES, PART_BYTES } from './format.ts';
import type { Uploaded } from './leases.ts';

/** One round frees this share of the disk, so that its packs are worth their requests. */
const BATCH_SHARE = 1 / 8;
const MAX_BATCH_BYTES = 2 * PART_BYTES;
const MAX_BATCH_COPIES = 4096;
/** A disk may be full of writes that are about to be committed. They get this long before it counts as full for good. */
const PATIENCE_MS = 2 * SECOND_MS;
const RETRY_MS = 10;

export interface OffloaderParts {
  readonly copies: CopyStore;
  readonly clock: Clock;
  readonly master: Promise<BucketMaster>;
  startUpload(): BlockUpload;
}

/**
 * Moves copies from this node to the bucket. A copy is given up only once the catalog lastingly says where it went, so a
 * failure at any step loses nothing. It takes no memory from the budget and waits for no key's lock, since whoever has
 * those may be waiting for the disk.
 */
export class Offloader {
  readonly cold: ColdCopies;
  movedCount = 0;
  readonly #parts: OffloaderParts;
  #wasStuck = false;

  constructor(parts: OffloaderParts) {
    this.#parts = parts;
    this.cold = new ColdCopies(parts.copies.tiers, parts.copies.locks);
  }

  /** False if nothing could be moved. */
  async freeDisk(neededBytes: number): Promise<boolean> {
    const { copies, clock } = this.#parts;
    const { maxBytes, segmentBytes } = copies.disk;
    const wantedBytes = Math.max(neededBytes, Math.min(maxBytes * BATCH_SHARE, MAX_BATCH_BYTES));
    const deadline = clock.monotonic() + (this.#wasStuck ? 0 : PATIENCE_MS);
    const usedBytes = copies.disk.stats().usedBytes;
    for (;;) {
      const movedCount = await this.#moveAll(await this.cold.choose(wantedBytes, segmentBytes / 2));
      this.#wasStuck = movedCount === 0 && copies.disk.stats().usedBytes >= usedBytes;
      if (!this.#wasStuck || clock.monotonic() >= deadline || copies.disk.isClosed) return !this.#wasStuck;
      await sleep(clock, RETRY_MS);
    }
  }

  /** For a drain. The catalog shows which of them went. */
  async moveCopies(names: readonly (readonly [BlockKey, number])[]): Promise<void> {
    const { copies } = this.#parts;
    const rows = names.map(([key, writeId]) => copies.find(key, writeId)).filter((row) => row !== NO_ROW);
    for (const row of rows) copies.table.hold(row);
    await this.#moveAll(rows);
  }

  /** Takes over a hold on each row, and gives how many went. */
  async #moveAll(rows: readonly Row[]): Promise<number> {
    const { table } = this.#parts.copies;
    const countBefore = this.movedCount;
    let next = 0;
    try {
      while (next < rows.length) {
        const batch: Row[] = [];
        for (let bytes = 0; next < rows.length && bytes < MAX_BATCH_BYTES && batch.length < MAX_BATCH_COPIES; next++) {
          batch.push(rows[next]);
          bytes += table.sizeOf(rows[next]);
        }
        await this.#moveBatch(batch);
      }
    } finally {
      for (const row of rows.slice(next)) table.release(row);
    }
    return this.movedCount - countBefore;
  }

  async #moveBatch(rows: readonly Row[]): Promise<void> {
    const { table } = this.#parts.copies;
    const names = rows.map((row) => [table.keyOf(row), table.writeIdOf(row)] as const);
    for (const row of rows) table.release(row);
    const absent = await this.#offer(names);
    const outcomes = await Promise.allSettled(absent.map(([key, writeId]) => this.#upload(key, writeId)));
    const uploads = outcomes.map((outcome) => (outcome.status === 'fulfilled' ? outcome.value : undefined));
    try {
      await this.#offer(absent.flatMap(([key, id], i): Move[] => (uploads[i] ? [[key, id, uploads[i].place]] : [])));
    } finally {
      for (const uploaded of uploads) uploaded?.release();
    }
    // A damaged copy stays, for its readers and `verify` to find.
    for (const outcome of outcomes) {
      if (outcome.status === 'rejected' && !hasCode(outcome.reason, 'ERR_BLOCK_CORRUPT')) throw outcome.reason;
    }
  }

  /** Gives up the copies that the master calls moved, and gives those that the bucket lacks. */
  async #offer(moves: readonly Move[]): Promise<Move[]> {
    const { copies, master } = this.#parts;
    if (moves.length === 0) return [];
    const verdicts = await (await master).move(moves);
    const moved = moves.filter(([key], index) => verdicts[index] === 'moved' && !copies.locks.isLocked(key));
    await Promise.all(moved.map(([key, writeId]) => copies.giveUp(key, writeId)));
    this.movedCount += moved.length;
    await yieldIfBusy();
    return moves.filter((_, index) => verdicts[index] === 'absent');
  }

  /** `undefined` if the copy has gone meanwhile. */
  async #upload(key: BlockKey, writeId: number): Promise<Uploaded | undefined> {
    const { copies, startUpload } = this.#parts;
    const { table, tiers, memory } = copies;
    const row = copies.find(key, writeId);
    if (row === NO_ROW) return undefined;
    const sizeBytes = table.sizeOf(row);
    const entry = memory.entryOf(row);
    const upload = startUpload();
    const write = (bytes: Uint8Array) => upload.write(bytes);
    table.hold(row);
    try {
      if (isLiveEntry(entry) && !tiers.isBelowMemory(row)) await memory.drain(entry, sizeBytes, write);
      else if (sizeBytes > MAX_PACKED_BYTES)
        await pump({ sizeBytes, read: (at, to) => tiers.read(row, at, to) }, write);
      else {
        const bytes = transitBuffers.borrow(sizeBytes);
        await tiers.read(row, 0, bytes);
        return await upload.finishWith(bytes).finally(() => transitBuffers.giveBack(bytes));
      }
      return await upload.finish();
    } finally {
      upload.abort();
      table.release(row);
    }
  }
}
