/** A Buffer over the same memory. */
export function asBuffer(view: ArrayBufferView): Buffer {
  return view instanceof Buffer ? view : Buffer.from(view.buffer, view.byteOffset, view.byteLength);
}

/** Up to these lengths `set` costs less than the call that `fill` makes into Node. */
const MAX_SET_BYTES = 128;
const MAX_ALIGNED_SET_BYTES = 8192;

/**
 * Copies all of `source` into `target`. `fill` is a plain memcpy. On shared memory `set` goes word by word, and byte by
 * byte unless both sides are aligned alike.
 */
export function copyBytes(source: Uint8Array, target: Buffer, targetOffset: number): void {
  const { length } = source;
  // An empty source may be a detached one, which `set` refuses.
  if (length === 0) return;
  const isSetQuicker =
    length <= MAX_SET_BYTES ||
    (length <= MAX_ALIGNED_SET_BYTES && (target.byteOffset + targetOffset - source.byteOffset) % 8 === 0);
  if (isSetQuicker) target.set(source, targetOffset);
  else target.fill(source, targetOffset, targetOffset + length);
}

const CACHE_LINE_BYTES = 64;
/** Takes what `copyColdBytes` loads, so that the compiler keeps the loads. */
const sink = new Uint8Array(1);

/**
 * Fills `target` from a source that is unlikely to be in the processor's cache. Loading a byte of each line first makes
 * the lines arrive together, where `set` would wait for one after another.
 */
export function copyColdBytes(source: Uint8Array, target: Buffer): void {
  const { length } = source;
  if (length <= MAX_ALIGNED_SET_BYTES) {
    let loaded = 0;
    for (let at = 0; at < length; at += CACHE_LINE_BYTES) loaded |= source[at];
    sink[0] = loaded;
  }
  copyBytes(source, target, 0);
}
