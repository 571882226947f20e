import { andThen, type MaybePromise } from '../core/async/async.ts';
import { Background } from '../core/async/background.ts';
import { type BlockKey, showKey } from '../core/block-id.ts';
import type { BlockReader, ValueDecoder } from '../core/blocks.ts';
import { Counters } from '../core/counters.ts';
import { allocateValue, Encoding, isRaw } from '../core/encoding.ts';
import { BlockyardError, storeClosed } from '../core/errors.ts';
import { type ManagedBuffer, MemoryBuffer } from '../core/managed-buffer.ts';
import type { StoreStats } from '../core/stats.ts';
import { TransientMap } from '../core/transient-map.ts';
import { GIB } from '../core/units.ts';
import type { MemoryManager } from '../memory/memory-manager.ts';
import type { Platform } from '../platform/platform.ts';
import { EvictableBlocks } from './eviction/evictable-blocks.ts';
import { Evictions } from './eviction/evictions.ts';
import { KeyLocks } from './key-locks.ts';
import { Loader } from './read/loader.ts';
import { LiveBlockReader, StoredBlockReader } from './read/readers.ts';
import { BlockTable } from './table/block-table.ts';
import { writeExtras } from './table/extras.ts';
import { NO_ROW, type Row } from './table/layout.ts';
import type { SharedIndex } from './table/table-reader.ts';
import type { BucketTier } from './tiers/bucket/bucket-tier.ts';
import { DiskStore, type DiskStoreOptions } from './tiers/disk/disk-store.ts';
import { isLiveEntry, MemoryStore } from './tiers/memory-store.ts';
import { Tiers } from './tiers/tiers.ts';
import { encodingOf, levelOf, type Version } from './version.ts';
import { Stager, type Staging } from './write/stager.ts';
import { releaseFile, type Staged } from './write/staging.ts';

/** A longer value may not fit one Buffer, which a reader knows how to report. */
const MAX_RESIDENT_BYTES = GIB;

export type DiskOptions = Omit<DiskStoreOptions, 'evict' | 'background'>;

export interface CopyStoreOptions {
  readonly disk: DiskOptions;
  readonly maxIndexBytes: number;
}

/**
 * One node's copies of blocks, by id and write id. It is the same on every node, and knows nothing of which are current.
 *
 * Content is *staged* in a tier, unseen, and then *added* under its name. If it has a part for the disk it is a copy
 * only once that has been *written*, so a failed write changes nothing, and no reader sees what a crash could take back.
 * A copy ends when it is removed or evicted, and its content goes when its last reader does.
 */
export class CopyStore {
  /** On a node that follows a journal: its replica of the catalog, which counts as part of its index. */
  journalIndex: { readonly indexBytes: number } | undefined;
  readonly counters = new Counters();
  readonly locks = new KeyLocks();
  readonly background: Background;
  readonly table: BlockTable;
  readonly memory: MemoryStore;
  readonly disk: DiskStore;
  readonly stager: Stager;
  readonly tiers: Tiers;
  /** Set while the node opens, if it has a bucket. */
  bucket: BucketTier | undefined;
  readonly #loader: Loader;
  readonly #evictable: EvictableBlocks;
  /** Content that has been added and not yet written. Each entry holds its row. */
  readonly #unwritten = new TransientMap<Row, Staged>();

  private constructor(tiers: Tiers, platform: Platform, background: Background) {
    const { table, memory, disk } = tiers;
    const evictions = new Evictions(tiers, { counters: this.counters, clock: platform.clock, background }, (row) =>
      this.#drop(row),
    );
    this.background = background;
    this.table = table;
    this.memory = memory;
    this.disk = disk;
    this.stager = new Stager(memory, disk, evictions);
    this.tiers = tiers;
    this.#loader = new Loader(tiers, evictions);
    this.#evictable = new EvictableBlocks(table, this.locks, this.counters, (row) => this.#evict(row));
    table.onUnwanted = (row) => tiers.free(row);
    memory.manager.evict = (pool, neededBytes, requester) =>
      !tiers.isClosed && evictions.evict(pool, neededBytes, requester);
  }

  /** Every record in the folder becomes a row of the table. */
  static async open(manager: MemoryManager, options: CopyStoreOptions): Promise<CopyStore> {
    const { platform } = options.disk;
    const table = new BlockTable({ seed: (platform.random.fraction() * 2 ** 32) | 0, maxBytes: options.maxIndexBytes });
    const background = new Background();
    let store: CopyStore | undefined;
    const evict = async (neededBytes: number) => (store ? store.#freeDisk(neededBytes) : false);
    const disk = await DiskStore.open({ ...options.disk, evict, background }, table);
    store = new CopyStore(
      new Tiers(table, new MemoryStore(manager, table, platform.clock), disk),
      platform,
      background,
    );
    return store;
  }

  /** Tells `observer` whenever the store has moved a copy between tiers, or has evicted one. */
  observe(observer: (row: Row) => void): void {
    this.tiers.onChange = observer;
  }

  find(key: BlockKey, writeId: number): Row {
    const row = this.table.findVersion(key, writeId);
    return this.table.isCopy(row) ? row : NO_ROW;
  }

  /** Where the copy is, or 0 if this node has none. */
  tiersOf(row: Row): number {
    return this.tiers.bitsOf(row);
  }

  /** The row must be a copy, of the block with this key. */
  open(row: Row, key: BlockKey): BlockReader {
    const entry = this.memory.entryOf(row);
    this.counters.countRead(key, entry === undefined ? 'disk' : 'memory', this.table.sizeOf(row));
    if (entry !== undefined) this.memory.touch(row);
    this.bucket?.offloader.cold.noteRead(row);
    if (isLiveEntry(entry)) return new LiveBlockReader(this.table, row, entry.objects);
    return new StoredBlockReader(this.tiers, this.#loader, row);
  }

  /** Reads a copy that is not live objects, and neither counts as a use nor brings it into memory. The caller holds the row. */
  readInPlace(row: Row, position: number, target: Buffer): MaybePromise<void> {
    return this.tiers.read(row, position, target);
  }

  /** The copy's value if it is in one extent, which needs no reader. Otherwise `undefined`. */
  readResident(row: Row, key: BlockKey, decoder: ValueDecoder): unknown {
    const { table, memory } = this;
    const extent = table.extentOf(row);
    const encoding = encodingOf(table.traitsOf(row));
    if (extent <= 0 || encoding === Encoding.Records) return undefined;
    const sizeBytes = table.sizeOf(row);
    if (sizeBytes > MAX_RESIDENT_BYTES) return undefined;
    this.counters.countRead(key, 'memory', sizeBytes);
    memory.touch(row);
    this.bucket?.offloader.cold.noteRead(row);
    if (!isRaw(encoding)) return decoder.decode(encoding, memory.arena.view(extent, 0, sizeBytes));
    const bytes = allocateValue(encoding, sizeBytes);
    memory.arena.read(extent, 0, bytes);
    return decoder.decode(encoding, bytes);
  }

  /** The same for a small copy that stays on disk, if the disk answers at once. */
  readFromDisk(row: Row, key: BlockKey, decoder: ValueDecoder): unknown {
    const traits = this.table.traitsOf(row);
    const encoding = encodingOf(traits);
    if (levelOf(traits).useMemory || encoding === Encoding.Records) return undefined;
    const bytes = this.disk.readAtOnce(row);
    if (bytes === undefined) return undefined;
    this.counters.countRead(key, 'disk', bytes.length);
    this.bucket?.offloader.cold.noteRead(row);
    return decoder.decode(encoding, bytes);
  }

  /** How a writer's content is staged. What the store may drop never goes to the bucket. */
  stagingFor(key: BlockKey, isDroppable: boolean, inBucket = false): Staging {
    if (this.bucket !== undefined) return isDroppable ? this.stager : this.bucket.stagingFor(key, inBucket);
    if (!inBucket) return this.stager;
    const message = `Block ${showKey(key)} asks for "inBucket", which needs the "bucket" and "journal" options on the nodes.`;
    throw new BlockyardError('ERR_INVALID_OPTION', message);
  }

  /** Names staged content, and takes it over even if this throws. The caller has a hold on the row that it gives. */
  add({ key, writeId, traits, extras }: Version, staged: Staged): Row {
    const { table } = this;
    let row = NO_ROW;
    try {
      if (this.tiers.isClosed) throw storeClosed();
      row = table.acquire(key, writeId, traits, staged.sizeBytes);
      if (table.holdsOf(row) > 1 && table.sizeOf(row) !== staged.sizeBytes) throw stillBeingRead(key);
      if (extras !== undefined && !table.isEntry(row)) writeExtras(table, row, extras);
    } catch (error) {
      this.stager.discard(staged);
      if (row !== NO_ROW) table.release(row);
      throw error;
    }
    if (table.isCopy(row) || this.isUnwritten(row)) this.stager.discard(staged);
    else {
      table.setSize(row, staged.sizeBytes);
      if (staged.disk === undefined) this.#install(row, key, staged);
      else {
        table.hold(row);
        this.#unwritten.set(row, staged);
      }
    }
    return row;
  }

  isUnwritten(row: Row): boolean {
    return this.#unwritten.size > 0 && this.#unwritten.has(row);
  }

  /** The content that waits to be written, if the row has any. */
  openUnwritten(row: Row): ManagedBuffer | undefined {
    const content = this.#unwritten.get(row)?.disk;
    return content instanceof Uint8Array ? new MemoryBuffer(Buffer.from(content)) : content?.retain();
  }

  /** Makes a row's unwritten content the store's own, so that the writer may reuse its buffer before `write`. */
  stopBorrowing(row: Row): void {
    const staged = this.#unwritten.get(row);
    if (staged?.disk instanceof Uint8Array) this.#unwritten.set(row, { ...staged, disk: Buffer.from(staged.disk) });
  }

  /**
   * Records the row as it is now, with whatever content it has for the disk, and erases the record of `replaced`. The
   * caller holds the row, and the lock of its key. On rejection, content that was unwritten is gone.
   */
  write(row: Row, key: BlockKey, replaced: Row = NO_ROW): Promise<void> {
    const { table, disk } = this;
    const staged = this.#unwritten.get(row);
    if (staged === undefined) {
      return table.isCopy(row) && disk.hasBytes(row) ? disk.update(row) : this.#writeWithoutContent(row, replaced);
    }
    this.#unwritten.delete(row);
    const onWritten = () => {
      this.#install(row, key, staged);
      releaseFile(staged.disk);
      table.release(row);
    };
    const onFailure = (error: unknown) => {
      this.stager.discard(staged);
      table.release(row);
      throw error;
    };
    return disk.save(row, staged.disk, replaced).then(onWritten, onFailure);
  }

  /** `write` for a node whose records are only its copies. It evicts others if the index is full. */
  keep(row: Row, key: BlockKey): MaybePromise<void> {
    const write = () => (this.isUnwritten(row) ? this.write(row, key) : undefined);
    if (!this.table.isFull) return this.locks.run(key, write);
    const refuse = async (error: unknown) => {
      await this.remove(row);
      throw error;
    };
    return Promise.resolve(this.locks.run(key, () => this.#evictable.makeRoomInIndex().then(write))).catch(refuse);
  }

  /** Ends a copy for good, or content that is unwritten. A record that is also the catalog's entry is kept as that. */
  remove(row: Row): Promise<void> | undefined {
    const { table } = this;
    table.hold(row);
    const removal = this.#remove(row, true);
    if (removal !== undefined) return removal.finally(() => table.release(row));
    table.release(row);
  }

  removeVersion(key: BlockKey, writeId: number): Promise<void> | undefined {
    const row = this.table.findVersion(key, writeId);
    return row === NO_ROW ? undefined : this.remove(row);
  }

  /** Evicts a copy whose block the bucket has. */
  async giveUp(key: BlockKey, writeId: number): Promise<void> {
    const row = this.find(key, writeId);
    if (row === NO_ROW) return;
    this.table.hold(row);
    try {
      await this.#remove(row, true);
      this.tiers.onChange(row);
    } finally {
      this.table.release(row);
    }
  }

  /** What another thread needs to read the entries that are in memory here. */
  share(): SharedIndex {
    return { ...this.table.share(), offsets: this.memory.arena.offsets };
  }

  stats(): StoreStats {
    const { table, memory, disk, locks, counters } = this;
    return {
      memory: memory.manager.stats(),
      disk: disk.stats(),
      ...(this.bucket && { bucket: this.bucket.stats() }),
      blocks: table.blockCount,
      indexBytes: table.sizeBytes + memory.indexBytes + disk.indexBytes + (this.journalIndex?.indexBytes ?? 0),
      locks: table.holdCount + locks.size,
      ...counters,
      memoryHits: counters.memoryHits + table.threadHits,
    };
  }

  async close(): Promise<void> {
    this.table.setSuspended(true);
    this.bucket?.close();
    await this.locks.settled();
    this.tiers.isClosed = true;
    await this.locks.settled();
    await this.disk.close().finally(() => {
      this.memory.close();
      this.table.close();
      this.background.flush();
    });
  }

  async #freeDisk(neededBytes: number): Promise<boolean> {
    return (await this.#evictable.freeDisk(neededBytes)) || (await this.bucket?.freeDisk(neededBytes)) === true;
  }

  #install(row: Row, key: BlockKey, staged: Staged): void {
    const { table, memory } = this;
    // Readers of an earlier copy of this same write may have kept its memory.
    if (staged.memory !== undefined && memory.has(row)) memory.freeEntry(staged.memory);
    else if (staged.memory !== undefined) memory.attach(row, staged.memory, this.#otherCopyOf(row));
    this.tiers.overflow.free(row);
    table.setCopy(row, true);
    this.counters.countPut(key, staged.sizeBytes);
  }

  #otherCopyOf(row: Row): Row {
    const { table } = this;
    let other = table.isFirst(row) ? row : table.firstVersion(row);
    while (other !== NO_ROW && !table.isCopy(other)) other = table.nextVersion(other);
    return other;
  }

  #writeWithoutContent(row: Row, replaced: Row): Promise<void> {
    const { table, disk } = this;
    const forReaders = table.holdsOf(row) > 1 && disk.hasBytes(row) ? disk.detachContent(row) : undefined;
    if (forReaders !== undefined) this.tiers.overflow.keep(row, forReaders);
    return disk.save(row, undefined, replaced);
  }

  #remove(row: Row, keepsEntry: boolean): Promise<void> | undefined {
    const { table, disk } = this;
    if (this.isUnwritten(row)) {
      this.stager.discard(this.#unwritten.get(row) as Staged);
      this.#unwritten.delete(row);
      table.release(row);
    }
    if (!disk.hasRecord(row) || !disk.hasBytes(row)) return void table.setCopy(row, false);
    const key = table.keyOf(row);
    const change = () => {
      if (!keepsEntry || !table.isEntry(row)) return disk.erase(row).then(() => table.setCopy(row, false));
      table.setCopy(row, false);
      return disk.hasBytes(row) ? this.write(row, key) : undefined;
    };
    return Promise.resolve(this.locks.run(key, change));
  }

  /** The whole record goes, since the disk may have no room for another. The block is one that may be lost. */
  #evict(row: Row): MaybePromise<void> {
    return andThen(this.#remove(row, false), () => this.tiers.onChange(row));
  }

  #drop(row: Row): void {
    this.table.setCopy(row, false);
    this.tiers.onChange(row);
  }
}

function stillBeingRead(key: BlockKey): BlockyardError {
  const message = `An earlier copy of block ${showKey(key)} is still being read on this node, which can take no other yet.`;
  return new BlockyardError('ERR_REPLICATION', message);
}
