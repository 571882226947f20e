import type { PoolStats } from '../core/stats.ts';

export type MemoryUse = 'storage' | 'execution';

/** The part of a pool from which execution may not evict: Spark's `storageFraction`. */
const PROTECTED_FRACTION = 0.5;

/** The accounts of one pool. Storage and execution each borrow whatever the other leaves free. */
export class MemoryPool {
  readonly maxBytes: number;
  /** Blocks, whether stored or still being written. */
  storageBytes = 0;
  /** The part of `storageBytes` that belongs to stored blocks. */
  cachedBytes = 0;
  executionBytes = 0;

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }

  get freeBytes(): number {
    return this.maxBytes - this.storageBytes - this.executionBytes;
  }

  /** The most that `use` could hold after evicting all that it may. */
  ceilingBytes(use: MemoryUse): number {
    if (use === 'storage') return this.maxBytes - this.executionBytes;
    return this.maxBytes - Math.min(this.storageBytes, Math.floor(this.maxBytes * PROTECTED_FRACTION));
  }

  /** Whether eviction could make room for `sizeBytes` more. */
  couldFit(use: MemoryUse, sizeBytes: number): boolean {
    return sizeBytes + (use === 'storage' ? 0 : this.executionBytes) <= this.ceilingBytes(use);
  }

  charge(use: MemoryUse, sizeBytes: number): void {
    if (use === 'storage') this.storageBytes += sizeBytes;
    else this.executionBytes += sizeBytes;
  }

  refund(use: MemoryUse, sizeBytes: number): void {
    this.charge(use, -sizeBytes);
  }

  stats(): PoolStats {
    const { maxBytes, storageBytes, cachedBytes, executionBytes } = this;
    const unrollBytes = storageBytes - cachedBytes;
    return { maxBytes, usedBytes: storageBytes + executionBytes, cachedBytes, unrollBytes, executionBytes };
  }
}
