// Reads a block of bytes in bounded memory.
import { Readable, type Writable } from 'node:stream';
import { andFinally, andThen, type MaybePromise, soon, yieldIfBusy } from '../core/async/async.ts';
import type { WaitOptions } from '../core/async/wait-options.ts';
import type { BlockKey } from '../core/block-id.ts';
import type { BlockReader } from '../core/blocks.ts';
import { checkInteger, checkOptions } from '../core/checks.ts';
import { isRaw } from '../core/encoding.ts';
import { freshBuffer } from '../core/fresh-buffers.ts';
import { KIB, MIB } from '../core/units.ts';
import { notFound, wrongType } from './block-errors.ts';
import type { DataContext } from './context.ts';
import { HeldReader } from './held-reader.ts';
import { CHUNK_BYTES, isPlainSocket, SocketChunks } from './socket-chunks.ts';

/** The options of `stream`. */
export interface StreamOptions extends WaitOptions {
  /** The first byte. The default is 0. */
  readonly start?: number;
  /** The last byte, included, as in `fs.createReadStream`. The default is the end of the block. */
  readonly end?: number;
}

interface ByteRange {
  readonly start: number;
  /** Included, and may lie beyond the block. */
  readonly end: number;
}

export function rangeOf(options: StreamOptions): ByteRange {
  checkOptions('stream', options, ['start', 'end', 'signal']);
  const { start = 0, end = Infinity } = options;
  checkInteger('start', start, 0);
  if (end !== Infinity) checkInteger('end', end, start);
  return { start, end };
}

/** The size that the disk checks as one. */
const MIN_CHUNK_BYTES = 64 * KIB;
/** Chunks in fresh memory wait for the collector, so streams that read at once share about this much between them. */
const SHARED_CHUNK_BYTES = 2 * MIB;

/** How many of this thread's streams are reading a chunk. */
let readingCount = 0;

/** A power of two. */
function freshChunkBytes(): number {
  const shareBytes = SHARED_CHUNK_BYTES >> Math.ceil(Math.log2(readingCount));
  return Math.max(MIN_CHUNK_BYTES, Math.min(shareBytes, CHUNK_BYTES));
}

export class BlockStream extends Readable {
  readonly #context: DataContext;
  readonly #key: BlockKey;
  readonly #signal: AbortSignal | undefined;
  readonly #end: number;
  #position: number;
  #held: HeldReader | undefined;
  /** Set while a socket is all that has ever read from this. */
  #socketChunks: SocketChunks | undefined;

  /** Takes the reader over. With none, the first read opens the block, so a stream that is never read holds nothing. */
  constructor(context: DataContext, key: BlockKey, range: ByteRange, signal?: AbortSignal, reader?: BlockReader) {
    super({ highWaterMark: CHUNK_BYTES, signal });
    this.#context = context;
    this.#key = key;
    this.#signal = signal;
    this.#position = range.start;
    this.#end = range.end;
    this.#held = reader && new HeldReader(this, reader);
  }

  override _read(): void {
    readingCount++;
    this.#pushNext()
      .catch((error) => this.destroy(error))
      .finally(() => readingCount--);
  }

  override _destroy(error: Error | null, callback: (error: Error | null) => void): void {
    this.#held?.release();
    callback(error);
  }

  /** Node leaves a source open when the stream that it is piped to goes away, as a response does if its client hangs up. */
  override pipe<T extends NodeJS.WritableStream>(destination: T, options?: { end?: boolean }): T {
    if (isOver(destination)) {
      this.#destroyIfUnread();
      return destination;
    }
    const onUnpipe = (source: unknown) => {
      if (source !== this) return;
      destination.off('unpipe', onUnpipe);
      this.#socketChunks = undefined;
      // If the destination is still open, the program unpiped the stream itself, and may go on reading it.
      if (isOver(destination)) this.#destroyIfUnread();
    };
    const isFirstReader = this.readableFlowing === null && this.readableLength === 0 && !this.readableDidRead;
    super.pipe(destination.on('unpipe', onUnpipe), options);
    if (isFirstReader && this.readableEncoding === null && isPlainSocket(destination)) {
      this.#reuseChunks(destination as unknown as Writable, options?.end !== false);
    }
    return destination;
  }

  #reuseChunks(socket: Writable, endsSocket: boolean): void {
    const chunks = new SocketChunks(socket);
    this.#socketChunks = chunks;
    this.on('newListener', (name) => {
      if (name === 'data' || name === 'readable') this.#socketChunks = undefined;
    });
    if (!endsSocket) return;
    socket.prependOnceListener('finish', () => {
      if (this.#socketChunks === chunks && this.readableEnded) chunks.reclaimAll();
    });
  }

  /** Later, so that the program's own listener can first pipe the rest elsewhere. Each pipe listens for 'data'. */
  #destroyIfUnread(): void {
    soon(() => {
      if (this.listenerCount('data') + this.listenerCount('readable') === 0) this.destroy();
    });
  }

  async #pushNext(): Promise<void> {
    this.#context.closed.throwIfAborted();
    try {
      if (this.#held === undefined) await this.#open();
    } finally {
      // After opening too, or a loop over short or missing blocks would never let the event loop run.
      await yieldIfBusy();
    }
    const reader = this.#held?.reader;
    if (reader === undefined) return;
    const position = this.#position;
    const stop = Math.min(this.#end + 1, reader.sizeBytes);
    // Middleware may have come in since the pipe.
    if (this.#socketChunks !== undefined && !isPlainSocket(this.#socketChunks.socket)) this.#socketChunks = undefined;
    if (this.#trySendWhole(reader, stop)) {
      this.#held?.release();
      return void this.push(null);
    }
    const chunkBytes = this.#socketChunks === undefined ? freshChunkBytes() : CHUNK_BYTES;
    // Chunks end on multiples of their size, so that none straddles a checksummed chunk on disk.
    const sizeBytes = Math.max(0, Math.min(stop - position, chunkBytes - (position % chunkBytes)));
    const chunk = this.#socketChunks?.take(sizeBytes, this.readableLength) ?? freshBuffer(sizeBytes);
    this.#position += sizeBytes;
    const isLast = this.#position >= stop;
    if (sizeBytes > 0) await readRetained(reader, position, chunk);
    if (isLast) this.#held?.release();
    if (sizeBytes > 0) this.push(chunk);
    if (isLast) this.push(null);
  }

  /** The rest passes this stream by, so all that came before it must have gone to the socket already. */
  #trySendWhole(reader: BlockReader, stop: number): boolean {
    const socket = this.#socketChunks?.socket;
    if (socket === undefined || !this.readableFlowing || this.readableLength > 0 || isOver(socket)) return false;
    return this.#position < stop && this.#context.socketLoans.trySend(reader, this.#position, stop, socket);
  }

  #open(): MaybePromise<void> {
    return andThen(this.#context.blocks.open(this.#key, this.#signal), (reader) => {
      if (reader === undefined) throw notFound(this.#key);
      this.#held = new HeldReader(this, reader);
      if (this.destroyed) this.#held.release();
      if (!isRaw(reader.encoding)) throw wrongType(this.#key, reader.encoding, 'stream()');
    });
  }
}

/** The stream may be destroyed during the read. */
function readRetained(reader: BlockReader, position: number, target: Buffer): MaybePromise<void> {
  reader.retain();
  return andFinally(
    () => reader.read(position, target),
    () => reader.release(),
  );
}

function isOver(destination: NodeJS.WritableStream): boolean {
  const { destroyed, writableEnded, errored } = destination as Partial<Writable>;
  return Boolean(destroyed || writableEnded || errored);
}
