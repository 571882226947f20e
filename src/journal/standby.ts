import { BlockyardError } from '../core/errors.ts';
import { type Clock, sleep } from '../platform/clock.ts';
import { randomId } from '../platform/random.ts';
import { commandsIn } from './command-batch.ts';
import { type ElectedLeader, type Election, JournalDamage, jsonBody, Kind, parseBody } from './format.ts';
import type { History } from './history.ts';
import { Lease } from './lease.ts';
import type { Log } from './log.ts';
import type { Replica } from './replica.ts';
import { loadSnapshot } from './snapshots.ts';
import { TailWatch } from './tail-watch.ts';
import { Term } from './term.ts';

const POLLS_PER_LEASE = 10;
/** Bytes may be damaged on their way here, and a snapshot may be trimmed while it is read. Neither happens every time. */
const FAILED_READS_BEFORE_REPORT = 5;

/** The node that a standby puts up for election. */
export interface Nominee extends Omit<ElectedLeader, 'epoch'> {
  readonly leaseMs: number;
}

/** Keeps a replica up with the journal, and stands for election when the leader's lease has run out. */
export class Standby {
  readonly #log: Log;
  readonly #clock: Clock;
  readonly #nominee: Nominee;
  readonly #replica: Replica;
  readonly #signal: AbortSignal;
  /** `undefined` while the replica has to be loaded afresh. */
  #history: History | undefined;
  #tailWatch: TailWatch;
  #hasLeader = false;
  /** When the lease of the last entry that was read is certain to be over, by the monotonic clock. */
  #electionAt = 0;
  #hasAllowedForOutage = false;
  #announced: { readonly leader: ElectedLeader | undefined } | undefined;

  constructor(log: Log, nominee: Nominee, replica: Replica, signal: AbortSignal) {
    this.#log = log;
    this.#tailWatch = new TailWatch(log);
    this.#clock = log.platform.clock;
    this.#nominee = nominee;
    this.#replica = replica;
    this.#signal = signal;
  }

  async untilElected(): Promise<Term> {
    const pollMs = this.#nominee.leaseMs / POLLS_PER_LEASE;
    for (let failedReads = 0; ; ) {
      try {
        const term = await this.#poll();
        if (term !== undefined) return term;
        failedReads = 0;
      } catch (error) {
        if (!(error instanceof JournalDamage)) throw error;
        await this.#skipToSnapshot();
        if (++failedReads === FAILED_READS_BEFORE_REPORT) this.#reportDamage(error);
      }
      const untilElectionMs = this.#electionAt - this.#clock.monotonic();
      const delayMs = untilElectionMs > 0 ? Math.min(Math.ceil(untilElectionMs), pollMs) : pollMs;
      await sleep(this.#clock, delayMs, { signal: this.#signal });
    }
  }

  async #poll(): Promise<Term | undefined> {
    for (;;) {
      const history = this.#history ?? (await this.#load());
      await this.#tailWatch.follow(() => this.#catchUp(history).then(() => history.position));
      if (this.#clock.monotonic() < this.#electionAt) return this.#announce(history);
      if (await this.#isAtEnd(history)) {
        if (this.#replica.mayLead?.() === false) return this.#announce(history);
        const term = await this.#standForElection(history);
        if (term !== undefined) return term;
      }
      await this.#skipToSnapshot();
    }
  }

  async #load(): Promise<History> {
    const history = await loadSnapshot(this.#log, this.#replica, this.#signal);
    this.#history = history;
    this.#tailWatch = new TailWatch(this.#log);
    this.#heardFrom(history.election);
    return history;
  }

  /** The entries that this standby needs next may have been trimmed, if a snapshot is past them. */
  async #skipToSnapshot(): Promise<void> {
    if (this.#history === undefined) return;
    if (await this.#log.isInSnapshot(this.#history.position + 1, this.#signal)) this.#history = undefined;
  }

  async #catchUp(history: History): Promise<void> {
    for (;;) {
      const askedAt = this.#clock.monotonic();
      const { entries, hasMore } = await this.#log.read(history.position + 1, this.#signal);
      if (entries.length === 0) return this.#allowForOutage(askedAt);
      for (const bytes of entries) this.#take(history, bytes);
      if (!hasMore) return;
    }
  }

  #take(history: History, bytes: Buffer): void {
    const place = { position: history.position + 1 };
    const entry = this.#log.codec.decode(place, bytes);
    const election = entry.kind === Kind.election ? parseBody<Election>(entry) : undefined;
    // A candidate that stalled may have written its election where an entry had been trimmed. Nothing follows from it.
    const follows = election === undefined ? entry.termId : election.previousTermId;
    if (follows !== history.election?.termId) {
      this.#history = undefined;
      throw new JournalDamage(place, 'does not follow from the one before it');
    }
    if (election === undefined) {
      for (const command of commandsIn(entry.body)) this.#replica.apply(command);
      history.addEntry(entry.body.length);
    } else {
      history.addElection(election);
    }
    this.#heardFrom(entry.kind === Kind.resignation ? undefined : history.election);
  }

  #heardFrom(election: Election | undefined): void {
    this.#hasLeader = election !== undefined;
    this.#electionAt = this.#clock.monotonic() + (election?.leaseMs ?? 0);
    this.#hasAllowedForOutage = false;
  }

  /** A leader that was silent only because the journal was away gets a moment to be heard again. */
  #allowForOutage(askedAt: number): void {
    const now = this.#clock.monotonic();
    const graceMs = this.#nominee.leaseMs / 3;
    if (!this.#hasLeader || this.#hasAllowedForOutage || now - askedAt < graceMs) return;
    this.#hasAllowedForOutage = true;
    this.#electionAt = Math.max(this.#electionAt, now + graceMs);
  }

  #announce({ election }: History): undefined {
    const leader = this.#hasLeader ? election?.leader : undefined;
    if (this.#announced !== undefined && this.#announced.leader?.epoch === leader?.epoch) return;
    this.#announced = { leader };
    this.#replica.follow(leader);
  }

  /** Whether the journal ends where `history` does. An election in a gap would cut off every commit after it. */
  async #isAtEnd(history: History): Promise<boolean> {
    const { position } = history;
    if (await this.#log.hasEntryAfter(position, this.#signal)) {
      const { entries } = await this.#log.read(position + 1, this.#signal);
      if (entries.length === 0) throw new JournalDamage({ position: position + 1 }, 'is missing');
      return false;
    }
    if (!(await this.#log.hasLost(history, this.#signal))) return true;
    // The journal has been emptied, or restored from an older copy.
    this.#history = undefined;
    throw new JournalDamage({ position }, 'is missing');
  }

  async #standForElection(history: History): Promise<Term | undefined> {
    const { nodeId, address, leaseMs } = this.#nominee;
    const position = history.position + 1;
    const termId = randomId(this.#log.platform.random);
    const leader = { epoch: (history.election?.leader.epoch ?? 0) + 1, nodeId, address };
    const election = { termId, previousTermId: history.election?.termId, leader, leaseMs };
    const lease = new Lease(this.#clock, leaseMs);
    const entry = { kind: Kind.election, termId, body: jsonBody(election) };
    if (!(await this.#log.append(history, entry, this.#signal))) return undefined;
    // If this node stalled before it wrote, the position may have been free only because it had been trimmed.
    if (await this.#log.isInSnapshot(position, this.#signal)) return undefined;
    history.addElection(election);
    const hasLastLeaderResigned = !this.#hasLeader;
    if (hasLastLeaderResigned || this.#tailWatch.hasSeenEnd) this.#replica.noteWholeTerm?.(leader.epoch - 1);
    return new Term(this.#log, history, this.#replica, lease);
  }

  /** A node that has been following keeps trying, since the leader's next snapshot will take it past the damage. */
  #reportDamage(cause: JournalDamage): void {
    const message = `The journal ${this.#log.backend.name} is damaged: ${cause.message}.`;
    const error = new BlockyardError('ERR_STORE_FORMAT', message, { cause });
    if (this.#announced === undefined) throw error;
    this.#log.background.report(error);
  }
}
