/** A Buffer over the same memory. */
export function asBuffer(view: ArrayBufferView): Buffer {
  return view instanceof Buffer ? view : Buffer.from(view.buffer, view.byteOffset, view.byteLength);
}

/** Copies all of `source` into `target`. On shared memory `fill` is a plain memcpy, where `set` goes word by word. */
export function copyBytes(source: Uint8Array, target: Buffer, targetOffset: number): void {
  if (source.length > 0) target.fill(source, targetOffset, targetOffset + source.length);
}
