// Signed HTTP requests to one endpoint. `node:http` sends a body from where it lies, and follows no redirect or proxy.
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { onAbort } from '../core/async/async.ts';
import { BlockyardError, storeClosed } from '../core/errors.ts';
import { KIB, MIB } from '../core/units.ts';
import { BodyChecks } from './body-checks.ts';
import { ErrorReply } from './failures.ts';
import { type ObjectBody, piecesOf } from './object-store.ts';
import type { BucketSettings } from './settings.ts';
import { Signer } from './signer.ts';

/** A page of a thousand of the longest keys, escaped, is less. */
const MAX_TEXT_BYTES = 8 * MIB;
/** Amazon closes a connection that has been idle for about 20 s. */
const KEEP_ALIVE_MS = 15_000;
const MAX_IDLE_CONNECTIONS = 64;
const READ_AHEAD_BYTES = 256 * KIB;

export interface S3Request {
  readonly method: 'GET' | 'HEAD' | 'PUT' | 'POST' | 'DELETE';
  /** Below the prefix. Without it, the request is to the bucket. */
  readonly key?: string;
  readonly query?: Readonly<Record<string, string | undefined>>;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: ObjectBody;
  readonly signal?: AbortSignal;
}

export class Transport {
  readonly #settings: BucketSettings;
  readonly #timeoutMs: number;
  readonly #protocol: typeof http | typeof https;
  readonly #agent: http.Agent;
  readonly #checks = new BodyChecks();
  #isClosed = false;

  constructor(settings: BucketSettings, timeoutMs: number) {
    this.#settings = settings;
    this.#timeoutMs = timeoutMs;
    this.#protocol = settings.address.startsWith('https:') ? https : http;
    const options = { keepAlive: true, timeout: KEEP_ALIVE_MS, maxFreeSockets: MAX_IDLE_CONNECTIONS };
    this.#agent = new this.#protocol.Agent({ ...options, highWaterMark: READ_AHEAD_BYTES } as http.AgentOptions);
  }

  /** One attempt. The caller reads the reply to its end, or destroys it. Any status but 2xx is an `ErrorReply`. */
  async send(request: S3Request): Promise<IncomingMessage> {
    const url = this.#urlOf(request);
    const pieces = piecesOf(request.body ?? []);
    const bodyHeaders = await this.#bodyHeadersOf(request, pieces);
    const headers = await this.#sign(request.method, url, { ...request.headers, ...bodyHeaders });
    request.signal?.throwIfAborted();
    if (this.#isClosed) throw storeClosed();
    const reply = await this.#exchange(request, url, headers, pieces);
    if ((reply.statusCode ?? 0) >= 300) throw new ErrorReply(reply, await readText(reply).catch(() => ''));
    this.#checks.noteReply(bodyHeaders, reply);
    return reply;
  }

  close(): void {
    this.#isClosed = true;
    this.#agent.destroy();
  }

  #urlOf({ key, query = {} }: S3Request): URL {
    const path = key === undefined ? '' : (this.#settings.prefix + key).split('/').map(encode).join('/');
    const pairs = Object.entries(query).flatMap(([name, value]) =>
      value === undefined ? [] : `${name}=${encode(value)}`,
    );
    return new URL(`${this.#settings.address}/${path}${pairs.length > 0 ? '?' : ''}${pairs.join('&')}`);
  }

  async #bodyHeadersOf({ method, query }: S3Request, pieces: readonly Uint8Array[]): Promise<Record<string, string>> {
    if (method !== 'PUT' && method !== 'POST') return {};
    const sizeBytes = pieces.reduce((sum, piece) => sum + piece.length, 0);
    const checks = sizeBytes === 0 ? {} : await this.#checks.headersFor(pieces, query === undefined);
    return { 'content-length': String(sizeBytes), ...checks };
  }

  async #sign(method: string, url: URL, headers: Record<string, string>): Promise<Record<string, string>> {
    const { region } = this.#settings;
    const credentials = await this.#credentials();
    const signer = new Signer({ ...credentials, method, url: url.href, headers, service: 's3', region });
    return Object.fromEntries((await signer.sign()).headers as unknown as Iterable<[string, string]>);
  }

  async #credentials() {
    try {
      return await this.#settings.credentials();
    } catch (cause) {
      if (cause instanceof BlockyardError) throw cause;
      const message = `The function that gives the credentials for ${this.#settings.url} failed.`;
      throw new BlockyardError('ERR_BUCKET_UNAVAILABLE', message, { cause });
    }
  }

  #exchange({ method, signal }: S3Request, url: URL, headers: Record<string, string>, pieces: readonly Uint8Array[]) {
    return new Promise<IncomingMessage>((resolve, reject) => {
      const outgoing = this.#protocol.request(url, { method, headers, agent: this.#agent, timeout: this.#timeoutMs });
      let reply: IncomingMessage | undefined;
      const fail = (reason: string) => (reply ?? outgoing).destroy(new Error(reason));
      if (signal !== undefined)
        outgoing.once(
          'close',
          onAbort(signal, () => fail('The call was aborted')),
        );
      outgoing.on('timeout', () => fail(`It was silent for ${this.#timeoutMs} ms`));
      outgoing.on('error', reject);
      outgoing.on('response', (incoming) => {
        reply = incoming;
        // A server may answer before it has read the body, which is only lent, and must not be sent any further.
        incoming.once('end', () => outgoing.writableFinished || outgoing.destroy());
        resolve(incoming);
      });
      for (const piece of pieces) outgoing.write(piece);
      outgoing.end();
    });
  }
}

export async function readText(reply: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let sizeBytes = 0;
  for await (const chunk of reply as AsyncIterable<Buffer>) {
    sizeBytes += chunk.length;
    if (sizeBytes > MAX_TEXT_BYTES) throw new ErrorReply(reply, '');
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

/** As RFC 3986 has it, which is the form that is signed. */
function encode(text: string): string {
  return encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}
