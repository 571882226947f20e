import fs from 'node:fs';
import { chmod, mkdir, mkdtemp, open, readdir, readFile, rename, rmdir, unlink } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { type Files, type OpenFile, type OpenMode, unlessMissing } from '../files.ts';
import { removeAtExit } from './exit-cleanup.ts';
import { checkSyncAllowed } from './permissions.ts';
import { space } from './space.ts';
import { spillFolder } from './spill-folder.ts';
import { IS_WINDOWS, isOwn, RUNTIME } from './system.ts';

export const FILE_MODE = 0o600;
const FOLDER_MODE = 0o700;

const { O_CREAT, O_EXCL, O_RDWR } = fs.constants;
const OPEN_FLAGS: Record<OpenMode, number> = {
  existing: O_RDWR,
  new: O_RDWR | O_CREAT | O_EXCL,
  either: O_RDWR | O_CREAT,
};

/** Turns a call that takes a callback into a promise of the callback's first result. */
function completion<T>(start: (callback: (error: Error | null, result?: T) => void) => void): Promise<T> {
  return new Promise((resolve, reject) => start((error, result) => (error ? reject(error) : resolve(result as T))));
}

/** A bare descriptor, since a `FileHandle` has no synchronous calls. */
class NodeFile implements OpenFile {
  readonly #fd: number;

  constructor(fd: number) {
    this.#fd = fd;
  }

  readSync(target: Uint8Array, offset: number, length: number, position: number): number {
    return fs.readSync(this.#fd, target, offset, length, position);
  }

  writeSync(source: Uint8Array, offset: number, length: number, position: number): number {
    return fs.writeSync(this.#fd, source, offset, length, position);
  }

  truncateSync(sizeBytes: number): void {
    fs.ftruncateSync(this.#fd, sizeBytes);
  }

  read(targets: Uint8Array[], position: number): Promise<number> {
    // Deno's `readv` spins for ever at the end of a file.
    if (RUNTIME === 'Deno') return this.#readEach(targets, position);
    return completion((done) => fs.readv(this.#fd, targets, position, done));
  }

  write(sources: Uint8Array[], position: number): Promise<number> {
    return completion((done) => fs.writev(this.#fd, sources, position, done));
  }

  sync(): Promise<void> {
    return completion((done) => fs.fdatasync(this.#fd, done));
  }

  close(): void {
    fs.closeSync(this.#fd);
  }

  async #readEach(targets: Uint8Array[], position: number): Promise<number> {
    let total = 0;
    for (const target of targets) {
      const count = await completion<number>((done) =>
        fs.read(this.#fd, target, 0, target.length, position + total, done),
      );
      total += count;
      if (count < target.length) break;
    }
    return total;
  }
}

async function createFolder(path: string): Promise<string[]> {
  const missing: string[] = [];
  for (let folder = resolve(path); folder !== dirname(folder) && !fs.existsSync(folder); folder = dirname(folder)) {
    missing.unshift(folder);
  }
  await mkdir(path, { recursive: true, mode: FOLDER_MODE });
  return missing;
}

/** Windows refuses to sync a folder. NTFS logs a folder's changes, and commits them with the next sync of a file. */
async function syncFolder(path: string): Promise<void> {
  if (IS_WINDOWS) return;
  const folder = await open(path, 'r');
  await folder.sync().finally(() => folder.close());
}

function isOwnFolder(path: string): boolean {
  const stats = fs.lstatSync(path, { throwIfNoEntry: false });
  return stats?.isDirectory() === true && isOwn(stats);
}

export const nodeFiles: Files = {
  spillFolder,
  open: (path, mode) => new NodeFile(fs.openSync(path, OPEN_FLAGS[mode], FILE_MODE)),
  readFile: (path) => readFile(path),
  sizeOf: (path) => fs.statSync(path, { throwIfNoEntry: false })?.size,
  // The device's number is left out, since it may change whenever the volume is mounted.
  identityOf: (path) => String(fs.statSync(path, { bigint: true }).ino),
  rename,
  remove: (path) => unlink(path).catch(unlessMissing),
  removeSync: (path) => fs.rmSync(path, { force: true }),
  list: (folder) => readdir(folder),
  createFolder,
  createUniqueFolder: (prefix) => mkdtemp(prefix),
  removeFolder: (path) => rmdir(path),
  removeAtExit,
  syncFolder,
  checkSyncAllowed,
  makePrivate: (folder) => chmod(folder, FOLDER_MODE),
  isOwnFolder,
  space,
};
