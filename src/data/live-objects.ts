import type { SerializerManager } from '../codec/serializer-manager.ts';
import type { LiveObject } from '../core/blocks.ts';
import { Encoding } from '../core/encoding.ts';
import { aligned } from '../memory/arena.ts';
import { estimateSize } from '../memory/size-estimator.ts';

/** What it takes to hold an object in the store, beside the object itself. */
const OVERHEAD_BYTES = 160;

/** A value that is kept as it is. It is checked now, so that it cannot fail later, when it has to be spilled. */
export class LiveValue implements LiveObject {
  readonly value: unknown;
  readonly estimatedBytes: number;
  readonly #serializers: SerializerManager;

  constructor(serializers: SerializerManager, value: unknown) {
    serializers.check(value);
    this.#serializers = serializers;
    this.value = value;
    this.estimatedBytes = aligned(estimateSize(value) + OVERHEAD_BYTES);
  }

  encode(): Uint8Array {
    return this.#serializers.encode(this.value, Encoding.Value);
  }
}

/** The same for a batch of records. The array is copied, since its source may use it again. */
export class LiveBatch implements LiveObject {
  readonly value: readonly unknown[];
  readonly estimatedBytes: number;
  readonly #serializers: SerializerManager;

  constructor(serializers: SerializerManager, records: readonly unknown[]) {
    serializers.checkBatch(records);
    this.#serializers = serializers;
    this.value = records.slice();
    this.estimatedBytes = aligned(estimateSize(this.value) + OVERHEAD_BYTES);
  }

  encode(): Uint8Array {
    return Buffer.concat(Array.from(this.#serializers.encodeBatch(this.value), (frame) => Buffer.from(frame)));
  }
}
