import { fileURLToPath } from 'node:url';
import { BlockyardError, invalidOption } from '../../core/errors.ts';
import type { Files } from '../../platform/files.ts';
import { openBucket } from '../../s3/open.ts';
import { type BucketOptions, isBucketUrl, parseBucket } from '../../s3/settings.ts';
import { BucketTarget } from './bucket-target.ts';
import { FolderTarget } from './folder-target.ts';
import type { BackupTarget } from './target.ts';

/** Where a backup is: a folder, `'s3://name/prefix'`, or a bucket with its settings. */
export type BackupPlace = string | URL | BucketOptions;

export async function openTarget(
  given: BackupPlace,
  files: Files,
  signal: AbortSignal | undefined,
): Promise<BackupTarget> {
  const place = given instanceof URL ? (given.protocol === 'file:' ? fileURLToPath(given) : given.href) : given;
  if (typeof place === 'object' || (typeof place === 'string' && isBucketUrl(place))) {
    return new BucketTarget(await openBucket(parseBucket('backup', place), { signal }), signal);
  }
  if (typeof place !== 'string' || place === '') throw invalidOption('backup', 'a folder or an s3:// URL', place);
  // Taken for a path, it would make a local folder that passes for a backup somewhere safe. It may hold a password.
  const scheme = /^\s*([a-z][\w+.-]+):\//i.exec(place)?.[1];
  if (scheme === undefined) return new FolderTarget(files, place);
  const message = `A backup goes to a folder or to s3://name/prefix, and this starts with "${scheme}:/".`;
  throw new BlockyardError('ERR_INVALID_OPTION', message);
}
