// A log that several nodes share, and that one of them at a time may write. It holds commands that it does not understand.
//
// There is no consensus protocol here. The backend lets one writer create the entry at each position, and the rest
// follows from that:
//
// - Fencing. A leader writes each entry at the position after its last. A standby is elected by writing the next entry
//   itself, so the old leader's next write fails. No clock is involved in whether a commit lasts.
// - Leases. A standby stands only when a whole lease has passed since it read the last entry. A leader whose last entry
//   was sent less than a lease ago therefore still leads, and can answer reads without asking.
// - Trimming. A deleted entry's position can be written again, by a node that has stalled (SlateDB's RFC 0026). The
//   entry that stops an old leader is its successor's election, so trimming leaves those. A candidate, or a leader whose
//   lease has lapsed, also checks after it has written that no snapshot has reached its position.
import assert from 'node:assert';
import { dismiss } from '../core/async/background.ts';
import { storeClosed } from '../core/errors.ts';
import { SECOND_MS } from '../core/units.ts';
import type { Address } from '../platform/network.ts';
import { Log, type LogOptions } from './log.ts';
import type { Replica } from './replica.ts';
import { Standby } from './standby.ts';
import type { Term } from './term.ts';

export const DEFAULT_LEASE_MS = 3 * SECOND_MS;

export interface JournalOptions extends LogOptions {
  /** How long this node, as leader, may be silent before it is replaced. */
  readonly leaseMs?: number | undefined;
}

/** One node's use of a journal. It owns the backend. */
export class Journal {
  /** Its URL, without any password. */
  readonly name: string;
  readonly #log: Log;
  readonly #leaseMs: number;
  readonly #closing = new AbortController();
  /** The last `standBy`, which gives `undefined` if it failed. */
  #candidacy: Promise<Term | undefined> | undefined;

  constructor(options: JournalOptions) {
    this.name = options.backend.name;
    this.#log = new Log(options);
    this.#leaseMs = options.leaseMs ?? DEFAULT_LEASE_MS;
  }

  /**
   * Replays the journal into `replica` and keeps it current, until this node is elected. The replica then has every command
   * that was ever acknowledged. Call it again when the term has ended. It waits out any outage, and rejects if the journal
   * is closed, has another key or format, or is damaged when it is first read.
   */
  standBy(nodeId: string, address: Address, replica: Replica): Promise<Term> {
    const nominee = { nodeId, address: { host: address.host, port: address.port }, leaseMs: this.#leaseMs };
    const elected = Promise.resolve(this.#candidacy).then((lastTerm) => {
      assert(lastTerm === undefined || lastTerm.signal.aborted, 'A leader cannot stand by.');
      return new Standby(this.#log, nominee, replica, this.#closing.signal).untilElected();
    });
    // The caller hears of a failure.
    this.#candidacy = elected.catch(dismiss);
    return elected;
  }

  /** Stops standing by, or resigns. */
  async close(): Promise<void> {
    this.#closing.abort(storeClosed());
    await (await this.#candidacy)?.close();
    await this.#log.backend.close();
  }
}
