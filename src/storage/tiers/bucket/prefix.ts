import type { Seal } from '../../../codec/checksum.ts';
import { Semaphore } from '../../../core/async/semaphore.ts';
import { BlockyardError } from '../../../core/errors.ts';
import type { ObjectStore } from '../../../s3/object-store.ts';
import {
  OBJECT_NAME,
  OBJECTS,
  openChunks,
  PART_BYTES,
  ROOT,
  sealChunks,
  sealFor,
  WITNESS_NAME,
  WITNESSES,
} from './format.ts';

const OWNER_KEY = `${ROOT}owner.json`;
const FORMAT_VERSION = 1;
/** The requests that carry blocks up may hold this share of the memory budget. */
const UPLOAD_SHARE = 1 / 4;
const MIN_UPLOADS = 2;
const MAX_UPLOADS = 16;
const MAX_DOWNLOADS = 32;

/** Whose the prefix is. It is written once. */
export interface PrefixOwner {
  readonly format: number;
  /** Tells this prefix from any other of the same cluster. */
  readonly id: string;
  readonly clusterId: string;
  /** In an encrypted prefix: an empty chunk in base64, which only the right key opens. */
  readonly keyCheck?: string;
}

export interface PrefixOptions {
  readonly encryptionKey: Uint8Array | undefined;
  readonly budgetBytes: number;
}

/** One node's access to the store's prefix: whose it is, how its objects are sealed, and how many requests may run. */
export class BucketPrefix {
  readonly objects: ObjectStore;
  readonly uploads: Semaphore;
  readonly downloads = new Semaphore(MAX_DOWNLOADS);
  readonly trailerBytes: number;
  /** As it was last read. */
  owner: PrefixOwner | undefined;
  uploadedBytes = 0;
  downloadedBytes = 0;
  readonly #encryptionKey: Uint8Array | undefined;

  constructor(objects: ObjectStore, { encryptionKey, budgetBytes }: PrefixOptions) {
    const affordable = Math.floor((budgetBytes * UPLOAD_SHARE) / PART_BYTES);
    this.objects = objects;
    this.uploads = new Semaphore(Math.min(MAX_UPLOADS, Math.max(MIN_UPLOADS, affordable)));
    this.#encryptionKey = encryptionKey;
    this.trailerBytes = this.sealOf('').trailerBytes;
  }

  get url(): string {
    return this.objects.url;
  }

  sealOf(name: string): Seal {
    return sealFor(name, this.#encryptionKey);
  }

  /** `undefined` if the prefix is free. It refuses a newer format and the wrong key. */
  async readOwner(): Promise<PrefixOwner | undefined> {
    const bytes = await this.objects.get(OWNER_KEY);
    this.owner = bytes && this.#checked(bytes);
    return this.owner;
  }

  /** The cheapest request that shows whether the bucket answers. */
  async ping(): Promise<void> {
    await this.objects.head(OWNER_KEY);
  }

  /** Takes the prefix if it is free, and refuses one that is another cluster's. */
  async claim(clusterId: string, newId: string): Promise<PrefixOwner> {
    if (this.owner === undefined && (await this.readOwner()) === undefined) {
      const emptyChunk = Buffer.concat(sealChunks(this.sealOf(newId), new Uint8Array(0), 0));
      const keyCheck = this.#encryptionKey && emptyChunk.toString('base64');
      const owner: PrefixOwner = { format: FORMAT_VERSION, id: newId, clusterId, keyCheck };
      await this.objects.put(OWNER_KEY, Buffer.from(JSON.stringify(owner)), { ifAbsent: true });
      await this.readOwner();
    }
    if (this.owner?.clusterId === clusterId) return this.owner;
    const message =
      `${this.url} belongs to another store or cluster, ${this.owner?.clusterId}. Give this one a prefix of its own. ` +
      `If the other has gone for good, delete ${this.url}/${ROOT} to free the prefix.`;
    throw new BlockyardError('ERR_CLUSTER_MISMATCH', message);
  }

  /** Deletes all that the store has here. The owner goes last, so that a prefix which is free is also empty. */
  async vacate(signal: AbortSignal): Promise<void> {
    await this.#deleteAll(OBJECTS, OBJECT_NAME, signal);
    await this.#deleteAll(WITNESSES, WITNESS_NAME, signal);
    await this.objects.delete(OWNER_KEY, { signal });
  }

  async #deleteAll(folder: string, name: RegExp, signal: AbortSignal): Promise<void> {
    for await (const page of this.objects.list(folder, { signal })) {
      const keys = page.map(({ key }) => key).filter((key) => name.test(key.slice(folder.length)));
      await this.objects.deleteMany(keys, { signal });
    }
  }

  #checked(bytes: Buffer): PrefixOwner {
    const owner = parseDocument<PrefixOwner>(bytes);
    if (owner?.format !== FORMAT_VERSION || typeof owner.id !== 'string') {
      const message = `${this.url}/${OWNER_KEY} is damaged, or is not of format ${FORMAT_VERSION}.`;
      throw new BlockyardError('ERR_STORE_FORMAT', `${message} Upgrade Blockyard, or use another prefix.`);
    }
    const problem = this.#keyProblemOf(owner);
    if (problem === undefined) return owner;
    const message = `The blocks in ${this.url} ${problem}. Every node that uses a prefix needs the same "encryptionKey".`;
    throw new BlockyardError('ERR_ENCRYPTION_KEY', message);
  }

  #keyProblemOf({ id, keyCheck }: PrefixOwner): string | undefined {
    if (keyCheck === undefined) return this.#encryptionKey && 'are not encrypted';
    if (this.#encryptionKey === undefined) return 'are encrypted';
    return openChunks(this.sealOf(id), Buffer.from(keyCheck, 'base64'), 0, 0) ? undefined : 'have another key';
  }
}

/** One of the prefix's small JSON objects, or `undefined` if it is not JSON. */
export function parseDocument<T>(bytes: Buffer): T | undefined {
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return undefined;
  }
}
