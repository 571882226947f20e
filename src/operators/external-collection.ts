// The spill-and-merge behind every operator: a buffer in memory, and sorted runs on disk of what did not fit.
//
// It is first filled and then drained. While filling, a spill writes the buffer as a sorted run and starts a new one.
// While draining from memory, a spill writes what is left, and the drain goes on from that run.
//
// Three rules keep it safe and free of deadlock:
// 1. One thing at a time works on the buffer: a step of the operator, or a spill that someone else has asked for. A step
//    waits for such a spill, which itself waits only for the disk. But a request to spill never waits for a step, since
//    the step may be waiting for the asker. It is noted, and met when the step ends.
// 2. It can go on with its first small page alone, because a batch goes in by pieces, and a spill needs no more memory.
// 3. Its pages can be released at any `await`, so it checks that they are still held before it touches them again.
import { KeyList, WORD_BYTES } from '../codec/key.ts';
import { breathe } from '../core/async.ts';
import type { Page } from '../core/pages.ts';
import { GIB, KIB } from '../core/units.ts';
import { MemoryConsumer } from '../memory/memory-consumer.ts';
import type { Entries } from './entries.ts';
import type { EntryBuffer } from './entry-buffer.ts';
import { KeyTable, TABLE_BYTES_PER_KEY } from './key-table.ts';
import type { Operation } from './operation.ts';
import { type MergeLimits, mergeRuns, type Run, SPILL_MERGE, writeRun } from './runs.ts';
import type { Steps } from './steps.ts';

/** The first page is this part of the off-heap pool, within the bounds below. */
const FIRST_PAGE_FRACTION = 1 / 128;
const MIN_FIRST_PAGE_BYTES = 4 * KIB;
const MAX_FIRST_PAGE_BYTES = 64 * KIB;
/** Offsets within a table have 31 bits. */
const MAX_PAGE_BYTES = 2 * GIB - WORD_BYTES;
/** Values or read buffers up to this size, which is less than a batch, are kept even if the heap pool refuses them. */
const MIN_HEAP_BYTES = 128 * KIB;
/** A table counts as full once it has no room for this part more of what it holds. */
const HEADROOM_FRACTION = 1 / 16;

/** How a collection gives its entries back. Equal keys always come together, in the order that they were added. */
export interface DrainOptions {
  readonly isSorted: boolean;
  readonly withKeys: boolean;
  readonly merge?: MergeLimits;
}

/** Any number of entries, within the memory budget. It is freed when its operation closes. */
export class ExternalCollection<V, B extends EntryBuffer<V> = EntryBuffer<V>> extends MemoryConsumer {
  /** While this is set, it is given each spill in place of a file, and those entries are never drained. */
  divertSpill: ((sorted: Iterable<Entries<V>>) => Promise<void>) | undefined;
  readonly #operation: Operation;
  readonly #createBuffer: () => B;
  readonly #runs: Run<V>[] = [];
  readonly #firstPage: Promise<Page>;
  #grownPage: Page | undefined;
  #buffer: B | undefined;
  /** The capacity to try at the next growth, which saves each run from doubling its way up again. */
  #capacityHint = 0;
  /** The heap that the last run had, which the next asks for at once. */
  #heapHintBytes = 0;
  #isStepping = false;
  #isSpillWanted = false;
  #spilling: Promise<void> | undefined;

  private constructor(operation: Operation, createBuffer: () => B) {
    super(operation);
    this.#operation = operation;
    this.#createBuffer = createBuffer;
    operation.defer(() => this.close());
    const shareBytes = Math.floor(operation.context.pages.maxOffHeapBytes * FIRST_PAGE_FRACTION);
    this.#firstPage = this.acquireMinimum(Math.min(Math.max(shareBytes, MIN_FIRST_PAGE_BYTES), MAX_FIRST_PAGE_BYTES));
  }

  /** Reserves the minimum, which is the only memory that it may wait for or fail to get. */
  static async open<V, B extends EntryBuffer<V>>(
    operation: Operation,
    createBuffer: () => B & EntryBuffer<V>,
  ): Promise<ExternalCollection<V, B>> {
    const collection = new ExternalCollection<V, B>(operation, createBuffer);
    await collection.#firstPage;
    return collection;
  }

  /** Whether any entry has left memory, or is leaving it. */
  get hasSpilled(): boolean {
    return this.#runs.length > 0 || this.#spilling !== undefined;
  }

  /** Adds the entries from `start` on. Calls must not overlap. */
  add(entries: Entries<V>, start = 0): Promise<void> {
    return this.#step(async () => {
      for (let from = start; from < entries.values.length; ) {
        const buffer = await this.#makeRoom(entries.keys, from);
        this.throwIfUnusable();
        const to = buffer.table.fit(entries.keys, from);
        buffer.insert(entries, from, to);
        from = to;
        await this.#run(buffer.tidy());
        if (!(await this.#chargeHeap(buffer.heapBytes))) await this.#writeBuffer();
      }
    });
  }

  async addAll(source: AsyncIterable<Entries<V>>): Promise<void> {
    for await (const entries of source) await this.add(entries);
  }

  /** Adds entries that are sorted already, and elsewhere. It must come before any `add`. */
  addRun(run: Run<V>): void {
    this.#runs.push(run);
  }

  /** The result of `work` on the buffer, or `undefined` if the buffer no longer has every entry. */
  inMemory<T>(work: (buffer: B) => Steps<T>): Promise<T | undefined> {
    return this.#step(async () => (this.hasSpilled ? undefined : this.#run(work(await this.#openBuffer()))));
  }

  /** Gives every entry back, once. */
  async *drain({ isSorted, withKeys, merge = SPILL_MERGE }: DrainOptions): AsyncGenerator<Entries<V>> {
    const keys = KeyList.allocate();
    for (;;) {
      const entries = await this.inMemory(function* (buffer) {
        yield* buffer.arrange(isSorted);
        return buffer.isDrained ? undefined : buffer.take(keys, withKeys);
      });
      if (entries === undefined) break;
      yield entries;
    }
    await this.#step(() => this.#writeBuffer());
    (await this.#firstPage).release();
    if (this.#runs.length > 0)
      yield* mergeRuns(this.#operation, this.#runs, merge.maxRuns, () => this.#reserveForMerge(merge));
    this.close();
  }

  async spill(): Promise<void> {
    const holdsMoreThanMinimum = this.#buffer !== undefined && (this.#grownPage !== undefined || this.heapBytes > 0);
    if (!holdsMoreThanMinimum) return;
    if (this.#isStepping) {
      this.#isSpillWanted = true;
      return;
    }
    this.#spilling = this.#writeBuffer().catch((error) => this.#operation.stop(error));
    await this.#spilling;
    this.#spilling = undefined;
  }

  override close(): void {
    this.#buffer = undefined;
    super.close();
  }

  protected override throwIfUnusable(): void {
    this.#operation.signal.throwIfAborted();
    super.throwIfUnusable();
  }

  async #step<T>(work: () => Promise<T>): Promise<T> {
    while (this.#spilling !== undefined) await this.#spilling;
    this.throwIfUnusable();
    this.#isStepping = true;
    const result = await work();
    if (this.#isSpillWanted) await this.#writeBuffer();
    this.#isStepping = false;
    return result;
  }

  async #run<T>(steps: Steps<T>): Promise<T> {
    for (;;) {
      this.throwIfUnusable();
      const step = steps.next();
      if (step.done) return step.value;
      await breathe();
    }
  }

  async #openBuffer(): Promise<B> {
    if (this.#buffer !== undefined) return this.#buffer;
    const { maxOffHeapBytes, maxHeapBytes } = this.#operation.context.pages;
    const page = await this.#firstPage;
    const buffer = this.#createBuffer();
    buffer.maxValueBytes = maxOffHeapBytes + maxHeapBytes;
    await this.#moveTable(buffer, page, powerOfTwoFrom(page.bytes.length / TABLE_BYTES_PER_KEY / 4));
    this.#buffer = buffer;
    return buffer;
  }

  /** A buffer with room for at least the key at `from`. */
  async #makeRoom(keys: KeyList, from: number): Promise<B> {
    const buffer = await this.#openBuffer();
    this.throwIfUnusable();
    const held = buffer.table.keys;
    const to = Math.min(keys.count, from + 1 + Math.floor(held.count * HEADROOM_FRACTION));
    if (buffer.table.fit(keys, from) >= to) return buffer;

    const count = held.count + to - from;
    const meanKeyBytes = (held.sizeBytes + keys.offsets[to] - keys.offsets[from]) / count;
    const pageBytes = (capacity: number) =>
      KeyTable.pageBytes(capacity, Math.ceil(capacity * meanKeyBytes * (1 + HEADROOM_FRACTION)));
    const minCapacity = powerOfTwoFrom(count === 1 ? 1 : 1.5 * count);
    for (let capacity = Math.max(minCapacity, this.#capacityHint); capacity >= minCapacity; capacity /= 2) {
      if (pageBytes(capacity) > MAX_PAGE_BYTES) continue;
      // One long key has nothing to spill, so it must have its page.
      const isEssential = held.count === 0 && capacity === 1;
      const page = await (isEssential ? this.acquirePage(pageBytes(1)) : this.tryAcquirePage(pageBytes(capacity)));
      if (page === undefined) continue;
      await this.#moveTable(buffer, page, capacity);
      this.#grownPage?.release();
      this.#grownPage = page;
      this.#capacityHint = 0;
      return buffer;
    }
    await this.#writeBuffer();
    // What was refused beside the old page may be granted in its place.
    this.#capacityHint = minCapacity;
    return this.#makeRoom(keys, from);
  }

  async #moveTable(buffer: B, page: Page, capacity: number): Promise<void> {
    this.throwIfUnusable();
    const table = new KeyTable(page.bytes, capacity, buffer.isHashed);
    await this.#run(table.adopt(buffer.table));
    buffer.table = table;
  }

  /** Whether the values may stay. It reserves ahead, since each request may be a call to another thread. */
  async #chargeHeap(neededBytes: number): Promise<boolean> {
    if (neededBytes <= this.heapBytes) return true;
    const hintBytes = this.#heapHintBytes;
    this.#heapHintBytes = 0;
    if (hintBytes >= neededBytes && (await this.tryReserveHeap(hintBytes))) return true;
    const shortBytes = Math.ceil(neededBytes * (1 + HEADROOM_FRACTION)) - this.heapBytes;
    return (await this.tryReserveHeap(shortBytes)) || neededBytes <= MIN_HEAP_BYTES;
  }

  /** Writes the entries that have not been taken, if any, and goes back to the minimum. */
  async #writeBuffer(): Promise<void> {
    const buffer = this.#buffer;
    if (buffer !== undefined) {
      await this.#run(buffer.arrange(true));
      if (!buffer.isDrained) await this.#save(this.#takeAll(buffer));
      this.#capacityHint = powerOfTwoFrom(buffer.table.keys.count);
    }
    this.#buffer = undefined;
    this.#grownPage?.release();
    this.#grownPage = undefined;
    this.#heapHintBytes = this.heapBytes;
    this.releaseHeap();
    this.#isSpillWanted = false;
  }

  async #save(sorted: Iterable<Entries<V>>): Promise<void> {
    if (this.divertSpill !== undefined) await this.divertSpill(sorted);
    else this.#runs.push(await writeRun(this.#operation, sorted));
  }

  *#takeAll(buffer: B): Generator<Entries<V>> {
    const keys = KeyList.allocate();
    while (!buffer.isDrained) {
      this.throwIfUnusable();
      yield buffer.take(keys, true);
    }
  }

  /** Adds what it can to the merge's reservation, and returns how much memory the merge may use. */
  async #reserveForMerge({ maxRuns, heapFraction }: MergeLimits): Promise<number> {
    const readerBytes = this.#runs.reduce((most, run) => Math.max(most, run.readerBytes), 0);
    const wantedBytes = readerBytes * Math.min(this.#runs.length, maxRuns);
    let sizeBytes = Math.min(wantedBytes, Math.floor(this.#operation.context.pages.maxHeapBytes * heapFraction));
    while (sizeBytes > this.heapBytes && !(await this.tryReserveHeap(sizeBytes - this.heapBytes))) {
      sizeBytes = sizeBytes > MIN_HEAP_BYTES ? Math.floor(sizeBytes / 2) : 0;
    }
    return Math.max(this.heapBytes, MIN_HEAP_BYTES);
  }
}

/** The least power of two that is at least `count`. */
function powerOfTwoFrom(count: number): number {
  return 2 ** Math.ceil(Math.log2(Math.max(count, 1)));
}
