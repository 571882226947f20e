import { open, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { dismiss } from '../../core/async/background.ts';
import { inLanes } from '../../core/async/lanes.ts';
import { Semaphore } from '../../core/async/semaphore.ts';
import { BlockyardError, isSystemError, show } from '../../core/errors.ts';
import { createSyncedFolder, type Files, unlessMissing } from '../../platform/files.ts';
import { writeWhole } from '../../storage/tiers/disk/io.ts';
import { isBackupName, isManifestName } from '../format/names.ts';
import type { BackupTarget } from './target.ts';

const FILES_AT_ONCE = 8;
/** A sync ties up one of Node's four threads for files, and the store's own writes need the others. */
const WRITES_AT_ONCE = 2;

/** A backup's files in a folder. Reading them needs no right to write there. */
export class FolderTarget implements BackupTarget {
  readonly location: string;
  readonly #files: Files;
  readonly #path: string;
  readonly #writes = new Semaphore(WRITES_AT_ONCE);
  #created: Promise<void> | undefined;

  constructor(files: Files, path: string) {
    this.#files = files;
    this.#path = resolve(path);
    this.location = show(this.#path);
  }

  someNames(): Promise<string[]> {
    return this.#coded(async () => (await this.#files.list(this.#path).catch(unlessMissing)) ?? []);
  }

  async list(): Promise<[string, number][]> {
    const sizes: [string, number][] = [];
    const measure = async (name: string) => {
      const stats = await stat(join(this.#path, name)).catch(unlessMissing);
      if (stats !== undefined) sizes.push([name, stats.size]);
    };
    const names = (await this.someNames()).filter(isBackupName);
    await this.#coded(() => inLanes(FILES_AT_ONCE, names, measure));
    return sizes;
  }

  read(name: string, position: number, into: Buffer): Promise<boolean> {
    return this.#coded(async () => {
      await using file = await open(join(this.#path, name)).catch(unlessMissing);
      if (file === undefined) return false;
      for (let done = 0; done < into.length; ) {
        const { bytesRead } = await file.read(into, done, into.length - done, position + done);
        if (bytesRead === 0) return false;
        done += bytesRead;
      }
      return true;
    });
  }

  write(name: string, pieces: readonly Uint8Array[]): Promise<void> {
    return this.#coded(() => this.#writes.run(() => this.#write(name, pieces)));
  }

  delete(names: readonly string[]): Promise<void> {
    return this.#coded(() => inLanes(FILES_AT_ONCE, names, (name) => this.#files.remove(join(this.#path, name))));
  }

  close(): void {}

  async #write(name: string, pieces: readonly Uint8Array[]): Promise<void> {
    const files = this.#files;
    const path = join(this.#path, name);
    const partial = `${path}.partial`;
    this.#created ??= createSyncedFolder(files, this.#path);
    await this.#created;
    try {
      await this.#create(partial, pieces);
      if (isManifestName(name)) await files.syncFolder(this.#path);
      // A later backup may have cleared it away, as it could any finished file. The attempt looks for those at its end.
      await files.rename(partial, path).catch(unlessMissing);
    } catch (error) {
      // The first failure is the one to give.
      await files.remove(partial).catch(dismiss);
      throw error;
    }
    if (isManifestName(name)) await files.syncFolder(this.#path);
  }

  async #create(path: string, pieces: readonly Uint8Array[]): Promise<void> {
    const file = this.#files.open(path, 'new');
    try {
      if (pieces.length > 0) await writeWhole(file, [...pieces], 0);
      await file.sync();
    } finally {
      file.close();
    }
  }

  /** Names the backup's folder in a failure. The store's usual errors would blame its own disk, and advise removing blocks. */
  #coded<T>(work: () => Promise<T>): Promise<T> {
    return work().catch((cause) => {
      if (!isSystemError(cause)) throw cause;
      throw new BlockyardError('ERR_IO', `The backup's folder ${this.location} failed: ${cause.message}.`, { cause });
    });
  }
}
