import type { MaybePromise } from '../../core/async/async.ts';
import type { Background } from '../../core/async/background.ts';
import { groupOf, kindOf } from '../../core/block-id.ts';
import type { Counters } from '../../core/counters.ts';
import { TransientMap } from '../../core/transient-map.ts';
import { KIB } from '../../core/units.ts';
import type { Requester } from '../../memory/memory-manager.ts';
import type { MemoryPool } from '../../memory/memory-pool.ts';
import type { Clock } from '../../platform/clock.ts';
import type { Row } from '../table/layout.ts';
import { MAX_INLINE_BYTES } from '../tiers/disk/disk-store.ts';
import { isLiveEntry, type MemoryEntry } from '../tiers/memory-store.ts';
import type { Tiers } from '../tiers/tiers.ts';
import { encodingOf, isEvictable, levelOf } from '../version.ts';
import { releaseFile, stageOnDisk } from '../write/staging.ts';
import { MAX_VICTIMS } from './policy.ts';

/** A write in progress that can move from memory to disk. */
export interface Overflowable {
  offeredBytes(pool: MemoryPool): number;
  overflow(): Promise<void>;
}

interface Surroundings {
  readonly counters: Counters;
  readonly clock: Clock;
  readonly background: Background;
}

/** Small victims are spilled this many bytes at a time, in one write, unless the pool is tiny. */
const SPILL_BATCH_BYTES = 256 * KIB;
const SPILL_BATCH_FRACTION = 1 / 64;
/** Of the writes in progress, this share goes to disk together. One at a time, the search for it would be quadratic. */
const OVERFLOW_FRACTION = 1 / 32;

/**
 * Frees memory for the MemoryManager. A victim that is on disk already just gives up its memory; one whose level has no
 * disk is dropped; any other is spilled first, and is readable from memory until that is done. A version that is no
 * longer a copy but still has readers is spilled to a temporary file for them.
 */
export class Evictions {
  readonly unrollers = new Set<Overflowable>();
  readonly #tiers: Tiers;
  readonly #counters: Counters;
  readonly #clock: Clock;
  readonly #report: (error: unknown) => undefined;
  readonly #drop: (row: Row) => void;
  /** Each resolves to whether the victim's memory is no longer in the way. None rejects. */
  readonly #inProgress = new TransientMap<Row, Promise<boolean>>();
  /** The batch of small victims that is being spilled. Other small requests wait for it, rather than start their own. */
  #batch: Promise<boolean> | undefined;
  /** The unrollers that are on their way to disk. Whoever else is short of memory waits for the same ones. */
  #overflow: Promise<boolean> | undefined;

  /** `drop` ends a copy that is in no other tier. */
  constructor(tiers: Tiers, { counters, clock, background }: Surroundings, drop: (row: Row) => void) {
    this.#tiers = tiers;
    this.#counters = counters;
    this.#clock = clock;
    this.#drop = drop;
    // A full disk is the ordinary state of a cache, and whoever needed the room is told if there is none.
    this.#report = background.reporter('move a block out of memory', 'ERR_STORE_FULL');
  }

  /** Settles when the block is not being evicted. */
  ended(row: Row): MaybePromise<unknown> {
    return this.#inProgress.get(row);
  }

  evict(pool: MemoryPool, neededBytes: number, requester: Requester): MaybePromise<boolean> {
    const batchBytes = Math.min(SPILL_BATCH_BYTES, pool.maxBytes * SPILL_BATCH_FRACTION);
    const isSmall = neededBytes < batchBytes / 4 && requester.use === 'storage';
    if (isSmall && this.#batch !== undefined) return this.#batch;
    const victims = this.#select(pool, neededBytes, requester, true);
    if (victims === undefined) return this.#awaitOthers(pool, neededBytes);
    if (!isSmall || !this.#needsWrite(victims[0]))
      return this.#evictOrTurnToOthers(victims, pool, neededBytes, requester);

    const batch = this.#select(pool, batchBytes, requester, true) ?? victims;
    const outcome = Promise.resolve(this.#evictOrTurnToOthers(batch, pool, neededBytes, requester));
    this.#batch = outcome.finally(() => {
      this.#batch = undefined;
    });
    return this.#batch;
  }

  #evictOrTurnToOthers(victims: readonly Row[], pool: MemoryPool, neededBytes: number, requester: Requester) {
    const outcome = this.#evictAll(victims);
    if (outcome === true) return true;
    return outcome.then((hasFreed) => {
      if (hasFreed) return true;
      // The disk takes nothing, so only victims that need no write are any use.
      const others = this.#select(pool, neededBytes, requester, false);
      return others !== undefined && this.#evictAll(others);
    });
  }

  #select(pool: MemoryPool, neededBytes: number, { group, spareHot }: Requester, mayWrite: boolean) {
    const { memory } = this.#tiers;
    const mayEvict = (row: Row) =>
      !memory.isPinned(row) &&
      !this.#inProgress.has(row) &&
      (group === 0 || !this.#staysWith(row, group)) &&
      (mayWrite || !this.#needsWrite(row));
    return memory.policyOf(pool).selectVictims(neededBytes, mayEvict, spareHot);
  }

  /** A broadcast's pieces give way to their own kind, or one that fills half of memory could never be put together. */
  #staysWith(row: Row, group: number): boolean {
    const key = this.#tiers.table.keyOf(row);
    return groupOf(key) === group && kindOf(key) !== 'broadcast';
  }

  #needsWrite(row: Row): boolean {
    const { table } = this.#tiers;
    return (levelOf(table.traitsOf(row)).useDisk || table.holdsOf(row) > 0) && !this.#tiers.isBelowMemory(row);
  }

  /** With no victims at hand, memory may still come from evictions and writes that are under way. */
  #awaitOthers(pool: MemoryPool, neededBytes: number): MaybePromise<boolean> {
    if (this.#inProgress.size > 0) return Promise.all(this.#inProgress.values()).then((freed) => freed.includes(true));
    const { cachedBytes, storageBytes, freeBytes } = pool;
    if (storageBytes === cachedBytes) return false;
    this.#overflow ??= this.#overflowLargest(pool, neededBytes - cachedBytes);
    return (
      this.#overflow ?? this.#clock.nextTurn().then(() => pool.cachedBytes > cachedBytes || pool.freeBytes > freeBytes)
    );
  }

  /** Moves the largest writes in progress to disk, unless all of them together hold too little. */
  #overflowLargest(pool: MemoryPool, neededBytes: number): Promise<boolean> | undefined {
    const offers = [...this.unrollers].map((unroller) => ({ unroller, bytes: unroller.offeredBytes(pool) }));
    if (offers.reduce((sum, { bytes }) => sum + bytes, 0) < Math.max(1, neededBytes)) return undefined;
    const largest = offers
      .filter(({ bytes }) => bytes > 0)
      .sort((a, b) => b.bytes - a.bytes)
      .slice(0, Math.ceil(offers.length * OVERFLOW_FRACTION));
    // An unroller that fails reports that to its own writer, so failures are ignored here.
    return Promise.allSettled(largest.map(({ unroller }) => unroller.overflow())).then(() => {
      this.#overflow = undefined;
      return true;
    });
  }

  #evictAll(victims: readonly Row[]): true | Promise<boolean> {
    const pending: Promise<boolean>[] = [];
    for (const victim of victims) {
      // Dropping one partition takes its whole dataset along, which may include a later victim.
      if (!this.#tiers.memory.has(victim)) continue;
      this.#counters.evictions++;
      if (this.#needsWrite(victim)) pending.push(this.#startSpill(victim));
      else this.#evictAtOnce(victim);
    }
    if (pending.length === 0) return victims.length < MAX_VICTIMS || this.#clock.nextTurn().then(() => true);
    return Promise.all(pending).then((freed) => pending.length < victims.length || freed.includes(true));
  }

  #evictAtOnce(victim: Row): void {
    const tiers = this.#tiers;
    tiers.table.hold(victim);
    // Detaching first lets the policy remember the block.
    tiers.memory.detach(victim, 'evicted');
    if (tiers.isBelowMemory(victim)) tiers.noteMoved(victim);
    else this.#drop(victim);
    tiers.table.release(victim);
  }

  #startSpill(victim: Row): Promise<boolean> {
    const { table } = this.#tiers;
    const end = (isOutOfTheWay: boolean) => {
      this.#inProgress.delete(victim);
      table.release(victim);
      return isOutOfTheWay;
    };
    table.hold(victim);
    // A failed write leaves the block in memory, and whoever wanted the room is refused.
    const outcome = this.#spill(victim).then(
      () => end(true),
      (error) => end(this.#report(error) ?? false),
    );
    this.#inProgress.set(victim, outcome);
    return outcome;
  }

  async #spill(victim: Row): Promise<void> {
    const tiers = this.#tiers;
    const { table, memory } = tiers;
    const traits = table.traitsOf(victim);
    if (levelOf(traits).useDisk && table.isCopy(victim)) {
      await this.#save(victim).catch((error) => {
        if (!isEvictable(traits)) throw error;
        this.#report(error);
      });
    }
    if (!tiers.isBelowMemory(victim)) {
      if (table.isCopy(victim)) this.#drop(victim);
      if (table.holdsOf(victim) > 1) await this.#keepForReaders(victim);
    }
    if (memory.isPinned(victim)) return;
    memory.detach(victim, 'evicted');
    tiers.noteMoved(victim);
  }

  /** Only a store without a `dir` spills, and its records are never recovered, so this needs no lock on the key. */
  async #save(victim: Row): Promise<void> {
    const { table, disk, memory } = this.#tiers;
    const entry = memory.entryOf(victim) as MemoryEntry;
    const sizeBytes = table.sizeOf(victim);
    if (typeof entry === 'number' && sizeBytes <= MAX_INLINE_BYTES) {
      // Pinned, so that the arena does not move the bytes while they wait for the write.
      memory.arena.pin(entry);
      await disk.save(victim, memory.arena.view(entry, 0, sizeBytes)).finally(() => memory.arena.unpin(entry));
    } else {
      const staging = stageOnDisk(disk, encodingOf(table.traitsOf(victim)));
      try {
        await memory.drain(entry, sizeBytes, (bytes) => staging.write(bytes, typeof entry === 'number'));
        const content = await staging.finish();
        // Live objects get their true size only now.
        table.setSize(victim, staging.sizeBytes);
        await disk.save(victim, content).finally(() => releaseFile(content));
      } finally {
        staging.abort();
      }
    }
    this.#counters.countSpill(table.sizeOf(victim));
  }

  /** Readers of live objects have taken them already, so only bytes need a place. */
  async #keepForReaders(victim: Row): Promise<void> {
    const { table, memory, disk, overflow } = this.#tiers;
    const entry = memory.entryOf(victim);
    if (entry === undefined || isLiveEntry(entry)) return;
    const run = disk.createRun();
    try {
      await memory.drain(entry, table.sizeOf(victim), (bytes) => run.write(bytes));
      overflow.keep(victim, await run.finish());
      this.#counters.countSpill(table.sizeOf(victim));
    } finally {
      run.abort();
    }
  }
}
