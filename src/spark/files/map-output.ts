import { BlockyardError } from '../../core/errors.ts';
import { readLong } from '../protocol/fields.ts';
import { type FileBuffer, FileSegment } from './file-buffer.ts';
import type { ShuffleBlock } from './layout.ts';

/** Index and checksum files are arrays of i64, with an entry for each partition. */
export const ENTRY_BYTES = 8;

/** The content of an index file, valid until released. */
export interface Index {
  readonly bytes: Buffer;
  release(): void;
}

/** What one map wrote: its partitions back to back, and an index of where each starts and where the last ends. */
export class MapOutput {
  readonly #data: FileBuffer;
  readonly #index: Index;

  /** Takes over the duty to release both. */
  constructor(data: FileBuffer, index: Index) {
    this.#data = data;
    this.#index = index;
  }

  /** The block's bytes, which stay readable after this is released. */
  segment({ map, startReduceId, endReduceId }: ShuffleBlock): FileSegment {
    const { bytes } = this.#index;
    const partitions = Math.max(0, Math.floor(bytes.length / ENTRY_BYTES) - 1);
    if (startReduceId < 0 || startReduceId > endReduceId || (endReduceId + 1) * ENTRY_BYTES > bytes.length) {
      const message = `${map}.index lists ${partitions} partitions, so it has no [${startReduceId}, ${endReduceId}).`;
      throw new BlockyardError('ERR_BLOCK_NOT_FOUND', message);
    }
    const start = readLong(bytes, startReduceId * ENTRY_BYTES);
    const end = readLong(bytes, endReduceId * ENTRY_BYTES);
    if (start >= 0 && start <= end) return new FileSegment(this.#data, start, end);
    throw new BlockyardError('ERR_BLOCK_CORRUPT', `${map}.index is damaged: a block runs from ${start} to ${end}.`);
  }

  release(): void {
    this.#data.release();
    this.#index.release();
  }
}
