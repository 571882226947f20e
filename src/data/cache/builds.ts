// Reads a block, or builds it under the master's claim, which only one caller in the cluster holds at a time.

import { abortable, adopt, andThen, ignore, type MaybePromise, withOwnSignal } from '../../core/async/async.ts';
import type { Background } from '../../core/async/background.ts';
import { type BlockKey, showKey } from '../../core/block-id.ts';
import type { BlockReader, ClaimRequest, Hold, ReadMode, WritePolicy } from '../../core/blocks.ts';
import { BlockyardError, hasCode, show } from '../../core/errors.ts';
import { parseTags } from '../../core/labels.ts';
import { TransientMap } from '../../core/transient-map.ts';
import type { Clock } from '../../platform/clock.ts';
import type { DataContext } from '../context.ts';
import { BuildGate, type Leave } from './build-gate.ts';
import { withBuildSignal } from './build-signals.ts';
import { type BuildEntry, entryOf } from './entry.ts';
import { type Arrival, Flight, LOOK_AGAIN } from './flight.ts';
import { apartFromBuilds, askingBuild, runBuild } from './running-build.ts';

/** Makes a block's content, or gives `undefined` for none. */
export type Build<T> = (signal: AbortSignal, entry: BuildEntry) => T | PromiseLike<T>;

/** One call of `getOrCompute` or `openOrCompute`. */
export interface Order<T> {
  readonly context: DataContext;
  readonly key: BlockKey;
  readonly build: Build<unknown>;
  readonly policy: WritePolicy;
  readonly product: Product<T>;
}

/** A build whose function has given something. Its policy has the claim, and a signal of its own. */
export interface Built {
  readonly context: DataContext;
  readonly key: BlockKey;
  readonly content: unknown;
  readonly entry: BuildEntry;
  readonly policy: WritePolicy & { readonly signal: AbortSignal };
}

export interface Delivery<T> {
  readonly result: T;
  /** Set if the store did not take the content. The reader is the caller's to release. */
  readonly openUnstored?: () => BlockReader;
}

/** What differs between `getOrCompute` and `openOrCompute`. */
export interface Product<T> {
  readonly mode: ReadMode;
  /** Takes the reader over, and gives the call's result. */
  take(context: DataContext, key: BlockKey, reader: BlockReader): MaybePromise<T>;
  store(built: Built): MaybePromise<Delivery<T>>;
  /** Frees a result that nobody will get. */
  discardResult(result: T): void;
  /** The same for what a build gives after it has been aborted. */
  discardContent(content: unknown): void;
}

/** There is nothing to read, apart from a write that cannot be read. */
class Miss {
  readonly unreadableWriteId: number | undefined;

  constructor(unreadableWriteId?: number) {
    this.unreadableWriteId = unreadableWriteId;
  }
}

const MISS = new Miss();

/** The builds of one store and its tasks. */
export class Builds {
  readonly #flights = new TransientMap<BlockKey, Flight>();
  /** The stale blocks whose refresh is queued or under way. */
  readonly #refreshing = new Set<BlockKey>();
  readonly #gate: BuildGate;
  readonly #background: Background;
  readonly #storeContext: () => DataContext;

  constructor(clock: Clock, background: Background, storeContext: () => DataContext) {
    this.#gate = new BuildGate(clock);
    this.#background = background;
    this.#storeContext = storeContext;
  }

  obtain<T>(order: Order<T>): MaybePromise<T | undefined> {
    return this.#obtain(order, this.#flights.get(order.key)?.arrive());
  }

  #obtain<T>(order: Order<T>, arrival: Arrival | undefined): MaybePromise<T | undefined> {
    return andThen(this.#lookUp(order), (found) =>
      found instanceof Miss ? this.#admit(order, arrival, found) : found,
    );
  }

  /** Not async: a suspended function would be most of the heap that a call takes while it waits at the gate. */
  #admit<T>(order: Order<T>, arrival: Arrival | undefined, miss: Miss): Promise<T | undefined> {
    // A nested build skips the gate: its parent holds a place there, and is waiting for it.
    const isNested = askingBuild(order.context.clusterId) !== undefined;
    if (isNested || this.#flights.has(order.key)) return this.#buildOrFollow(order, arrival, miss, ignore);
    const leave = this.#gate.tryEnter();
    if (leave !== undefined) return this.#buildOrFollow(order, arrival, miss, leave);
    return this.#waitAtGate(order).then((leave) => this.#buildOrFollow(order, arrival, miss, leave));
  }

  #waitAtGate(order: Order<unknown>): Promise<Leave> {
    return waiting(order, (signal) => this.#gate.wait(signal));
  }

  async #buildOrFollow<T>(order: Order<T>, arrival: Arrival | undefined, miss: Miss, leave: Leave) {
    const { context, key, product } = order;
    const request = { key, unreadableWriteId: miss.unreadableWriteId, asker: askingBuild(context.clusterId) };
    const flight = this.#flights.get(key);
    if (flight === undefined) {
      try {
        const result = await this.#lead(order, request, false);
        if (result !== LOOK_AGAIN) return result;
      } finally {
        leave();
      }
    } else {
      leave();
      const share = await waiting(order, (signal) => flight.wait(request, arrival, signal));
      if (share !== LOOK_AGAIN) return share && product.take(context, key, share);
    }
    return this.#obtain(order, arrival);
  }

  #lookUp<T>(order: Order<T>): MaybePromise<T | Miss> {
    const { context, key, policy, product } = order;
    let opened: MaybePromise<BlockReader | undefined>;
    try {
      opened = context.blocks.open(key, policy.signal, product.mode);
    } catch (error) {
      opened = Promise.reject(error);
    }
    return opened === undefined ? MISS : this.#read(order, opened);
  }

  async #read<T>(order: Order<T>, opened: MaybePromise<BlockReader | undefined>): Promise<T | Miss> {
    const { context, key, policy, product } = order;
    let writeId: number | undefined;
    try {
      const reader = await opened;
      if (reader === undefined) return MISS;
      writeId = reader.writeId;
      if (reader.status?.stale && !this.#refreshing.has(key)) void apartFromBuilds(() => this.#refresh(order));
      return await abortable(product.take(context, key, reader), policy.signal);
    } catch (error) {
      if (!hasCode(error, 'ERR_BLOCK_CORRUPT', 'ERR_BLOCK_LOST', 'ERR_FETCH_FAILED')) throw error;
      return new Miss(writeId ?? (await context.blocks.directory.status(key, policy.signal))?.writeId);
    }
  }

  /** A refresh belongs to the store, and so outlasts the call and the task that set it off. */
  async #refresh<T>({ key, build, policy, product }: Order<T>): Promise<void> {
    const context = this.#storeContext();
    const order = { context, key, build, policy: { ...policy, signal: undefined }, product };
    let leave: Leave | undefined;
    this.#refreshing.add(key);
    try {
      leave = this.#gate.tryEnter() ?? (await this.#waitAtGate(order));
      if (this.#flights.has(key)) return;
      const result = await this.#lead(order, { key }, true);
      if (result !== LOOK_AGAIN && result !== undefined) product.discardResult(result);
    } catch (cause) {
      if (context.closed.aborted) return;
      const message = `Could not refresh the stale block ${showKey(key)}. ${(cause as Error)?.message ?? show(cause)}`;
      this.#background.report(new BlockyardError('ERR_REFRESH_FAILED', message, { cause }), 'refresh');
    } finally {
      this.#refreshing.delete(key);
      leave?.();
    }
  }

  #lead<T>(order: Order<T>, request: ClaimRequest, isRefresh: boolean): Promise<T | undefined | typeof LOOK_AGAIN> {
    const { context, key, policy } = order;
    return withBuildSignal(context.closed, policy.signal, async (signal) => {
      const flight = new Flight(context.blocks.directory, isRefresh);
      this.#flights.set(key, flight);
      let claim: Hold | undefined;
      try {
        claim = await context.blocks.directory.claim(request, signal);
        if (claim === undefined) return LOOK_AGAIN;
        const entry = entryOf(policy);
        const name = { key, id: claim.id };
        flight.noteBuilding(name, entry);
        const claimed = { ...policy, claimId: claim.id, signal };
        const delivery = await runBuild(context.clusterId, name, () => buildAndStore(order, entry, claimed));
        this.#close(key, flight);
        if (flight.hasWaiters) await shareUnstored(flight, delivery, entry);
        return delivery?.result;
      } catch (error) {
        // Only a build's own failure is shared. If this caller aborted or got no claim, a waiter takes over.
        if (claim !== undefined && !signal.aborted) flight.fail(error);
        throw error;
      } finally {
        this.#close(key, flight);
        claim?.release();
        flight.sendBack();
      }
    });
  }

  #close(key: BlockKey, flight: Flight): void {
    if (this.#flights.get(key) === flight) this.#flights.delete(key);
    flight.stopWatching();
  }
}

/** Waits until the store or task ends, or the caller's signal aborts. Most calls have no signal, and need no new one. */
function waiting<T>({ context, policy }: Order<unknown>, wait: (signal: AbortSignal) => Promise<T>): Promise<T> {
  if (policy.signal !== undefined) return withOwnSignal([context.closed, policy.signal], wait);
  context.closed.throwIfAborted();
  return wait(context.closed);
}

async function buildAndStore<T>(order: Order<T>, entry: BuildEntry, policy: Built['policy']) {
  const { context, key, build, product } = order;
  const { signal } = policy;
  signal.throwIfAborted();
  const content = await abortable(adopt(build(signal, entry)), signal, product.discardContent);
  return content === undefined ? undefined : product.store({ context, key, content, entry, policy });
}

async function shareUnstored(flight: Flight, delivery: Delivery<unknown> | undefined, entry: BuildEntry) {
  if (delivery !== undefined && delivery.openUnstored === undefined) return;
  const tags = parseTags(entry.tags) ?? [];
  const reader = delivery?.openUnstored?.();
  await flight.share(reader, tags).finally(() => reader?.release());
}
