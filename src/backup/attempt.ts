// One attempt at a backup, and how it shares its target with others. There is no lock, which a crash could leave behind.
//
// An attempt first writes a *claim*, and only then looks for the earlier backup that it will build on. It ends by writing
// its manifest, and only then looks for later claims. If there is none it deletes what its backup does not use. So of two
// attempts, either the later builds on the earlier one's manifest, or the earlier sees the later's claim and deletes nothing.
//
// An attempt that a later one has *overtaken*, by finishing first, may find its files deleted. It has still done its job:
// the later one's moment came after this one had begun.
import { BlockyardError } from '../core/errors.ts';
import type { Random } from '../platform/random.ts';
import { type BackupManifest, writeManifest } from './format/manifest.ts';
import {
  areAllOf,
  attemptOf,
  claimName,
  isManifestName,
  latestFinished,
  manifestName,
  newAttempt,
} from './format/names.ts';
import { fileNamesOf } from './format/pack.ts';
import type { BackupFiles } from './order.ts';

export class BackupAttempt {
  readonly name: string;
  /** The sizes of the files that were there once it had its claim. */
  readonly found: ReadonlyMap<string, number>;
  readonly #files: BackupFiles;

  private constructor(files: BackupFiles, name: string, found: ReadonlyMap<string, number>) {
    this.#files = files;
    this.name = name;
    this.found = found;
  }

  static async begin(files: BackupFiles, clusterId: string, random: Random): Promise<BackupAttempt> {
    const name = newAttempt(clusterId, (await listOwn(files, clusterId)).keys(), random);
    await files.write(claimName(name), []);
    return new BackupAttempt(files, name, await listOwn(files, clusterId));
  }

  /** Makes this the target's backup, unless it has been overtaken. */
  async finish(manifest: BackupManifest, encryptionKey: Uint8Array | undefined): Promise<void> {
    const files = this.#files;
    const used = new Set(manifest.packs.flatMap(fileNamesOf));
    if ((await this.#listUnlessOvertaken(used)) === undefined) return;
    await writeManifest(files, this.name, manifest, encryptionKey);
    const names = await this.#listUnlessOvertaken(used.add(manifestName(this.name)));
    if (names === undefined || names.some((name) => attemptOf(name) > this.name)) return;
    const unused = names.filter((name) => !used.has(name));
    // Manifests go first, so that a crash leaves none whose packs are missing.
    await files.delete(unused.filter(isManifestName));
    await files.delete(unused.filter((name) => !isManifestName(name)));
  }

  /** It fails if anybody but a later attempt has deleted a file that is `needed`. */
  async #listUnlessOvertaken(needed: ReadonlySet<string>): Promise<string[] | undefined> {
    const list = async () => new Set((await this.#files.list()).map(([name]) => name));
    const names = await list();
    const missing = [...needed].find((name) => !names.has(name));
    // A listing takes time, so it may show a deletion and not the manifest that came before.
    const latest = latestFinished(missing === undefined ? names : await list());
    if (latest !== undefined && latest > this.name) return undefined;
    if (missing === undefined) return [...names];
    const message = `The backup was not finished, since ${missing} was deleted from ${this.#files.location} meanwhile.`;
    throw new BlockyardError('ERR_BACKUP', message);
  }
}

async function listOwn(files: BackupFiles, clusterId: string): Promise<Map<string, number>> {
  const sizes = new Map(await files.list());
  if (areAllOf(clusterId, sizes.keys())) return sizes;
  const message = `${files.location} holds a backup of another store, which was left as it is. Use a new place, or delete that one.`;
  throw new BlockyardError('ERR_BACKUP', message);
}
