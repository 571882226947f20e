import { Buffer } from 'node:buffer';
import { markAsUntransferable } from 'node:worker_threads';
import { copyShort, MAX_SHORT_BYTES, MIN_SHORT_BYTES } from './copy-short.ts';

/** No larger than Node's own pool, so that one of these Buffers keeps no more alive than one from `allocUnsafe` does. */
const SLAB_BYTES = 8192;

/** The constructor behind `subarray`, which is twice as quick called directly. Every typed array class has a species. */
const BufferView = (Buffer as unknown as { [Symbol.species]: BufferViewClass })[Symbol.species];
type BufferViewClass = new (memory: ArrayBufferLike, start: number, length: number) => Buffer;

let slab = new ArrayBuffer(0);
let slabView = new DataView(slab);
/** Empty once a web stream of bytes has taken the slab, which it does even to an untransferable one. */
let slabBytes = new Uint8Array(slab);
let usedBytes = 0;

/** A Buffer of its own with the bytes from `start`. */
export function copyOut(bytes: Buffer, view: DataView, start: number, length: number): Buffer {
  if (length > MAX_SHORT_BYTES) return Buffer.from(bytes.subarray(start, start + length));
  if (usedBytes + length >= slabBytes.length) startSlab();
  const target = slabView;
  const position = usedBytes;
  if (length >= MIN_SHORT_BYTES) copyShort(view, start, start + length, target, position);
  else for (let i = 0; i < length; i++) target.setUint8(position + i, view.getUint8(start + i));
  usedBytes = (position + length + 7) & -8;
  return new BufferView(slab, position, length);
}

function startSlab(): void {
  slab = Buffer.allocUnsafeSlow(SLAB_BYTES).buffer;
  // Transferring one Buffer's memory must not empty its neighbours.
  markAsUntransferable(slab);
  slabView = new DataView(slab);
  slabBytes = new Uint8Array(slab);
  usedBytes = 0;
}
