import type { BucketFailure } from '../core/stats.ts';
import { SECOND_MS } from '../core/units.ts';

/** An attempt that fails, and succeeds again within this time, is routine for S3. */
const GRACE_MS = SECOND_MS;
/** After an outage that has not recurred for this long, any success ends it: the next write may be hours away. */
const QUIET_MS = 30 * SECOND_MS;

export type RequestKind = 'read' | 'write';

interface Failing extends BucketFailure {
  readonly latestAt: number;
}

/** Whether a client's requests are failing. Reads and writes are judged apart, since a bucket may refuse only one kind. */
export class BucketHealth {
  readonly #failing = new Map<RequestKind, Failing>();

  noteFailure(kind: RequestKind, { code, message }: Omit<BucketFailure, 'since'>, now = Date.now()): void {
    this.#failing.set(kind, { code, message, since: this.#failing.get(kind)?.since ?? now, latestAt: now });
  }

  noteSuccess(kind: RequestKind, now = Date.now()): void {
    for (const [failed, { code, latestAt }] of this.#failing) {
      const hasPassed = code === 'ERR_BUCKET_UNAVAILABLE' && now - latestAt >= QUIET_MS;
      if (failed === kind || hasPassed) this.#failing.delete(failed);
    }
  }

  /** The failure that has lasted longest, if there is one. */
  failure(now = Date.now()): BucketFailure | undefined {
    const [oldest] = this.#failing.values();
    if (oldest === undefined || now - oldest.since < GRACE_MS) return undefined;
    return { code: oldest.code, message: oldest.message, since: oldest.since };
  }
}
