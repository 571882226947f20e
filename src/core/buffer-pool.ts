import { andThen, type MaybePromise } from './async/async.ts';
import { KIB } from './units.ts';

export interface BufferPoolLimits {
  /** Smaller buffers are not worth keeping, and are simply allocated. */
  readonly minBytes: number;
  /** How many may lie idle for good in each size. Further ones can be used again only until the collector takes them. */
  readonly maxIdle: number;
}

type Idle = Pick<WeakRef<ArrayBufferLike>, 'deref'>;

/**
 * Keeps buffers for reuse, in sizes that are powers of two. Fresh memory is ten times slower to fill than memory that has
 * been used, and a stream of fresh buffers keeps the collector busy.
 */
export class BufferPool {
  readonly #limits: BufferPoolLimits;
  readonly #idleBySize = new Map<number, Idle[]>();
  readonly #made = new WeakSet<ArrayBufferLike>();

  constructor(limits: BufferPoolLimits) {
    this.#limits = limits;
  }

  /** A buffer of `sizeBytes` that is not zeroed. */
  readonly borrow = (sizeBytes: number): Buffer => {
    if (sizeBytes < this.#limits.minBytes) return Buffer.allocUnsafe(sizeBytes);
    const capacityBytes = 2 ** (32 - Math.clz32(sizeBytes - 1));
    const buffer = this.#takeIdle(capacityBytes) ?? this.#make(capacityBytes);
    return Buffer.from(buffer, 0, sizeBytes);
  };

  /** Takes back what `borrow` gave, and ignores other memory. A buffer that is never given back is simply collected. */
  readonly giveBack = (bytes: Uint8Array): void => {
    if (!this.#owns(bytes)) return;
    const { buffer } = bytes;
    const idle = this.#idleBySize.get(buffer.byteLength) ?? [];
    idle.push(idle.length < this.#limits.maxIdle ? { deref: () => buffer } : new WeakRef(buffer));
    this.#idleBySize.set(buffer.byteLength, idle);
  };

  /** Gives `result`, and takes the bytes back once that has succeeded. Work that was aborted may still be reading them. */
  giveBackAfter<T>(result: MaybePromise<T>, bytes: Uint8Array): MaybePromise<T> {
    if (!this.#owns(bytes)) return result;
    return andThen(result, (value) => {
      this.giveBack(bytes);
      return value;
    });
  }

  #owns(bytes: Uint8Array): boolean {
    return bytes.length >= this.#limits.minBytes && this.#made.has(bytes.buffer);
  }

  #make(capacityBytes: number): ArrayBufferLike {
    const { buffer } = Buffer.allocUnsafeSlow(capacityBytes);
    this.#made.add(buffer);
    return buffer;
  }

  #takeIdle(capacityBytes: number): ArrayBufferLike | undefined {
    const idle = this.#idleBySize.get(capacityBytes);
    while (idle?.length) {
      const buffer = idle.pop()?.deref();
      if (buffer !== undefined) return buffer;
    }
    return undefined;
  }
}

/**
 * For bytes on their way to memory, a disk or a bucket. A buffer that has had to wait is old by the time that it is dropped,
 * and would stay resident until a full collection.
 */
export const transitBuffers = new BufferPool({ minBytes: 16 * KIB, maxIdle: 0 });
