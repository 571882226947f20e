import type { MaybePromise } from '../../core/async/async.ts';
import { dismiss } from '../../core/async/background.ts';
import type { BlockKey } from '../../core/block-id.ts';
import type { BlockReader, Blocks, Directory, ReadMode, ValueDecoder } from '../../core/blocks.ts';
import { copyBytes } from '../../core/bytes.ts';
import { Counters } from '../../core/counters.ts';
import { type Encoding, isRaw } from '../../core/encoding.ts';
import { RemoteBlockWrites } from '../../node/remote/block-writes.ts';
import { RemoteDirectory } from '../../node/remote/directory.ts';
import { fixedLink } from '../../node/remote/link.ts';
import type { Connection } from '../../rpc/connection.ts';
import type { TableReader } from '../../storage/table/table-reader.ts';
import { BatchedOpens } from '../batched-opens.ts';
import type { OpenedBlock } from '../protocol.ts';
import { type ArenaTransfers, OwnerBuffer } from './arena-transfers.ts';
import { ReadWindow } from './read-window.ts';

/** The owner's blocks, as an attached thread sees them. */
export class ThreadBlocks extends RemoteBlockWrites implements Blocks {
  readonly directory: Directory;
  readonly #opens: BatchedOpens;
  readonly #table: TableReader | undefined;
  /** The owner counts the reads that it never sees through the table. Publishing them is left to this thread. */
  readonly #published = new Counters();

  constructor(connection: Connection, transfers: ArenaTransfers, table: TableReader | undefined, nodeId: string) {
    super(connection.remote(), transfers);
    this.#table = table;
    this.#published.publishAs(nodeId);
    const link = fixedLink(connection);
    this.directory = Object.assign(new RemoteDirectory(link), {
      isResident: (key: BlockKey) => table?.has(key) === true,
    });
    this.#opens = new BatchedOpens(link, (key, block) => new SharedReader(transfers, table, key, block));
  }

  getResident(key: BlockKey, decoder: ValueDecoder): unknown {
    const block = this.#table?.read(key);
    if (block === undefined) return undefined;
    this.#published.countRead(key, 'memory', block.bytes.length);
    return decoder.decode(block.encoding, block.bytes);
  }

  open(key: BlockKey, signal?: AbortSignal, mode?: ReadMode): MaybePromise<BlockReader | undefined> {
    return this.#opens.open(key, signal, mode);
  }
}

/** Reads the owner's very bytes if they are pinned or the table shows them, and otherwise asks the owner for them. */
class SharedReader extends OwnerBuffer implements BlockReader {
  readonly writeId: number;
  readonly encoding: Encoding;
  readonly liveValues = undefined;
  readonly #table: TableReader | undefined;
  readonly #key: BlockKey;
  #pinned: Buffer | undefined;
  #window: Promise<ReadWindow> | undefined;
  /** Where the last read ended. */
  #readEnd = -1;

  constructor(transfers: ArenaTransfers, table: TableReader | undefined, key: BlockKey, block: OpenedBlock) {
    const [handle, sizeBytes, writeId, encoding, offset] = block;
    super(transfers, handle, sizeBytes);
    this.#table = table;
    this.#key = key;
    this.writeId = writeId;
    this.encoding = encoding;
    if (typeof offset === 'number') this.#adopt(offset);
  }

  override peek(position: number, length: number): Buffer | undefined {
    return this.#pinned?.subarray(position, position + length);
  }

  override async read(position: number, target: Buffer): Promise<void> {
    const bytes = this.peek(position, target.length);
    if (bytes !== undefined) return copyBytes(bytes, target, 0);
    if (this.#table?.readPart(this.#key, this.writeId, position, target)) return;
    if (target.buffer === this.transfers.arena || !this.#isStreaming(position, target.length)) {
      return super.read(position, target);
    }
    this.retain();
    try {
      this.#window ??= ReadWindow.open(this, this.transfers.pages, this.transfers.maxWindowBytes);
      if (!(await (await this.#window).tryRead(position, target))) await super.read(position, target);
    } finally {
      this.release();
    }
  }

  override readExcerpt(position: number, names: readonly string[]) {
    return this.#pinned === undefined ? super.readExcerpt(position, names) : undefined;
  }

  pin(): MaybePromise<Buffer> {
    return this.#pinned ?? this.transfers.owner.call('arena.pin', this.handle).then((offset) => this.#adopt(offset));
  }

  protected override dispose(): void {
    this.#window?.then((window) => window.close(), dismiss);
    super.dispose();
  }

  /** Whether this read follows on from the last, with enough to come for a window to pay. */
  #isStreaming(position: number, length: number): boolean {
    const isNext = position === this.#readEnd;
    this.#readEnd = position + length;
    const { maxWindowBytes } = this.transfers;
    const isWorthWindow = maxWindowBytes > length && this.sizeBytes - position >= 2 * maxWindowBytes;
    return isNext && isRaw(this.encoding) && (this.#window !== undefined || isWorthWindow);
  }

  #adopt(offset: number): Buffer {
    this.#pinned = Buffer.from(this.transfers.arena, offset, this.sizeBytes);
    return this.#pinned;
  }
}
