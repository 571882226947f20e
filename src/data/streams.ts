// Blocks of bytes that are written and read in bounded memory.
import { Readable } from 'node:stream';
import { abortable, breathe, withEither } from '../core/async.ts';
import type { BlockKey } from '../core/block-id.ts';
import type { BlockStatus } from '../core/block-status.ts';
import type { WritePolicy } from '../core/blocks.ts';
import { asBuffer } from '../core/bytes.ts';
import { Encoding, isRaw } from '../core/encoding.ts';
import { BlockyardError, show } from '../core/errors.ts';
import type { Source } from '../core/records.ts';
import { KIB } from '../core/units.ts';
import { notFound, wrongType } from './block-errors.ts';
import type { DataContext } from './context.ts';
import { StagedWrite } from './staged-write.ts';
import { untilAborted } from './until-aborted.ts';

const CHUNK_BYTES = 512 * KIB;
const SMALL_CHUNK_BYTES = 4 * KIB;
const JOINED_BYTES = 64 * KIB;

function bytesOfChunk(chunk: unknown): Uint8Array {
  if (typeof chunk === 'string') return Buffer.from(chunk);
  if (ArrayBuffer.isView(chunk)) return asBuffer(chunk);
  const message = `putStream takes chunks of bytes or text, but got ${show(chunk)}. Use putValues for records.`;
  throw new BlockyardError('ERR_UNSUPPORTED_VALUE', message);
}

/** Each write may be a message to another process, so runs of tiny chunks, such as lines, go as one. */
async function* joinSmall(chunks: AsyncIterable<unknown>): AsyncGenerator<Uint8Array> {
  let joined: Buffer | undefined;
  let joinedBytes = 0;
  for await (const chunk of chunks) {
    const bytes = bytesOfChunk(chunk);
    const isSmall = bytes.length <= SMALL_CHUNK_BYTES;
    if (joined !== undefined && joinedBytes > 0 && (!isSmall || joinedBytes + bytes.length > joined.length)) {
      yield joined.subarray(0, joinedBytes);
      joinedBytes = 0;
    }
    if (isSmall) {
      joined ??= Buffer.allocUnsafe(JOINED_BYTES);
      joined.set(bytes, joinedBytes);
      joinedBytes += bytes.length;
    } else {
      yield bytes;
    }
  }
  if (joined !== undefined) yield joined.subarray(0, joinedBytes);
}

export function putStream(
  context: DataContext,
  key: BlockKey,
  source: Source<Uint8Array | string>,
  policy: WritePolicy,
): Promise<BlockStatus | undefined> {
  return withEither(context.closed, policy.signal, async (signal) => {
    const block = new StagedWrite(context, key, Encoding.Buffer, { ...policy, signal });
    try {
      for await (const bytes of joinSmall(untilAborted(source, signal))) {
        await block.write(bytes);
        await breathe();
      }
      return await block.commit();
    } catch (error) {
      if (source instanceof Readable) source.destroy();
      throw error;
    } finally {
      block.abort();
    }
  });
}

export interface ByteRange {
  readonly start: number;
  /** Included, and may lie beyond the block. */
  readonly end: number;
}

/** The block is opened by the first read, so a stream that is never read holds nothing. */
export function streamBlock(context: DataContext, key: BlockKey, range: ByteRange, signal?: AbortSignal): Readable {
  return Readable.from(chunksOf(context, key, range, signal), {
    objectMode: false,
    highWaterMark: CHUNK_BYTES,
    signal,
  });
}

async function* chunksOf(context: DataContext, key: BlockKey, { start, end }: ByteRange, signal?: AbortSignal) {
  context.closed.throwIfAborted();
  const reader = await context.blocks.open(key, signal);
  if (reader === undefined) throw notFound(key);
  try {
    if (!isRaw(reader.encoding)) throw wrongType(key, reader.encoding, 'stream()');
    const stop = Math.min(end + 1, reader.sizeBytes);
    for (let position = start; position < stop; ) {
      // Chunks end on multiples of their size, so that none straddles a checksummed chunk on disk.
      const chunk = Buffer.allocUnsafe(Math.min(stop - position, CHUNK_BYTES - (position % CHUNK_BYTES)));
      context.closed.throwIfAborted();
      await abortable(reader.read(position, chunk), signal);
      position += chunk.length;
      yield chunk;
      await breathe();
    }
  } finally {
    reader.release();
  }
}
