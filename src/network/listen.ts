import { once } from 'node:events';
import type { AddressInfo, Server, Socket } from 'node:net';
import { ignore } from '../core/async.ts';
import { BlockyardError } from '../core/errors.ts';
import { SECOND_MS } from '../core/units.ts';
import { formatAddress, parseAddress } from './address.ts';
import { Connection, type ConnectionOptions } from './connection.ts';
import { expectGreeting, type Greeting, sendGreeting } from './greeting.ts';
import { Inlet } from './inlet.ts';
import { PrivateSocket } from './private-socket.ts';
import type { SecurityManager } from './security-manager.ts';
import { startDeadline } from './silence.ts';

const MAX_CONNECTIONS = 16_384;
/** Beyond this many, the oldest is dropped, so that a flood of idle sockets cannot lock real peers out. */
export const MAX_HANDSHAKES = 512;
const MAX_HANDSHAKE_MS = 10 * SECOND_MS;
/** How long a TCP connection is idle before the operating system starts to ask whether its peer still exists. */
export const KEEP_ALIVE_MS = 30 * SECOND_MS;

type OnConnection = (connection: Connection) => void;

export interface ListenOptions {
  /** `host:port`. Port 0 takes a free one. */
  readonly address: string;
  readonly security: SecurityManager;
  /** Whether to offer a Unix socket to the same user's processes on this host. */
  readonly sameHostSocket: boolean;
  readonly timeoutMs: number;
}

export interface Listener {
  /** The host that was asked for, with the port that was taken. */
  readonly address: string;
  /** Stops listening, and closes every connection that was accepted. */
  close(): Promise<void>;
}

export interface LocalListener {
  readonly path: string;
  /** Stops listening, and closes every connection that was accepted. */
  close(): Promise<void>;
}

/** Accepts TLS connections from those who know the secret. It keeps the process alive until it is closed. */
export async function listen(options: ListenOptions, onConnection: OnConnection): Promise<Listener> {
  const { host, port } = parseAddress('listen', options.address);
  const { timeoutMs } = options;
  const tls = await import('node:tls');
  const serverOptions = await options.security.serverOptions();
  const server = tls.createServer({
    ...serverOptions,
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: KEEP_ALIVE_MS,
  });
  const listenerId = crypto.randomUUID();
  const local = options.sameHostSocket
    ? serveLocal(new PrivateSocket(), { listenerId }, timeoutMs, onConnection)
    : undefined;
  const acceptor = new Acceptor(server, { listenerId, socketPath: local?.path }, onConnection);
  const handshakes = new Handshakes(Math.min(timeoutMs, MAX_HANDSHAKE_MS));
  server.on('connection', (socket: Socket) => handshakes.begin(socket));
  server.on('secureConnection', (socket) => {
    handshakes.succeed(socket);
    const inlet = new Inlet();
    socket.on('data', (chunk) => inlet.sink.push(chunk));
    acceptor.accept(socket, inlet, { isLocal: false, localHost: socket.localAddress, timeoutMs });
  });
  try {
    await once(server.listen({ host, port, exclusive: true }), 'listening');
  } catch (cause) {
    await local?.close();
    const message = `Cannot listen on ${options.address} (${(cause as Error).message}).`;
    throw new BlockyardError('ERR_CONNECTION', `${message} Choose a free port on an address of this host.`, { cause });
  }
  return {
    address: formatAddress({ host, port: (server.address() as AddressInfo).port }),
    async close() {
      handshakes.dropAll();
      await Promise.all([acceptor.close(), local?.close()]);
    },
  };
}

/** Accepts connections from this user's threads and processes. It does not keep the process alive. */
export function listenLocal(onConnection: OnConnection, socket = new PrivateSocket()): LocalListener {
  return serveLocal(socket, {}, undefined, onConnection);
}

function serveLocal(
  local: PrivateSocket,
  greeting: Greeting,
  timeoutMs: number | undefined,
  onConnection: OnConnection,
): LocalListener {
  const acceptor = new Acceptor(local.server, greeting, onConnection);
  local.serve((socket) => {
    const inlet = new Inlet();
    acceptor.accept(inlet.adopt(socket), inlet, { isLocal: true, timeoutMs });
  });
  return {
    path: local.path,
    close() {
      const closed = acceptor.close();
      local.remove();
      return closed;
    },
  };
}

/** Greets the trusted sockets of one server, and keeps track of them until it closes. */
class Acceptor {
  readonly #server: Server;
  readonly #greeting: Greeting;
  readonly #onConnection: OnConnection;
  /** A socket has no connection until its greeting has come. */
  readonly #sockets = new Map<Socket, Connection | undefined>();

  constructor(server: Server, greeting: Greeting, onConnection: OnConnection) {
    this.#server = server;
    this.#greeting = greeting;
    this.#onConnection = onConnection;
    // A failed accept, as when descriptors run out, costs only that connection.
    server.on('error', ignore);
  }

  accept(socket: Socket, inlet: Inlet, options: ConnectionOptions): void {
    if (this.#sockets.size === MAX_CONNECTIONS) {
      socket.destroy();
      return;
    }
    const stopDeadline =
      options.timeoutMs === undefined ? ignore : startDeadline(options.timeoutMs, () => socket.destroy());
    this.#sockets.set(socket, undefined);
    socket.unref();
    socket.on('error', () => socket.destroy());
    socket.on('close', () => {
      stopDeadline();
      this.#sockets.delete(socket);
    });
    sendGreeting(socket, this.#greeting);
    expectGreeting(socket, inlet, () => {
      stopDeadline();
      const connection = new Connection(socket, inlet, options);
      this.#sockets.set(socket, connection);
      this.#onConnection(connection);
    });
  }

  async close(): Promise<void> {
    this.#server.close();
    const closing = [...this.#sockets].map(([socket, connection]) => {
      if (connection === undefined) socket.destroy();
      else connection.close();
      return new Promise((resolve) => socket.ref().once('close', resolve));
    });
    await Promise.all(closing);
  }
}

/** The TCP sockets that have yet to prove that they know the secret, oldest first. */
class Handshakes {
  readonly #timeoutMs: number;
  readonly #byEndpoints = new Map<string, { socket: Socket; stopDeadline(): void }>();

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  begin(socket: Socket): void {
    const key = endpointsOf(socket);
    this.#drop(key);
    if (this.#byEndpoints.size === MAX_HANDSHAKES) this.#drop(this.#byEndpoints.keys().next().value as string);
    this.#byEndpoints.set(key, { socket, stopDeadline: startDeadline(this.#timeoutMs, () => this.#drop(key)) });
    socket.once('close', () => {
      if (this.#byEndpoints.get(key)?.socket === socket) this.#forget(key);
    });
  }

  succeed(socket: Socket): void {
    this.#forget(endpointsOf(socket));
  }

  dropAll(): void {
    for (const key of this.#byEndpoints.keys()) this.#drop(key);
  }

  #drop(key: string): void {
    this.#byEndpoints.get(key)?.socket.destroy();
    this.#forget(key);
  }

  #forget(key: string): void {
    this.#byEndpoints.get(key)?.stopDeadline();
    this.#byEndpoints.delete(key);
  }
}

/** The one thing that a TLS socket publicly shares with the TCP socket under it. */
function endpointsOf(socket: Socket): string {
  return `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;
}
