import type { Socket } from 'node:net';
import { isMainThread } from 'node:worker_threads';
import { copyBytes } from '../core/bytes.ts';
import { KIB } from '../core/units.ts';
import { FrameType, HEADER_BYTES, MAX_BODY_BYTES, NO_PAYLOAD } from './frames.ts';

/** Up to this size, copying bytes into the slab is cheaper than handing them to the socket on their own. */
export const MAX_COPIED_BYTES = 64 * KIB;
const SLAB_BYTES = 256 * KIB;

// A tick gathers more messages than a microtask. But a pool's thread may block as soon as its task's promise has
// settled, before the next tick, so there the flush has to be a microtask.
const soon: (task: () => void) => void = isMainThread ? process.nextTick : queueMicrotask;

interface Part {
  readonly bytes: Uint8Array;
  readonly onSent: (() => void) | undefined;
}

/** Gathers the frames of one tick into one write. */
export class FrameWriter {
  readonly #socket: Socket;
  #slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
  /** The slab's bytes from `#start` to `#end` are in no part yet. The socket may still need those before them. */
  #start = 0;
  #end = 0;
  #parts: Part[] = [];
  #partBytes = 0;
  #isFlushDue = false;

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  /** What has been sent but has not reached the operating system. */
  get backlogBytes(): number {
    return this.#socket.writableLength + this.#partBytes + this.#end - this.#start;
  }

  /** Queues one message. `onSent` is called, whatever becomes of the socket, once `payload` is no longer needed. */
  send(type: FrameType, id: number, text = '', payload?: Uint8Array, onSent?: () => void): void {
    const payloadBytes = payload?.length ?? 0;
    const isTextInline = text.length * 3 <= Math.min(MAX_COPIED_BYTES, MAX_BODY_BYTES - payloadBytes);
    if (!isTextInline) this.#addFragments(Buffer.from(text));
    this.#addFrame(type, id, isTextInline ? text : '', payload === undefined ? NO_PAYLOAD : payloadBytes);
    if (payload !== undefined) this.#addBytes(payload, onSent);
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    soon(this.flush);
  }

  readonly flush = (): void => {
    this.#isFlushDue = false;
    this.#cutSlab();
    const parts = this.#parts;
    if (parts.length === 0) return;
    this.#parts = [];
    this.#partBytes = 0;
    const socket = this.#socket;
    if (!socket.writable) {
      for (const { onSent } of parts) onSent?.();
      return;
    }
    socket.cork();
    for (const { bytes, onSent } of parts) socket.write(bytes, onSent);
    socket.uncork();
    if (socket.writableLength === 0) this.#start = this.#end = 0;
  };

  #addFragments(text: Buffer): void {
    for (let start = 0; start < text.length; start += MAX_BODY_BYTES) {
      const fragment = text.subarray(start, start + MAX_BODY_BYTES);
      this.#makeRoom(HEADER_BYTES);
      this.#addHeader(FrameType.Fragment, 0, fragment.length, NO_PAYLOAD);
      this.#addBytes(fragment, undefined);
    }
  }

  #addFrame(type: FrameType, id: number, text: string, payloadBytes: number): void {
    this.#makeRoom(HEADER_BYTES + text.length * 3);
    const textBytes = text === '' ? 0 : this.#slab.write(text, this.#end + HEADER_BYTES);
    this.#addHeader(type, id, textBytes, payloadBytes);
    this.#end += textBytes;
  }

  #addHeader(type: FrameType, id: number, textBytes: number, payloadBytes: number): void {
    this.#slab.writeInt32LE(type | (textBytes << 8), this.#end);
    this.#slab.writeUInt32LE(id, this.#end + 4);
    this.#slab.writeInt32LE(payloadBytes, this.#end + 8);
    this.#end += HEADER_BYTES;
  }

  #addBytes(bytes: Uint8Array, onSent: (() => void) | undefined): void {
    if (bytes.length > MAX_COPIED_BYTES) {
      this.#cutSlab();
      this.#addPart(bytes, onSent);
      return;
    }
    this.#makeRoom(bytes.length);
    copyBytes(bytes, this.#slab, this.#end);
    this.#end += bytes.length;
    onSent?.();
  }

  #makeRoom(sizeBytes: number): void {
    if (this.#end + sizeBytes <= SLAB_BYTES) return;
    this.#cutSlab();
    this.#slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
    this.#start = this.#end = 0;
  }

  #cutSlab(): void {
    if (this.#end > this.#start) this.#addPart(this.#slab.subarray(this.#start, this.#end), undefined);
    this.#start = this.#end;
  }

  #addPart(bytes: Uint8Array, onSent: (() => void) | undefined): void {
    this.#parts.push({ bytes, onSent });
    this.#partBytes += bytes.length;
  }
}
