// The serving half of a connection. The socket is never paused, since two ends that both paused would wait for each
// other. A peer that does not read its replies finds instead that its calls are not started, and the window bounds
// how many of those it can send.

import { dismiss } from '../../core/async/background.ts';
import { Queue } from '../../core/async/queue.ts';
import { BlockyardError, show } from '../../core/errors.ts';
import { TransientMap } from '../../core/transient-map.ts';
import { MIB } from '../../core/units.ts';
import type { FrameWriter } from '../transport/frame-writer.ts';
import { checkMessageSize, costOf, FrameType, parseText, protocolError, WINDOW_BYTES } from '../transport/frames.ts';
import { returnPayload } from '../transport/payload-pool.ts';
import { type Call, Reply } from './api.ts';
import { encodeFailure } from './failure.ts';

export type Handler = (args: unknown, call: Call) => unknown;

/** No handler starts while more than this waits to be written. */
const MAX_BACKLOG_BYTES = 16 * MIB;
/** Credit for notices is saved up to this much. */
const CREDIT_STEP_BYTES = MIB;

class IncomingCall implements Call {
  /** A notice has none. */
  readonly id: number | undefined;
  readonly method: string;
  readonly args: unknown;
  readonly payload: Buffer | undefined;
  readonly cost: number;
  #controller: AbortController | undefined;
  #abortReason: BlockyardError | undefined;

  constructor(id: number | undefined, text: string, payload: Buffer | undefined) {
    const message = parseText(text);
    if (!Array.isArray(message) || typeof message[0] !== 'string') throw protocolError('sent a call with no method');
    this.id = id;
    this.method = message[0];
    this.args = message[1];
    this.payload = payload;
    this.cost = costOf(text, payload);
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#abortReason !== undefined) this.#controller.abort(this.#abortReason);
    return this.#controller.signal;
  }

  throwIfAborted(): void {
    if (this.#abortReason !== undefined) throw this.#abortReason;
  }

  abort(reason: BlockyardError): void {
    this.#abortReason ??= reason;
    this.#controller?.abort(reason);
  }
}

export class IncomingCalls {
  readonly handlers = new Map<string, Handler>();
  /** The error for a method that has no handler. */
  refusalOf = (method: string) => protocolError(`does not serve ${show(method)}`);
  /** Asked before each call starts. Whoever says no calls `resume` later. */
  isReady = () => true;
  readonly #writer: FrameWriter;
  #waiting = new Queue<IncomingCall>();
  /** The calls that are waiting or running. Notices are under keys below zero. */
  readonly #unfinished = new TransientMap<number, IncomingCall>();
  #lastNoticeKey = 0;
  #windowBytes = 0;
  #owedCredit = 0;
  #closeReason: BlockyardError | undefined;

  constructor(writer: FrameWriter) {
    this.#writer = writer;
  }

  onCall(id: number | undefined, text: string, payload: Buffer | undefined): void {
    if (this.#windowBytes >= WINDOW_BYTES) throw protocolError('has too many calls in progress');
    if (id !== undefined && this.#unfinished.has(id)) throw protocolError('used the id of a call in progress');
    const call = new IncomingCall(id, text, payload);
    this.#windowBytes += call.cost;
    if (this.#waiting.isEmpty && this.#mayStart()) {
      this.#start(call);
      return;
    }
    if (id !== undefined) this.#unfinished.set(id, call);
    this.#waiting.push(call);
  }

  onCancel(id: number): void {
    this.#unfinished.get(id)?.abort(new BlockyardError('ERR_CONNECTION', 'The caller aborted the call.'));
  }

  /** Starts the calls that were waiting, as far as they may. */
  resume(): void {
    while (!this.#waiting.isEmpty && this.#mayStart()) this.#start(this.#waiting.shift() as IncomingCall);
  }

  close(reason: BlockyardError): void {
    this.#closeReason = reason;
    this.#waiting = new Queue();
    for (const call of this.#unfinished.values()) call.abort(reason);
    this.#unfinished.clear();
  }

  #mayStart(): boolean {
    return this.#writer.backlogBytes <= MAX_BACKLOG_BYTES && this.isReady();
  }

  #start(call: IncomingCall): void {
    let outcome: unknown;
    try {
      const handler = this.handlers.get(call.method);
      if (handler === undefined) throw this.refusalOf(call.method);
      outcome = handler(call.args, call);
    } catch (error) {
      this.#fail(call, call.id, error);
      return;
    }
    if (!(outcome instanceof Promise)) {
      this.#succeed(call, call.id, outcome);
      return;
    }
    const key = call.id ?? --this.#lastNoticeKey;
    this.#unfinished.set(key, call);
    if (this.#closeReason !== undefined) call.abort(this.#closeReason);
    outcome.then(
      (result) => this.#succeed(call, key, result),
      (error) => this.#fail(call, key, error),
    );
  }

  #succeed(call: IncomingCall, key: number | undefined, outcome: unknown): void {
    const reply = outcome instanceof Reply ? outcome : undefined;
    if (call.id === undefined) {
      reply?.onSent();
      this.#finish(call, key);
      return;
    }
    let text: string;
    try {
      text = JSON.stringify(reply === undefined ? outcome : reply.result) ?? '';
      checkMessageSize(text, reply?.payload);
    } catch (error) {
      reply?.onSent();
      this.#fail(call, key, error);
      return;
    }
    this.#writer.send(FrameType.Result, call.id, text, reply?.payload, reply?.onSent);
    // A reply's bytes may be those of the call, which must then stay out of the pool.
    this.#finish(call, key, reply?.payload.buffer !== call.payload?.buffer);
  }

  #fail(call: IncomingCall, key: number | undefined, error: unknown): void {
    // The failure is the caller's to deal with, but an assertion that failed here must show here.
    dismiss(error);
    if (call.id !== undefined) this.#writer.send(FrameType.Failure, call.id, encodeFailure(error));
    this.#finish(call, key);
  }

  #finish(call: IncomingCall, key: number | undefined, isPayloadFree = true): void {
    if (key !== undefined && this.#unfinished.size > 0) this.#unfinished.delete(key);
    if (call.payload !== undefined && isPayloadFree) returnPayload(call.payload);
    this.#windowBytes -= call.cost;
    if (call.id !== undefined) return;
    this.#owedCredit += call.cost;
    if (this.#owedCredit < CREDIT_STEP_BYTES) return;
    this.#writer.send(FrameType.Credit, this.#owedCredit);
    this.#owedCredit = 0;
  }
}
