import { SECOND_MS } from '../core/units.ts';
import { Lease } from './lease.ts';
import type { Log } from './log.ts';

/** Restoring a journal, or promoting a replica that lagged, takes longer than this, or else makes a call fail. */
const MAX_GAP_MS = 3 * SECOND_MS;

/**
 * Whether a standby has seen where the journal really ends. To a node that comes later, the journal of a leader that
 * crashed looks just like one that has lost its last entries. But one that saw the last entry arrive, and has read on
 * without a break, would have seen any entry after it.
 */
export class TailWatch {
  readonly #log: Log;
  #last: { readonly position: number; readonly failures: number; readonly freshness: Lease } | undefined;
  #hasSeenEnd = false;

  constructor(log: Log) {
    this.#log = log;
  }

  get hasSeenEnd(): boolean {
    return this.#hasSeenEnd && this.#isUnbroken;
  }

  /** `read` reads to the journal's end, and gives the position of that. */
  async follow(read: () => Promise<number>): Promise<void> {
    const { failures, platform } = this.#log;
    const freshness = new Lease(platform.clock, MAX_GAP_MS);
    const position = await read();
    const hasGrown = position > (this.#last?.position ?? position);
    this.#hasSeenEnd = this.#isUnbroken && (this.#hasSeenEnd || hasGrown);
    this.#last = { position, failures, freshness };
  }

  get #isUnbroken(): boolean {
    return this.#last?.failures === this.#log.failures && this.#last.freshness.isGood;
  }
}
