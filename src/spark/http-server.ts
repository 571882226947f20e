// A small read-only HTTP server, for metrics and status pages.
import { createHash, timingSafeEqual } from 'node:crypto';
import { createServer, type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import type { MaybePromise } from '../core/async.ts';
import { type Endpoint, isLoopback, listen } from './listen.ts';

const MAX_CONNECTIONS = 256;
const REQUEST_TIMEOUT_MS = 10_000;

export interface HttpOptions extends Endpoint {
  /**
   * Asked of every request, by Basic authentication under any user name, and required off loopback. It crosses the
   * network readable, so it must not be a cluster's secret.
   */
  readonly password?: string;
}

export interface Page {
  readonly contentType: string;
  readonly body: string;
}

/** What each path, such as `/metrics`, answers. */
export type Routes = Readonly<Record<string, () => MaybePromise<Page>>>;

export interface HttpServer extends AsyncDisposable {
  /** The `host:port` that it listens on. */
  readonly address: string;
}

interface Answer extends Page {
  readonly status: number;
  readonly headers?: OutgoingHttpHeaders;
}

function refusal(status: number, message: string, headers?: OutgoingHttpHeaders): Answer {
  return { status, headers, contentType: 'text/plain; charset=utf-8', body: `${message}\n` };
}

function hasPassword(request: IncomingMessage, password: string): boolean {
  const [, encoded = ''] = /^Basic +(\S+)$/i.exec(request.headers.authorization ?? '') ?? [];
  const credentials = Buffer.from(encoded, 'base64').toString();
  const digest = (text: string) => createHash('sha256').update(text).digest();
  return timingSafeEqual(digest(credentials.slice(credentials.indexOf(':') + 1)), digest(password));
}

/** A web page can point its own name at 127.0.0.1, but its requests then carry that name. */
function namesLoopback(request: IncomingMessage): boolean {
  const host = (request.headers.host ?? '').replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1');
  return host.toLowerCase() === 'localhost' || isLoopback(host);
}

async function answer(request: IncomingMessage, routes: Routes, password: string | undefined): Promise<Answer> {
  if (password === undefined) {
    if (!namesLoopback(request)) return refusal(403, 'Ask for this page at localhost or a loopback address.');
  } else if (!hasPassword(request, password)) {
    return refusal(401, 'This page needs its password.', { 'www-authenticate': 'Basic realm="Blockyard"' });
  }
  if (request.method !== 'GET' && request.method !== 'HEAD') return refusal(405, 'Use GET.', { allow: 'GET, HEAD' });
  const [path] = (request.url ?? '').split('?');
  if (!Object.hasOwn(routes, path)) return refusal(404, `The pages here are: ${Object.keys(routes).join(', ')}`);
  return { status: 200, ...(await routes[path]()) };
}

/** Serves `routes`, on loopback unless told otherwise, until it is disposed of. */
export async function serveHttp(routes: Routes, { password, ...endpoint }: HttpOptions): Promise<HttpServer> {
  const server = createServer(async (request, response) => {
    const { status, headers, contentType, body } = await answer(request, routes, password).catch((error: Error) =>
      refusal(500, error.message),
    );
    const always = { 'content-type': contentType, 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' };
    response.writeHead(status, { ...always, ...headers }).end(body);
  });
  server.maxConnections = MAX_CONNECTIONS;
  server.setTimeout(REQUEST_TIMEOUT_MS);
  return {
    address: await listen(server, endpoint, password === undefined ? 'a password' : undefined),
    [Symbol.asyncDispose]: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
}
