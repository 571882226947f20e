// The runs behind every operator. A run is rows in the set's order: a page of memory, a temporary file, or a segment of
// a map's output. Runs are kept in the order that they came, stored ones before pages, and are read as one by merging.
//
// A spill merges what is left of the pages into one stored run. It may come at any `await`, while runs are added or
// read, so pages are touched only in synchronous steps, each of which first waits for any spill. A spill waits only for
// the disk, and nothing here waits for memory, so operators cannot deadlock.
import { yieldIfBusy } from '../../core/async/async.ts';
import type { Page } from '../../core/pages.ts';
import { KIB } from '../../core/units.ts';
import { MemoryConsumer } from '../../memory/memory-consumer.ts';
import type { Operation } from '../operation.ts';
import { CHUNK_BYTES } from '../rows/row-codec.ts';
import { RowBuffer, RowCursor } from '../rows/rows.ts';
import { Allowance } from './allowance.ts';
import type { RowOrder } from './row-order.ts';
import { type StoredRun, writeRun } from './stored-run.ts';

/** The most stored runs that are read at once. */
export const MAX_MERGE_RUNS = 256;
/** The part of the heap pool that the readers of stored runs may take. */
const MERGE_FRACTION = 2 / 5;
const MIN_MERGE_BYTES = 256 * KIB;
const MIN_WINDOW_BYTES = 8 * KIB;
const MAX_WINDOW_BYTES = 512 * KIB;

/** Rows in order, from any number of runs. It is filled, and then read once. */
export class RunSet<Order extends RowOrder = RowOrder> extends MemoryConsumer {
  readonly order: Order;
  /** While this is set, it is given each spill in place of a file, and those rows leave the set. Reading unsets it. */
  divertSpill: ((chunks: AsyncIterable<RowBuffer>) => Promise<void>) | undefined;
  readonly #operation: Operation;
  readonly #allowance: Allowance;
  readonly #close: () => void;
  /** The stored runs that have yet to be opened. */
  #stored: StoredRun[] = [];
  #readers: RunReader[] = [];
  #pages: { readonly cursor: RowCursor; readonly page: Page | undefined }[] = [];
  #spilling: Promise<void> | undefined;

  constructor(operation: Operation, order: Order) {
    super(operation);
    this.order = order;
    this.#operation = operation;
    this.#allowance = new Allowance(operation, MIN_MERGE_BYTES, MERGE_FRACTION);
    this.#close = operation.defer(() => this.close());
  }

  /** Adds the rows as a run. If there is no page for them, they are spilled along with the others. */
  async add(rows: RowBuffer): Promise<void> {
    const page = await this.tryAcquirePage(rows.sizeBytes);
    this.addInMemory(rows, page);
    if (page !== undefined) return;
    while (this.#spilling !== undefined) await this.#spilling;
    await this.#spillPages();
    this.throwIfUnusable();
  }

  /** Without a page, the run is outside the budget, which only a small one should be. */
  addInMemory(rows: RowBuffer, page?: Page): void {
    this.throwIfUnusable();
    const cursor = new RowCursor(page?.bytes ?? Buffer.allocUnsafe(rows.sizeBytes));
    this.order.arrange(rows, cursor);
    this.#pages.push({ cursor, page });
  }

  /** Adds a run that is in order already. It must come before any rows. */
  addStored(run: StoredRun): void {
    this.#stored.push(run);
  }

  /** Runs `step` on the cursors of the unfinished runs, none of which is at its end. */
  async withCursors<T>(step: (cursors: readonly RowCursor[]) => T): Promise<T> {
    this.divertSpill = undefined;
    while (!this.#isReady()) await this.#getReady();
    return step(unfinished(this.#readers, this.#pages));
  }

  /** Appends the next rows to `out` until it holds `limitBytes`. False if they ran out first. */
  async read(out: RowBuffer, limitBytes: number): Promise<boolean> {
    const step = (cursors: readonly RowCursor[]) => {
      if (cursors.length > 0) this.order.merge(cursors, out, limitBytes);
      return cursors.length > 0;
    };
    while (out.sizeBytes < limitBytes) if (!(await this.withCursors(step))) return false;
    return true;
  }

  /** All the rows, in chunks that are each good until the next is asked for. The set is then freed. */
  async *chunks(): AsyncGenerator<RowBuffer> {
    yield* chunksFrom((out) => this.read(out, CHUNK_BYTES));
    this.free();
  }

  async spill(): Promise<void> {
    if (this.offHeapBytes > 0) await (this.#spilling ?? this.#spillPages());
  }

  /** Frees its memory and its files, as the end of the operation otherwise does. */
  free(): void {
    for (const reader of this.#readers) reader.run.release();
    for (const run of this.#stored) run.release();
    this.#allowance.release();
    this.#close();
  }

  protected override throwIfUnusable(): void {
    this.#operation.signal.throwIfAborted();
    super.throwIfUnusable();
  }

  #isReady(): boolean {
    if (this.#spilling !== undefined) return false;
    this.throwIfUnusable();
    return this.#stored.length === 0 && !this.#readers.some(({ cursor }) => cursor.isAtEnd);
  }

  /** Takes one step towards `isReady`. */
  async #getReady(): Promise<void> {
    if (this.#spilling !== undefined) await this.#spilling;
    else if (this.#stored.length > 0) await this.#openStored();
    else this.#readers = await refill(this.#readers);
  }

  #spillPages(): Promise<void> {
    this.#spilling = this.#writePages()
      .catch((error) => this.#operation.stop(error))
      .finally(() => {
        this.#spilling = undefined;
      });
    return this.#spilling;
  }

  async #writePages(): Promise<void> {
    const pages = this.#pages.splice(0);
    let cursors = unfinished(pages);
    const chunks = chunksFrom((out) => {
      this.throwIfUnusable();
      while (cursors.length > 0 && out.sizeBytes < CHUNK_BYTES) {
        this.order.merge(cursors, out, CHUNK_BYTES);
        cursors = unfinished(pages);
      }
      return cursors.length > 0;
    });
    if (cursors.length > 0) {
      if (this.divertSpill !== undefined) await this.divertSpill(chunks);
      else this.#stored.push(await writeRun(this.#operation, chunks));
    }
    for (const { page } of pages) page?.release();
  }

  /** If reading all the stored runs at once would take too much memory, some are first merged into others. */
  async #openStored(): Promise<void> {
    const runs = this.#stored.splice(0);
    const wantedBytes = (run: StoredRun) => readerBytes(run, MAX_WINDOW_BYTES);
    await this.#allowance.raise(runs.slice(0, MAX_MERGE_RUNS).reduce((sum, run) => sum + wantedBytes(run), 0));
    const memoryBytes = this.#allowance.sizeBytes;
    // Only neighbours are merged, so that equal keys stay in order, and no more of them than it takes.
    for (let start = 0; ; start++) {
      const surplus = runs.length - countReadable(runs, 0, memoryBytes);
      if (surplus === 0) break;
      if (start >= runs.length - 1) start = 0;
      const count = Math.min(countReadable(runs, start, memoryBytes), surplus + 1);
      const part = new RunSet(this.#operation, this.order);
      part.#readers = openAll(runs.slice(start, start + count), memoryBytes);
      runs.splice(start, count, await writeRun(this.#operation, part.chunks()));
    }
    this.#readers.push(...openAll(runs, memoryBytes));
  }
}

/** Has `fill` fill one buffer again and again, until it says that no rows are left. */
export async function* chunksFrom(fill: (out: RowBuffer) => boolean | Promise<boolean>): AsyncGenerator<RowBuffer> {
  const out = RowBuffer.acquire();
  for (let hasMore = true; hasMore; await yieldIfBusy()) {
    hasMore = await fill(out.clear());
    if (out.count > 0) yield out;
  }
  out.recycle();
}

interface RunReader {
  readonly run: StoredRun;
  readonly frames: AsyncGenerator<Buffer>;
  readonly cursor: RowCursor;
}

const NO_ROWS = Buffer.alloc(0);

/** The cursors that are not at their end. Arrays that are all made alike spare V8 from compiling the merge again. */
function unfinished(...lists: (readonly { readonly cursor: RowCursor }[])[]): RowCursor[] {
  const cursors: RowCursor[] = [];
  for (const runs of lists) for (const { cursor } of runs) if (!cursor.isAtEnd) cursors.push(cursor);
  return cursors;
}

/** A reader holds a window, the start of a frame that the window before it cut, and the window after it. */
function readerBytes(run: StoredRun, windowBytes: number): number {
  return 3 * windowBytes + run.maxFrameBytes;
}

/** How many runs from `start` on can be read at once. Two always can, or a merge could not finish. */
function countReadable(runs: readonly StoredRun[], start: number, memoryBytes: number): number {
  const maxCount = Math.min(runs.length - start, MAX_MERGE_RUNS);
  for (let count = 0, neededBytes = 0; count < maxCount; count++) {
    neededBytes += readerBytes(runs[start + count], MIN_WINDOW_BYTES);
    if (count >= 2 && neededBytes > memoryBytes) return count;
  }
  return maxCount;
}

/** Windows are a power of two, so that reads fall on the disk's own chunks. */
function openAll(runs: readonly StoredRun[], memoryBytes: number): RunReader[] {
  const neededBytes = (windowBytes: number) => runs.reduce((sum, run) => sum + readerBytes(run, windowBytes), 0);
  let windowBytes = MAX_WINDOW_BYTES;
  while (windowBytes > MIN_WINDOW_BYTES && neededBytes(windowBytes) > memoryBytes) windowBytes /= 2;
  return runs.map((run) => ({ run, frames: run.read(windowBytes), cursor: new RowCursor(NO_ROWS) }));
}

/** Moves each reader that needs it to its next frame, and gives those that are unfinished. */
async function refill(readers: readonly RunReader[]): Promise<RunReader[]> {
  for (const { run, frames, cursor } of readers) {
    if (!cursor.isAtEnd) continue;
    const { done, value } = await frames.next();
    if (done) run.release();
    else cursor.reset(value);
  }
  return readers.filter(({ cursor }) => !cursor.isAtEnd);
}
