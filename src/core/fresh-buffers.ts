// Large buffers that become the caller's, and so cannot be pooled.
//
// The collector frees about 32 MiB of them at a time. glibc hands that much straight back to the system, and the next
// buffers then take six times as long to fill, a page fault at a time. But glibc keeps up to twice the size of the
// largest allocation below 32 MiB that it has seen freed (see mallopt(3), M_MMAP_THRESHOLD). So a thread that makes
// many large buffers also drops one of nearly that size. It is never touched, and so takes no memory anywhere.
import { KIB, MIB } from './units.ts';

const MIN_LARGE_BYTES = 64 * KIB;
const DROPPED_BYTES = 31 * MIB;

let allocatedBytes = 0;
let nextDropAtBytes = 64 * MIB;

/** As `Buffer.allocUnsafeSlow`: it shares its memory with no other. */
export function freshBuffer(sizeBytes: number): Buffer {
  if (sizeBytes < MIN_LARGE_BYTES) return Buffer.allocUnsafeSlow(sizeBytes);
  allocatedBytes += sizeBytes;
  if (allocatedBytes >= nextDropAtBytes) {
    // Again and again, though ever more rarely, since one may be promoted and then not be freed for long.
    nextDropAtBytes = 2 * allocatedBytes;
    Buffer.allocUnsafeSlow(DROPPED_BYTES);
  }
  return Buffer.allocUnsafeSlow(sizeBytes);
}

/** Whether Node itself would cut a Buffer of this size from its pool. Programs count on a larger one's `buffer`. */
export function mayShareMemory(sizeBytes: number): boolean {
  return sizeBytes < Buffer.poolSize >>> 1;
}
