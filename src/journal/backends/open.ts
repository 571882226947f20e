import { type Backoff, backoffMs } from '../../core/async/backoff.ts';
import { BlockyardError, hasCode } from '../../core/errors.ts';
import { SECOND_MS } from '../../core/units.ts';
import { sleep, timeoutSignal } from '../../platform/clock.ts';
import { nodeClock } from '../../platform/node/clock.ts';
import { type BucketOptions, type BucketSettings, isBucketUrl, parseBucket } from '../../s3/settings.ts';
import type { JournalBackend } from '../backend.ts';
import { isPostgresUrl, type PostgresSettings, parsePostgresUrl } from './postgres-url.ts';

const ATTEMPTS = 4;
const RETRIES: Backoff = { firstMs: 250, maxMs: 750 };
const TIMEOUT_MS = 30 * SECOND_MS;

/** A `postgres://` or `s3://` URL, or a bucket's settings. */
export type JournalOption = string | BucketOptions;

/** Its `name` is the only form of a journal's URL that may be shown. Printing the whole of it shows no password either. */
export type JournalLocation = PostgresSettings | { readonly name: string; readonly bucket: BucketSettings };

/** Checks the `journal` option. It contacts nothing. */
export function parseJournal(value: unknown): JournalLocation {
  if (typeof value === 'string' && isPostgresUrl(value)) return parsePostgresUrl(value);
  const url = typeof value === 'object' ? (value as Partial<BucketOptions> | null)?.url : value;
  if (typeof url !== 'string' || !isBucketUrl(url)) {
    // The value is not shown, since a mistyped URL still has its password.
    const forms = 'postgres://user:password@host/database, s3://name/prefix, or { url } with an s3:// URL';
    throw new BlockyardError('ERR_INVALID_OPTION', `"journal" must be ${forms}.`);
  }
  const bucket = parseBucket('journal', value);
  return { name: bucket.url, bucket };
}

/** Loads the driver, and fails with the cause unless the journal can be reached and written to. */
export async function openBackend(location: JournalLocation): Promise<JournalBackend> {
  const signal = timeoutSignal(nodeClock, TIMEOUT_MS);
  for (let attempt = 1; ; attempt++) {
    try {
      return await openOnce(location, signal);
    } catch (error) {
      if (signal.aborted) {
        throw new BlockyardError('ERR_JOURNAL_UNAVAILABLE', `The journal ${location.name} does not answer.`);
      }
      if (attempt === ATTEMPTS || !hasCode(error, 'ERR_JOURNAL_UNAVAILABLE')) throw error;
    }
    await sleep(nodeClock, backoffMs(RETRIES, attempt));
  }
}

async function openOnce(location: JournalLocation, signal: AbortSignal): Promise<JournalBackend> {
  if ('bucket' in location) return (await import('./bucket.ts')).openBucketBackend(location.bucket, signal);
  return (await import('./postgres.ts')).openPostgresBackend(location, signal);
}
