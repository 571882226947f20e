// Copies of a few dozen bytes, for which a call into Node costs more than the copying.

/** What is moved in one step, and so the least that can be copied. */
export const MIN_SHORT_BYTES = 16;
/** From this size on, Node is quicker. */
export const MAX_SHORT_BYTES = 640;

/** Copies from `start` up to `end` to `position`. The last step may go over some bytes again. */
export function copyShort(from: DataView, start: number, end: number, to: DataView, position: number): void {
  const distance = position - start;
  const last = end - MIN_SHORT_BYTES;
  for (let at = start; at < last; at += MIN_SHORT_BYTES) copyStep(from, at, to, at + distance);
  copyStep(from, last, to, last + distance);
}

/** A double is the widest value that V8 moves without allocating. It keeps all its bits, unless it is a NaN. */
function copyStep(from: DataView, start: number, to: DataView, position: number): void {
  const first = from.getFloat64(start, true);
  const second = from.getFloat64(start + 8, true);
  to.setFloat64(position, first, true);
  to.setFloat64(position + 8, second, true);
  if (Number.isNaN(first + second)) copyStepExactly(from, start, to, position);
}

function copyStepExactly(from: DataView, start: number, to: DataView, position: number): void {
  for (let i = 0; i < MIN_SHORT_BYTES; i += 4) to.setInt32(position + i, from.getInt32(start + i, true), true);
}
