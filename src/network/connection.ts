import type { Socket } from 'node:net';
import { ignore } from '../core/async.ts';
import { BlockyardError, hasCode } from '../core/errors.ts';
import { SECOND_MS } from '../core/units.ts';
import type { Handlers, Remote } from './api.ts';
import { FrameReader } from './frame-reader.ts';
import { FrameWriter } from './frame-writer.ts';
import { FrameType } from './frames.ts';
import { type Handler, IncomingCalls } from './incoming-calls.ts';
import { chunkSink, type Inlet } from './inlet.ts';
import { OutgoingCalls } from './outgoing-calls.ts';
import { borrowPayload } from './payload-pool.ts';
import { watchSilence } from './silence.ts';

export { type Call, type Handlers, type Remote, Reply } from './api.ts';
export { MAX_PAYLOAD_BYTES } from './frames.ts';

/** How long `close` lets the other end take over what was queued. */
const CLOSE_GRACE_MS = SECOND_MS;
/** What a Unix socket has taken is delivered, and its peer may be an idle thread that will never answer our close. */
const LOCAL_LINGER_MS = 50;

export interface ConnectionOptions {
  readonly isLocal: boolean;
  readonly localHost?: string;
  /** How long a peer that owes something may be silent. Without it, for ever. */
  readonly timeoutMs?: number;
  /** What calls fail with once the connection has closed, in place of `ERR_CONNECTION`. */
  readonly closedError?: () => BlockyardError;
}

/** Calls in both directions over one socket. It keeps the process alive only while a call of its own is pending. */
export class Connection {
  /** Whether this is a Unix socket. */
  readonly isLocal: boolean;
  /** The IP address of this end, if it was reached over TCP, even if it then switched to a Unix socket. */
  readonly localHost: string | undefined;
  readonly #socket: Socket;
  readonly #inlet: Inlet;
  readonly #writer: FrameWriter;
  readonly #outgoing: OutgoingCalls;
  readonly #incoming: IncomingCalls;
  readonly #remote: Remote<Record<string, (args: unknown) => unknown>> = {
    call: (method, args, options) => this.#outgoing.call(method, args, false, options),
    fetch: (method, args, options) => this.#outgoing.call(method, args, true, options) as Promise<never>,
    notify: (method, args) => this.#outgoing.notify(method, args),
  };
  readonly #closeListeners: ((reason: BlockyardError) => void)[] = [];
  readonly #closedError: ConnectionOptions['closedError'];
  #closeReason: BlockyardError | undefined;

  /** Takes over a socket on which greetings have been exchanged. Use `dial` and `listen` rather than this. */
  constructor(socket: Socket, inlet: Inlet, { isLocal, localHost, timeoutMs, closedError }: ConnectionOptions) {
    this.isLocal = isLocal;
    this.localHost = localHost;
    this.#socket = socket;
    this.#inlet = inlet;
    this.#closedError = closedError;
    this.#writer = new FrameWriter(socket, () => this.#incoming.resume());
    this.#outgoing = new OutgoingCalls(this.#writer, (isBusy) => (isBusy ? socket.ref() : socket.unref()));
    this.#incoming = new IncomingCalls(this.#writer);
    this.#readFrames(timeoutMs === undefined ? ignore : this.#watchPeer(timeoutMs));

    socket.unref();
    socket.on('error', (cause) => this.#destroy(lost(`failed (${cause.message})`, cause)));
    socket.on('end', () => this.#destroy(lost('was closed by the other end')));
    socket.on('close', () => this.#destroy(lost('was closed')));
  }

  get isClosed(): boolean {
    return this.#closeReason !== undefined;
  }

  /** Whether new calls and notices would have to queue. Whoever sends notices without end must drop them meanwhile. */
  get isCongested(): boolean {
    return this.#outgoing.isWindowFull;
  }

  /** Adds the methods that the other end may call. */
  serve<Api>(handlers: Handlers<Api>): void {
    for (const [method, handler] of Object.entries(handlers)) this.#incoming.handlers.set(method, handler as Handler);
  }

  /** The methods that the other end serves. Once the connection has closed, calls are `ERR_CONNECTION`. */
  remote<Api>(): Remote<Api> {
    return this.#remote as Remote<Api>;
  }

  /** Calls `listener` once, when the connection closes, or now if it has. */
  onClose(listener: (reason: BlockyardError) => void): void {
    if (this.#closeReason === undefined) this.#closeListeners.push(listener);
    else listener(this.#closeReason);
  }

  /** Writes now what would be written at the end of the tick. */
  flush(): void {
    this.#writer.flush();
  }

  /** Sends what is queued, then closes. Pending calls fail. */
  close(): void {
    if (this.isClosed) return;
    this.#writer.flushAll();
    this.#socket.end(() => this.isLocal && this.#destroyAfter(LOCAL_LINGER_MS));
    this.#destroyAfter(CLOSE_GRACE_MS);
    this.#markClosed(lost('was closed'));
  }

  #readFrames(onHeard: () => void): void {
    const reader = new FrameReader({
      placePayload: (type, id, sizeBytes) =>
        type === FrameType.Result ? this.#outgoing.placePayload(id, sizeBytes) : borrowPayload(sizeBytes),
      onMessage: (type, id, text, payload) => this.#dispatch(type, id, text, payload),
    });
    const guard =
      <T>(read: (input: T) => void) =>
      (input: T) => {
        onHeard();
        try {
          read(input);
        } catch (error) {
          if (!hasCode(error, 'ERR_PROTOCOL')) throw error;
          this.#destroy(error);
        }
      };
    this.#inlet.sink = {
      push: guard((chunk: Buffer) => reader.push(chunk)),
      filled: guard((count: number) => reader.filled(count)),
      gap: (minBytes) => reader.gap(minBytes),
    };
  }

  #dispatch(type: FrameType, id: number, text: string, payload: Buffer | undefined): void {
    if (this.isClosed) return;
    if (type === FrameType.Call) this.#incoming.onCall(id, text, payload);
    else if (type === FrameType.Result) this.#outgoing.onResult(id, text, payload);
    else if (type === FrameType.Notice) this.#incoming.onCall(undefined, text, undefined);
    else if (type === FrameType.Failure) this.#outgoing.onFailure(id, text);
    else if (type === FrameType.Cancel) this.#incoming.onCancel(id);
    else if (type === FrameType.Credit) this.#outgoing.onCredit(id);
    // Any bytes show that we are alive, so a pong is needed only when there are no others.
    else if (type === FrameType.Ping && this.#writer.backlogBytes === 0) this.#writer.send(FrameType.Pong, 0);
  }

  /** Gives the function to call whenever bytes arrive. */
  #watchPeer(timeoutMs: number): () => void {
    const watch = watchSilence(timeoutMs, {
      isOwed: () => this.#outgoing.isOwed || this.#writer.backlogBytes > 0,
      probe: () => this.#writer.send(FrameType.Ping, 0),
      giveUp: () => this.#destroy(lost(`was dropped, since the other end was silent for ${timeoutMs} ms`)),
    });
    this.onClose(watch.stop);
    return watch.heard;
  }

  #destroyAfter(delayMs: number): void {
    const timer = setTimeout(() => this.#socket.destroy(), delayMs).unref();
    this.#socket.once('close', () => clearTimeout(timer));
  }

  #destroy(reason: BlockyardError): void {
    this.#socket.destroy();
    this.#markClosed(reason);
    this.#outgoing.failSent();
  }

  #markClosed(reason: BlockyardError): void {
    if (this.isClosed) return;
    this.#closeReason = reason;
    this.#inlet.sink = chunkSink(ignore);
    const failure = reason.code === 'ERR_CONNECTION' ? reason : lost(`was dropped (${reason.message})`, reason);
    this.#outgoing.close(this.#closedError?.() ?? failure);
    this.#incoming.close(reason);
    for (const listener of this.#closeListeners.splice(0)) listener(reason);
  }
}

function lost(what: string, cause?: unknown): BlockyardError {
  return new BlockyardError('ERR_CONNECTION', `The connection ${what}. Check that the node is running.`, { cause });
}
