import { weigh } from '../core/batches.ts';
import { BlockyardError, show } from '../core/errors.ts';
import { formatSize, KIB } from '../core/units.ts';
import { estimateSize } from '../memory/size-estimator.ts';
import type { Steps } from './steps.ts';

const CHUNK_BITS = 12;
const CHUNK_MASK = 2 ** CHUNK_BITS - 1;
const FIELD_BYTES = 16;
const HEAVY_VALUE_BYTES = 4 * KIB;

/** A list in chunks, because one long array stalls the thread each time it grows, and has a limit on its length. */
export class ValueList<V> {
  length = 0;
  readonly #chunks: V[][] = [];

  get(index: number): V {
    return this.#chunks[index >> CHUNK_BITS][index & CHUNK_MASK];
  }

  set(index: number, value: V): void {
    this.#chunks[index >> CHUNK_BITS][index & CHUNK_MASK] = value;
  }

  push(value: V): void {
    // The first chunk grows as it is filled, so that a short list is small.
    if ((this.length & CHUNK_MASK) === 0) this.#chunks.push(this.length === 0 ? [] : new Array(CHUNK_MASK + 1));
    this.set(this.length++, value);
  }

  /** Makes the list this long. The new places are empty until they are `set`. */
  extend(length: number): void {
    const chunks = this.#chunks;
    while (chunks.length << CHUNK_BITS < length) chunks.push(new Array(Math.min(length, CHUNK_MASK + 1)));
    this.length = length;
  }

  /** The values at these indexes. The loop does nothing else, so that its cache misses overlap. */
  gather(indexes: Int32Array): V[] {
    const chunks = this.#chunks;
    const { length } = indexes;
    const values = new Array<V>(length);
    for (let i = 0; i < length; i++) values[i] = chunks[indexes[i] >> CHUNK_BITS][indexes[i] & CHUNK_MASK];
    return values;
  }

  /** The heap that the values hold now. */
  *measure(): Steps<number> {
    let heapBytes = 0;
    for (const [index, chunk] of this.#chunks.entries()) {
      if (index > 0) yield;
      heapBytes += heapBytesOf(chunk.slice(0, this.length - (index << CHUNK_BITS)));
    }
    return heapBytes;
  }
}

/** `weigh`, with a short cut for the commonest record: a plain object of mostly primitives. */
function weighRecord(record: unknown): number {
  if (typeof record !== 'object' || record?.constructor !== Object) return weigh(record);
  let bytes = FIELD_BYTES;
  for (const name in record) {
    const field = (record as Record<string, unknown>)[name];
    if (typeof field === 'object') bytes += weigh(field);
    else bytes += FIELD_BYTES + (typeof field === 'string' ? field.length : 0);
  }
  return bytes;
}

function isHeavy(value: unknown): boolean {
  return weighRecord(value) >= HEAVY_VALUE_BYTES;
}

/**
 * The heap that these values hold. Light ones are sampled, but each heavy one is measured, since a sample would miss a
 * rare one. A value larger than `maxValueBytes` is refused.
 */
export function heapBytesOf(values: readonly unknown[], maxValueBytes = Infinity): number {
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
