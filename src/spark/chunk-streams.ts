import { show } from '../core/errors.ts';
import type { Block, ExecutorDirs } from './files/layout.ts';
import { protocolError } from './protocol/fields.ts';

/** Blocks that one connection may have asked for and not yet fetched. */
export const MAX_PENDING_BLOCKS = 500_000;
/** Estimates of the heap that they take. */
const BYTES_PER_BLOCK = 128;
const BYTES_PER_STREAM = 256;
const STREAM_NAME = /^(\d{1,19})_(\d{1,10})$/;

/** One block of one executor. */
export interface Chunk {
  readonly executor: ExecutorDirs;
  readonly block: Block;
}

interface Stream {
  readonly executor: ExecutorDirs;
  readonly blocks: readonly Block[];
  nextIndex: number;
}

/**
 * The lists of blocks that one connection has asked for. Each block is then fetched once, in order, by its place in
 * the list. A list holds names only, is out of other connections' reach, and goes when its connection does.
 */
export class ChunkStreams {
  readonly #streams = new Map<bigint, Stream>();
  #lastId = 0n;
  #pendingBlocks = 0;

  get heldBytes(): number {
    return this.#pendingBlocks * BYTES_PER_BLOCK + this.#streams.size * BYTES_PER_STREAM;
  }

  /** Gives the new stream's id and length. */
  open(executor: ExecutorDirs, source: Iterable<Block>): { streamId: bigint; numChunks: number } {
    const blocks: Block[] = [];
    for (const block of source) {
      if (this.#pendingBlocks + blocks.push(block) <= MAX_PENDING_BLOCKS) continue;
      const advice = 'Lower spark.reducer.maxBlocksInFlightPerAddress.';
      throw protocolError(`A connection may wait for at most ${MAX_PENDING_BLOCKS} blocks. ${advice}`);
    }
    const streamId = ++this.#lastId;
    if (blocks.length > 0) this.#streams.set(streamId, { executor, blocks, nextIndex: 0 });
    this.#pendingBlocks += blocks.length;
    return { streamId, numChunks: blocks.length };
  }

  take(streamId: bigint, chunkIndex: number): Chunk {
    const stream = this.#streams.get(streamId);
    if (stream === undefined) throw protocolError(`Requested chunk not available since streamId ${streamId} is closed`);
    const { executor, blocks, nextIndex } = stream;
    if (chunkIndex !== nextIndex) {
      throw protocolError(`Received out-of-order chunk index ${chunkIndex} (expected ${nextIndex})`);
    }
    if (++stream.nextIndex === blocks.length) {
      this.#streams.delete(streamId);
      this.#pendingBlocks -= blocks.length;
    }
    return { executor, block: blocks[chunkIndex] };
  }

  /** The same, by the name `<streamId>_<chunkIndex>` that a client uses when it fetches to disk. */
  takeByName(name: string): Chunk {
    const match = STREAM_NAME.exec(name);
    if (match === null) throw protocolError(`Stream ${show(name)} was not found.`);
    return this.take(BigInt(match[1]), Number(match[2]));
  }
}
