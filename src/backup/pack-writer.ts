import { ByteWriter } from '../codec/values/byte-writer.ts';
import { andThen, type MaybePromise } from '../core/async/async.ts';
import { inLanes } from '../core/async/lanes.ts';
import type { ManagedBuffer } from '../core/managed-buffer.ts';
import { MIB } from '../core/units.ts';
import {
  describeBlock,
  PART_BYTES,
  type Pack,
  type PackedBlock,
  type PackFiles,
  partBytesOf,
  partCountOf,
  withOnly,
} from './format/pack.ts';
import { PARTS_AT_ONCE, PartBuffers } from './part-buffers.ts';

/** A larger block has a pack to itself. So a shared pack is at least three quarters full when the next block does not fit. */
const MAX_SHARING_BYTES = PART_BYTES / 4;
/** These keep one pack's index quick to go through. */
export const MAX_PACK_BLOCKS = 8192;
const MAX_INDEX_BYTES = 2 * MIB;

export type ContentSource = Pick<ManagedBuffer, 'read'>;

/** A pack that blocks are being read into. */
class SharedPack {
  readonly buffer: Buffer;
  readonly index = new ByteWriter();
  /** The reads that did not end at once. None rejects. */
  readonly reads: Promise<unknown>[] = [];
  readonly livePlaces: number[] = [];
  blockCount = 0;
  contentBytes = 0;

  constructor(buffer: Buffer) {
    this.buffer = buffer;
  }

  hasRoomFor({ sizeBytes }: PackedBlock): boolean {
    const isIndexFull = this.blockCount === MAX_PACK_BLOCKS || this.index.position >= MAX_INDEX_BYTES;
    return !isIndexFull && this.contentBytes + sizeBytes <= PART_BYTES;
  }

  /** A block whose read fails stays in the pack, as a dead one. */
  add(block: PackedBlock, content: ContentSource): MaybePromise<void> {
    const place = this.blockCount++;
    const slot = this.buffer.subarray(this.contentBytes, this.contentBytes + block.sizeBytes);
    this.contentBytes += block.sizeBytes;
    describeBlock(this.index, block);
    let reading: MaybePromise<void>;
    try {
      reading = content.read(0, slot);
    } catch (error) {
      reading = Promise.reject(error);
    }
    if (!(reading instanceof Promise)) return void this.livePlaces.push(place);
    // Whatever the buffer held before must not reach the backup.
    this.reads.push(
      reading.then(
        () => this.livePlaces.push(place),
        () => slot.fill(0),
      ),
    );
    return reading;
  }
}

/** Turns blocks into packs. Many blocks may be added at once, and packs are written while the next is filled. */
export class PackWriter {
  readonly #files: PackFiles;
  readonly #attempt: string;
  readonly #onWritten: (blocks: number, bytes: number) => void;
  readonly #buffers = new PartBuffers();
  readonly #packs: Pack[] = [];
  readonly #writes = new Set<Promise<unknown>>();
  readonly #failures: unknown[] = [];
  #packCount = 0;
  #open: SharedPack | undefined;
  #opening: Promise<void> | undefined;

  constructor(files: PackFiles, attempt: string, onWritten: (blocks: number, bytes: number) => void) {
    this.#files = files;
    this.#attempt = attempt;
    this.#onWritten = onWritten;
  }

  /** Settles once it has no more need of `content`. It fails if that cannot be read, or if any write has failed. */
  add(block: PackedBlock, content: ContentSource): MaybePromise<void> {
    this.checkWrites();
    if (block.sizeBytes > MAX_SHARING_BYTES) return this.#addAlone(block, content);
    if (this.#open?.hasRoomFor(block)) return this.#open.add(block, content);
    this.#opening ??= this.#openNext();
    return andThen(this.#opening, () => this.add(block, content));
  }

  /** Writes what is left, and gives all the packs. Every `add` must have settled. */
  async finish(): Promise<Pack[]> {
    this.#writeOpen();
    await this.settled();
    this.checkWrites();
    return this.#packs;
  }

  async settled(): Promise<void> {
    await Promise.all(this.#writes);
  }

  checkWrites(): void {
    if (this.#failures.length > 0) throw this.#failures[0];
  }

  async #openNext(): Promise<void> {
    this.#writeOpen();
    this.#open = new SharedPack(await this.#buffers.take());
    this.#opening = undefined;
  }

  #writeOpen(): void {
    const open = this.#open;
    this.#open = undefined;
    if (open === undefined) return;
    const { buffer, blockCount, contentBytes, livePlaces } = open;
    const index = open.index.bytes.subarray(0, open.index.position);
    const name = this.#nextName();
    this.#writeFrom(buffer, async () => {
      await Promise.all(open.reads);
      await this.#files.writePart(name, 0, buffer.subarray(0, contentBytes), index);
      this.#packs.push(withOnly({ name, blockCount, contentBytes, indexBytes: index.length }, livePlaces));
      this.#onWritten(blockCount, contentBytes);
    });
  }

  async #addAlone(block: PackedBlock, content: ContentSource): Promise<void> {
    const name = this.#nextName();
    const writer = new ByteWriter();
    describeBlock(writer, block);
    const index = writer.bytes.subarray(0, writer.position);
    const parts = Array.from({ length: partCountOf(block.sizeBytes) }, (_, part) => part);
    await inLanes(PARTS_AT_ONCE, parts, async (part) => {
      const buffer = await this.#buffers.take();
      const bytes = buffer.subarray(0, partBytesOf(block.sizeBytes, part));
      try {
        this.checkWrites();
        await content.read(part * PART_BYTES, bytes);
      } catch (error) {
        this.#buffers.giveBack(buffer);
        throw error;
      }
      this.#writeFrom(buffer, async () => {
        await this.#files.writePart(name, part, bytes, index);
        this.#onWritten(part === parts.length - 1 ? 1 : 0, bytes.length);
      });
    });
    this.#packs.push({ name, blockCount: 1, contentBytes: block.sizeBytes, indexBytes: index.length });
  }

  /** Starts a write, which gives the buffer back when it ends. */
  #writeFrom(buffer: Buffer, write: () => Promise<void>): void {
    const writing = write()
      .catch((error) => this.#failures.push(error))
      .finally(() => {
        this.#writes.delete(writing);
        this.#buffers.giveBack(buffer);
      });
    this.#writes.add(writing);
  }

  #nextName(): string {
    return `${this.#attempt}.${this.#packCount++}`;
  }
}
