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
// A read only updates a number in the block's row, which any thread can do. All moving is left until a victim is wanted.
import type { Clock } from '../../platform/clock.ts';
import type { BlockTable } from '../table/block-table.ts';
import type { ColumnSource, IntColumn } from '../table/columns.ts';
import { NO_ROW, type Row } from '../table/layout.ts';
import { type RowLinks, RowList } from '../table/row-list.ts';
import { afterRead, POPULAR, READS, TICK, TIME } from '../table/usage.ts';
import { EvictionHistory } from './history.ts';

// A row's place.
const LINKED = 0b1;
const TRIAL = 0;
const MAIN = 0b10;
/** Set beside the mark of the queue that the block will go back to. */
const PARKED = 0b100;
const QUEUE = MAIN | PARKED;

/** The part of the cached bytes that `main` may hold. The rest gives new blocks time to be read again. */
const MAIN_SHARE = 0.875;
/** Popular blocks are spared until they have gone unread for a whole period of this length. */
const LATELY_MS = 5 * 60_000;
/** How many parked blocks may refuse again before a call gives up. The next call goes on from there. */
const MAX_REPEATED_REFUSALS = 1024;
/** How many blocks one call may send round `main` again. If every block has been read, that would be millions. */
const MAX_REPRIEVES = 32 * 1024;
/** Room for one large request may cost millions of tiny blocks. They go in rounds, which bounds the heap and the pause. */
export const MAX_VICTIMS = 2048;

class WeighedList extends RowList {
  bytes = 0;
}

/** A row is in one pool at a time, so the policies of all pools can share these. */
export interface PolicyColumns extends RowLinks {
  readonly places: IntColumn;
}

export function policyColumnsOf(table: ColumnSource): PolicyColumns {
  return { older: table.addIntColumn(), newer: table.addIntColumn(), places: table.addIntColumn() };
}

export interface PolicyOptions {
  readonly table: BlockTable;
  readonly columns: PolicyColumns;
  readonly clock: Clock;
  readonly capacityBytes: number;
  /** Whether other threads read the pool's blocks, and so need its time. */
  readonly isShared: boolean;
  /** A block's weight must not change while it is linked. */
  weightOf(row: Row): number;
}

/** Orders the blocks of one memory pool for eviction. */
export class EvictionPolicy {
  readonly #table: BlockTable;
  readonly #places: IntColumn;
  readonly #clock: Clock;
  readonly #isShared: boolean;
  readonly #weightOf: (row: Row) => number;
  readonly #trial: WeighedList;
  readonly #main: WeighedList;
  readonly #parked: WeighedList;
  readonly #history = new EvictionHistory();
  /** Until memory first runs short nobody competes for `main`, and new blocks fill it up to here. */
  #uncontestedBytes: number;
  #reprievesLeft = 0;
  #now = 0;
  /** Ticks in this period, and in this and the last one together. */
  #periodTicks = 0;
  #latelyTicks = 0;
  #periodEndsAtMs = 0;

  constructor({ table, columns, clock, capacityBytes, isShared, weightOf }: PolicyOptions) {
    this.#table = table;
    this.#places = columns.places;
    this.#clock = clock;
    this.#isShared = isShared;
    this.#weightOf = weightOf;
    this.#trial = new WeighedList(columns);
    this.#main = new WeighedList(columns);
    this.#parked = new WeighedList(columns);
    this.#uncontestedBytes = capacityBytes * MAIN_SHARE;
  }

  get historyBytes(): number {
    return this.#history.sizeBytes;
  }

  /** Links a block that has come into memory. */
  add(row: Row): void {
    this.#table.setUsage(row, this.#tick());
    const isAdmitted = this.#main.bytes + this.#weightOf(row) <= this.#uncontestedBytes || this.#returnsInTime(row);
    this.#append(row, isAdmitted ? MAIN : TRIAL);
  }

  /** Notes a read. */
  touch(row: Row): void {
    this.#table.setUsage(row, afterRead(this.#table.usageOf(row), this.#now));
  }

  /** Unlinks a block, if it is linked. */
  remove(row: Row): void {
    const place = this.#places.get(row);
    if ((place & LINKED) === 0) return;
    this.#detach(row);
    this.#places.set(row, place & ~LINKED);
  }

  /** Clears what is known of a block that is not linked, since its row may go to another. */
  forget(row: Row): void {
    this.#places.set(row, 0);
  }

  /** Gives a linked block the standing of the version that it replaces, whether or not that is still linked. */
  inherit(row: Row, replaced: Row): void {
    const table = this.#table;
    table.setUsage(row, table.usageOf(row) | (table.usageOf(replaced) & (READS | POPULAR)));
    if ((this.#places.get(replaced) & ~this.#places.get(row) & MAIN) !== 0) this.#move(row, MAIN);
  }

  /** Unlinks a block that gave up its memory, and remembers it in case it comes back. */
  evicted(row: Row): void {
    if ((this.#places.get(row) & LINKED) === 0) return;
    const cachedBlocks = this.#trial.length + this.#main.length + this.#parked.length;
    // The history needs only the time of the last use. Zero there means no entry, so the low bit is set.
    this.#history.remember(this.#table.hashOf(row), this.#table.usageOf(row) | 1, cachedBlocks);
    this.remove(row);
  }

  /**
   * Blocks that weigh at least `neededBytes` together, or `undefined` if `mayEvict` allows too few. They stay linked
   * until the caller reports them `evicted`. With `spareHot`, blocks that were read often and lately are not chosen.
   * It stops short at `MAX_VICTIMS`.
   */
  selectVictims(neededBytes: number, mayEvict: (row: Row) => boolean, spareHot: boolean): Row[] | undefined {
    if (neededBytes > this.#trial.bytes + this.#main.bytes + this.#parked.bytes) return undefined;
    this.#uncontestedBytes = 0;
    this.#reprievesLeft = MAX_REPRIEVES;
    if (spareHot) this.#advancePeriod();
    const mayTake = spareHot ? (row: Row) => !this.#spares(row) && mayEvict(row) : mayEvict;
    const victims: Row[] = [];
    let foundBytes = 0;
    while (foundBytes < neededBytes && victims.length < MAX_VICTIMS) {
      const victim = this.#nextVictim(mayTake);
      if (victim === NO_ROW) break;
      // Out of its queue for now, so that it is not found twice.
      this.#detach(victim);
      foundBytes += this.#weightOf(victim);
      victims.push(victim);
    }
    if (foundBytes < neededBytes && victims.length < MAX_VICTIMS) {
      for (const victim of victims.reverse()) this.#prepend(victim);
      return undefined;
    }
    for (const victim of victims) this.#append(victim, this.#places.get(victim) | PARKED);
    return victims;
  }

  #nextVictim(mayTake: (row: Row) => boolean): Row {
    let victim = this.#unpark(mayTake, 1);
    while (victim === NO_ROW) {
      const row = this.#nextInLine();
      if (row === NO_ROW) {
        victim = this.#unpark(mayTake, MAX_REPEATED_REFUSALS);
        if (this.#trial.length + this.#main.length === 0) break;
      } else if (mayTake(row)) victim = row;
      else this.#move(row, this.#places.get(row) | PARKED);
    }
    return victim;
  }

  /** The block that is least worth keeping. Those that it passes on the way are promoted or go round again. */
  #nextInLine(): Row {
    const mainLimitBytes = (this.#trial.bytes + this.#main.bytes) * MAIN_SHARE;
    for (let row = this.#trial.oldest; row !== NO_ROW; row = this.#trial.oldest) {
      if (this.#main.bytes > mainLimitBytes) break;
      const fitsInMain = this.#main.bytes + this.#weightOf(row) <= mainLimitBytes;
      if (!this.#hasReads(row) && !fitsInMain) return row;
      // A burst of reads on trial says little about the long run, so the count starts again in `main`.
      this.#table.setUsage(row, this.#table.usageOf(row) & ~READS);
      this.#move(row, MAIN);
    }
    return this.#coldestInMain();
  }

  /** Threads may add reads as fast as this spends them, so it goes round no more often than three reads would last. */
  #coldestInMain(): Row {
    let steps = Math.min(READS * this.#main.length, this.#reprievesLeft);
    for (; steps > 0 && this.#hasReads(this.#main.oldest); steps--) {
      this.#reprievesLeft--;
      const row = this.#main.oldest;
      this.#table.setUsage(row, this.#table.usageOf(row) - 1);
      this.#move(row, MAIN);
    }
    return this.#main.oldest;
  }

  /** The first parked block that may now be taken. Those with reads to their name go back to their queues instead. */
  #unpark(mayTake: (row: Row) => boolean, maxRefusals: number): Row {
    for (let left = Math.min(maxRefusals, this.#parked.length); left > 0 && this.#parked.length > 0; ) {
      const row = this.#parked.oldest;
      if (!mayTake(row)) {
        this.#move(row, this.#places.get(row));
        left--;
      } else if (!this.#hasReads(row)) return row;
      else this.#move(row, this.#places.get(row) & MAIN);
    }
    return NO_ROW;
  }

  #hasReads(row: Row): boolean {
    return (this.#table.usageOf(row) & READS) !== 0;
  }

  /** A hot block gets back the reads that it spent on coming up for eviction, or the next requester would take it. */
  #spares(row: Row): boolean {
    const usage = this.#table.usageOf(row);
    const isHot = (usage & POPULAR) !== 0 && this.#age(usage) <= this.#latelyTicks * TICK;
    if (isHot) this.#table.setUsage(row, usage | READS);
    return isHot;
  }

  /** Whether the block was evicted, yet last used later than the block that `main` would give up for it. */
  #returnsInTime(row: Row): boolean {
    const past = this.#history.isEmpty ? 0 : this.#history.take(this.#table.hashOf(row));
    if (past === 0) return false;
    this.#reprievesLeft = MAX_REPRIEVES;
    const rival = this.#coldestInMain();
    return rival === NO_ROW || this.#age(past) < this.#age(this.#table.usageOf(rival));
  }

  #tick(): number {
    this.#periodTicks++;
    this.#latelyTicks++;
    this.#now = (this.#now + TICK) & TIME;
    if (this.#isShared) this.#table.setClock(this.#now);
    return this.#now;
  }

  #advancePeriod(): void {
    const nowMs = this.#clock.monotonic();
    if (nowMs < this.#periodEndsAtMs) return;
    this.#latelyTicks = this.#periodTicks;
    this.#tick();
    this.#periodTicks = 0;
    this.#periodEndsAtMs = nowMs + LATELY_MS;
  }

  #age(usage: number): number {
    return (this.#now - (usage & TIME)) & TIME;
  }

  #queueAt(place: number): WeighedList {
    if ((place & PARKED) !== 0) return this.#parked;
    return (place & MAIN) !== 0 ? this.#main : this.#trial;
  }

  #detach(row: Row): void {
    const queue = this.#queueAt(this.#places.get(row));
    queue.delete(row);
    queue.bytes -= this.#weightOf(row);
  }

  #move(row: Row, place: number): void {
    this.#detach(row);
    this.#append(row, place);
  }

  #append(row: Row, place: number): void {
    this.#enter(row, place).append(row);
  }

  #prepend(row: Row): void {
    this.#enter(row, this.#places.get(row) & MAIN).prepend(row);
  }

  #enter(row: Row, place: number): WeighedList {
    const queue = this.#queueAt(place);
    this.#places.set(row, (place & QUEUE) | LINKED);
    queue.bytes += this.#weightOf(row);
    return queue;
  }
}
