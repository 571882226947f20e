import { KIB } from '../../core/units.ts';
import { ByteReader } from './byte-reader.ts';

const SCRATCH_BYTES = 512 * KIB;
/** Decoding is synchronous and runs no user code, so one decoder at a time uses this. */
const scratch = new ArrayBuffer(SCRATCH_BYTES);

/** The input and the scratch state of one decoding. */
export class Decoder extends ByteReader {
  /** While a graph is read: the objects met so far. */
  seen: unknown[] | undefined;
  /** How many chunks are being read, one inside the other. */
  chunkDepth = 0;
  #scratchBytes = 0;

  /** Room for `count` numbers, not zeroed, which lasts until the decoding ends. */
  float64s(count: number): Float64Array {
    const at = this.#takeScratch(count);
    return at < 0 ? new Float64Array(count) : new Float64Array(scratch, at, count);
  }

  /** The same for integers. */
  int32s(count: number): Int32Array {
    const at = this.#takeScratch(Math.ceil(count / 2));
    return at < 0 ? new Int32Array(count) : new Int32Array(scratch, at, count);
  }

  #takeScratch(words: number): number {
    const at = this.#scratchBytes;
    if (at + words * 8 > SCRATCH_BYTES) return -1;
    this.#scratchBytes += words * 8;
    return at;
  }
}
