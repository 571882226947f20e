import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { withOwnSignal } from '../core/async/async.ts';
import { type Backoff, jitteredBackoffMs } from '../core/async/backoff.ts';
import type { WaitOptions } from '../core/async/wait-options.ts';
import { copyBytes } from '../core/bytes.ts';
import { hasCode, storeClosed } from '../core/errors.ts';
import type { BucketFailure } from '../core/stats.ts';
import { sleep } from '../platform/clock.ts';
import { nodePlatform } from '../platform/node/platform.ts';
import { bucketError, ErrorReply, isMissing, isReply, mayPass } from './failures.ts';
import { BucketHealth, type RequestKind } from './health.ts';
import {
  type GetObjectOptions,
  type ListObjectsOptions,
  missingObject,
  type ObjectBody,
  type ObjectInfo,
  type ObjectStore,
  type PutObjectOptions,
  type RangeOptions,
  type Upload,
} from './object-store.ts';
import type { BucketSettings } from './settings.ts';
import { readText, type S3Request, Transport } from './transport.ts';
import { elements, textElement, textOf } from './xml.ts';

/** How long a call persists. */
export interface Patience {
  /** An attempt fails once no byte has moved for this long. Default: 20 s. */
  readonly timeoutMs?: number;
  /** Attempts at one request. Default: 10, which spreads them over about 7 s. */
  readonly attempts?: number;
}

const RETRIES: Backoff = { firstMs: 25, maxMs: 3000 };
const MAX_KEYS_PER_DELETE = 1000;
/** Marks an object with the call that wrote it, so that a retry can tell its own first attempt from a rival. */
const WRITER_HEADER = 'x-amz-meta-writer';

export class S3Store implements ObjectStore {
  readonly url: string;
  readonly #settings: BucketSettings;
  readonly #transport: Transport;
  readonly #attempts: number;
  readonly #closing = new AbortController();
  readonly #health = new BucketHealth();

  constructor(settings: BucketSettings, { timeoutMs = 20_000, attempts = 10 }: Patience = {}) {
    this.url = settings.url;
    this.#settings = settings;
    this.#transport = new Transport(settings, timeoutMs);
    this.#attempts = attempts;
  }

  get failure(): BucketFailure | undefined {
    return this.#health.failure();
  }

  /** Fails, with the cause, unless the bucket exists and the credentials may list the prefix. */
  async check({ signal }: WaitOptions = {}): Promise<void> {
    const query = { 'list-type': '2', prefix: this.#settings.prefix, 'max-keys': '1' };
    await this.#retry('read', 'list objects', signal, () =>
      this.#xml({ method: 'GET', query, signal }, 'ListBucketResult'),
    );
  }

  put(key: string, body: ObjectBody, { ifAbsent = false, signal }: PutObjectOptions = {}): Promise<boolean> {
    const writer = randomUUID();
    const headers = ifAbsent ? { 'if-none-match': '*', [WRITER_HEADER]: writer } : undefined;
    return this.#retry('write', `write ${key}`, signal, async (isRetry) => {
      try {
        await this.#call({ method: 'PUT', key, headers, body, signal });
        return true;
      } catch (error) {
        if (!isReply(error, 412)) throw error;
        if (!isRetry) return false;
        const found = await this.#call({ method: 'HEAD', key, signal }).catch(unlessMissing);
        if (found === undefined) throw new Error('The object was deleted before its writer was known');
        return found.headers[WRITER_HEADER] === writer;
      }
    });
  }

  get(key: string, { into, start = 0, end = Infinity, signal }: GetObjectOptions = {}): Promise<Buffer | undefined> {
    const range = { start, end: Math.min(end, start + (into?.length ?? Infinity)), signal };
    return this.#retry('read', `read ${key}`, signal, async () => {
      const reply = await this.#openRange(key, range);
      if (reply === 'missing') return undefined;
      if (reply === 'empty') return Buffer.alloc(0);
      const bytes = into ?? Buffer.allocUnsafe(lengthOf(reply));
      let filled = 0;
      for await (const chunk of reply as AsyncIterable<Buffer>) {
        copyBytes(chunk, bytes, filled);
        filled += chunk.length;
      }
      return bytes.subarray(0, filled);
    });
  }

  async *stream(key: string, { start = 0, end = Infinity, signal }: RangeOptions = {}): AsyncGenerator<Buffer> {
    let position = start;
    let etag: string | undefined;
    for (let failures = 0; ; ) {
      try {
        const reply = await this.#openRange(key, { start: position, end, signal });
        this.#health.noteSuccess('read');
        if (reply === 'empty') return;
        if (reply === 'missing') throw missingObject(this, key);
        etag ??= reply.headers.etag;
        if (reply.headers.etag !== etag) {
          reply.destroy();
          throw missingObject(this, key);
        }
        for await (const chunk of reply as AsyncIterable<Buffer>) {
          position += chunk.length;
          failures = 0;
          yield chunk;
        }
        return;
      } catch (error) {
        await this.#backOff('read', `read ${key}`, error, ++failures, signal);
      }
    }
  }

  head(key: string, { signal }: WaitOptions = {}): Promise<ObjectInfo | undefined> {
    return this.#retry('read', `look up ${key}`, signal, async () => {
      const reply = await this.#call({ method: 'HEAD', key, signal }).catch(unlessMissing);
      return reply && { key, sizeBytes: lengthOf(reply) };
    });
  }

  async *list(prefix: string, { startAfter, signal }: ListObjectsOptions = {}): AsyncGenerator<ObjectInfo[]> {
    const root = this.#settings.prefix;
    const first = { 'list-type': '2', prefix: root + prefix, 'start-after': startAfter && root + startAfter };
    const next = (xml: string) => ({ 'continuation-token': textOf(xml, 'NextContinuationToken') });
    for await (const xml of this.#pages('ListBucketResult', first, next, signal)) {
      const page = elements(xml, 'Contents').map((entry) => ({
        key: (textOf(entry, 'Key') ?? '').slice(root.length),
        sizeBytes: Number(textOf(entry, 'Size')),
      }));
      if (page.length > 0) yield page;
    }
  }

  async delete(key: string, { signal }: WaitOptions = {}): Promise<void> {
    await this.#retry('write', `delete ${key}`, signal, () =>
      this.#call({ method: 'DELETE', key, signal }).catch(unlessMissing),
    );
  }

  async deleteMany(keys: readonly string[], { signal }: WaitOptions = {}): Promise<void> {
    for (let start = 0; start < keys.length; start += MAX_KEYS_PER_DELETE) {
      const objects = keys
        .slice(start, start + MAX_KEYS_PER_DELETE)
        .map((key) => `<Object>${textElement('Key', this.#settings.prefix + key)}</Object>`);
      const body = Buffer.from(`<Delete><Quiet>true</Quiet>${objects.join('')}</Delete>`);
      const request = { method: 'POST', query: { delete: '' }, body, signal } as const;
      await this.#retry('write', 'delete objects', signal, () => this.#xml(request, 'DeleteResult'));
    }
  }

  createUpload(key: string, { signal }: WaitOptions = {}): Promise<Upload> {
    return this.#retry('write', `start uploading ${key}`, signal, async () => {
      const xml = await this.#xml({ method: 'POST', key, query: { uploads: '' }, signal }, 'UploadId');
      return { key, uploadId: textOf(xml, 'UploadId') ?? '' };
    });
  }

  uploadPart({ key, uploadId }: Upload, partNumber: number, body: ObjectBody, { signal }: WaitOptions = {}) {
    const query = { partNumber: String(partNumber), uploadId };
    return this.#retry('write', `upload part ${partNumber} of ${key}`, signal, async () => {
      const reply = await this.#call({ method: 'PUT', key, query, body, signal });
      return reply.headers.etag ?? '';
    });
  }

  completeUpload({ key, uploadId }: Upload, etags: readonly string[], { signal }: WaitOptions = {}): Promise<void> {
    const parts = etags.map(
      (etag, i) => `<Part>${textElement('PartNumber', i + 1)}${textElement('ETag', etag)}</Part>`,
    );
    const body = Buffer.from(`<CompleteMultipartUpload>${parts.join('')}</CompleteMultipartUpload>`);
    return this.#retry('write', `finish uploading ${key}`, signal, async (isRetry) => {
      try {
        await this.#xml({ method: 'POST', key, query: { uploadId }, body, signal }, 'CompleteMultipartUploadResult');
      } catch (error) {
        // An earlier attempt, whose reply was lost, may have ended the upload.
        if (!(isRetry && isMissing(error) && (await this.head(key, { signal })))) throw error;
      }
    });
  }

  async abortUpload({ key, uploadId }: Upload, { signal }: WaitOptions = {}): Promise<void> {
    const request = { method: 'DELETE', key, query: { uploadId }, signal } as const;
    await this.#retry('write', `abandon uploading ${key}`, signal, () => this.#call(request).catch(unlessMissing));
  }

  async *listUploads(prefix: string, { signal }: WaitOptions = {}): AsyncGenerator<Upload[]> {
    const root = this.#settings.prefix;
    const next = (xml: string) => ({
      'key-marker': textOf(xml, 'NextKeyMarker'),
      'upload-id-marker': textOf(xml, 'NextUploadIdMarker'),
    });
    // The whole bucket is listed, since MinIO takes a prefix here for a whole key.
    for await (const xml of this.#pages('ListMultipartUploadsResult', { uploads: '' }, next, signal)) {
      const page = elements(xml, 'Upload').flatMap((entry) => {
        const key = textOf(entry, 'Key') ?? '';
        if (!key.startsWith(root + prefix)) return [];
        return { key: key.slice(root.length), uploadId: textOf(entry, 'UploadId') ?? '' };
      });
      if (page.length > 0) yield page;
    }
  }

  close(): void {
    this.#closing.abort(storeClosed());
    this.#transport.close();
  }

  async #openRange(key: string, { start, end, signal }: { start: number; end: number } & WaitOptions) {
    if (end <= start) return (await this.head(key, { signal })) === undefined ? 'missing' : 'empty';
    const isWhole = start === 0 && end === Infinity;
    const headers = isWhole ? undefined : { range: `bytes=${start}-${end === Infinity ? '' : end - 1}` };
    try {
      const reply = await this.#transport.send({ method: 'GET', key, headers, signal });
      // A server that ignores the range sends the whole object.
      if ((start === 0 || reply.statusCode === 206) && lengthOf(reply) <= end - start) return reply;
      reply.destroy();
      throw new ErrorReply(reply, '');
    } catch (error) {
      if (isReply(error, 416)) return 'empty';
      if (isMissing(error)) return 'missing';
      throw error;
    }
  }

  async *#pages(
    result: string,
    first: S3Request['query'],
    next: (xml: string) => S3Request['query'],
    signal: AbortSignal | undefined,
  ): AsyncGenerator<string> {
    for (let query = first; ; ) {
      const xml = await this.#retry('read', 'list objects', signal, () =>
        this.#xml({ method: 'GET', query, signal }, result),
      );
      yield xml;
      if (textOf(xml, 'IsTruncated') !== 'true') return;
      query = { ...first, ...next(xml) };
    }
  }

  /** A request whose reply has nothing but its headers. */
  async #call(request: S3Request): Promise<IncomingMessage> {
    const reply = await this.#transport.send(request);
    await readText(reply);
    return reply;
  }

  /** A request whose reply must have the element `result`. S3 may answer 200 first, and fail afterwards. */
  async #xml(request: S3Request, result: string): Promise<string> {
    const reply = await this.#transport.send(request);
    const xml = await readText(reply);
    const failure = elements(xml, 'Error').find((error) => textOf(error, 'Code') !== 'NoSuchKey');
    if (failure !== undefined || !xml.includes(`<${result}`)) throw new ErrorReply(reply, failure ?? '');
    return xml;
  }

  async #retry<T>(
    kind: RequestKind,
    action: string,
    signal: AbortSignal | undefined,
    attempt: (isRetry: boolean) => Promise<T>,
  ) {
    for (let failures = 0; ; ) {
      try {
        const result = await attempt(failures > 0);
        this.#health.noteSuccess(kind);
        return result;
      } catch (error) {
        await this.#backOff(kind, action, error, ++failures, signal);
      }
    }
  }

  /** Waits for the next attempt, or throws if there is to be none. The wait is random, so that callers spread out. */
  #backOff(
    kind: RequestKind,
    action: string,
    error: unknown,
    failures: number,
    signal: AbortSignal | undefined,
  ): Promise<void> {
    return withOwnSignal([signal, this.#closing.signal], async (either) => {
      const explained = bucketError(this.#settings, action, error);
      // A missing upload, like a missing object, says nothing against the bucket.
      if (hasCode(explained, 'ERR_BUCKET_UNAVAILABLE', 'ERR_BUCKET_REFUSED') && !isMissing(error)) {
        this.#health.noteFailure(kind, explained);
      }
      if (failures >= this.#attempts || !mayPass(error)) throw explained;
      await sleep(nodePlatform.clock, jitteredBackoffMs(RETRIES, failures, Math.random()), { signal: either });
    });
  }
}

function lengthOf(reply: IncomingMessage): number {
  return Number(reply.headers['content-length']);
}

function unlessMissing(error: unknown): undefined {
  if (!isMissing(error)) throw error;
}
