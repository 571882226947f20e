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
const NO_BODY = Buffer.alloc(0);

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
  return encodeFrame({ type: 'ChunkFetchSuccess', streamId, chunkIndex, body: NO_BODY }, sizeBytes);
}

export function failureOf(request: Request, error: string): Frame {
  if (request.type === 'ChunkFetchRequest') return { ...request, type: 'ChunkFetchFailure', error };
  if (request.type === 'StreamRequest') return { ...request, type: 'StreamFailure', error };
  return { type: 'RpcFailure', requestId: request.requestId, error };
}

/** Cuts the bytes of a connection into frames, however they are split. It holds only bytes that have arrived. */
export class FrameDecoder {
  #joined: Buffer = Buffer.alloc(0);
  #position = 0;
  /** Joined only once they complete something, so that a frame in many parts is copied once. */
  #parts: Buffer[] = [];
  #bufferedBytes = 0;
  #bytesToSkip = 0;

  get isEmpty(): boolean {
    return this.#bufferedBytes === 0;
  }

  push(received: Buffer): void {
    const skippedBytes = Math.min(this.#bytesToSkip, received.length);
    this.#bytesToSkip -= skippedBytes;
    if (skippedBytes === received.length) return;
    this.#parts.push(received.subarray(skippedBytes));
    this.#bufferedBytes += received.length - skippedBytes;
  }

  /** The next frame, once all of it is here. After an `ERR_PROTOCOL` the connection cannot be read further. */
  next(maxFrameBytes: number): Frame | undefined {
    if (!this.#gather(LENGTH_BYTES)) return undefined;
    const frameBytes = readLong(this.#joined, this.#position);
    if (frameBytes <= LENGTH_BYTES || frameBytes > maxFrameBytes) {
      throw protocolError(`A frame gives its length as ${frameBytes}, and the limit is ${formatSize(maxFrameBytes)}.`);
    }
    if (!this.#gather(frameBytes)) return undefined;
    const frame = codec.decode(this.#joined.subarray(this.#position + LENGTH_BYTES, this.#position + frameBytes));
    this.#consume(frameBytes);
    if (frame.type === 'UploadStream') this.#skip(Number(frame.byteCount));
    return frame;
  }

  /** Whether the next `sizeBytes` have arrived. If so, they are now in one piece. */
  #gather(sizeBytes: number): boolean {
    if (this.#bufferedBytes < sizeBytes) return false;
    if (this.#joined.length - this.#position < sizeBytes) {
      this.#joined = Buffer.concat([this.#joined.subarray(this.#position), ...this.#parts]);
      this.#position = 0;
      this.#parts = [];
    }
    return true;
  }

  #consume(sizeBytes: number): void {
    this.#position += sizeBytes;
    this.#bufferedBytes -= sizeBytes;
  }

  /** A shuffle service takes no uploads, so their data is dropped as it comes. */
  #skip(sizeBytes: number): void {
    if (sizeBytes < 0) throw protocolError(`An upload gives its length as ${sizeBytes}.`);
    const arrivedBytes = Math.min(sizeBytes, this.#bufferedBytes);
    this.#gather(arrivedBytes);
    this.#consume(arrivedBytes);
    this.#bytesToSkip = sizeBytes - arrivedBytes;
  }
}
