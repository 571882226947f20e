import { leaseOf } from '../../core/sessions.ts';
import type { ChangeReceipt, KeptClaim, KeptTally, RemovedTag, SessionEntry } from './session-log.ts';

export interface LeaseState {
  readonly sessionId: string;
  /** By change id. */
  readonly receipts: Map<number, ChangeReceipt | KeptTally>;
}

/** The state that a `SessionLog`'s entries add up to. */
export class SessionTable {
  /** With each, when a run of the catalog first waited for it, if it is still awaited. */
  readonly sessions = new Map<string, number | undefined>();
  /** By first id. */
  readonly leases = new Map<number, LeaseState>();
  readonly claims = new Map<number, KeptClaim>();
  /** The claims by id, and the tags that were removed meanwhile by name, oldest first. */
  readonly #history = new Map<number | string, KeptClaim | RemovedTag>();

  get removedTagCount(): number {
    return this.#history.size - this.claims.size;
  }

  leaseOf(id: number): LeaseState | undefined {
    return this.leases.get(leaseOf(id));
  }

  apply(entry: SessionEntry): void {
    switch (entry[0]) {
      case 'opened':
        this.sessions.set(entry[1], entry[2] ?? undefined);
        break;
      case 'closed':
        this.#close(entry[1]);
        break;
      case 'lease':
        this.leases.set(entry[2], { sessionId: entry[1], receipts: new Map() });
        break;
      case 'leaseEnded':
        this.leases.delete(entry[1]);
        break;
      case 'claim':
        this.claims.set(entry[2], entry);
        this.#history.set(entry[2], entry);
        break;
      case 'claimEnded':
        this.#endClaim(entry[1]);
        break;
      case 'tagRemoved':
        this.#history.delete(entry[1]);
        this.#history.set(entry[1], entry);
        break;
      case 'receipt':
      case 'tally':
        this.leaseOf(entry[1])?.receipts.set(entry[1], entry);
        break;
    }
  }

  /** Entries that add up to this state. */
  *snapshot(): Generator<SessionEntry> {
    for (const [sessionId, awaitedSince] of this.sessions) yield ['opened', sessionId, awaitedSince];
    for (const [firstId, { sessionId, receipts }] of this.leases) {
      yield ['lease', sessionId, firstId];
      yield* receipts.values();
    }
    yield* this.claimHistory();
  }

  /** The claims and the removals of tags since the first of them, in order. */
  claimHistory(): Iterable<KeptClaim | RemovedTag> {
    return this.#history.values();
  }

  #endClaim(id: number): void {
    this.claims.delete(id);
    this.#history.delete(id);
    for (const [name, [kind]] of this.#history) {
      if (kind === 'claim') break;
      this.#history.delete(name);
    }
  }

  #close(closedId: string): void {
    this.sessions.delete(closedId);
    for (const [firstId, { sessionId }] of this.leases) if (sessionId === closedId) this.leases.delete(firstId);
    for (const [, sessionId, id] of this.claims.values()) if (sessionId === closedId) this.#endClaim(id);
  }
}
