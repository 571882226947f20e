// What the levels without `_SER` keep. Its size is the greater of two figures: an estimate that knows V8's layout but
// only samples, and the weight found by checking it, which is rougher but has seen every part.
import type { SerializerManager } from '../codec/serializer-manager.ts';
import type { LiveObject, WritePolicy } from '../core/blocks.ts';
import { Encoding } from '../core/encoding.ts';
import { MIB } from '../core/units.ts';
import { aligned } from '../memory/arena.ts';
import { heapLimitBytes, heapUsedBytes } from '../memory/heap-limit.ts';
import { estimateSize } from '../memory/size-estimator.ts';

/** What it takes to hold an object in the store, beside the object itself. */
const OVERHEAD_BYTES = 160;
const MAX_BATCH_BYTES = 2 * MIB;
const MAX_USED_HEAP_FRACTION = 3 / 4;
/** Asking V8 takes as long as a small put, and little can be allocated in this time. */
const HEAP_CHECK_INTERVAL_MS = 0.1;

let heapCheck = { at: -Infinity, hasRoom: true };
let maxUsedHeapBytes: number | undefined;

/** Young objects count too, garbage or not: in a small heap, those that survive are enough to overfill it. */
export function hasHeapToSpare(): boolean {
  const now = performance.now();
  if (Math.abs(now - heapCheck.at) >= HEAP_CHECK_INTERVAL_MS) {
    maxUsedHeapBytes ??= heapLimitBytes() * MAX_USED_HEAP_FRACTION;
    heapCheck = { at: now, hasRoom: heapUsedBytes() < maxUsedHeapBytes };
  }
  return heapCheck.hasRoom;
}

/**
 * Whether a new block is to be kept as objects. No estimate can see all that they keep alive, or the rest of the
 * program, so while the heap is really close to full, the live levels act as their `_SER` forms.
 */
export function keepsObjects({ level }: WritePolicy): boolean {
  return level.deserialized && hasHeapToSpare();
}

function chargeFor(value: unknown, weightBytes: number): number {
  return aligned(Math.max(estimateSize(value), weightBytes) + OVERHEAD_BYTES);
}

/** A value that is kept as it is. It is checked now, so that it cannot fail later, when it has to be spilled. */
export class LiveValue implements LiveObject {
  readonly value: unknown;
  readonly estimatedBytes: number;
  readonly #serializers: SerializerManager;

  constructor(serializers: SerializerManager, value: unknown) {
    this.#serializers = serializers;
    this.value = value;
    this.estimatedBytes = chargeFor(value, serializers.check(value));
  }

  encode(): Uint8Array {
    return this.#serializers.encode(this.value, Encoding.Value);
  }
}

/** The same for a batch of records. */
export class LiveBatch implements LiveObject {
  readonly value: readonly unknown[];
  readonly estimatedBytes: number;
  readonly #serializers: SerializerManager;

  /** Batches of a bounded weight. Each has an array of its own, since the source may use `records` again. */
  static *of(serializers: SerializerManager, records: readonly unknown[]): Generator<LiveBatch> {
    const weights = serializers.checkBatch(records);
    for (let start = 0, end = 0; start < records.length; start = end) {
      let weightBytes = 0;
      while (end < records.length && weightBytes < MAX_BATCH_BYTES) weightBytes += weights[end++];
      yield new LiveBatch(serializers, records.slice(start, end), weightBytes);
    }
  }

  private constructor(serializers: SerializerManager, records: readonly unknown[], weightBytes: number) {
    this.#serializers = serializers;
    this.value = records;
    this.estimatedBytes = chargeFor(records, weightBytes);
  }

  encode(): Uint8Array {
    return Buffer.concat(Array.from(this.#serializers.encodeBatch(this.value), (frame) => Buffer.from(frame)));
  }
}
