import { markAsUntransferable } from 'node:worker_threads';
import { andFinally, andThen, type MaybePromise } from '../../core/async/async.ts';
import type { BlockKey } from '../../core/block-id.ts';
import type { BlockReader } from '../../core/blocks.ts';
import type { Encoding } from '../../core/encoding.ts';
import { mayShareMemory } from '../../core/fresh-buffers.ts';
import { ManagedBuffer } from '../../core/managed-buffer.ts';
import { TransientMap } from '../../core/transient-map.ts';
import { KIB } from '../../core/units.ts';
import { NONE } from '../../memory/arena.ts';
import type { MemoryManager } from '../../memory/memory-manager.ts';
import { noRoomToPin } from '../../storage/read/readers.ts';
import type { OfferedBlock } from './transfer-client.ts';

/** A Buffer that is cut from a reply keeps all of it alive, as one from Node's pool does. From a larger reply it is copied. */
const MAX_SHARED_PAYLOAD_BYTES = 64 * KIB;

/** A block's part of a reply, if the reader's user may keep it as it is. */
export function ownBytesOf(bytes: Buffer, payload: Buffer | undefined): Buffer | undefined {
  if (payload === undefined || payload.length > MAX_SHARED_PAYLOAD_BYTES) return undefined;
  if (bytes.length === payload.length) return bytes;
  if (!mayShareMemory(bytes.length)) return undefined;
  // Transferring one Buffer to a thread would otherwise empty the others.
  markAsUntransferable(payload.buffer);
  return bytes;
}

interface SharedLoad {
  pins: number;
  extent: number;
  bytes: MaybePromise<Buffer> | undefined;
}

/** Blocks from elsewhere that are pinned here. Each is loaded once, within the budget, and freed with its last pin. */
export class PinnedCopies {
  readonly #memory: MemoryManager;
  readonly #loads = new TransientMap<number, SharedLoad>();

  constructor(memory: MemoryManager) {
    this.#memory = memory;
  }

  /** Whatever the outcome, the caller owes one `unpin` once it has settled. */
  pin(key: BlockKey, reader: BlockReader): MaybePromise<Buffer> {
    const load = this.#loads.get(reader.writeId) ?? { pins: 0, extent: NONE, bytes: undefined };
    this.#loads.set(reader.writeId, load);
    load.pins++;
    load.bytes ??= andThen(
      this.#memory.allocate(reader.sizeBytes, { use: 'storage', group: 0, spareHot: false }),
      (extent) => {
        if (extent === NONE) throw noRoomToPin(key, reader.sizeBytes);
        const { arena } = this.#memory;
        arena.pin(extent);
        load.extent = extent;
        const bytes = arena.view(extent, 0, reader.sizeBytes);
        return andThen(reader.read(0, bytes), () => bytes);
      },
    );
    return load.bytes;
  }

  unpin(writeId: number): void {
    const load = this.#loads.get(writeId);
    if (load === undefined || --load.pins > 0) return;
    this.#loads.delete(writeId);
    if (load.extent === NONE) return;
    this.#memory.arena.unpin(load.extent);
    this.#memory.free(load.extent, 'storage');
  }
}

/** Reads a version whose content another process has, or has just sent. */
export class FetchedReader extends ManagedBuffer implements BlockReader {
  readonly sizeBytes: number;
  readonly writeId: number;
  readonly encoding: Encoding;
  readonly liveValues = undefined;
  readonly ownBytes: Buffer | undefined;
  readonly #key: BlockKey;
  readonly #content: ManagedBuffer;
  readonly #pins: PinnedCopies;
  #pinCount = 0;

  constructor(key: BlockKey, { content, writeId, encoding }: OfferedBlock, pins: PinnedCopies, ownBytes?: Buffer) {
    super();
    this.ownBytes = ownBytes;
    this.sizeBytes = content.sizeBytes;
    this.writeId = writeId;
    this.encoding = encoding;
    this.#key = key;
    this.#content = content;
    this.#pins = pins;
  }

  read(position: number, target: Buffer): MaybePromise<void> {
    return this.#content.read(position, target);
  }

  override peek(position: number, length: number): Buffer | undefined {
    return this.#content.peek(position, length);
  }

  override readExcerpt(position: number, names: readonly string[]) {
    return this.#content.readExcerpt(position, names);
  }

  pin(): MaybePromise<Buffer> {
    this.#pinCount++;
    // The load writes into the arena, so it has to end before a release can free that memory.
    this.retain();
    return andFinally(
      () => this.#pins.pin(this.#key, this),
      () => this.release(),
    );
  }

  protected dispose(): void {
    for (; this.#pinCount > 0; this.#pinCount--) this.#pins.unpin(this.writeId);
    this.#content.release();
  }
}
