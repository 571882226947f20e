// A Unix socket needs no secret, because it lies in a folder that only its user can enter.
import { lstatSync, mkdtempSync, rmSync } from 'node:fs';
import { readdir, rm } from 'node:fs/promises';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { ignore } from '../core/async.ts';

const FOLDER_NAME = /^blockyard-socket-(\d+)-\w{6}$/;
const SOCKET_NAME = 's';
/** The limit of macOS. That of Linux is a little higher. A longer path is silently cut short. */
const MAX_PATH_BYTES = 103;
const GROUP_AND_OTHERS = 0o077;

const ownFolders = new Set<string>();
const sweptParents = new Set<string>();

/** A path for a socket in a new private folder, which is removed at exit at the latest. */
export function createSocketPath(): string {
  const prefix = `blockyard-socket-${process.pid}-`;
  const preferred = resolve(tmpdir());
  const fits = Buffer.byteLength(join(preferred, `${prefix}XXXXXX`, SOCKET_NAME)) <= MAX_PATH_BYTES;
  const parent = fits ? preferred : '/tmp';
  const folder = mkdtempSync(join(parent, prefix));
  if (ownFolders.size === 0) process.on('exit', removeOwnFolders);
  ownFolders.add(folder);
  if (!sweptParents.has(parent)) sweep(parent).catch(ignore);
  sweptParents.add(parent);
  return join(folder, SOCKET_NAME);
}

export function removeSocketPath(path: string): void {
  rmSync(dirname(path), { recursive: true, force: true });
  ownFolders.delete(dirname(path));
  if (ownFolders.size === 0) process.off('exit', removeOwnFolders);
}

/** Whether only this user could have put a socket at `path`. */
export function isPrivatePath(path: string): boolean {
  try {
    const folder = lstatSync(dirname(path));
    return folder.isDirectory() && folder.uid === process.geteuid?.() && (folder.mode & GROUP_AND_OTHERS) === 0;
  } catch {
    return false;
  }
}

function removeOwnFolders(): void {
  for (const folder of ownFolders) removeSocketPath(join(folder, SOCKET_NAME));
}

/** Removes what crashed processes left. A process id proves little across containers, so the socket has the last word. */
async function sweep(parent: string): Promise<void> {
  for (const name of await readdir(parent)) {
    const pid = FOLDER_NAME.exec(name)?.[1];
    const folder = join(parent, name);
    if (pid === undefined || ownFolders.has(folder) || isAnotherLiveProcess(Number(pid))) continue;
    const path = join(folder, SOCKET_NAME);
    if (isPrivatePath(path) && (await refusesConnections(path))) await rm(folder, { recursive: true, force: true });
  }
}

function isAnotherLiveProcess(pid: number): boolean {
  try {
    return pid !== process.pid && process.kill(pid, 0);
  } catch {
    return false;
  }
}

function refusesConnections(path: string): Promise<boolean> {
  return new Promise((settle) => {
    const socket = connect(path, () => socket.destroy());
    socket.on('error', (error: NodeJS.ErrnoException) => settle(error.code === 'ECONNREFUSED'));
    socket.on('close', () => settle(false));
  });
}
