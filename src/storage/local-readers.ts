import { andThen, type MaybePromise } from '../core/async.ts';
import { type BlockKey, showKey } from '../core/block-id.ts';
import type { BlockReader, LiveObject } from '../core/blocks.ts';
import { copyBytes } from '../core/bytes.ts';
import { Encoding } from '../core/encoding.ts';
import { BlockyardError } from '../core/errors.ts';
import { ManagedBuffer } from '../core/managed-buffer.ts';
import { formatSize } from '../core/units.ts';
import { NONE } from '../memory/arena.ts';
import type { BlockInfo } from './block-info.ts';
import type { BlockStorage } from './block-storage.ts';

/** A read brings a block back from disk only if it takes no more than this share of the pool. */
const PROMOTION_FRACTION = 1 / 4;

export function noRoomToPin(key: BlockKey, sizeBytes: number): BlockyardError {
  const message =
    `There is no room to pin the ${formatSize(sizeBytes)} of block ${showKey(key)}. ` +
    'Release other pins, raise the "memory" option, or read it as a stream.';
  return new BlockyardError('ERR_OUT_OF_MEMORY', message);
}

/** Reads a version's bytes from whichever tier has them at each moment. It holds memory only once pinned. */
export class StoredBlockReader extends ManagedBuffer implements BlockReader {
  readonly #storage: BlockStorage;
  readonly #block: BlockInfo;
  #pinnedExtent = NONE;

  constructor(storage: BlockStorage, block: BlockInfo) {
    super();
    this.#storage = storage;
    this.#block = block;
    storage.locks.lockForReading(block);
  }

  get sizeBytes(): number {
    return this.#block.sizeBytes;
  }

  get writeId(): number {
    return this.#block.writeId;
  }

  get encoding(): Encoding {
    return this.#block.encoding;
  }

  get liveValues(): undefined {
    return undefined;
  }

  read(position: number, target: Buffer): MaybePromise<void> {
    const block = this.#block;
    const storage = this.#storage;
    if (!this.#isWorthPromoting(position, target.length)) return storage.read(block, position, target);
    return this.#whileRetained(storage.loader.pin(block, true), (extent) => {
      if (extent !== NONE) storage.loader.unpin(block, extent);
      return storage.read(block, position, target);
    });
  }

  override peek(position: number, length: number): Buffer | undefined {
    const { memory } = this.#block;
    return typeof memory === 'number' ? this.#storage.memory.arena.view(memory, position, length) : undefined;
  }

  pin(): MaybePromise<Buffer> {
    const extent = this.#storage.loader.pin(this.#block, false);
    return typeof extent === 'number'
      ? this.#keep(extent)
      : this.#whileRetained(extent, (loaded) => this.#keep(loaded));
  }

  protected dispose(): void {
    if (this.#pinnedExtent !== NONE) this.#storage.loader.unpin(this.#block, this.#pinnedExtent);
    this.#storage.locks.unlock(this.#block);
  }

  #keep(extent: number): Buffer {
    const block = this.#block;
    if (extent === NONE) throw noRoomToPin(block.key, block.sizeBytes);
    if (this.#pinnedExtent !== NONE) this.#storage.loader.unpin(block, extent);
    this.#pinnedExtent = extent;
    return this.#storage.memory.arena.view(extent, 0, block.sizeBytes);
  }

  /** Only a read that is going to take the whole block is a reason to load the whole block. */
  #isWorthPromoting(position: number, length: number): boolean {
    const { memory, level, sizeBytes, encoding } = this.#block;
    if (memory !== undefined || position > 0 || !level.useMemory) return false;
    const isWholeRead = length === sizeBytes || encoding === Encoding.Records;
    return isWholeRead && sizeBytes <= this.#storage.memory.manager.offHeap.maxBytes * PROMOTION_FRACTION;
  }

  /** The caller may release the reader while it waits, so the wait has a reference of its own. */
  #whileRetained<T>(extent: MaybePromise<number>, next: (extent: number) => MaybePromise<T>): MaybePromise<T> {
    if (!(extent instanceof Promise)) return andThen(extent, next);
    this.retain();
    return extent.then(next).finally(() => this.release());
  }
}

/** Hands out live objects. For a reader in another thread or process they are encoded when first needed. */
export class LiveBlockReader extends ManagedBuffer implements BlockReader {
  readonly writeId: number;
  readonly encoding: Encoding;
  readonly liveValues: readonly unknown[];
  readonly #objects: readonly LiveObject[];
  #encoded: Buffer | undefined;

  constructor(block: BlockInfo, objects: readonly LiveObject[]) {
    super();
    this.writeId = block.writeId;
    this.encoding = block.encoding;
    this.liveValues = objects.map((object) => object.value);
    this.#objects = objects;
  }

  get sizeBytes(): number {
    return this.pin().length;
  }

  read(position: number, target: Buffer): void {
    copyBytes(this.pin().subarray(position, position + target.length), target, 0);
  }

  pin(): Buffer {
    this.#encoded ??= Buffer.concat(this.#objects.map((object) => object.encode()));
    return this.#encoded;
  }

  protected dispose(): void {}
}
