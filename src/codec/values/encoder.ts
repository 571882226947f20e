import { transitBuffers } from '../../core/buffer-pool.ts';
import { MIB } from '../../core/units.ts';
import { TreeGuard } from '../../core/values/tree-guard.ts';
import { ByteWriter } from './byte-writer.ts';
import { CHUNK_VALUES, MAX_VALUE_BYTES } from './format.ts';
import { tagOfObject, UNSUPPORTED } from './kinds.ts';
import { type Type, Types } from './types.ts';

const MAX_POOLED_ENCODERS = 4;
const MAX_POOLED_BYTES = 4 * MIB;
/** Writing this many bytes takes about as long as visiting one value. */
const BYTES_PER_WORK = 16;

export const NO_CUSTOM_TYPES = new Types();
const pool: Encoder[] = [];

/** The output and the scratch state of one encoding. None is global, because a getter may start another encoding. */
export class Encoder extends ByteWriter {
  /** One chunk's numbers on their way out. Write them before starting on another column. */
  readonly numbers = new Float64Array(CHUNK_VALUES);
  readonly integers = new Int32Array(CHUNK_VALUES);
  readonly guard = new TreeGuard();
  /** While a graph is written: the index of each object met so far. */
  seen: Map<object, number> | undefined;
  types = NO_CUSTOM_TYPES;
  /** False for values that are known to have none. See core/extras.ts. */
  seeksExtras = true;
  #chargedPosition = 0;

  static acquire(types: Types, seeksExtras = true): Encoder {
    const encoder = pool.pop() ?? new Encoder();
    encoder.types = types;
    encoder.seeksExtras = seeksExtras;
    return encoder;
  }

  /** The output, in memory that this encoder will not use again. Call it last before `release`. */
  takeBytes(): Buffer {
    const output = this.bytes.subarray(0, this.position);
    if (this.bytes.length > MAX_POOLED_BYTES) return output;
    const copy = transitBuffers.borrow(output.length);
    copy.set(output);
    return copy;
  }

  release(): void {
    this.rewind(0, MAX_VALUE_BYTES);
    if (pool.length < MAX_POOLED_ENCODERS && this.bytes.length <= MAX_POOLED_BYTES) pool.push(this);
  }

  override rewind(position: number, limitBytes: number): void {
    super.rewind(position, limitBytes);
    this.guard.reset();
    this.seen = undefined;
    this.#chargedPosition = position;
  }

  /** The type that `value` is an instance of, if any. */
  typeOf(value: unknown): Type | undefined {
    if (typeof value !== 'object' || value === null) return undefined;
    return this.types.find(value, tagOfObject(value) !== UNSUPPORTED);
  }

  /** Call before writing the `count` values inside `container`. Output is work too: a cycle may hold a huge Buffer. */
  enter(container: object, count: number, depth: number): void {
    if (this.seen !== undefined) return;
    this.guard.enter(container, count + (((this.position - this.#chargedPosition) / BYTES_PER_WORK) | 0), depth);
    this.#chargedPosition = this.position;
  }
}
