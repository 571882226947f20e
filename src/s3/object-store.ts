import type { WaitOptions } from '../core/async/wait-options.ts';
import { BlockyardError } from '../core/errors.ts';
import type { BucketFailure } from '../core/stats.ts';

/** Lent until the call settles. The pieces of a list are sent one after another, and are not copied. */
export type ObjectBody = Uint8Array | readonly Uint8Array[];

export interface ObjectInfo {
  readonly key: string;
  readonly sizeBytes: number;
}

/** An upload in parts. Its object appears whole when it is completed, and not before. */
export interface Upload {
  readonly key: string;
  readonly uploadId: string;
}

export interface PutObjectOptions extends WaitOptions {
  /** Leaves an object that is already there as it is. Some servers ignore this: see `honoursIfAbsent`. */
  readonly ifAbsent?: boolean;
}

/** A range that runs past the end of the object gives the bytes that there are. */
export interface RangeOptions extends WaitOptions {
  readonly start?: number;
  /** Exclusive. */
  readonly end?: number;
}

export interface GetObjectOptions extends RangeOptions {
  /** Receives the bytes, and the result is a view of it. No more are read than it has room for. */
  readonly into?: Buffer;
}

export interface ListObjectsOptions extends WaitOptions {
  readonly startAfter?: string;
}

/**
 * The objects under one prefix of one bucket. Keys are relative to the prefix, and made of names joined by `/`.
 *
 * Passing failures are retried for a bounded time. After that a call fails with `ERR_BUCKET_UNAVAILABLE`, and then, as after
 * an abort, a write may have happened, or may yet. What retrying cannot cure is `ERR_BUCKET_REFUSED`. The server checks what
 * it is sent. Bytes come back as it gives them, so callers keep checksums of their own.
 */
export interface ObjectStore {
  /** `s3://name/prefix`, for messages. It holds no secret. */
  readonly url: string;
  /** Why its requests are failing, if they are. It is known long before their retries run out. */
  readonly failure?: BucketFailure | undefined;
  /** Whether this call wrote the object, which with `ifAbsent` is exact even if a reply was lost on the way. */
  put(key: string, body: ObjectBody, options?: PutObjectOptions): Promise<boolean>;
  get(key: string, options?: GetObjectOptions): Promise<Buffer | undefined>;
  /** Starts at the first read, and goes on after a broken connection. A missing object is `ERR_BLOCK_LOST`. */
  stream(key: string, options?: RangeOptions): AsyncGenerator<Buffer>;
  head(key: string, options?: WaitOptions): Promise<ObjectInfo | undefined>;
  /** The objects whose keys start with `prefix`, in order, a page at a time. No page is empty. */
  list(prefix: string, options?: ListObjectsOptions): AsyncGenerator<ObjectInfo[]>;
  /** A missing object is no failure. */
  delete(key: string, options?: WaitOptions): Promise<void>;
  deleteMany(keys: readonly string[], options?: WaitOptions): Promise<void>;

  createUpload(key: string, options?: WaitOptions): Promise<Upload>;
  /** Parts count from 1, may be sent at once and in any order, and but for the last have at least 5 MiB. Gives the part's ETag. */
  uploadPart(upload: Upload, partNumber: number, body: ObjectBody, options?: WaitOptions): Promise<string>;
  /** `etags` are those of parts 1, 2 and so on. The upload's key must be one that nothing else writes. */
  completeUpload(upload: Upload, etags: readonly string[], options?: WaitOptions): Promise<void>;
  /** An upload that has ended already is no failure. */
  abortUpload(upload: Upload, options?: WaitOptions): Promise<void>;
  listUploads(prefix: string, options?: WaitOptions): AsyncGenerator<Upload[]>;

  /** Ends its connections. Calls that are under way, and later ones, fail with `ERR_STORE_CLOSED`. */
  close(): void;
}

export function piecesOf(body: ObjectBody): readonly Uint8Array[] {
  return Array.isArray(body) ? body : [body as Uint8Array];
}

export function missingObject(store: ObjectStore, key: string): BlockyardError {
  return new BlockyardError('ERR_BLOCK_LOST', `The object ${store.url}/${key} is gone, or was replaced.`);
}

/** Tries `ifAbsent` on `key`, which must be the caller's alone, and deletes it again. */
export async function honoursIfAbsent(store: ObjectStore, key: string, options: WaitOptions = {}): Promise<boolean> {
  await store.put(key, Buffer.from('first'), options);
  const hasOverwritten = await store.put(key, Buffer.from('second'), { ...options, ifAbsent: true });
  await store.delete(key, options);
  return !hasOverwritten;
}
