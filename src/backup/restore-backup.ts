import { resolve } from 'node:path';
import { FolderState, holdsCatalog } from '../catalog/log/folder-state.ts';
import { BlockyardError, hasCode } from '../core/errors.ts';
import { KIB } from '../core/units.ts';
import { MemoryManager } from '../memory/memory-manager.ts';
import { CopyStore, type DiskOptions } from '../storage/copy-store.ts';
import { throwCoded } from '../storage/tiers/disk/io.ts';
import { type BackupManifest, readManifest } from './format/manifest.ts';
import { areOfOneStore, latestFinished } from './format/names.ts';
import { damagedBackup, PackFiles } from './format/pack.ts';
import { buildStoreIn } from './new-folder.ts';
import type { BackupFiles, BackupSummary } from './order.ts';
import { Unpacker, type UnpackOptions } from './unpack.ts';

/** Nothing is cached: content goes from the backup's buffers to the disk. */
const MEMORY = { offHeapBytes: 768 * KIB, heapBytes: 256 * KIB };

export interface NewStore {
  readonly disk: Omit<DiskOptions, 'holdsCatalog'> & { readonly dir: string };
  readonly maxIndexBytes: number;
}

export async function restoreBackup(
  files: BackupFiles,
  store: NewStore,
  options: UnpackOptions,
): Promise<BackupSummary> {
  const { platform, dir, encryptionKey } = store.disk;
  const sizes = new Map(await files.list());
  const attempt = findBackup(files, sizes);
  try {
    const manifest = await readManifest(files, attempt, sizes, encryptionKey);
    const packFiles = new PackFiles(files, manifest.isSealed ? encryptionKey : undefined);
    const missing = manifest.packs.map((pack) => packFiles.findMissing(pack, sizes)).find(Boolean);
    if (missing !== undefined) throw damagedBackup(files, missing);
    const build = (work: string) =>
      withNewStore({ ...store, disk: { ...store.disk, dir: work } }, manifest, (storage) =>
        new Unpacker(manifest, packFiles, storage, options).run(),
      );
    await buildStoreIn(platform, resolve(dir), build).catch(throwCoded);
    const { takenAt, blocks, bytes } = manifest;
    return { takenAt, blocks, bytes };
  } catch (cause) {
    const isDamage = hasCode(cause, 'ERR_BACKUP');
    if (!isDamage || latestFinished(new Map(await files.list()).keys()) === attempt) throw cause;
    const message = `A newer backup took the place of the one in ${files.location} while it was being restored. Restore again.`;
    throw new BlockyardError('ERR_BACKUP', message, { cause });
  }
}

function findBackup({ location }: BackupFiles, sizes: ReadonlyMap<string, number>): string {
  const refusal = (message: string) => new BlockyardError('ERR_BACKUP', message);
  if (sizes.size === 0) throw refusal(`There is no backup in ${location}.`);
  if (!areOfOneStore(sizes.keys())) throw refusal(`${location} holds the backups of several stores. Move them apart.`);
  const attempt = latestFinished(sizes.keys());
  if (attempt === undefined) throw refusal(`The backup in ${location} is unfinished: it has no manifest.`);
  return attempt;
}

/** The store has an identity of its own, and gives out no write id that the backup has. */
async function withNewStore(
  store: NewStore,
  { writeIdMark }: BackupManifest,
  fill: (storage: CopyStore) => Promise<void>,
) {
  const memory = new MemoryManager(MEMORY);
  try {
    const storage = await CopyStore.open(memory, { ...store, disk: { ...store.disk, holdsCatalog } });
    try {
      const folder = new FolderState(storage.disk, store.disk.platform.random);
      folder.openMasterState().writeIdMark = writeIdMark;
      await folder.save();
      await fill(storage);
    } finally {
      await storage.close();
    }
  } finally {
    memory.arena.close();
  }
}
