import { andThen, type MaybePromise } from '../core/async/async.ts';
import type { BlockStatus } from '../core/block-status.ts';
import type { BlockReader, Blocks } from '../core/blocks.ts';
import type { Encoding } from '../core/encoding.ts';
import { ManagedBuffer } from '../core/managed-buffer.ts';
import type { RevocableReader } from '../data/pin.ts';

/** A reader that its task can take back. After that it refuses to read, and releasing it does nothing. */
class TaskReader extends ManagedBuffer implements RevocableReader {
  readonly writeId: number;
  readonly encoding: Encoding;
  readonly liveValues: readonly unknown[] | undefined;
  readonly status: BlockStatus | undefined;
  readonly #reader: RevocableReader;
  readonly #owned: Set<BlockReader>;
  readonly #ended: AbortSignal;

  constructor(reader: BlockReader, owned: Set<BlockReader>, ended: AbortSignal) {
    super();
    this.writeId = reader.writeId;
    this.encoding = reader.encoding;
    this.liveValues = reader.liveValues;
    this.status = reader.status;
    this.#reader = reader;
    this.#owned = owned.add(reader);
    this.#ended = ended;
  }

  get sizeBytes(): number {
    return this.#reader.sizeBytes;
  }

  get isRevoked(): boolean {
    return !this.#owned.has(this.#reader) || this.#reader.isRevoked === true;
  }

  read(position: number, target: Buffer): MaybePromise<void> {
    return this.#use().read(position, target);
  }

  override peek(position: number, length: number): Buffer | undefined {
    return this.#use().peek(position, length);
  }

  override readExcerpt(position: number, names: readonly string[]) {
    return this.#use().readExcerpt(position, names);
  }

  pin(): MaybePromise<Buffer> {
    return andThen(this.#use().pin(), (bytes) => this.#use() && bytes);
  }

  protected dispose(): void {
    if (this.#owned.delete(this.#reader)) this.#reader.release();
  }

  #use(): BlockReader {
    if (!this.#owned.has(this.#reader)) this.#ended.throwIfAborted();
    return this.#reader;
  }
}

/** The store's blocks, with every read lock owned by a task. `releaseAll` is called once `ended` has aborted. */
export function taskBlocks(blocks: Blocks, ended: AbortSignal): Blocks & { releaseAll(): void } {
  const owned = new Set<BlockReader>();
  const own = (reader: BlockReader | undefined) => {
    if (ended.aborted) reader?.release();
    ended.throwIfAborted();
    return reader && new TaskReader(reader, owned, ended);
  };
  return {
    directory: blocks.directory,
    put: (...args) => blocks.put(...args),
    stage: (...args) => blocks.stage(...args),
    open: (...args) => andThen(blocks.open(...args), own),
    getResident: (key, decoder) => blocks.getResident?.(key, decoder),
    releaseAll() {
      for (const reader of owned) reader.release();
      owned.clear();
    },
  };
}
