import { weigh } from '../core/batches.ts';
import { BlockyardError, show } from '../core/errors.ts';
import { formatSize, KIB } from '../core/units.ts';
import { estimateSize } from '../memory/size-estimator.ts';

const CHUNK_BITS = 12;
const CHUNK_MASK = 2 ** CHUNK_BITS - 1;
const HEAVY_VALUE_BYTES = 4 * KIB;

/** A list in chunks, because one long array stalls the thread each time it grows, and has a limit on its length. */
export class ValueList<V> {
  readonly chunks: V[][] = [];
  length = 0;

  get(index: number): V {
    return this.chunks[index >> CHUNK_BITS][index & CHUNK_MASK];
  }

  set(index: number, value: V): void {
    this.chunks[index >> CHUNK_BITS][index & CHUNK_MASK] = value;
  }

  push(value: V): void {
    if ((this.length & CHUNK_MASK) === 0) this.chunks.push([]);
    this.chunks[this.length++ >> CHUNK_BITS].push(value);
  }
}

/**
 * The heap that these values hold. Light ones are sampled, but each heavy one is measured, since a sample would miss a
 * rare one. A value larger than `maxValueBytes` is refused.
 */
export function heapBytesOf(values: readonly unknown[], maxValueBytes = Infinity): number {
  const isHeavy = (value: unknown) => weigh(value) >= HEAVY_VALUE_BYTES;
  if (!values.some(isHeavy)) return estimateSize(values);
  let heapBytes = estimateSize(values.filter((value) => !isHeavy(value)));
  for (const value of values.filter(isHeavy)) {
    const sizeBytes = estimateSize(value);
    if (sizeBytes > maxValueBytes) {
      const message =
        `A record of about ${formatSize(sizeBytes)} is larger than the memory budget of ${formatSize(maxValueBytes)}: ` +
        `${show(value)}. Raise the "memory" option, or store the bulk as a block and keep its id in the record.`;
      throw new BlockyardError('ERR_OUT_OF_MEMORY', message);
    }
    heapBytes += sizeBytes;
  }
  return heapBytes;
}
