// Test data that derives from an id, so that any reader can tell a wrong answer. Child processes import this too.
import { createCipheriv, createHash } from 'node:crypto';

export const KIB = 1024;
export const MIB = 1024 * KIB;

/** Bytes that never repeat. A shorter run is the start of a longer one. */
export function bytesFor(id, sizeBytes) {
  const key = createHash('sha256').update(id).digest();
  return createCipheriv('aes-256-ctr', key, Buffer.alloc(16)).update(Buffer.alloc(sizeBytes));
}

/** Records of about 60 bytes. */
export function recordsFor(id, count) {
  const digits = bytesFor(id, 16 * count).toString('hex');
  return range(count).map((index) => ({
    id,
    index,
    text: digits.slice(32 * index, 32 * (index + 1)),
    at: new Date(index * 1000),
    big: BigInt(index) << 40n,
  }));
}

export function* chunksOf(bytes, chunkBytes) {
  for (let start = 0; start < bytes.length; start += chunkBytes) yield bytes.subarray(start, start + chunkBytes);
}

/** Whole numbers below a bound, the same for the same seed. */
export function seeded(seed) {
  let state = seed;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}

export function range(count) {
  return Array.from({ length: count }, (_, i) => i);
}
