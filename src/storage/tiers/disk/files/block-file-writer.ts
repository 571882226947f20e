import assert from 'node:assert';
import { dismiss } from '../../../../core/async/background.ts';
import { transitBuffers } from '../../../../core/buffer-pool.ts';
import { copyBytes } from '../../../../core/bytes.ts';
import { BlockyardError } from '../../../../core/errors.ts';
import type { SpillWriter } from '../../../../core/spill.ts';
import type { DiskBlockManager } from '../disk-block-manager.ts';
import { throwCoded, totalBytes } from '../io.ts';
import { BlockFile, CHUNK_BYTES, chunksPerCall, TABLE_ENTRY_BYTES } from './block-file.ts';
import type { DiskFile } from './disk-file.ts';

export interface BlockFileOptions {
  /** Whether to compress, if the store does. */
  readonly compress: boolean;
  /** A temporary file is never saved with a block that must outlast the process. */
  readonly temporary: boolean;
  /** Whether it holds an operator's run, which is counted apart from blocks. */
  readonly isRun?: boolean;
}

/** Writes a `BlockFile`. Calls must not overlap, and one that fails deletes what was written. */
export class BlockFileWriter implements SpillWriter {
  readonly #disk: DiskBlockManager;
  readonly #isTemporary: boolean;
  readonly #isRun: boolean;
  /** Only when compressing: the stored length of each chunk so far. */
  readonly #storedLengths: number[] | undefined;
  #file: DiskFile | undefined;
  #sizeBytes = 0;
  /** How long the file is known to become. */
  #leastBytes = 0;
  /** Holds the bytes after the last whole chunk. */
  #tail: Buffer | undefined;
  #tailBytes = 0;
  #isCompressed = false;
  #isOver = false;
  #lastCall: Promise<unknown> = Promise.resolve();

  constructor(disk: DiskBlockManager, { compress, temporary, isRun = false }: BlockFileOptions) {
    this.#disk = disk;
    this.#isTemporary = temporary;
    this.#isRun = isRun;
    this.#storedLengths = compress && disk.compressor.isEnabled ? [] : undefined;
  }

  write(bytes: Uint8Array, isLast = false): Promise<void> {
    return this.#run(async () => {
      assert(this.#tailBytes === this.#sizeBytes % CHUNK_BYTES, 'wrote after the last bytes');
      if (this.#storedLengths === undefined) this.#leastBytes += bytes.length;
      const step = chunksPerCall(this.#disk, this.#storedLengths !== undefined) * CHUNK_BYTES;
      for (let start = 0; start < bytes.length; start += step) {
        await this.#take(bytes.subarray(start, start + step), isLast && start + step >= bytes.length);
      }
    });
  }

  finish(): Promise<BlockFile> {
    return this.#run(async () => {
      const file = await this.#open();
      if (this.#tail && this.#tailBytes > 0) await this.#appendChunks([this.#tail.subarray(0, this.#tailBytes)]);
      if (this.#storedLengths && this.#isCompressed) await this.#append([encodeTable(this.#storedLengths)]);
      if (this.#disk.fsync && !this.#isTemporary) await file.sync().then(() => this.#disk.syncFolder());
      this.#checkWritable();
      this.#isOver = true;
      if (this.#tail) transitBuffers.giveBack(this.#tail);
      this.#tail = undefined;
      return new BlockFile(this.#disk, file, this.#sizeBytes, this.#isCompressed);
    });
  }

  abort(): void {
    if (this.#isOver) return;
    this.#isOver = true;
    const deleteFile = () => this.#file && this.#disk.deleteBlockFile(this.#file);
    // Whoever made the last call is told if it failed. Here it only has to have ended.
    this.#disk.activity.track(this.#lastCall.catch(dismiss).then(deleteFile));
  }

  async #run<T>(call: () => Promise<T>): Promise<T> {
    this.#checkWritable();
    const result = this.#disk.activity.track(call());
    this.#lastCall = result;
    try {
      return await result;
    } catch (error) {
      this.abort();
      throwCoded(error);
    }
  }

  #checkWritable(): void {
    this.#disk.activity.checkOpen();
    if (this.#isOver) throw new BlockyardError('ERR_INVALID_STATE', 'This write has ended. Start a new one.');
  }

  /** Writes whole chunks straight from the caller's memory, and keeps the rest unless nothing will follow it. */
  async #take(bytes: Uint8Array, isLast: boolean): Promise<void> {
    const chunks: Uint8Array[] = [];
    let offset = 0;
    if (this.#tail && this.#tailBytes > 0) {
      offset = Math.min(bytes.length, CHUNK_BYTES - this.#tailBytes);
      copyBytes(bytes.subarray(0, offset), this.#tail, this.#tailBytes);
      this.#tailBytes = (this.#tailBytes + offset) % CHUNK_BYTES;
      if (this.#tailBytes === 0) chunks.push(this.#tail);
    }
    const leastBytes = isLast ? 1 : CHUNK_BYTES;
    for (; offset + leastBytes <= bytes.length; offset += CHUNK_BYTES) {
      chunks.push(bytes.subarray(offset, offset + CHUNK_BYTES));
    }
    if (chunks.length > 0) await this.#appendChunks(chunks);
    if (offset < bytes.length) {
      this.#tail ??= transitBuffers.borrow(CHUNK_BYTES);
      this.#tailBytes = bytes.length - offset;
      copyBytes(bytes.subarray(offset), this.#tail, 0);
    }
    this.#sizeBytes += bytes.length;
  }

  async #appendChunks(chunks: Uint8Array[]): Promise<void> {
    if (this.#storedLengths === undefined) return this.#append(chunks);
    const { compressor } = this.#disk;
    const packed = await Promise.all(chunks.map(async (chunk) => (await compressor.compressAsync(chunk)) ?? chunk));
    this.#storedLengths.push(...packed.map((piece) => piece.length));
    this.#isCompressed ||= totalBytes(packed) < totalBytes(chunks);
    return this.#append(packed);
  }

  async #append(pieces: Uint8Array[]): Promise<void> {
    this.#checkWritable();
    const file = await this.#open();
    const start = file.sizeBytes;
    const sealed = sealPieces(file, pieces);
    const bytes = totalBytes(sealed);
    await this.#disk.quota.take(bytes, Math.max(this.#leastBytes, start + bytes));
    file.sizeBytes += bytes;
    await this.#withRoom(bytes, () => file.write(sealed, start));
  }

  async #open(): Promise<DiskFile> {
    this.#file ??= await this.#withRoom(CHUNK_BYTES, () => this.#disk.createBlockFile(this.#isTemporary));
    if (this.#isRun) this.#disk.runFiles.add(this.#file);
    return this.#file;
  }

  #withRoom<T>(bytes: number, write: () => Promise<T>): Promise<T> {
    if (!this.#disk.isBesideBlocks(this.#isTemporary)) return write();
    return this.#disk.quota.retryWhileFull(bytes, () => {
      this.#disk.folder?.reserve.refill();
      return write();
    });
  }
}

/** What to write at the end of `file`: each piece as it is stored, and then its trailer. */
function sealPieces(file: DiskFile, pieces: Uint8Array[]): Uint8Array[] {
  const sealed: Uint8Array[] = [];
  let position = file.sizeBytes;
  for (const piece of pieces) {
    const trailer = Buffer.allocUnsafe(file.seal.trailerBytes);
    sealed.push(file.seal.close(piece, position, trailer, 0), trailer);
    position += piece.length + trailer.length;
  }
  return sealed;
}

function encodeTable(storedLengths: readonly number[]): Buffer {
  const table = Buffer.allocUnsafe(storedLengths.length * TABLE_ENTRY_BYTES);
  for (const [index, length] of storedLengths.entries()) table.writeUInt32LE(length, index * TABLE_ENTRY_BYTES);
  return table;
}
