import { abortable } from '../../core/async/async.ts';
import type { Feed } from '../../core/records/feed.ts';
import { KIB, MIB } from '../../core/units.ts';
import type { Operation } from '../operation.ts';
import type { RowCodec } from '../rows/row-codec.ts';
import { RowBuffer, type RowBytes, type Rows, sizeOf } from '../rows/rows.ts';
import { Allowance } from './allowance.ts';
import { hashRows } from './bucket-order.ts';
import type { RowOrder } from './row-order.ts';
import { RunSet } from './run-set.ts';

/** An operator whose rows fit in this takes nothing from the budget. */
const MIN_STAGING_BYTES = 32 * KIB;
/** Rows are put in order this many at a time: in the processor's cache, and within a few milliseconds. */
const MAX_STAGING_BYTES = 2 * MIB;
const STAGING_GROWTH = 8;
const STAGING_HEAP_FRACTION = 1 / 4;
/** Staged rows become a page, and several pages should fit before a spill. */
const STAGING_POOL_FRACTION = 1 / 16;

/** How records become rows. */
export interface Encoding<T> {
  /** Appends the record's row, or nothing. */
  write(out: RowBuffer, record: T): void;
  /** Appends the rows that it has held back. */
  finish?(out: RowBuffer): void;
  /** Gives the rows from `start` on their hashes, if they need any. */
  hash?(rows: RowBuffer, start: number): void;
}

/** The rows of an operator that groups records by key. */
export function byHash<T, V>(codec: RowCodec<V>, key: (record: T) => unknown, value: (record: T) => V): Encoding<T> {
  return { write: (out, record) => codec.write(out, key(record), value(record)), hash: hashRows };
}

/** Replaces a collection's rows with fewer that give the same result, so that its size follows that of the result. */
export interface Compaction<Order extends RowOrder> {
  /** It is told of new rows, those from `start` on, while they are still in the processor's cache. */
  note?(rows: RowBuffer, start: number): void;
  isDue(collection: Collection<Order>): boolean;
  /** Takes the collection's rows, and gives those to keep. */
  compact(collection: Collection<Order>): AsyncIterable<RowBuffer>;
}

/** Any number of rows, within the memory budget. They are staged as they come, and then added to a set as a run. */
export class Collection<Order extends RowOrder = RowOrder> {
  readonly operation: Operation;
  readonly order: Order;
  readonly #allowance: Allowance;
  #compaction: Compaction<Order> | undefined;
  #staged = RowBuffer.acquire();
  #limitBytes = MIN_STAGING_BYTES;
  #runs: RunSet<Order> | undefined;
  #runRows = 0;
  #runBytes = 0;

  constructor(operation: Operation, order: Order, compaction?: Compaction<Order>) {
    this.operation = operation;
    this.order = order;
    this.#compaction = compaction;
    this.#allowance = new Allowance(operation, MIN_STAGING_BYTES, STAGING_HEAP_FRACTION);
  }

  get count(): number {
    return this.#runRows + this.#staged.count;
  }

  get sizeBytes(): number {
    return this.#runBytes + this.#staged.sizeBytes;
  }

  get isAllStaged(): boolean {
    return this.#runs === undefined;
  }

  /** Made when first needed. */
  get runs(): RunSet<Order> {
    this.#runs ??= new RunSet(this.operation, this.order);
    return this.#runs;
  }

  /** Encodes each record before its source moves on, and keeps no reference to it. */
  async addRecords<T>(feed: Feed<T>, encoding: Encoding<T>): Promise<void> {
    const add = (record: T) => {
      encoding.write(this.#staged, record);
      return this.#staged.sizeBytes >= this.#limitBytes;
    };
    let hashedBytes = this.#staged.sizeBytes;
    const takeNewRows = async () => {
      encoding.hash?.(this.#staged, hashedBytes);
      this.#compaction?.note?.(this.#staged, hashedBytes);
      if (this.#staged.sizeBytes >= this.#limitBytes) await this.#makeRoom();
      hashedBytes = this.#staged.sizeBytes;
    };
    for await (const _ of this.operation.drive(feed, add)) await takeNewRows();
    if (encoding.finish === undefined) return;
    encoding.finish(this.#staged);
    await takeNewRows();
  }

  async addRows(rows: RowBytes, start: number, end: number): Promise<void> {
    for (let from = start; from < end; ) {
      const stagedBytes = this.#staged.sizeBytes;
      from = this.#stage(rows, from, end);
      this.#compaction?.note?.(this.#staged, stagedBytes);
      if (this.#staged.sizeBytes >= this.#limitBytes) await this.#makeRoom();
    }
  }

  async addAll(chunks: AsyncIterable<Rows>): Promise<void> {
    for await (const rows of chunks) await this.addRows(rows, 0, rows.sizeBytes);
  }

  /** Empties it, and gives its rows as they came, while `isAllStaged`. The caller may recycle them. */
  takeStaged(): RowBuffer {
    const staged = this.#staged;
    this.#staged = RowBuffer.acquire();
    return staged;
  }

  /** Empties it, and gives its rows in order. */
  async takeRuns(): Promise<RunSet<Order>> {
    const { runs } = this;
    if (this.#staged.sizeBytes > MIN_STAGING_BYTES) await runs.add(this.#staged);
    else if (this.#staged.count > 0) runs.addInMemory(this.#staged);
    this.#staged.clear();
    this.#runs = undefined;
    this.#runRows = 0;
    this.#runBytes = 0;
    return runs;
  }

  /** `takeRuns`, for the last time. */
  async finish(): Promise<RunSet<Order>> {
    const runs = await this.takeRuns();
    this.#staged.recycle();
    this.#staged = new RowBuffer();
    this.#allowance.release();
    return runs;
  }

  /** Replaces its rows with those that the compaction keeps. */
  async #compact(compaction: Compaction<Order>): Promise<void> {
    this.#compaction = undefined;
    await this.addAll(compaction.compact(this));
    this.#compaction = compaction;
  }

  /** Stages rows until there is no room, and gives the first that is left. */
  #stage(rows: RowBytes, start: number, end: number): number {
    const { view } = rows;
    const stop = Math.min(end, start + this.#limitBytes - this.#staged.sizeBytes);
    let row = start;
    let count = 0;
    for (; row < stop; row += sizeOf(view, row)) count++;
    this.#staged.append(rows, start, row, count);
    return row;
  }

  async #makeRoom(): Promise<void> {
    await abortable(this.operation.chain.turnToGrow(), this.operation.signal);
    const poolShareBytes = Math.floor(this.operation.context.pages.maxOffHeapBytes * STAGING_POOL_FRACTION);
    await this.#allowance.raise(Math.min(this.#limitBytes * STAGING_GROWTH, MAX_STAGING_BYTES, poolShareBytes));
    this.#limitBytes = this.#allowance.sizeBytes;
    const staged = this.#staged;
    if (staged.sizeBytes < this.#limitBytes) return;
    if (this.#compaction?.isDue(this)) return this.#compact(this.#compaction);
    await this.runs.add(staged);
    this.#runRows += staged.count;
    this.#runBytes += staged.sizeBytes;
    staged.clear();
  }
}
