import type { MaybePromise } from '../../core/async/async.ts';
import type { BlockKey } from '../../core/block-id.ts';
import { chargeCall, refundCall } from './call-allowance.ts';

export type Access = 'read' | 'write';

/** What a call does once it may. Exactly one of `start` and `cancel` is called. */
export interface Work<T> {
  /** The memory that it holds from its start to its end. */
  readonly sizeBytes?: number;
  /** How much of a call it counts for in its window. */
  readonly share?: number;
  start(): MaybePromise<T>;
  cancel?(): void;
}

/** Calls on one id that may be under way together: one write, or any number of reads. */
export class Turn {
  readonly key: BlockKey;
  readonly access: Access;
  /** How many of its calls have not ended. */
  calls = 1;
  hasBegun: boolean;
  next: Turn | undefined;
  #held: WaitingCall[] | undefined;

  constructor(key: BlockKey, access: Access, previous: Turn | undefined) {
    this.key = key;
    this.access = access;
    this.hasBegun = previous === undefined;
    if (previous !== undefined) previous.next = this;
  }

  admits(access: Access): boolean {
    return access === 'read' && this.access === 'read';
  }

  hold(call: WaitingCall): void {
    if (this.#held === undefined) this.#held = [call];
    else this.#held.push(call);
  }

  /** Gives the calls that were held until now. */
  begin(): readonly WaitingCall[] {
    const held = this.#held ?? [];
    this.#held = undefined;
    this.hasBegun = true;
    return held;
  }
}

/** The heap that a waiting put takes, with its promises, as measured. Its id comes on top. */
const CALL_BYTES = 450;

const heapBytesOf = ({ key }: Turn) => CALL_BYTES + key.length;

/** A call that has been made and has not started. */
export class WaitingCall {
  readonly turn: Turn;
  /** False once it has started or been cancelled. A cancelled call stays in its queue, and is passed over there. */
  isWaiting = true;
  stopListening: (() => void) | undefined;
  /** Resolves the caller's promise. A failure is given as a rejected promise, which saves keeping a second function. */
  readonly settle: (outcome: unknown) => void;
  readonly #work: Work<unknown>;

  constructor(turn: Turn, work: Work<unknown>, resolve: (result: never) => void) {
    this.turn = turn;
    this.#work = work;
    this.settle = resolve as (outcome: unknown) => void;
    chargeCall(heapBytesOf(turn));
  }

  get share(): number {
    return this.#work.share ?? 1;
  }

  get sizeBytes(): number {
    return this.#work.sizeBytes ?? 0;
  }

  start(): unknown {
    this.#stopWaiting();
    return this.#work.start();
  }

  cancel(reason: unknown): void {
    this.#stopWaiting();
    this.#work.cancel?.();
    this.settle(Promise.reject(reason));
  }

  #stopWaiting(): void {
    this.isWaiting = false;
    refundCall(heapBytesOf(this.turn));
    this.stopListening?.();
  }
}
