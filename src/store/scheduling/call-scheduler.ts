// Makes one store's calls on an id take effect in the order that they were made, and bounds how many are under way.
//
// Each id with a call that has not ended has a chain of *turns*: one write, or a run of reads, which may overlap. A call
// waits for its turn, and then, first come first served, for room in the *window* of its kind. Only calls that have
// started take up room, and they never wait for the scheduler, so it cannot deadlock. A call that is answered
// synchronously leaves no trace here.

import {
  abortable,
  type Deferred,
  deferred,
  ignore,
  type MaybePromise,
  onAbort,
  paced,
  pacedFailure,
  pauseIfDue,
} from '../../core/async/async.ts';
import { type BlockKey, matches } from '../../core/block-id.ts';
import type { BlockQuery } from '../../core/blocks.ts';
import { hasCode } from '../../core/errors.ts';
import { TransientMap, TransientSet } from '../../core/transient-map.ts';
import { SECOND_MS } from '../../core/units.ts';
import { type Clock, waitAtMost } from '../../platform/clock.ts';
import { refusalOfCalls } from './call-allowance.ts';
import { type Access, Turn, WaitingCall, type Work } from './waiting-call.ts';
import { Window } from './window.ts';

/** Enough to fill the batches of a disk or a socket. */
const MAX_WRITES = 1024;
const MAX_READS = 4096;
/** Closing gives up on the writes if none ends for this long, as when the master is away. */
const STALL_MS = SECOND_MS;
const NO_WORK: Work<void> = { start: ignore };

/** A `removeAll`. It has a turn on every id that it matches and that has other calls. */
interface Sweep {
  readonly query: BlockQuery;
  readonly turns: Turn[];
  readonly ended: Promise<void>;
}

export class CallScheduler {
  readonly #clock: Clock;
  readonly #lastTurns = new TransientMap<BlockKey, Turn>();
  readonly #reads = new Window(MAX_READS);
  readonly #writes = new Window(MAX_WRITES);
  readonly #sweeps = new Set<Sweep>();
  /** The latest removal of each tag, which ends after the earlier ones. */
  readonly #tagSweeps = new Map<string, Omit<Sweep, 'query'>>();
  /** The calls whose turn has not come. The others that wait are in the queues of the windows. */
  readonly #held = new TransientSet<WaitingCall>();
  #endedCalls = 0;
  #isDispatching = false;
  #onIdle = ignore;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Starts a call now if it may, and otherwise when its turn comes. */
  run<T>(key: BlockKey, access: Access, signal: AbortSignal | undefined, start: () => MaybePromise<T>) {
    return this.mayStart(key, access) ? this.track(key, access, start()) : this.enqueue(key, access, signal, { start });
  }

  /** If so, the caller starts the call itself, and gives its result to `track`. If not, it uses `enqueue`. */
  mayStart(key: BlockKey, access: Access): boolean {
    if (this.#lastTurns.size === 0 && this.#sweeps.size === 0) return true;
    const last = this.#lastTurnOf(key);
    return this.#windowOf(access).isOpen && (last === undefined || (last.hasBegun && last.admits(access)));
  }

  /** Holds up later calls on the id until `result` has settled. `sizeBytes` is the memory that it holds meanwhile. */
  track<T>(key: BlockKey, access: Access, result: MaybePromise<T>, sizeBytes = 0, share = 1): MaybePromise<T> {
    return result instanceof Promise ? this.#watch(this.#join(key, access), result, sizeBytes, share) : result;
  }

  /** Starts `work` when its turn has come and there is room. It throws if too many calls are waiting. */
  enqueue<T>(key: BlockKey, access: Access, signal: AbortSignal | undefined, work: Work<T>): Promise<T> {
    const refusal = signal?.aborted ? signal.reason : refusalOfCalls();
    if (refusal === undefined) return this.#wait(key, access, signal, work);
    work.cancel?.();
    throw refusal;
  }

  #wait<T>(key: BlockKey, access: Access, signal: AbortSignal | undefined, work: Work<T>): Promise<T> {
    return new Promise<T>((resolve) => {
      const call = new WaitingCall(this.#join(key, access), work, resolve);
      if (signal !== undefined) call.stopListening = this.#cancelOnAbort(call, signal);
      if (call.turn.hasBegun) this.#windowOf(access).queue.push(call);
      else this.#hold(call);
      this.#dispatch();
    });
  }

  #hold(call: WaitingCall): void {
    call.turn.hold(call);
    this.#held.add(call);
  }

  /** Waits for the earlier calls on the id, and holds up no later one. */
  afterEarlier(key: BlockKey, signal: AbortSignal | undefined): MaybePromise<void> {
    return this.run(key, 'write', signal, ignore);
  }

  /** Waits for the earlier calls on matching ids that a call with this `access` must not overtake. */
  async afterMatching(query: BlockQuery, access: Access, signal: AbortSignal | undefined): Promise<void> {
    const calls = this.#busyKeys(query).map((key) => this.#wait(key, access, undefined, NO_WORK));
    const sweeps = [...this.#sweeps].filter((sweep) => overlap(sweep.query, query)).map(({ ended }) => ended);
    const tagSweep = query.tag === undefined ? undefined : this.#tagSweeps.get(query.tag)?.ended;
    await abortable(Promise.all([...calls, ...sweeps, tagSweep]), signal);
  }

  /** Runs a write to every matching id: after the earlier calls on any of them, and before the later ones. */
  async sweep<T>(query: BlockQuery, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    const earlier = this.afterMatching(query, 'write', signal);
    const ended = deferred();
    const sweep = { query, turns: this.#busyKeys(query).map((key) => this.#join(key, 'write')), ended: ended.promise };
    this.#sweeps.add(sweep);
    try {
      await earlier;
      return await work();
    } finally {
      this.#sweeps.delete(sweep);
      this.#endSweep(sweep.turns, ended);
    }
  }

  /**
   * Runs the removal of a tag, after all earlier calls, since any id may have it. It holds up only the later writes that
   * give the tag, so that a server goes on reading meanwhile.
   */
  async sweepTag<T>(tag: string, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    const earlier = this.afterMatching({ kind: 'block', prefix: '', tag }, 'write', signal);
    const ended = deferred();
    const sweep = { turns: [] as Turn[], ended: ended.promise };
    this.#tagSweeps.set(tag, sweep);
    try {
      await earlier;
      return await work();
    } finally {
      if (this.#tagSweeps.get(tag) === sweep) this.#tagSweeps.delete(tag);
      this.#endSweep(sweep.turns, ended);
    }
  }

  /** Makes the write that is about to be made on `key` wait for the removals of its tags. */
  followTagSweeps(key: BlockKey, tags: readonly string[]): void {
    if (this.#tagSweeps.size === 0) return;
    for (const tag of tags) this.#tagSweeps.get(tag)?.turns.push(this.#join(key, 'write'));
  }

  #endSweep(turns: readonly Turn[], ended: Deferred<void>): void {
    for (const turn of turns) this.#leave(turn);
    ended.resolve();
    this.#dispatch();
  }

  /** Lets the calls made so far end, unless they stall. Those that are then still waiting fail with `reason`. */
  close(reason: unknown): MaybePromise<void> {
    const isAnyWaiting = this.#held.size > 0 || !this.#reads.queue.isEmpty || !this.#writes.queue.isEmpty;
    if (this.#writes.isEmpty && !isAnyWaiting && this.#sweeps.size + this.#tagSweeps.size === 0) return;
    return this.#idleOrStalled().then(() => {
      this.#cancelWaiting('read', reason);
      this.#cancelWaiting('write', reason);
    });
  }

  async #idleOrStalled(): Promise<void> {
    const idle = deferred();
    this.#onIdle = idle.resolve;
    for (let ended = -1; !this.#isIdle && ended < this.#endedCalls; ) {
      ended = this.#endedCalls;
      await waitAtMost(this.#clock, STALL_MS, idle.promise);
    }
  }

  get #isIdle(): boolean {
    return this.#lastTurns.size + this.#sweeps.size + this.#tagSweeps.size === 0;
  }

  #windowOf(access: Access): Window {
    return access === 'read' ? this.#reads : this.#writes;
  }

  #busyKeys(query: BlockQuery): BlockKey[] {
    return [...this.#lastTurns.keys()].filter((key) => matches(key, query));
  }

  /** An id that had no calls when a sweep began gets the sweep's turn now. */
  #lastTurnOf(key: BlockKey): Turn | undefined {
    let last = this.#lastTurns.get(key);
    if (last !== undefined || this.#sweeps.size === 0) return last;
    for (const { query, turns } of this.#sweeps) {
      if (!matches(key, query)) continue;
      last = this.#append(key, 'write', last);
      turns.push(last);
    }
    return last;
  }

  #join(key: BlockKey, access: Access): Turn {
    const last = this.#lastTurnOf(key);
    if (!last?.admits(access)) return this.#append(key, access, last);
    last.calls++;
    return last;
  }

  #append(key: BlockKey, access: Access, last: Turn | undefined): Turn {
    const turn = new Turn(key, access, last);
    this.#lastTurns.set(key, turn);
    return turn;
  }

  /** When a turn's last call leaves, the next begins. One whose calls were all cancelled is passed over. */
  #leave(left: Turn): void {
    left.calls--;
    for (let turn = left; turn.hasBegun && turn.calls === 0; turn = turn.next) {
      if (turn.next === undefined) return void this.#lastTurns.delete(turn.key);
      for (const call of turn.next.begin()) {
        if (this.#held.delete(call)) this.#windowOf(turn.next.access).queue.push(call);
      }
    }
  }

  #watch<T>(turn: Turn, result: Promise<T>, sizeBytes: number, share: number): Promise<T> {
    const window = this.#windowOf(turn.access);
    window.enter(sizeBytes, share);
    const end = () => {
      this.#endedCalls++;
      window.leave(sizeBytes, share);
      this.#leave(turn);
      this.#dispatch();
    };
    return result.then(
      (value) => {
        end();
        return paced(value);
      },
      (error) => {
        // Fail the waiting calls too. Started in turn, each would wait out the timeout again.
        if (hasCode(error, 'ERR_MASTER_UNAVAILABLE')) this.#cancelWaiting(turn.access, error);
        end();
        return pacedFailure(error);
      },
    );
  }

  #cancelWaiting(access: Access, reason: unknown): void {
    for (const call of this.#held) if (call.turn.access === access) this.#cancel(call, reason);
    const { queue } = this.#windowOf(access);
    for (let call = queue.shift(); call !== undefined; call = queue.shift()) {
      if (call.isWaiting) this.#cancel(call, reason);
    }
  }

  #cancelOnAbort(call: WaitingCall, signal: AbortSignal): () => void {
    return onAbort(signal, () => {
      this.#cancel(call, signal.reason);
      this.#dispatch();
    });
  }

  #cancel(call: WaitingCall, reason: unknown): void {
    this.#held.delete(call);
    call.cancel(reason);
    this.#leave(call.turn);
  }

  /** Starts the calls whose turn has come, while there is room. */
  #dispatch(): void {
    if (this.#isDispatching) return;
    this.#isDispatching = true;
    for (let call = this.#takeNext(); call !== undefined; call = this.#takeNext()) {
      if (call.isWaiting) this.#start(call);
      const pause = pauseIfDue();
      if (pause !== undefined) return void pause.then(this.#resume);
    }
    this.#isDispatching = false;
    if (this.#isIdle) this.#onIdle();
  }

  readonly #resume = (): void => {
    this.#isDispatching = false;
    this.#dispatch();
  };

  #takeNext(): WaitingCall | undefined {
    return this.#reads.takeNext() ?? this.#writes.takeNext();
  }

  #start(call: WaitingCall): void {
    const { turn, sizeBytes, share } = call;
    try {
      const result = call.start();
      if (result instanceof Promise) return void call.settle(this.#watch(turn, result, sizeBytes, share));
      call.settle(result);
    } catch (error) {
      call.settle(Promise.reject(error));
    }
    this.#endedCalls++;
    this.#leave(turn);
  }
}

function overlap(a: BlockQuery, b: BlockQuery): boolean {
  return a.kind === b.kind && (a.prefix.startsWith(b.prefix) || b.prefix.startsWith(a.prefix));
}
