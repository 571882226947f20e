// A frame is the length of its body, as 32 bits, and then the body.
import type { ManagedBuffer } from '../core/managed-buffer.ts';
import { MIB } from '../core/units.ts';
import { corrupt } from './corrupt.ts';

export const FRAME_HEADER_BYTES = 4;
/** How much is read at once from a buffer that is not in memory. */
const WINDOW_BYTES = MIB;
const MAX_SPARE_WINDOWS = 2;
/** A window also holds the start of a frame that the last read cut. */
const MAX_SPARE_BYTES = 2 * WINDOW_BYTES;

const spareWindows: Buffer[] = [];

/** The length, header included, of the frame that starts at `offset`. It needs only `FRAME_HEADER_BYTES` of it. */
export function frameLength(bytes: Buffer, offset = 0): number {
  if (offset + FRAME_HEADER_BYTES > bytes.length) throw corrupt('a frame is cut short');
  return FRAME_HEADER_BYTES + bytes.readUInt32LE(offset);
}

/** Reads a range of a buffer forwards, with no copy where it is in memory, and otherwise in large reads. */
export class FrameReader {
  readonly #source: ManagedBuffer;
  readonly #end: number;
  readonly #windowBytes: number;
  #position: number;
  #window: Buffer | undefined;
  /** The part of the window that holds the bytes from `#position` on. */
  #ahead: Buffer = Buffer.alloc(0);

  constructor(source: ManagedBuffer, start: number, end: number, windowBytes = WINDOW_BYTES) {
    if (start > end || end > source.sizeBytes) throw corrupt('their frames lie outside the block');
    this.#source = source;
    this.#position = start;
    this.#end = end;
    this.#windowBytes = windowBytes;
  }

  get isDone(): boolean {
    return this.#position === this.#end;
  }

  /** Where the next frame starts. */
  get position(): number {
    return this.#position;
  }

  /** The length of the next frame, or `undefined` if `fill` must be awaited first. */
  get nextLength(): number | undefined {
    const header = this.#peek(FRAME_HEADER_BYTES);
    return header && frameLength(header);
  }

  /** What `decode` makes of each frame, whose bytes it must not keep. The reader is closed at the end. */
  async *map<T>(decode: (frame: Buffer) => T): AsyncGenerator<T> {
    try {
      while (!this.isDone) {
        const frame = this.next();
        if (frame === undefined) await this.fill();
        else yield decode(frame);
      }
    } finally {
      this.close();
    }
  }

  /** Gives each frame to `add`, which returns true to ask for a pause. It also pauses after each window's worth. */
  async *drive(add: (frame: Buffer) => boolean): AsyncGenerator<void> {
    try {
      for (let pausedAt = this.#position; !this.isDone; ) {
        const frame = this.next();
        if (frame === undefined) await this.fill();
        else if (add(frame) || this.isDone || this.#position - pausedAt >= this.#windowBytes) {
          pausedAt = this.#position;
          yield;
        }
      }
    } finally {
      this.close();
    }
  }

  /** The next frame, good until the next `await`, or `undefined` if `fill` must be awaited first. */
  next(): Buffer | undefined {
    const length = this.nextLength;
    const frame = length === undefined ? undefined : this.#peek(length);
    if (frame === undefined) return undefined;
    this.#position += frame.length;
    this.#ahead = this.#ahead.subarray(frame.length);
    return frame;
  }

  /** Reads on, past the next frame if its length is known. It stops at a multiple of the window, as the disk prefers. */
  async fill(): Promise<void> {
    const kept = this.#ahead;
    const neededBytes = kept.length < FRAME_HEADER_BYTES ? FRAME_HEADER_BYTES : frameLength(kept);
    // In memory, only a frame that lies across two pieces needs copying.
    const header = this.#source.peek(this.#position, FRAME_HEADER_BYTES);
    const end = header ? this.#position + frameLength(header) : this.#roundUp(this.#position + neededBytes);
    const sizeBytes = Math.min(end, this.#end) - this.#position;
    if (this.#window === undefined && this.#windowBytes === WINDOW_BYTES) this.#window = spareWindows.pop();
    if (this.#window === undefined || this.#window.length < sizeBytes)
      this.#window = Buffer.allocUnsafeSlow(Math.min(this.#roundUp(sizeBytes), this.#end - this.#position));
    kept.copy(this.#window);
    await this.#source.read(this.#position + kept.length, this.#window.subarray(kept.length, sizeBytes));
    this.#ahead = this.#window.subarray(0, sizeBytes);
  }

  /** Call once, when no `fill` is running. */
  close(): void {
    if (this.#window === undefined || this.#windowBytes !== WINDOW_BYTES) return;
    if (this.#window.length <= MAX_SPARE_BYTES && spareWindows.length < MAX_SPARE_WINDOWS)
      spareWindows.push(this.#window);
  }

  #roundUp(sizeBytes: number): number {
    return Math.ceil(sizeBytes / this.#windowBytes) * this.#windowBytes;
  }

  #peek(sizeBytes: number): Buffer | undefined {
    if (sizeBytes > this.#end - this.#position) throw corrupt('their last frame is cut short');
    if (sizeBytes <= this.#ahead.length) return this.#ahead.subarray(0, sizeBytes);
    return this.#source.peek(this.#position, sizeBytes);
  }
}
