import { LocalDirectory } from '../catalog/local-directory.ts';
import { blockLost, findReadable, isOwnCopyEnough } from '../catalog/locations.ts';
import type { FolderMaster } from '../catalog/master.ts';
import type { Entry } from '../catalog/state/entry.ts';
import { abortable, type MaybePromise, pauseIfDue, yieldIfBusy } from '../core/async/async.ts';
import { type BlockKey, showKey } from '../core/block-id.ts';
import type { BlockStatus } from '../core/block-status.ts';
import {
  type BlockReader,
  type Blocks,
  type BlockWriter,
  type Content,
  type Directory,
  isForBackup,
  type Note,
  type ReadMode,
  type ValueDecoder,
  type WritePolicy,
  withStatus,
} from '../core/blocks.ts';
import type { Encoding } from '../core/encoding.ts';
import { BlockyardError, hasCode } from '../core/errors.ts';
import type { CopyStore } from '../storage/copy-store.ts';
import { OWN_NODE, packHolder } from '../storage/holders.ts';
import { NO_ROW, type Row } from '../storage/table/layout.ts';
import type { Uploaded } from '../storage/tiers/bucket/leases.ts';
import { MAX_INLINE_BYTES } from '../storage/tiers/disk/disk-store.ts';
import { encodingOf, extrasOf, packTraits } from '../storage/version.ts';
import { type Staged, tiersOfStaged } from '../storage/write/staging.ts';
import { FetchedReader, PinnedCopies } from './remote/fetched-reader.ts';

/**
 * The blocks of the node that runs the catalog, which a lone store also is. A block that only this node holds is added to
 * its CopyStore and committed in the catalog directly. Whatever involves another node goes to `cluster`.
 */
export class BlockManager implements Blocks {
  readonly directory: Directory;
  /** Set if the node listens. */
  cluster: Blocks | undefined;
  readonly #master: FolderMaster;
  readonly #copies: CopyStore;
  readonly #pins: PinnedCopies;

  constructor(master: FolderMaster, copies: CopyStore) {
    this.#master = master;
    this.#copies = copies;
    this.#pins = new PinnedCopies(copies.memory.manager);
    this.directory = new LocalDirectory(master);
  }

  put(key: BlockKey, encoding: Encoding, content: Content, policy: WritePolicy): MaybePromise<BlockStatus | undefined> {
    this.#master.lineage.checkNotHalted();
    if (this.#needsOtherNodes(policy)) return this.#requireCluster(key, policy).put(key, encoding, content, policy);
    const signal = this.#signalForRoom(policy);
    if (signal === undefined) return this.#putHere(key, encoding, content, policy);
    // A small block waits for room within its commit, which goes on after the caller has got its bytes back.
    const isSmall = content instanceof Uint8Array && content.length <= MAX_INLINE_BYTES;
    return abortableWrite(this.#putHere(key, encoding, isSmall ? Buffer.from(content) : content, policy), signal);
  }

  #putHere(key: BlockKey, encoding: Encoding, content: Content, policy: WritePolicy) {
    const staged = this.#stagingFor(key, policy).stageWhole(key, encoding, content, policy.level);
    if (staged instanceof Promise) return staged.then((ready) => this.#commit(key, encoding, policy, ready, undefined));
    return this.#commit(key, encoding, policy, staged, undefined);
  }

  stage(key: BlockKey, encoding: Encoding, policy: WritePolicy): MaybePromise<BlockWriter> {
    this.#master.lineage.checkNotHalted();
    if (this.#needsOtherNodes(policy)) return this.#requireCluster(key, policy).stage(key, encoding, policy);
    const unroller = this.#stagingFor(key, policy).unroll(key, encoding, policy.level, policy.sizeHintBytes);
    const signal = this.#signalForRoom(policy);
    let isCommitting = false;
    const commit = async (note: Note | undefined) => {
      isCommitting = true;
      const staged = await unroller.finish().finally(() => unroller.abort());
      return this.#commit(key, encoding, policy, staged, note);
    };
    return {
      write: async (content) => abortable(unroller.write(content), signal),
      commit: async (note) => abortableWrite(commit(note), signal),
      abort: () => {
        if (!isCommitting) unroller.abort();
      },
    };
  }

  getResident(key: BlockKey, decoder: ValueDecoder): unknown {
    const row = this.#currentRow(key);
    const copies = this.#copies;
    if (!copies.table.isCopy(row)) return undefined;
    if (copies.memory.has(row)) return copies.readResident(row, key, decoder);
    // When the event loop is due a turn, `open` waits for it.
    return pauseIfDue() === undefined ? copies.readFromDisk(row, key, decoder) : undefined;
  }

  open(key: BlockKey, signal?: AbortSignal, mode?: ReadMode): MaybePromise<BlockReader | undefined> {
    const copies = this.#copies;
    const row = this.#currentRow(key, mode);
    if (row === NO_ROW) return void copies.counters.countRead(key, 'miss', 0);
    const isReplicated = this.cluster !== undefined && copies.table.details.soleHolderOf(row) === 0;
    const hasOthers = isReplicated || (copies.bucket !== undefined && this.#master.catalog.state.bucket.has(row));
    if (!isOwnCopyEnough(copies, row, hasOthers)) return this.#openElsewhere(key, signal, mode);
    // A small read from disk is synchronous, so a loop of them would otherwise never let the event loop run.
    const pause = copies.memory.has(row) ? undefined : yieldIfBusy();
    if (pause !== undefined) return pause.then(() => this.open(key, signal, mode));
    return withStatus(copies.open(row, key), this.#master.catalog.statuses.statusForRead(row, key, mode));
  }

  #currentRow(key: BlockKey, mode?: ReadMode): Row {
    this.#master.lineage.checkNotHalted();
    return this.#master.catalog.currentRow(key, mode);
  }

  #openElsewhere(key: BlockKey, signal?: AbortSignal, mode?: ReadMode): MaybePromise<BlockReader | undefined> {
    if (this.cluster !== undefined) return this.cluster.open(key, signal, mode);
    const entry = findReadable(this.#master, key, mode);
    if (entry !== undefined) return abortable(this.#openInBucket(entry, mode), signal, (late) => late.release());
    this.#copies.counters.countRead(key, 'miss', 0);
  }

  async #openInBucket(entry: Entry, mode: ReadMode | undefined): Promise<BlockReader> {
    const { catalog, members } = this.#master;
    const { row, key, writeId, traits } = entry;
    const place = catalog.state.bucket.placeOf(row);
    if (place === undefined || this.#copies.bucket === undefined) throw blockLost(entry, members);
    const status = catalog.statuses.statusForRead(row, key, mode);
    const content = await this.#copies.bucket.read(key, writeId, place, isForBackup(mode));
    return withStatus(new FetchedReader(key, { content, writeId, encoding: encodingOf(traits) }, this.#pins), status);
  }

  #stagingFor(key: BlockKey, { evictable, level, inBucket }: WritePolicy) {
    return this.#copies.stagingFor(key, evictable || !level.useDisk, inBucket);
  }

  /** Only with a bucket can room on the disk be long in coming. */
  #signalForRoom({ signal }: WritePolicy): AbortSignal | undefined {
    return this.#copies.bucket === undefined ? undefined : signal;
  }

  #needsOtherNodes(policy: WritePolicy): boolean {
    const { defaultReplicas, self } = this.#master.members;
    return (policy.replicas ?? defaultReplicas) > 1 || !self.takesCopies;
  }

  #requireCluster(key: BlockKey, { replicas }: WritePolicy): Blocks {
    if (this.cluster !== undefined) return this.cluster;
    const message = `Block ${showKey(key)} asks for ${replicas} replicas, and an embedded store is one node.`;
    throw new BlockyardError('ERR_REPLICATION', `${message} Open it with "listen" and join others to it.`);
  }

  #commit(key: BlockKey, encoding: Encoding, policy: WritePolicy, staged: Staged, note: Note | undefined) {
    if (staged.bucket !== undefined) return this.#commitInBucket(key, encoding, policy, staged, note);
    const copies = this.#copies;
    const { catalog, clock } = this.#master;
    const writeId = this.#nextWriteId(key, policy, staged);
    const traits = packTraits(policy.level, encoding, 1, policy.evictable);
    const row = copies.add({ key, writeId, traits, extras: extrasOf(policy, clock, note) }, staged);
    copies.table.details.setSoleHolder(row, packHolder(OWN_NODE, tiersOfStaged(staged)));
    // Written out, since `andFinally` would cost every put two closures.
    let status: MaybePromise<BlockStatus | undefined>;
    try {
      status = catalog.commit(row, key, policy);
    } catch (error) {
      this.#settle(row);
      throw error;
    }
    if (status instanceof Promise) {
      const settle = () => this.#settle(row);
      status.then(settle, settle);
    } else this.#settle(row);
    return status;
  }

  /** For content that the disk had no room to stage, so that only the bucket has it. */
  async #commitInBucket(
    key: BlockKey,
    encoding: Encoding,
    policy: WritePolicy,
    staged: Staged,
    note: Note | undefined,
  ) {
    const { catalog, clock } = this.#master;
    const { place, release } = staged.bucket as Uploaded;
    try {
      const version = {
        key,
        writeId: this.#nextWriteId(key, policy, staged),
        traits: packTraits(policy.level, encoding, 1, policy.evictable),
        extras: { ...extrasOf(policy, clock, note), bucket: place },
      };
      const commit = () => catalog.commitVersion(version, staged.sizeBytes, [], policy);
      return await this.#master.requireBucket().commit(key, place, commit);
    } finally {
      release();
    }
  }

  /** Discards the content if the write cannot go on. */
  #nextWriteId(key: BlockKey, policy: WritePolicy, staged: Staged): number {
    try {
      policy.signal?.throwIfAborted();
      if (!this.#needsOtherNodes(policy)) return policy.writeId ?? this.#master.writeIds.next();
      const message = `This node began to drain while ${showKey(key)} was written. Put it again.`;
      throw new BlockyardError('ERR_REPLICATION', message);
    } catch (error) {
      this.#copies.stager.discard(staged);
      throw error;
    }
  }

  /** The copy may have been evicted while its commit waited, or the commit may have been refused. */
  #settle(row: Row): void {
    const copies = this.#copies;
    if (copies.table.isEntry(row)) this.#master.noteOwnCopy(row);
    else copies.remove(row)?.catch(copies.background.reporter('delete the copy of a failed write'));
    copies.table.release(row);
  }
}

/** An aborted write may or may not happen. One that fails with `ERR_STORE_CLOSED` must not, so closing waits for it. */
async function abortableWrite<T>(write: MaybePromise<T>, signal: AbortSignal | undefined): Promise<T> {
  try {
    return await abortable(write, signal);
  } catch (error) {
    if (hasCode(error, 'ERR_STORE_CLOSED')) return write;
    throw error;
  }
}
