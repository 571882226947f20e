import type { WaitOptions } from '../../core/async/wait-options.ts';
import type { ObjectStore } from '../../s3/object-store.ts';
import { isBackupName, NAME_PREFIX } from '../format/names.ts';
import type { BackupTarget } from './target.ts';

/** A backup's files under a prefix of a bucket. It takes the bucket over. */
export class BucketTarget implements BackupTarget {
  readonly location: string;
  readonly #bucket: ObjectStore;
  readonly #options: WaitOptions;

  constructor(bucket: ObjectStore, signal: AbortSignal | undefined) {
    this.location = bucket.url;
    this.#bucket = bucket;
    this.#options = { signal };
  }

  async someNames(): Promise<string[]> {
    for await (const page of this.#bucket.list('', this.#options)) {
      // An empty key is how a console shows a folder that it has made.
      return page.map(({ key }) => key).filter(Boolean);
    }
    return [];
  }

  async list(): Promise<[string, number][]> {
    const sizes: [string, number][] = [];
    for await (const page of this.#bucket.list(NAME_PREFIX, this.#options)) {
      for (const { key, sizeBytes } of page) if (isBackupName(key)) sizes.push([key, sizeBytes]);
    }
    return sizes;
  }

  async read(name: string, start: number, into: Buffer): Promise<boolean> {
    return (await this.#bucket.get(name, { ...this.#options, start, into }))?.length === into.length;
  }

  async write(name: string, pieces: readonly Uint8Array[]): Promise<void> {
    await this.#bucket.put(name, pieces, this.#options);
  }

  /** It takes no signal, since it is also how an aborted backup clears up. */
  delete(names: readonly string[]): Promise<void> {
    return this.#bucket.deleteMany(names);
  }

  close(): void {
    this.#bucket.close();
  }
}
