// Spark's transport layer: each frame is an i64 length that counts itself, a type byte, and fields.
import { formatSize } from '../../core/units.ts';
import { bytes, i32, i64, MessageCodec, type MessageOf, protocolError, readLong, rest, text } from './fields.ts';

const LENGTH_BYTES = 8;
/** The most that Spark accepts after a frame's length. Larger blocks must travel as streams. */
const MAX_SPARK_FRAME_BYTES = 2 ** 31 - 2;
/** The largest block that fits a `ChunkFetchSuccess`, beside its type, stream id and chunk index. */
export const MAX_CHUNK_BYTES = MAX_SPARK_FRAME_BYTES - (1 + 8 + 4);

const FRAMES = {
  ChunkFetchRequest: [0, { streamId: i64, chunkIndex: i32 }],
  ChunkFetchSuccess: [1, { streamId: i64, chunkIndex: i32, body: rest }],
  ChunkFetchFailure: [2, { streamId: i64, chunkIndex: i32, error: text }],
  RpcRequest: [3, { requestId: i64, body: bytes }],
  RpcResponse: [4, { requestId: i64, body: bytes }],
  RpcFailure: [5, { requestId: i64, error: text }],
  StreamRequest: [6, { streamId: text }],
  // Here and in UploadStream, `byteCount` bytes follow the frame and are not counted in its length.
  StreamResponse: [7, { streamId: text, byteCount: i64 }],
  StreamFailure: [8, { streamId: text, error: text }],
  OneWayMessage: [9, { body: bytes }],
  UploadStream: [10, { requestId: i64, meta: bytes, byteCount: i64 }],
  MergedBlockMetaRequest: [11, { requestId: i64, appId: text, shuffleId: i32, shuffleMergeId: i32, reduceId: i32 }],
} as const;

export type Frame<Type = keyof typeof FRAMES> = Extract<MessageOf<typeof FRAMES>, { type: Type }>;
/** A request for one block: as a frame, or as a stream that the client writes to disk. */
export type Fetch = Frame<'ChunkFetchRequest' | 'StreamRequest'>;
/** A frame that awaits an answer. */
export type Request = Fetch | Frame<'RpcRequest' | 'UploadStream' | 'MergedBlockMetaRequest'>;

const codec = new MessageCodec('frame', FRAMES);
const NOTHING: Buffer = Buffer.alloc(0);

/** The frame's bytes. Its length also counts `laterBytes`, which the caller must send straight after them. */
export function encodeFrame(frame: Frame, laterBytes = 0): Buffer {
  const encoded = codec.encode(frame, LENGTH_BYTES);
  encoded.writeUInt32BE(0, 0);
  encoded.writeUInt32BE(encoded.length + laterBytes, 4);
  return encoded;
}

/** What goes before the bytes of the block that answers `request`. */
export function blockHeader(request: Fetch, sizeBytes: number): Buffer {
  if (request.type === 'StreamRequest') {
    return encodeFrame({ type: 'StreamResponse', streamId: request.streamId, byteCount: BigInt(sizeBytes) });
  }
  const { streamId, chunkIndex } = request;
  return encodeFrame({ type: 'ChunkFetchSuccess', streamId, chunkIndex, body: NOTHING }, sizeBytes);
}

export function failureOf(request: Request, error: string): Frame {
  if (request.type === 'ChunkFetchRequest') return { ...request, type: 'ChunkFetchFailure', error };
  if (request.type === 'StreamRequest') return { ...request, type: 'StreamFailure', error };
  return { type: 'RpcFailure', requestId: request.requestId, error };
}

/** Cuts the bytes of a connection into frames, however they are split. Its memory follows the bytes that have arrived. */
export class FrameDecoder {
  /** Frames are views of it, so it is only ever added to or replaced. */
  #buffer = NOTHING;
  #start = 0;
  #end = 0;
  /** A shuffle service takes no uploads, so their data is dropped as it comes. */
  #bytesToSkip = 0;

  get isEmpty(): boolean {
    return this.#start === this.#end;
  }

  /** The memory behind the last frame and the unread bytes. */
  get heldBytes(): number {
    return this.#buffer.length;
  }

  push(received: Buffer): void {
    if (this.isEmpty) {
      this.#use(received, received.length);
    } else {
      if (this.#end + received.length > this.#buffer.length) this.#grow(received.length);
      this.#end += received.copy(this.#buffer, this.#end);
    }
    this.#skip();
  }

  /** The next frame, once all of it is here. After an `ERR_PROTOCOL` the connection cannot be read further. */
  next(maxFrameBytes: number): Frame | undefined {
    if (this.isEmpty) this.#use(NOTHING, 0);
    if (this.#end - this.#start < LENGTH_BYTES) return undefined;
    const frameBytes = readLong(this.#buffer, this.#start);
    if (frameBytes <= LENGTH_BYTES || frameBytes > maxFrameBytes) {
      throw protocolError(`A frame gives its length as ${frameBytes}, and the limit is ${formatSize(maxFrameBytes)}.`);
    }
    if (this.#end - this.#start < frameBytes) return undefined;
    const frame = codec.decode(this.#buffer.subarray(this.#start + LENGTH_BYTES, this.#start + frameBytes));
    this.#start += frameBytes;
    if (frame.type === 'UploadStream') {
      if (frame.byteCount < 0) throw protocolError(`An upload gives its length as ${frame.byteCount}.`);
      this.#bytesToSkip = Number(frame.byteCount);
      this.#skip();
    }
    return frame;
  }

  #use(buffer: Buffer, filledBytes: number): void {
    this.#buffer = buffer;
    this.#start = 0;
    this.#end = filledBytes;
  }

  /** Doubles, so that a frame which comes a byte at a time costs neither a copy nor an object for each. */
  #grow(addedBytes: number): void {
    const unread = this.#buffer.subarray(this.#start, this.#end);
    const grown = Buffer.allocUnsafe(2 * unread.length + addedBytes);
    this.#use(grown, unread.copy(grown));
  }

  #skip(): void {
    const skippedBytes = Math.min(this.#bytesToSkip, this.#end - this.#start);
    this.#start += skippedBytes;
    this.#bytesToSkip -= skippedBytes;
  }
}
