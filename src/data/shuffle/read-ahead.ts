// Fetches the segments of a partition ahead of their reader, from many holders at once.
//
// The bytes in flight are the slots of one page. Each free slot goes to the segment that holds the fewest, among the
// first that are unfinished. Nothing depends on getting one: a segment with no slot reads straight from its block. So a
// refused page only costs time, and a page that another task needs is simply given up.
//
// The page has an account of its own, closed only once no read into it is under way. A task's pages go when it ends.
import { ignore } from '../../core/async.ts';
import type { Page, PageAccount, Pages } from '../../core/pages.ts';
import { KIB, MIB } from '../../core/units.ts';

/** Spark's `reducer.maxSizeInFlight`. */
const MAX_BYTES_IN_FLIGHT = 48 * MIB;
const MAX_POOL_FRACTION = 1 / 16;
const MAX_SLOTS = 128;
const MIN_SLOT_BYTES = 16 * KIB;
const MAX_SLOT_BYTES = MIB;
/** One to read from, and one that is being filled. */
const SLOTS_PER_SEGMENT = 2;

/** A segment, as far as sharing out slots goes. */
export interface Fetcher {
  readonly slotCount: number;
  readonly wantsSlot: boolean;
  /** Starts filling the slot, which it gives back with `free`. The promise never rejects. */
  fetchInto(slot: Buffer): Promise<unknown>;
  /** Stops using its slots. */
  dropSlots(): void;
}

export class ReadAhead {
  readonly #pages: Pages;
  readonly #account: PageAccount;
  /** Those that are unfinished, in the order that they will be read. */
  readonly #fetchers = new Set<Fetcher>();
  readonly #fetches = new Set<Promise<unknown>>();
  #freeSlots: Buffer[] = [];
  #slotCount = 0;
  #isClosed = false;

  constructor(pages: Pages) {
    this.#pages = pages;
    this.#account = pages.openAccount(() => this.close());
  }

  /** `largestBytes` is the length of the longest segment. */
  async start(fetchers: readonly Fetcher[], largestBytes: number): Promise<void> {
    for (const fetcher of fetchers) this.#fetchers.add(fetcher);
    const limitBytes = Math.min(MAX_BYTES_IN_FLIGHT, this.#pages.maxOffHeapBytes * MAX_POOL_FRACTION);
    const wantedSlots = Math.min(SLOTS_PER_SEGMENT * fetchers.length, MAX_SLOTS);
    const shareBytes = Math.max(2 ** Math.floor(Math.log2(limitBytes / wantedSlots)), MIN_SLOT_BYTES);
    const slotBytes = Math.min(shareBytes, MAX_SLOT_BYTES, largestBytes);
    let page: Page | undefined;
    for (let count = Math.min(wantedSlots, Math.floor(limitBytes / slotBytes)); count > 0 && !page; count >>= 1) {
      page = await this.#account.acquire(count * slotBytes, 'growth');
    }
    if (page === undefined || this.#isClosed) return;
    for (let start = 0; start < page.bytes.length; start += slotBytes) {
      this.#slotCount = this.#freeSlots.push(page.bytes.subarray(start, start + slotBytes));
    }
    this.#shareOut();
  }

  /** No read into the slot may be under way. */
  free(slot: Buffer): void {
    if (this.#isClosed) return;
    this.#freeSlots.push(slot);
    this.#shareOut();
  }

  finish(fetcher: Fetcher): void {
    this.#fetchers.delete(fetcher);
    this.#shareOut();
  }

  close(): void {
    this.#isClosed = true;
    this.#freeSlots = [];
    for (const fetcher of this.#fetchers) fetcher.dropSlots();
    if (this.#fetches.size === 0) this.#account.close();
    else Promise.all(this.#fetches).then(() => this.#account.close(), ignore);
  }

  #shareOut(): void {
    while (this.#freeSlots.length > 0) {
      const fetcher = this.#neediest();
      if (fetcher === undefined) return;
      const fetch = fetcher.fetchInto(this.#freeSlots.pop() as Buffer).finally(() => this.#fetches.delete(fetch));
      this.#fetches.add(fetch);
    }
  }

  #neediest(): Fetcher | undefined {
    let neediest: Fetcher | undefined;
    let seen = 0;
    for (const fetcher of this.#fetchers) {
      if (seen++ === this.#slotCount) break;
      if (fetcher.wantsSlot && fetcher.slotCount < (neediest?.slotCount ?? Infinity)) neediest = fetcher;
    }
    return neediest;
  }
}
