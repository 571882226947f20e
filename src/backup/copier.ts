import { isOwnCopyEnough } from '../catalog/locations.ts';
import type { Master } from '../catalog/master.ts';
import type { ReadView } from '../catalog/read-views.ts';
import { abortable, andThen, deferred, ignore, type MaybePromise, pauseIfDue } from '../core/async/async.ts';
import { isWholeBroadcast, showKey } from '../core/block-id.ts';
import type { Blocks } from '../core/blocks.ts';
import { BlockyardError, hasCode } from '../core/errors.ts';
import { MIB } from '../core/units.ts';
import { propertiesJsonOf } from '../storage/table/extras.ts';
import { NO_ROW, type Row } from '../storage/table/layout.ts';
import { isEvictable } from '../storage/version.ts';
import type { PackedBlock } from './format/pack.ts';
import type { ContentSource, PackWriter } from './pack-writer.ts';

/** Enough to hide the round trips to other nodes and to a bucket. */
const MAX_READS = 64;
/** Evicting a block that is being read frees nothing, so a slow target must not leave much of the store in that state. */
const MAX_READ_BYTES = 16 * MIB;
/** An empty block, such as the one that owns a group, needs none of its holders. */
const NO_CONTENT: ContentSource = { read: ignore };

export interface BackupSource {
  readonly master: Master;
  /** Reads from whichever node has a block, or from the bucket. */
  readonly blocks: Blocks;
  readonly encryptionKey: Uint8Array | undefined;
}

/** Reads the blocks that are left in a view, from wherever they are, into packs. */
export class BlockCopier {
  readonly copied = { blocks: 0, bytes: 0 };
  readonly #source: BackupSource;
  readonly #master: Master;
  readonly #view: ReadView;
  readonly #writer: PackWriter;
  readonly #signal: AbortSignal;
  readonly #failures: unknown[] = [];
  #reads = 0;
  #readBytes = 0;
  #onReadEnded = ignore;

  constructor(source: BackupSource, view: ReadView, writer: PackWriter, signal: AbortSignal) {
    this.#source = source;
    this.#master = source.master;
    this.#view = view;
    this.#writer = writer;
    this.#signal = signal;
  }

  /** Settles only when no read is under way. */
  async run(): Promise<void> {
    try {
      for (const row of this.#view.take()) {
        if (row !== NO_ROW) this.#start(row);
        while (this.#reads >= MAX_READS || this.#readBytes >= MAX_READ_BYTES) await this.#nextReadEnded();
        const pause = pauseIfDue();
        if (pause !== undefined) await pause;
        this.#signal.throwIfAborted();
        if (this.#failures.length > 0) break;
      }
    } finally {
      while (this.#reads > 0) await this.#nextReadEnded();
    }
    if (this.#failures.length > 0) throw this.#failures[0];
  }

  #start(row: Row): void {
    const block = this.#describe(row);
    this.#master.storage.table.hold(row);
    let reading: MaybePromise<void>;
    try {
      // A node makes a whole broadcast again whenever it needs one.
      reading = isWholeBroadcast(block.key) ? undefined : this.#read(row, block);
    } catch (error) {
      reading = Promise.reject(error);
    }
    if (reading instanceof Promise) void this.#follow(row, block, reading);
    else this.#finish(row);
  }

  /** It never rejects. */
  async #follow(row: Row, block: PackedBlock, reading: Promise<void>): Promise<void> {
    this.#reads++;
    this.#readBytes += block.sizeBytes;
    try {
      await reading.catch((error) => this.#judgeFailure(row, block, error));
    } catch (error) {
      this.#failures.push(error);
    }
    this.#reads--;
    this.#readBytes -= block.sizeBytes;
    this.#onReadEnded();
    this.#finish(row);
  }

  #finish(row: Row): void {
    this.#view.letGo(row);
    this.#master.storage.table.release(row);
  }

  #nextReadEnded(): Promise<void> {
    const ended = deferred();
    this.#onReadEnded = ended.resolve;
    return ended.promise;
  }

  #describe(row: Row): PackedBlock {
    const { table, bucket } = this.#master.catalog.state;
    const { details } = table;
    return {
      key: table.keyOf(row),
      writeId: table.writeIdOf(row),
      traits: table.traitsOf(row),
      sizeBytes: table.sizeOf(row),
      expiresAt: table.expiresAtOf(row),
      // A restored store must not point into this one's bucket.
      propertiesJson: bucket.has(row)
        ? propertiesJsonOf({ ...details.propertiesOf(row), bucket: undefined })
        : details.propertiesJsonOf(row),
    };
  }

  #read(row: Row, block: PackedBlock): MaybePromise<void> {
    const content = block.sizeBytes === 0 ? NO_CONTENT : this.#ownContent(row);
    return content === undefined ? this.#fetch(row, block) : this.#add(block, content);
  }

  #add(block: PackedBlock, content: ContentSource): MaybePromise<void> {
    return andThen(this.#writer.add(block, content), () => {
      this.copied.blocks++;
      this.copied.bytes += block.sizeBytes;
    });
  }

  /** The master's own copy, read in a way that leaves its cache as it is. */
  #ownContent(row: Row): ContentSource | undefined {
    const { members, catalog } = this.#master;
    const copies = members.self?.copies;
    if (copies === undefined || copies.memory.isLive(row)) return undefined;
    const hasOthers = copies.table.details.soleHolderOf(row) === 0 || catalog.state.bucket.has(row);
    if (!isOwnCopyEnough(copies, row, hasOthers)) return undefined;
    return { read: (position, target) => copies.readInPlace(row, position, target) };
  }

  async #fetch(row: Row, block: PackedBlock): Promise<void> {
    // With a signal of its own, a lookup would not travel with the others.
    const opening = this.#source.blocks.open(block.key, undefined, { writeId: block.writeId });
    const reader = await abortable(opening, this.#signal, (late) => late?.release());
    if (reader === undefined) throw new BlockyardError('ERR_BLOCK_LOST', 'No node has it.');
    try {
      this.#checkKey(row);
      // The catalog's size for live objects is an estimate.
      await this.#add({ ...block, sizeBytes: reader.sizeBytes }, reader);
    } finally {
      reader.release();
    }
  }

  /** Each node has a key of its own, or none. What one keeps sealed must not be backed up in the clear. */
  #checkKey(row: Row): void {
    if (this.#source.encryptionKey !== undefined) return;
    const { members, storage } = this.#master;
    const holders = storage.table.details.holdersOf(row).map((holder) => members.ofHolder(holder));
    const encrypted = holders.find((member) => member?.isEncrypted);
    if (encrypted === undefined) return;
    const message = `Node ${encrypted.node.id} is encrypted, and the master has no key to seal a backup with. Give the master an "encryptionKey".`;
    throw new BlockyardError('ERR_ENCRYPTION_KEY', message);
  }

  /** Throws, unless the block is one that the store may drop. */
  #judgeFailure(row: Row, { key, traits }: PackedBlock, cause: unknown): void {
    this.#writer.checkWrites();
    if (!hasCode(cause, 'ERR_BLOCK_LOST', 'ERR_BLOCK_CORRUPT', 'ERR_FETCH_FAILED')) throw cause;
    // A block that is still current, and only could not be reached, is not known to be gone.
    const isGone = cause.code !== 'ERR_FETCH_FAILED' || !this.#master.storage.table.isEntry(row);
    if (isEvictable(traits) && isGone) return;
    const message =
      `The backup was not finished, since block ${showKey(key)} cannot be read. ${cause.message} ` +
      'To back up without it, remove it. Any earlier backup is as it was.';
    throw new BlockyardError(cause.code, message, { cause, holders: cause.holders });
  }
}
