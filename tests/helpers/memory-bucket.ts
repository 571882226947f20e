import { BlockyardError, storeClosed } from '../../src/core/errors.ts';
import { missingObject, type ObjectStore, piecesOf } from '../../src/s3/object-store.ts';

/** S3's least size for every part of an upload but the last. */
export const MIN_PART_BYTES = 5 * 1024 * 1024;
const PAGE_KEYS = 1000;
const CHUNK_BYTES = 64 * 1024;

/** A bucket in memory. It needs no timer or socket, so the simulation can use it too. */
export class MemoryBucket {
  readonly objects = new Map<string, { bytes: Buffer }>();
  readonly uploads = new Map<string, { key: string; parts: Map<number, Buffer> }>();
  /** Each request so far, as its method's name and its key. */
  readonly requests: [string, string][] = [];
  /** Awaited before a request takes effect, and after. Either may delay it, or throw. */
  before: (method: string, key: string) => unknown = () => {};
  after: (method: string, key: string) => unknown = () => {};
  ignoresIfAbsent = false;
  #uploadCount = 0;

  /** A client of its own, which can be closed apart from the others. */
  open(url = 's3://memory'): ObjectStore {
    let isClosed = false;
    const request = async (method, key, options, effect) => {
      this.requests.push([method, key]);
      await this.before(method, key);
      options?.signal?.throwIfAborted();
      if (isClosed) throw storeClosed();
      const result = effect();
      await this.after(method, key);
      return result;
    };
    const write = (key, bytes) => this.objects.set(key, { bytes });
    const infoOf = (key) => {
      const object = this.objects.get(key);
      return object && { key, sizeBytes: object.bytes.length };
    };
    const partsOf = ({ uploadId }) => this.uploads.get(uploadId)?.parts ?? refuse('NoSuchUpload');
    const keysAfter = (prefix, after) =>
      [...this.objects.keys()].filter((key) => key.startsWith(prefix) && key > after);
    const uploadsUnder = (prefix) =>
      [...this.uploads]
        .filter(([, { key }]) => key.startsWith(prefix))
        .map(([uploadId, { key }]) => ({ key, uploadId }));

    const store: ObjectStore = {
      url,
      put: (key, body, options) =>
        request('put', key, options, () => {
          if (options?.ifAbsent && !this.ignoresIfAbsent && this.objects.has(key)) return false;
          write(key, Buffer.concat(piecesOf(body)));
          return true;
        }),
      get: (key, options = {}) =>
        request('get', key, options, () => {
          const bytes = this.objects.get(key)?.bytes.subarray(options.start, options.end);
          return bytes && (options.into?.subarray(0, bytes.copy(options.into)) ?? Buffer.from(bytes));
        }),
      async *stream(key, options) {
        const bytes = await store.get(key, options);
        if (bytes === undefined) throw missingObject(store, key);
        for (let start = 0; start < bytes.length; start += CHUNK_BYTES)
          yield bytes.subarray(start, start + CHUNK_BYTES);
      },
      head: (key, options) => request('head', key, options, () => infoOf(key)),
      async *list(prefix, options) {
        for (let after = options?.startAfter ?? ''; ; ) {
          const read = () => keysAfter(prefix, after).sort().slice(0, PAGE_KEYS).map(infoOf);
          const page = await request('list', prefix, options, read);
          if (page.length > 0) yield page;
          if (page.length < PAGE_KEYS) return;
          after = page.at(-1).key;
        }
      },
      delete: (key, options) => request('delete', key, options, () => void this.objects.delete(key)),
      deleteMany: async (keys, options) => {
        if (keys.length === 0) return;
        await request('deleteMany', keys[0], options, () => keys.map((key) => this.objects.delete(key)));
      },
      createUpload: (key, options) =>
        request('createUpload', key, options, () => {
          const uploadId = String(++this.#uploadCount);
          this.uploads.set(uploadId, { key, parts: new Map() });
          return { key, uploadId };
        }),
      uploadPart: (upload, partNumber, body, options) =>
        request('uploadPart', upload.key, options, () => {
          partsOf(upload).set(partNumber, Buffer.concat(piecesOf(body)));
          return `part-${partNumber}`;
        }),
      completeUpload: (upload, etags, options) =>
        request('completeUpload', upload.key, options, () => {
          const parts = etags.map(
            (etag, i) => (etag === `part-${i + 1}` && partsOf(upload).get(i + 1)) || refuse('InvalidPart'),
          );
          if (parts.slice(0, -1).some((part) => part.length < MIN_PART_BYTES)) refuse('EntityTooSmall');
          write(upload.key, Buffer.concat(parts));
          this.uploads.delete(upload.uploadId);
        }),
      abortUpload: (upload, options) =>
        request('abortUpload', upload.key, options, () => void this.uploads.delete(upload.uploadId)),
      async *listUploads(prefix, options) {
        const page = await request('listUploads', prefix, options, () => uploadsUnder(prefix));
        if (page.length > 0) yield page;
      },
      close() {
        isClosed = true;
      },
    };
    return store;
  }
}

/** What a call fails with once its retries have run out. For `before` and `after`. */
export function bucketOutage(): never {
  throw new BlockyardError('ERR_BUCKET_UNAVAILABLE', 'The bucket is down.');
}

function refuse(code: string): never {
  throw new BlockyardError('ERR_BUCKET_REFUSED', `It answered 400 ${code}.`);
}
