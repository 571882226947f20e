// The types through which the two ends of a connection agree on their calls.
// An Api is a type `{ method: (args: A) => R }`, where A and R are plain JSON or `undefined`.
import { ignore, type MaybePromise } from '../../core/async/async.ts';

export type ArgsOf<Method> = Method extends (args: infer Args) => unknown ? Args : never;
export type ResultOf<Method> = Method extends (args: never) => infer Result ? Result : never;

/** What a handler knows of the call beside its arguments. */
export interface Call {
  /** The bytes that came with the call. They are valid until the handler settles. */
  readonly payload: Buffer | undefined;
  /** Aborts when the caller aborts or the connection closes. It is made when first read. */
  readonly signal: AbortSignal;
  /** The same as the signal's, which is slow to make. */
  throwIfAborted(): void;
}

/** A result with bytes beside it. */
export class Reply<Result> {
  readonly result: Result;
  readonly payload: Uint8Array;
  /** Called once the bytes are no longer needed, even if the connection has closed. */
  readonly onSent: () => void;

  constructor(result: Result, payload: Uint8Array, onSent: () => void = ignore) {
    this.result = result;
    this.payload = payload;
    this.onSent = onSent;
  }
}

/** One function for each method of an Api. */
export type Handlers<Api> = {
  [M in keyof Api]: (args: ArgsOf<Api[M]>, call: Call) => MaybePromise<ResultOf<Api[M]> | Reply<ResultOf<Api[M]>>>;
};

export interface CallOptions<Result> {
  /** At most `MAX_PAYLOAD_BYTES`. The caller leaves them alone until the call settles. */
  readonly payload?: Uint8Array;
  readonly signal?: AbortSignal;
  /** Takes a result that arrives after the abort, so that what it names is not leaked. */
  readonly discard?: (late: Result) => void;
}

export interface FetchOptions<Result> extends CallOptions<Result> {
  /** Where the reply's payload lands. It is never written after the call settles. */
  readonly into?: Buffer;
}

export interface Fetched<Result> {
  readonly result: Result;
  /** The start of `into`, or else a buffer that is the caller's own. */
  readonly payload: Buffer | undefined;
}

/**
 * The other end of a connection. Handlers start in the order of the calls, with one exception that keeps transfers
 * from starving the rest: a call with `payload` or `into` may be overtaken by later calls that have neither.
 */
export interface Remote<Api> {
  call<M extends keyof Api & string>(
    method: M,
    args: ArgsOf<Api[M]>,
    options?: CallOptions<ResultOf<Api[M]>>,
  ): Promise<ResultOf<Api[M]>>;
  /** Like `call`, for a method that replies with a payload. */
  fetch<M extends keyof Api & string>(
    method: M,
    args: ArgsOf<Api[M]>,
    options?: FetchOptions<ResultOf<Api[M]>>,
  ): Promise<Fetched<ResultOf<Api[M]>>>;
  /** A call whose outcome nobody hears of. On a closed connection it does nothing. */
  notify<M extends keyof Api & string>(method: M, args: ArgsOf<Api[M]>): void;
}
