// Fresh memory is ten times slower to fill than memory used before, so the buffers of large payloads are used again.
import { MAX_PAYLOAD_BYTES } from './frames.ts';

const MIN_POOLED_BYTES = MAX_PAYLOAD_BYTES / 8;
const MAX_IDLE_BUFFERS = 8;
const idle: ArrayBufferLike[] = [];

/** A buffer of `sizeBytes`, at most `MAX_PAYLOAD_BYTES`, that is not zeroed. */
export function borrowPayload(sizeBytes: number): Buffer {
  if (sizeBytes < MIN_POOLED_BYTES) return Buffer.allocUnsafe(sizeBytes);
  return Buffer.from(idle.pop() ?? Buffer.allocUnsafeSlow(MAX_PAYLOAD_BYTES).buffer, 0, sizeBytes);
}

/** Takes back what `borrowPayload` gave. A buffer that is never returned is simply collected. */
export function returnPayload(payload: Buffer): void {
  if (payload.length >= MIN_POOLED_BYTES && idle.length < MAX_IDLE_BUFFERS) idle.push(payload.buffer);
}
