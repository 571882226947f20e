import { bytesOf } from '../../core/blocks.ts';
import type { Clock } from '../../platform/clock.ts';
import type { Backlog, Parked } from './backlog.ts';
import { CallScheduler } from './call-scheduler.ts';
import type { Work } from './waiting-call.ts';

type Send<T> = (bytes: Uint8Array) => Promise<T>;

/**
 * Gives a burst of broadcasts the backpressure that puts have. A broadcast holds its bytes while it waits for the puts
 * of its pieces, so the two cannot share a scheduler: broadcasts would take all the room that those puts need.
 */
export class BroadcastQueue {
  readonly #scheduler: CallScheduler;
  readonly #backlog: Backlog;
  #callCount = 0;

  constructor(clock: Clock, backlog: Backlog) {
    this.#scheduler = new CallScheduler(clock);
    this.#backlog = backlog;
  }

  /** Calls `send` when there is room. The bytes wait in the backlog until then, so `send` must not refer to them. */
  run<T>(bytes: Uint8Array, isLent: boolean, signal: AbortSignal | undefined, send: Send<T>): T | Promise<T> {
    const scheduler = this.#scheduler;
    const key = String(this.#callCount++);
    if (scheduler.mayStart(key, 'write')) return scheduler.track(key, 'write', send(bytes), bytes.length);
    return scheduler.enqueue(key, 'write', signal, waitingBroadcast(this.#backlog.park(bytes, isLent), send));
  }
}

function waitingBroadcast<T>(parked: Parked, send: Send<T>): Work<T> {
  return {
    sizeBytes: parked.sizeBytes,
    start: () => parked.lendTo((content) => send(bytesOf(content))),
    cancel: () => parked.discard(),
  };
}
