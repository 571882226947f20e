import { scheduler } from 'node:timers/promises';
import { callbackify } from 'node:util';

/** A result that costs no promise when it is ready at once. Such a function may throw as well as reject. */
export type MaybePromise<T> = T | Promise<T>;

/** Whether `await` would wait for this. `instanceof Promise` misses a query builder, and a promise of another realm. */
export function isThenable<T>(value: T | PromiseLike<T>): value is PromiseLike<T> {
  return typeof (value as Partial<PromiseLike<T>> | null | undefined)?.then === 'function';
}

/** Takes a result from a user's function, or from Node, so that `instanceof Promise` tells whether it is ready. */
export function adopt<T>(result: T | PromiseLike<T>): MaybePromise<T> {
  return isThenable(result) ? Promise.resolve(result) : result;
}

/** Applies `next` at once if the value is ready, and otherwise when it is. */
export function andThen<T, U>(value: MaybePromise<T>, next: (value: T) => MaybePromise<U>): MaybePromise<U> {
  return value instanceof Promise ? value.then(next) : next(value);
}

export function ignore(): void {}

export interface Deferred<T> {
  readonly promise: Promise<T>;
  resolve(value: MaybePromise<T>): void;
  reject(error: unknown): void;
}

export function deferred<T = void>(): Deferred<T> {
  let resolve: Deferred<T>['resolve'] = ignore;
  let reject: Deferred<T>['reject'] = ignore;
  const promise = new Promise<T>((onValue, onError) => {
    resolve = onValue;
    reject = onError;
  });
  return { promise, resolve, reject };
}

const abortListeners = new WeakMap<AbortSignal, Set<() => void>>();

function callAbortListeners(this: AbortSignal): void {
  for (const listener of abortListeners.get(this) ?? []) listener();
}

/**
 * Listens until the function that it gives is called. All listeners share one on the signal itself, since a signal
 * searches its list for each that is added, and warns of a leak at the eleventh.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = abortListeners.get(signal) ?? new Set();
  if (listeners.size === 0) {
    abortListeners.set(signal, listeners);
    signal.addEventListener('abort', callAbortListeners);
  }
  listeners.add(listener);
  return () => {
    if (listeners.delete(listener) && listeners.size === 0) signal.removeEventListener('abort', callAbortListeners);
  };
}

/** Stops waiting when `signal` aborts. A result that still arrives goes to `discard`, so that it is not leaked. */
export function abortable<T>(
  work: MaybePromise<T>,
  signal: AbortSignal | undefined,
  discard: (late: T) => void = ignore,
): MaybePromise<T> {
  if (signal === undefined || !isThenable(work)) return work;
  return new Promise<T>((resolve, reject) => {
    if (signal.aborted) reject(signal.reason);
    const stopListening = onAbort(signal, () => reject(signal.reason));
    // Not `finally`, which costs three more promises.
    Promise.resolve(work).then(
      (value) => {
        stopListening();
        if (signal.aborted) discard(value);
        else resolve(value);
      },
      (error) => {
        stopListening();
        reject(error);
      },
    );
  });
}

/**
 * Resolves once the event loop has attended to timers, sockets and files. Unlike `setImmediate`, it works under a test's
 * fake timers.
 */
export async function nextTurn(): Promise<void> {
  await scheduler.yield();
}

/** `process.nextTick`, reached through Node itself, because Jest's fake timers replace the one that we can see. */
export const soon: (task: () => void) => void = callbackify(async () => {});

/** `queueMicrotask`, which fake timers replace too. What `task` throws is an uncaught exception. */
export function inMicrotask(task: () => void): void {
  Promise.resolve().then(task).catch(throwUncaught);
}

function throwUncaught(error: unknown): void {
  soon(() => {
    throw error;
  });
}

const TURN_SECONDS = 0.004;
/** By `process.uptime`, the one clock that fake timers leave running. */
let turnEndsAt = 0;
let sharedTurn: Promise<void> | undefined;

/** Await this between steps of long work: it lets the event loop run once the thread has been busy for a few ms. */
export function yieldIfBusy(): Promise<void> | undefined {
  if (process.uptime() < turnEndsAt) return;
  // All who wait share one turn. With one each, they would run back to back before any timer or socket.
  sharedTurn ??= nextTurn().then(() => {
    turnEndsAt = process.uptime() + TURN_SECONDS;
    sharedTurn = undefined;
  });
  return sharedTurn;
}

const STEPS_PER_CLOCK_READ = 32;
let stepsUntilClockRead = 0;

/** `yieldIfBusy` for steps so short that reading the clock at each would slow them. */
export function pauseIfDue(): Promise<void> | undefined {
  if (--stepsUntilClockRead > 0) return;
  const pause = yieldIfBusy();
  stepsUntilClockRead = pause === undefined ? STEPS_PER_CLOCK_READ : 0;
  return pause;
}

const MAX_HELD_AT_ONCE = 1024;
let heldAtOnce = 0;

/** Calls that are made with no `await` between them cannot be slowed, and holding them all would only fill the heap. */
function pauseForCaller(): Promise<void> | undefined {
  const pause = heldAtOnce < MAX_HELD_AT_ONCE ? pauseIfDue() : undefined;
  if (pause !== undefined && heldAtOnce++ === 0) inMicrotask(forgetHeld);
  return pause;
}

function forgetHeld(): void {
  heldAtOnce = 0;
}

/** A call's result, held back now and then, so that a loop of awaited calls does not starve the event loop. */
export function paced<T>(result: T): MaybePromise<T> {
  const pause = pauseForCaller();
  return pause === undefined ? result : giveAfter(pause, result);
}

/** Apart from `paced`, where a closure would cost every call an allocation. */
function giveAfter<T>(pause: Promise<void>, result: T): Promise<T> {
  return pause.then(() => result);
}

/** The same for a call's failure. */
export function pacedFailure(error: unknown): Promise<never> {
  return pauseForCaller()?.then(() => Promise.reject(error)) ?? Promise.reject(error);
}

/** Runs `use`, and then `cleanUp` however that ends. */
export function andFinally<T>(use: () => MaybePromise<T>, cleanUp: () => void): MaybePromise<T> {
  let result: MaybePromise<T> | undefined;
  try {
    result = use();
    return result instanceof Promise ? result.finally(cleanUp) : result;
  } finally {
    if (!(result instanceof Promise)) cleanUp();
  }
}

/** Runs `use` with a new signal that aborts when any of these does. Unlike `AbortSignal.any`, it leaves nothing on them. */
export async function withOwnSignal<T>(
  sources: readonly (AbortSignal | undefined)[],
  use: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  for (const source of sources) source?.throwIfAborted();
  const controller = new AbortController();
  const listening = sources.map((source) => source && onAbort(source, () => controller.abort(source.reason)));
  try {
    return await use(controller.signal);
  } finally {
    for (const stopListening of listening) stopListening?.();
  }
}

/** The same for work that leaves no listener behind, which can make do with `first` alone. A new signal is slow to make. */
export async function withEither<T>(
  first: AbortSignal,
  second: AbortSignal | undefined,
  use: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  first.throwIfAborted();
  return second === undefined ? use(first) : withOwnSignal([first, second], use);
}
