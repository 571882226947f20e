// The caller's side of a backup: it lends the master a target, and clears up after an attempt that fails.
import { withOwnSignal } from '../core/async/async.ts';
import { dismiss } from '../core/async/background.ts';
import { BlockyardError, show } from '../core/errors.ts';
import { isHarmlessName } from '../storage/tiers/disk/folder/store-folder.ts';
import { attemptOf, isBackupName, isManifestName } from './format/names.ts';
import type { BackupFiles, BackupOrder, BackupProgress, BackupResult, TakeBackup } from './order.ts';
import type { BackupTarget } from './targets/target.ts';

export async function orderBackup(take: TakeBackup, target: BackupTarget, order: Omit<BackupOrder, 'files'>) {
  await checkIsFree(target);
  const listenerFailure = new AbortController();
  function onProgress(progress: BackupProgress): void {
    try {
      order.onProgress(progress);
    } catch (error) {
      listenerFailure.abort(error);
    }
  }
  return withOwnSignal([order.signal, listenerFailure.signal], async (signal): Promise<BackupResult> => {
    const files = new LentFiles(target, signal);
    try {
      return await take({ files, isFull: order.isFull, signal, onProgress });
    } catch (error) {
      // The next backup deletes whatever this cannot.
      await files.undo().catch(dismiss);
      throw signal.aborted ? signal.reason : error;
    }
  });
}

async function checkIsFree(target: BackupTarget): Promise<void> {
  const other = (await target.someNames()).find((name) => !isBackupName(name) && !isHarmlessName(name));
  if (other === undefined || (await target.list()).length > 0) return;
  const message = `${target.location} is not a backup: it holds ${show(other)}. Back up to a new or empty place.`;
  throw new BlockyardError('ERR_BACKUP', message);
}

/** A target as the master may use it: only a backup's own files, and only until the call is over. */
class LentFiles implements BackupFiles {
  readonly location: string;
  readonly #target: BackupTarget;
  readonly #signal: AbortSignal;
  readonly #writes = new Map<string, Promise<void>>();
  #isUndone = false;

  constructor(target: BackupTarget, signal: AbortSignal) {
    this.location = target.location;
    this.#target = target;
    this.#signal = signal;
  }

  async list(): Promise<[string, number][]> {
    this.#check([]);
    return this.#target.list();
  }

  async read(name: string, position: number, into: Buffer): Promise<boolean> {
    this.#check([name]);
    return this.#target.read(name, position, into);
  }

  async write(name: string, pieces: readonly Uint8Array[]): Promise<void> {
    this.#check([name]);
    const writing = this.#target.write(name, pieces);
    this.#writes.set(name, writing);
    return writing;
  }

  async delete(names: readonly string[]): Promise<void> {
    this.#check(names);
    return this.#target.delete(names);
  }

  /** Deletes what was written. An attempt that got as far as its manifest stays, since that may be the backup now. */
  async undo(): Promise<void> {
    this.#isUndone = true;
    await Promise.allSettled(this.#writes.values());
    const names = [...this.#writes.keys()];
    const finished = names.filter(isManifestName).map(attemptOf);
    await this.#target.delete(names.filter((name) => !finished.includes(attemptOf(name))));
  }

  #check(names: readonly string[]): void {
    this.#signal.throwIfAborted();
    if (!this.#isUndone && names.every(isBackupName)) return;
    throw new BlockyardError('ERR_PROTOCOL', 'The master asked for a file that is no part of this backup.');
  }
}
