// A build gets a signal apart from the store's, so that the listeners it adds do not pile up there. But a signal costs
// more than all the rest of a small build, so builds that overlap or follow each other at once, and whose callers gave
// none, share one by the dozen.
import { setMaxListeners } from 'node:events';
import { ignore, nextTurn, onAbort, withOwnSignal } from '../../core/async/async.ts';

const MAX_USES = 64;

/** By the signal of the store or task. */
const latest = new WeakMap<AbortSignal, SharedSignal>();

/** Runs `use` with a signal that aborts when `closed` or the caller's does. */
export function withBuildSignal<T>(
  closed: AbortSignal,
  callerSignal: AbortSignal | undefined,
  use: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  if (callerSignal !== undefined || closed.aborted) return withOwnSignal([closed, callerSignal], use);
  let shared = latest.get(closed);
  if (!shared?.isOpen) {
    shared = new SharedSignal(closed);
    latest.set(closed, shared);
  }
  return shared.lend(use);
}

/** Follows `closed` until its last user has ended, and until the event loop's next turn at least. */
class SharedSignal {
  readonly #closed: AbortSignal;
  readonly #controller = new AbortController();
  readonly #stopFollowing: () => void;
  #uses = 0;
  /** The turn that it was made in counts as one. */
  #users = 1;

  constructor(closed: AbortSignal) {
    const { signal } = this.#controller;
    setMaxListeners(0, signal);
    // While this listens, a build's own waits need not add and remove a listener on the signal itself, which is slow.
    onAbort(signal, ignore);
    this.#closed = closed;
    this.#stopFollowing = onAbort(closed, () => this.#controller.abort(closed.reason));
    void nextTurn().then(this.#leave);
  }

  get isOpen(): boolean {
    return this.#uses < MAX_USES;
  }

  lend<T>(use: (signal: AbortSignal) => Promise<T>): Promise<T> {
    this.#uses++;
    this.#users++;
    const result = use(this.#controller.signal);
    result.then(this.#leave, this.#leave);
    return result;
  }

  readonly #leave = (): void => {
    if (--this.#users > 0) return;
    this.#stopFollowing();
    if (latest.get(this.#closed) === this) latest.delete(this.#closed);
  };
}
