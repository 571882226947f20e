// A small read-only HTTP server, for the dashboard and for metrics.
import { hash, timingSafeEqual } from 'node:crypto';
import { createServer, type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import { ignore, type MaybePromise } from '../core/async.ts';
import { BlockyardError, hasCode } from '../core/errors.ts';
import { type Endpoint, isLoopback, listen } from './listen.ts';

const MAX_CONNECTIONS = 256;
/** One connection can send any number of requests without waiting, so they have a limit of their own. */
const MAX_UNANSWERED = 256;
const REQUEST_TIMEOUT_MS = 30_000;
/** The one path that needs no token, so that a load balancer can ask it. It must give nothing away. */
export const HEALTH_PATH = '/health';
const TOKEN = /^[!-~]{16,}$/;

const COMMON_HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

export interface HttpOptions extends Endpoint {
  /** Asked of every request, as a Bearer token or as the password of Basic authentication. Required off loopback. */
  readonly token?: string;
}

export interface Page {
  /** The default is 200. */
  readonly status?: number;
  readonly headers?: OutgoingHttpHeaders;
  readonly contentType: string;
  readonly body: string | Uint8Array;
}

/** What each path, such as `/metrics`, answers. `signal` aborts once nobody waits for the answer. */
export type Routes = Readonly<Record<string, (query: URLSearchParams, signal: AbortSignal) => MaybePromise<Page>>>;

export interface HttpServer extends AsyncDisposable {
  /** The `host:port` that it listens on. */
  readonly address: string;
}

export function textPage(status: number, message: string, headers?: OutgoingHttpHeaders): Page {
  return { status, headers, contentType: 'text/plain; charset=utf-8', body: `${message}\n` };
}

function hasToken(request: IncomingMessage, token: string): boolean {
  const [, scheme = '', credentials = ''] = /^(Basic|Bearer) +(\S+)$/i.exec(request.headers.authorization ?? '') ?? [];
  const userAndPassword = Buffer.from(credentials, 'base64').toString();
  const given = /basic/i.test(scheme) ? userAndPassword.slice(userAndPassword.indexOf(':') + 1) : credentials;
  const digest = (text: string) => hash('sha256', text, 'buffer');
  return timingSafeEqual(digest(given), digest(token));
}

/** A web page can point its own name at 127.0.0.1, but its requests then carry that name. */
function namesLoopback(request: IncomingMessage): boolean {
  const host = (request.headers.host ?? '').replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1');
  return host.toLowerCase() === 'localhost' || isLoopback(host);
}

async function answer(request: IncomingMessage, routes: Routes, token: string | undefined, signal: AbortSignal) {
  const url = request.url ?? '';
  const [path] = url.split('?');
  const isOpen = path === HEALTH_PATH && Object.hasOwn(routes, path);
  if (token === undefined) {
    if (!namesLoopback(request)) return textPage(403, 'Ask for this page at localhost or a loopback address.');
  } else if (!isOpen && !hasToken(request, token)) {
    const message = 'This page needs its token. In a browser, give it as the password, under any user name.';
    return textPage(401, message, { 'www-authenticate': 'Basic realm="Blockyard"' });
  }
  if (request.method !== 'GET' && request.method !== 'HEAD') return textPage(405, 'Use GET.', { allow: 'GET, HEAD' });
  if (!Object.hasOwn(routes, path)) return textPage(404, `The pages here are: ${Object.keys(routes).join(', ')}`);
  return routes[path](new URLSearchParams(url.slice(path.length)), signal);
}

function failurePage(error: Error): Page {
  if (hasCode(error, 'ERR_INVALID_OPTION')) return textPage(400, error.message);
  return textPage(error instanceof BlockyardError ? 503 : 500, error.message);
}

/** Serves `routes`, on loopback unless told otherwise, until it is disposed of. */
export async function serveHttp(routes: Routes, { token, ...endpoint }: HttpOptions): Promise<HttpServer> {
  if (token !== undefined && !(typeof token === 'string' && TOKEN.test(token))) {
    const message = 'The token must be 16 or more ASCII characters, with no space. "blockyard secret" prints one.';
    throw new BlockyardError('ERR_INVALID_OPTION', message);
  }
  let unanswered = 0;
  const server = createServer(async (request, response) => {
    const abandoned = new AbortController();
    // A response that is queued behind another is never told that its connection has closed. Its request is.
    request.once('close', () => abandoned.abort());
    const page =
      ++unanswered > MAX_UNANSWERED
        ? textPage(503, `${MAX_UNANSWERED} requests are waiting already. Try again shortly.`)
        : await answer(request, routes, token, abandoned.signal).catch(failurePage);
    unanswered--;
    const { status = 200, headers, contentType, body } = page;
    response.writeHead(status, { ...COMMON_HEADERS, ...headers, 'content-type': contentType }).end(body);
  });
  server.maxConnections = MAX_CONNECTIONS;
  server.setTimeout(REQUEST_TIMEOUT_MS);
  const lacks = token === undefined ? 'a token (for the command, in BLOCKYARD_HTTP_TOKEN)' : undefined;
  const address = await listen(server, endpoint, lacks);
  // A connection that could not be accepted is its client's to retry, and no reason to end the process.
  server.on('error', ignore);
  return {
    address,
    [Symbol.asyncDispose]: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
}
