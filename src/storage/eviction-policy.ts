// Chooses which blocks give up their memory. Spark uses LRU, in which one scan pushes out everything that is in use.
//
// A block is in one of three queues:
//
//   trial    New blocks. One that is read here moves on to `main`; one that is not is evicted from here, so a scan
//            disturbs nothing else (as in S3-FIFO: Yang et al., SOSP 2023).
//   main     Blocks that have proved useful. Reads buy a block further rounds of this queue, as in CLOCK.
//   parked   Blocks that could not be taken when their turn came, or were chosen and have not left yet. They are out
//            of the way here, and one is asked about again for each victim.
//
// Evicted blocks are remembered for a while. One that returns goes straight to `main` if it was last used later than
// the block it would push out (as in LIRS: Jiang and Zhang, SIGMETRICS 2002). In a loop too long for memory that is
// never so, and part of the loop stays cached where LRU would keep none of it.
//
// A read only updates a number in the block. All moving is left until a victim is wanted.
import type { BlockInfo } from './block-info.ts';
import { EvictionHistory } from './eviction-history.ts';

// The parts of `evictionState`, which stays a small integer.
const LINKED = 0b1;
const TRIAL = 0;
const MAIN = 0b10;
/** Set beside the mark of the queue that the block will go back to. */
const PARKED = 0b100;
const PLACE = MAIN | PARKED;
const ONE_READ = 0b1000;
/** Reads not yet spent on a round of `main`, up to three. */
const READS = 0b11000;
/** Set for good by a read that finds READS full. */
const POPULAR = 0b100000;
/** The rest is the time of the last use, on a clock that ticks for each block added and wraps around. */
const TICK = 0b1000000;
const TIME = 2 ** 30 - TICK;

/** The part of the cached bytes that `main` may hold. The rest gives new blocks time to be read again. */
const MAIN_SHARE = 0.875;
/** Popular blocks are spared until they have gone unread for a whole period of this length. */
const LATELY_MS = 5 * 60_000;
/** How many parked blocks may refuse again before a call gives up. The next call goes on from there. */
const MAX_REPEATED_REFUSALS = 1024;

class Queue {
  oldest: BlockInfo | undefined = undefined;
  newest: BlockInfo | undefined = undefined;
  bytes = 0;
  length = 0;

  /** Links `block` between two neighbours, of which a missing one is an end of the queue. */
  insert(block: BlockInfo, weight: number, older: BlockInfo | undefined, newer: BlockInfo | undefined): void {
    this.#join(older, block);
    this.#join(block, newer);
    this.bytes += weight;
    this.length++;
  }

  delete(block: BlockInfo, weight: number): void {
    this.#join(block.older, block.newer);
    block.older = undefined;
    block.newer = undefined;
    this.bytes -= weight;
    this.length--;
  }

  #join(older: BlockInfo | undefined, newer: BlockInfo | undefined): void {
    if (older === undefined) this.oldest = newer;
    else older.newer = newer;
    if (newer === undefined) this.newest = older;
    else newer.older = older;
  }
}

/** Orders the blocks of one memory pool for eviction. */
export class EvictionPolicy {
  readonly #weightOf: (block: BlockInfo) => number;
  readonly #trial = new Queue();
  readonly #main = new Queue();
  readonly #parked = new Queue();
  readonly #history = new EvictionHistory();
  /** Until memory first runs short nobody competes for `main`, and new blocks fill it up to here. */
  #uncontestedBytes: number;
  #now = 0;
  /** Ticks in this period, and in this and the last one together. */
  #periodTicks = 0;
  #latelyTicks = 0;
  #periodEndsAtMs = 0;

  /** A block's weight must not change while it is linked. */
  constructor(capacityBytes: number, weightOf: (block: BlockInfo) => number) {
    this.#uncontestedBytes = capacityBytes * MAIN_SHARE;
    this.#weightOf = weightOf;
  }

  /** Links a block that has come into memory. */
  add(block: BlockInfo): void {
    block.evictionState = this.#tick() | LINKED;
    const isAdmitted = this.#main.bytes + this.#weightOf(block) <= this.#uncontestedBytes || this.#returnsInTime(block);
    this.#append(block, isAdmitted ? MAIN : TRIAL);
  }

  /** Notes a read. */
  touch(block: BlockInfo): void {
    const flags = block.evictionState & ~TIME;
    block.evictionState = this.#now | ((flags & READS) === READS ? flags | POPULAR : flags + ONE_READ);
  }

  /** Unlinks a block, if it is linked. */
  remove(block: BlockInfo): void {
    if ((block.evictionState & LINKED) === 0) return;
    this.#detach(block);
    block.evictionState &= ~LINKED;
  }

  /** Gives a linked block the standing of the version that it replaced, whether or not that is still linked. */
  inherit(block: BlockInfo, replaced: BlockInfo): void {
    block.evictionState |= replaced.evictionState & (READS | POPULAR);
    if ((replaced.evictionState & ~block.evictionState & MAIN) !== 0) this.#move(block, MAIN);
  }

  /** Unlinks a block that gave up its memory, and remembers it in case it comes back. */
  evicted(block: BlockInfo): void {
    if ((block.evictionState & LINKED) === 0) return;
    const cachedBlocks = this.#trial.length + this.#main.length + this.#parked.length;
    this.#history.remember(block.key, block.evictionState, cachedBlocks);
    this.remove(block);
  }

  /**
   * Blocks that weigh at least `neededBytes` together, or `undefined` if `mayEvict` allows too few. They stay linked
   * until the caller reports them `evicted`. With `spareHot`, blocks that were read often and lately are not chosen.
   */
  selectVictims(
    neededBytes: number,
    mayEvict: (block: BlockInfo) => boolean,
    spareHot: boolean,
  ): BlockInfo[] | undefined {
    if (neededBytes > this.#trial.bytes + this.#main.bytes + this.#parked.bytes) return undefined;
    this.#uncontestedBytes = 0;
    if (spareHot) this.#advancePeriod();
    const mayTake = spareHot ? (block: BlockInfo) => !this.#spares(block) && mayEvict(block) : mayEvict;
    const victims: BlockInfo[] = [];
    let foundBytes = 0;
    while (foundBytes < neededBytes) {
      const victim = this.#nextVictim(mayTake);
      if (victim === undefined) break;
      // Out of its queue for now, so that it is not found twice.
      this.#detach(victim);
      foundBytes += this.#weightOf(victim);
      victims.push(victim);
    }
    if (foundBytes < neededBytes) {
      for (const victim of victims.reverse()) this.#prepend(victim);
      return undefined;
    }
    for (const victim of victims) this.#append(victim, (victim.evictionState & PLACE) | PARKED);
    return victims;
  }

  #nextVictim(mayTake: (block: BlockInfo) => boolean): BlockInfo | undefined {
    let victim = this.#unpark(mayTake, 1);
    while (victim === undefined) {
      const block = this.#nextInLine();
      if (block === undefined) {
        victim = this.#unpark(mayTake, MAX_REPEATED_REFUSALS);
        if (this.#trial.length + this.#main.length === 0) break;
      } else if (mayTake(block)) victim = block;
      else this.#move(block, (block.evictionState & PLACE) | PARKED);
    }
    return victim;
  }

  /** The block that is least worth keeping. Those that it passes on the way are promoted or go round again. */
  #nextInLine(): BlockInfo | undefined {
    const mainLimitBytes = (this.#trial.bytes + this.#main.bytes) * MAIN_SHARE;
    for (let block = this.#trial.oldest; block !== undefined; block = this.#trial.oldest) {
      if (this.#main.bytes > mainLimitBytes) break;
      const fitsInMain = this.#main.bytes + this.#weightOf(block) <= mainLimitBytes;
      if ((block.evictionState & READS) === 0 && !fitsInMain) return block;
      // Reads close together say little about the long run, so they buy the promotion and no more.
      block.evictionState &= ~READS;
      this.#move(block, MAIN);
    }
    return this.#coldestInMain();
  }

  #coldestInMain(): BlockInfo | undefined {
    let block = this.#main.oldest;
    for (; block !== undefined && (block.evictionState & READS) !== 0; block = this.#main.oldest) {
      block.evictionState -= ONE_READ;
      this.#move(block, MAIN);
    }
    return block;
  }

  /** The first parked block that may now be taken. Those with reads to their name go back to their queues instead. */
  #unpark(mayTake: (block: BlockInfo) => boolean, maxRefusals: number): BlockInfo | undefined {
    for (let left = Math.min(maxRefusals, this.#parked.length); left > 0 && this.#parked.length > 0; ) {
      const block = this.#parked.oldest as BlockInfo;
      if (!mayTake(block)) {
        this.#move(block, block.evictionState & PLACE);
        left--;
      } else if ((block.evictionState & READS) === 0) return block;
      else this.#move(block, block.evictionState & MAIN);
    }
    return undefined;
  }

  /** A hot block gets back the reads that it spent on coming up for eviction, or the next requester would take it. */
  #spares(block: BlockInfo): boolean {
    if (!this.#isHot(block)) return false;
    block.evictionState |= READS;
    return true;
  }

  /** Whether the block was evicted, yet last used later than the block that `main` would give up for it. */
  #returnsInTime(block: BlockInfo): boolean {
    const past = this.#history.take(block.key);
    if (past === 0) return false;
    const rival = this.#coldestInMain();
    return rival === undefined || this.#age(past) < this.#age(rival.evictionState);
  }

  #tick(): number {
    this.#periodTicks++;
    this.#latelyTicks++;
    this.#now = (this.#now + TICK) & TIME;
    return this.#now;
  }

  #advancePeriod(): void {
    const nowMs = performance.now();
    if (nowMs < this.#periodEndsAtMs) return;
    this.#latelyTicks = this.#periodTicks;
    this.#tick();
    this.#periodTicks = 0;
    this.#periodEndsAtMs = nowMs + LATELY_MS;
  }

  #isHot({ evictionState }: BlockInfo): boolean {
    return (evictionState & POPULAR) !== 0 && this.#age(evictionState) <= this.#latelyTicks * TICK;
  }

  #age(state: number): number {
    return (this.#now - (state & TIME)) & TIME;
  }

  #queueOf(state: number): Queue {
    if ((state & PARKED) !== 0) return this.#parked;
    return (state & MAIN) !== 0 ? this.#main : this.#trial;
  }

  #detach(block: BlockInfo): void {
    this.#queueOf(block.evictionState).delete(block, this.#weightOf(block));
  }

  #move(block: BlockInfo, place: number): void {
    this.#detach(block);
    this.#append(block, place);
  }

  #append(block: BlockInfo, place: number): void {
    block.evictionState = (block.evictionState & ~PLACE) | place;
    const queue = this.#queueOf(place);
    queue.insert(block, this.#weightOf(block), queue.newest, undefined);
  }

  #prepend(block: BlockInfo): void {
    block.evictionState &= ~PARKED;
    const queue = this.#queueOf(block.evictionState);
    queue.insert(block, this.#weightOf(block), undefined, queue.oldest);
  }
}
