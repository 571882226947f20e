// The tier below the disk. Unlike the others it belongs to the whole cluster, so a block here is no node's copy: the
// catalog's entry has its *place*, and any node that has the bucket can read it from there.
//
// A node writes objects under names that the master gives, and leases them until the catalog has heard. Only the master
// deletes: see `catalog/bucket/`.

import { deferred } from '../../../core/async/async.ts';
import { dismiss } from '../../../core/async/background.ts';
import { type BlockKey, showKey } from '../../../core/block-id.ts';
import { BlockyardError, storeClosed } from '../../../core/errors.ts';
import { type ManagedBuffer, MemoryBuffer } from '../../../core/managed-buffer.ts';
import type { BucketStats } from '../../../core/stats.ts';
import { SECOND_MS } from '../../../core/units.ts';
import type { Clock } from '../../../platform/clock.ts';
import { missingObject, type ObjectStore } from '../../../s3/object-store.ts';
import type { CopyStore, DiskOptions } from '../../copy-store.ts';
import { NO_ROW } from '../../table/layout.ts';
import type { BucketPlace } from '../../version.ts';
import type { Staging } from '../../write/stager.ts';
import { BlockUpload, type UploadContext } from './block-upload.ts';
import { BucketContent } from './bucket-content.ts';
import type { BucketIdentity, BucketMaster } from './bucket-master.ts';
import { BucketStager, StagingRoom } from './bucket-stager.ts';
import { CachedContent } from './cached-content.ts';
import { CHUNK_BYTES, OBJECTS, openChunks, PART_BYTES } from './format.ts';
import { ObjectLeases } from './leases.ts';
import { Offloader } from './offloader.ts';
import { PackReads } from './pack-reads.ts';
import { Packer } from './packer.ts';
import { BucketPrefix } from './prefix.ts';
import { StreamBuffers } from './stream-buffers.ts';

/** How many recent reads are remembered, to tell which blocks are read again. */
const REMEMBERED_READS = 2 ** 16;
/** A block that is read again comes back to the node only if it takes no more than this share of the disk. */
const PROMOTION_SHARE = 1 / 4;
const PROBE_INTERVAL_MS = 5 * SECOND_MS;

export class BucketTier {
  readonly prefix: BucketPrefix;
  readonly leases: ObjectLeases;
  readonly offloader: Offloader;
  readonly #copies: CopyStore;
  readonly #clock: Clock;
  readonly #uploadContext: UploadContext;
  readonly #packReads: PackReads;
  readonly #overflowing: Staging;
  readonly #always: Staging;
  readonly #master = deferred<BucketMaster>();
  /** The write ids of recent reads, in a direct-mapped cache: an id replaces whichever had its slot. */
  readonly #recentReads = new Float64Array(REMEMBERED_READS);
  #identity: BucketIdentity | undefined;
  #hits = 0;
  #probeDueAt = 0;

  private constructor(prefix: BucketPrefix, copies: CopyStore, clock: Clock) {
    const master = this.#master.promise;
    const startUpload = () => this.startUpload();
    const parts = { local: copies.stager, memory: copies.memory, room: new StagingRoom(copies.disk), startUpload };
    this.prefix = prefix;
    this.leases = new ObjectLeases(async () => (await master).nameObject());
    this.offloader = new Offloader({ copies, clock, master, startUpload });
    this.#copies = copies;
    this.#clock = clock;
    const packer = new Packer(prefix, this.leases, clock);
    this.#uploadContext = { prefix, leases: this.leases, packer, buffers: new StreamBuffers(prefix, clock) };
    this.#packReads = new PackReads(prefix, clock);
    this.#overflowing = new BucketStager(parts, false);
    this.#always = new BucketStager(parts, true);
  }

  /** Connects to the bucket, and fails with the cause if it cannot be used. */
  static async open(connect: () => Promise<ObjectStore>, copies: CopyStore, { platform, encryptionKey }: DiskOptions) {
    const budgetBytes = copies.memory.manager.offHeap.maxBytes;
    const prefix = new BucketPrefix(await connect(), { encryptionKey, budgetBytes });
    await prefix.readOwner().catch((error) => {
      prefix.objects.close();
      throw error;
    });
    return new BucketTier(prefix, copies, platform.clock);
  }

  /** Nothing is written until the master has confirmed that this is the cluster's bucket. */
  async join(master: BucketMaster): Promise<void> {
    const { prefix } = this;
    const identity = await master.identify();
    if (identity === undefined || identity.id !== (prefix.owner ?? (await prefix.readOwner()))?.id) {
      const message =
        `This node was given the bucket ${prefix.url}, and its master has ${identity?.url ?? 'none'}. ` +
        'Give every node the same "bucket", starting with the master.';
      throw new BlockyardError('ERR_CLUSTER_MISMATCH', message);
    }
    this.#identity = identity;
    this.#master.resolve(master);
  }

  /** For content that may not be lost. With `inBucket`, it is in the bucket once it has been staged. */
  stagingFor(key: BlockKey, inBucket: boolean): Staging {
    if (!inBucket) return this.#overflowing;
    if (this.#identity?.isJournaled !== false) return this.#always;
    const message = `"inBucket" needs a "journal": without one, block ${showKey(key)} would be lost with the master's disk.`;
    throw new BlockyardError('ERR_INVALID_OPTION', message);
  }

  startUpload(): BlockUpload {
    return new BlockUpload(this.#uploadContext);
  }

  /** Moves cold copies to the bucket. False if there are none. */
  async freeDisk(neededBytes: number): Promise<boolean> {
    return this.#identity !== undefined && this.offloader.freeDisk(neededBytes);
  }

  /** The object is not reclaimed until the content is released. */
  open(place: BucketPlace): BucketContent {
    const [name] = place;
    const block = { prefix: this.prefix, place, seal: this.prefix.sealOf(name) };
    return new BucketContent(block, this.leases.forReading(name));
  }

  /**
   * `open`, but from this node's copy if it has one. A block that users have read lately too is first brought to this
   * node. A read `isForCopy` when it is for a replica or a backup, which says nothing of what users want.
   */
  async read(key: BlockKey, writeId: number, place: BucketPlace, isForCopy = false): Promise<ManagedBuffer> {
    const copies = this.#copies;
    const content = this.open(place);
    try {
      if (!isForCopy && copies.find(key, writeId) === NO_ROW && this.#isWorthKeeping(writeId, content.sizeBytes)) {
        const keeping = this.#keepCopy(key);
        // The reader of a large block may want only a range of it.
        if (content.sizeBytes <= PART_BYTES) await keeping;
      }
      const row = copies.find(key, writeId);
      const onDamage = () => copies.background.run('delete a damaged copy', () => copies.giveUp(key, writeId));
      if (row !== NO_ROW) return new CachedContent(copies.open(row, key), content.retain(), onDamage);
      const fetched = content.sizeBytes <= CHUNK_BYTES ? await this.#fetchSmall(place) : undefined;
      if (!isForCopy) {
        this.#hits++;
        copies.counters.countRead(key, 'bucket', content.sizeBytes);
      }
      return fetched ?? content.retain();
    } finally {
      content.release();
    }
  }

  stats(): BucketStats {
    const { url, uploadedBytes, downloadedBytes } = this.prefix;
    const stats = { url, hits: this.#hits, movedBlocks: this.offloader.movedCount, uploadedBytes, downloadedBytes };
    const { failure } = this.prefix.objects;
    if (failure === undefined) return stats;
    this.probe();
    return { ...stats, failure };
  }

  /** Makes a small request now and then, so that an idle node too learns when the bucket fails or recovers. */
  probe(): void {
    if (this.#clock.monotonic() < this.#probeDueAt) return;
    this.#probeDueAt = Infinity;
    // A failure shows in `stats()`.
    void this.prefix
      .ping()
      .catch(dismiss)
      .then(() => {
        this.#probeDueAt = this.#clock.monotonic() + PROBE_INTERVAL_MS;
      });
  }

  /** Ends the requests that are under way. */
  close(): void {
    this.prefix.objects.close();
    this.#master.promise.catch(dismiss);
    this.#master.reject(storeClosed());
  }

  /** `undefined` if it fails its check, in which case reading it in the usual way tries again. */
  async #fetchSmall(place: BucketPlace): Promise<ManagedBuffer | undefined> {
    const [name, offset, sizeBytes] = place;
    const stored = await this.#packReads.fetch(place);
    if (stored === undefined) throw missingObject(this.prefix.objects, OBJECTS + name);
    const bytes = openChunks(this.prefix.sealOf(name), stored, offset, sizeBytes);
    return bytes && new MemoryBuffer(bytes);
  }

  #isWorthKeeping(writeId: number, sizeBytes: number): boolean {
    const slot = writeId % REMEMBERED_READS;
    const isReadAgain = this.#recentReads[slot] === writeId;
    this.#recentReads[slot] = isReadAgain ? 0 : writeId;
    return isReadAgain && sizeBytes <= this.#copies.disk.maxBytes * PROMOTION_SHARE;
  }

  /** A failure costs only the copy. The read itself meets whatever is wrong with the bucket. */
  async #keepCopy(key: BlockKey): Promise<void> {
    await this.#master.promise.then((master) => master.keepCopy(key)).catch(dismiss);
  }
}
