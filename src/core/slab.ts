import { markAsUntransferable } from 'node:worker_threads';
import { freshBuffer } from './fresh-buffers.ts';
import { KIB } from './units.ts';

const SLAB_BYTES = 64 * KIB;
/** A Buffer keeps its whole slab alive, so smaller ones are left to Node's own pool, whose slabs may be smaller. */
const MIN_CUT_BYTES = KIB;
/** A larger Buffer from a read shares its memory with no other. */
export const MAX_CUT_BYTES = SLAB_BYTES / 4;
const ALIGNMENT = 8;

let slab: ArrayBufferLike = new ArrayBuffer(0);
let freeBytes = 0;

/**
 * `Buffer.allocUnsafe`, with a pool that serves Buffers of a few KiB too. Allocating and collecting memory of its own for
 * each costs several times as much as filling it. No part of a slab is ever given out twice.
 */
export function allocateBuffer(sizeBytes: number): Buffer {
  if (sizeBytes < MIN_CUT_BYTES) return Buffer.allocUnsafe(sizeBytes);
  if (sizeBytes > MAX_CUT_BYTES) return freshBuffer(sizeBytes);
  // A web stream of bytes empties the slab of a Buffer that it is given, even one that is marked untransferable.
  if (sizeBytes > freeBytes || slab.byteLength === 0) startSlab();
  const bytes = Buffer.from(slab, SLAB_BYTES - freeBytes, sizeBytes);
  freeBytes = (freeBytes - sizeBytes) & -ALIGNMENT;
  return bytes;
}

function startSlab(): void {
  slab = freshBuffer(SLAB_BYTES).buffer;
  // Transferring one Buffer to a thread would otherwise empty all the others.
  markAsUntransferable(slab);
  freeBytes = SLAB_BYTES;
}
