// A folder is held by listening on a Unix socket inside it. The kernel closes the socket however its owner ends, and
// anyone who can see the folder can try it, whatever thread, process or namespace they are in.
//
// Each contender listens under a name of its own, and then wins if nobody else answers. Of two that overlap, the later
// must find the earlier, so two never win. Both may lose, and then they try again.
import { once } from 'node:events';
import { chmod, mkdtemp, open, readdir, rm, stat, symlink } from 'node:fs/promises';
import type { Server } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FILE_MODE, hasErrno, randomId, unlessMissing } from './io.ts';

export const LOCK_NAME = /^[0-9a-f]{24}\.lock$/;
/** A socket's path has room for 103 bytes on macOS, and the name takes 30. */
const MAX_FOLDER_BYTES = 73;
const ATTEMPTS = 5;
const MAX_PAUSE_MS = 20;

/** The sole right to a folder, until it is released or its thread ends. */
export class FolderLock {
  readonly #server: Server;
  readonly #path: string;

  private constructor(server: Server, path: string) {
    this.#server = server;
    this.#path = path;
  }

  /** Gives `undefined` if someone else holds the folder. */
  static acquire(folder: string): Promise<FolderLock | undefined> {
    return withShortPath(folder, async (shortPath) => {
      for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (await anyAnswers(shortPath, await lockNames(folder))) break;
        const lock = await FolderLock.#contend(folder, shortPath);
        if (lock) return lock;
        await sleep(Math.random() * MAX_PAUSE_MS);
      }
      return undefined;
    });
  }

  static async #contend(folder: string, shortPath: string): Promise<FolderLock | undefined> {
    const name = `${randomId()}.lock`;
    const lock = new FolderLock(await listen(join(shortPath, name)), join(folder, name));
    let hasWon = false;
    try {
      const others = (await lockNames(folder)).filter((other) => other !== name);
      if (await anyAnswers(shortPath, others)) return undefined;
      // An earlier winner may have cleared this socket away in the instant before it listened.
      if (await lock.isLost()) return undefined;
      await chmod(lock.#path, FILE_MODE);
      await Promise.all(others.map((other) => rm(join(folder, other), { force: true })));
      hasWon = true;
      return lock;
    } finally {
      if (!hasWon) await lock.release();
    }
  }

  /** Whether the folder has been deleted or moved away, so that another store may be at its path. */
  async isLost(): Promise<boolean> {
    return (await stat(this.#path).catch(unlessMissing)) === undefined;
  }

  async release(): Promise<void> {
    this.#server.close();
    await rm(this.#path, { force: true });
  }
}

async function lockNames(folder: string): Promise<string[]> {
  return (await readdir(folder)).filter((name) => LOCK_NAME.test(name));
}

async function listen(path: string): Promise<Server> {
  const { createServer } = await import('node:net');
  const server = createServer((socket) => socket.destroy()).unref();
  // Without `exclusive`, a worker of node:cluster would have the primary process listen for it.
  await new Promise<void>((resolve, reject) => server.on('error', reject).listen({ path, exclusive: true }, resolve));
  return server;
}

async function anyAnswers(folder: string, names: string[]): Promise<boolean> {
  return (await Promise.all(names.map((name) => answers(join(folder, name))))).includes(true);
}

/** An owner that is stopped or busy still answers, or fails with a full backlog. Only a plain refusal means it is gone. */
async function answers(path: string): Promise<boolean> {
  const socket = (await import('node:net')).connect(path);
  try {
    await once(socket, 'connect');
    return true;
  } catch (error) {
    if (hasErrno(error, 'EAGAIN', 'ECONNRESET')) return true;
    if (hasErrno(error, 'ECONNREFUSED', 'ENOENT', 'ENOTSOCK')) return false;
    throw error;
  } finally {
    socket.destroy();
  }
}

/** Gives `work` a way to the folder that is short enough for a socket's address. */
async function withShortPath<T>(folder: string, work: (shortPath: string) => Promise<T>): Promise<T> {
  if (Buffer.byteLength(folder) <= MAX_FOLDER_BYTES) return work(folder);
  if (process.platform === 'linux') {
    const handle = await open(folder, 'r');
    return work(`/proc/self/fd/${handle.fd}`).finally(() => handle.close());
  }
  const parent = await mkdtemp('/tmp/blockyard-link-');
  const link = join(parent, 'folder');
  return symlink(folder, link)
    .then(() => work(link))
    .finally(() => rm(parent, { recursive: true }));
}
