import assert from 'node:assert';
import { type Deferred, deferred, ignore } from '../core/async/async.ts';
import { dismiss } from '../core/async/background.ts';
import { SerialQueue } from '../core/async/serial-queue.ts';
import { BlockyardError } from '../core/errors.ts';
import type { Timer } from '../platform/clock.ts';
import { CommandBatch } from './command-batch.ts';
import { type ElectedLeader, type Election, Kind } from './format.ts';
import type { History } from './history.ts';
import { Lease } from './lease.ts';
import { Linger } from './linger.ts';
import type { Log } from './log.ts';
import type { Replica } from './replica.ts';
import { writeSnapshot } from './snapshots.ts';

const RENEWALS_PER_LEASE = 3;

interface PendingEntry {
  readonly kind: Kind;
  readonly commands: CommandBatch;
  readonly written: Deferred<void>;
}

/** One node's time as the leader. It writes one entry at a time, and commands that arrive meanwhile share the next. */
export class Term {
  readonly leader: ElectedLeader;
  readonly #log: Log;
  readonly #history: History;
  readonly #replica: Replica;
  readonly #election: Election;
  readonly #ending = new AbortController();
  readonly #ended = deferred();
  /** Oldest first. The first stays here while it is being written. */
  readonly #pending: PendingEntry[] = [];
  /** The last of those, while it can take more commands. */
  #open: PendingEntry | undefined;
  readonly #linger: Linger;
  #lease: Lease;
  #renewal: Timer | undefined;
  /** Why no more commands are taken. */
  #refusal: BlockyardError | undefined;
  readonly #snapshots = new SerialQueue();
  #isSnapshotting = false;

  constructor(log: Log, history: History, replica: Replica, lease: Lease) {
    assert(history.election !== undefined);
    this.#log = log;
    this.#history = history;
    this.#replica = replica;
    this.#election = history.election;
    this.leader = history.election.leader;
    this.#linger = new Linger(log.platform.clock);
    this.#lease = lease;
    this.#renewLater(0);
  }

  /** Aborts, with `ERR_MASTER_UNAVAILABLE`, as soon as this node is known to lead no longer. */
  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  /** Resolves once `signal` has aborted. */
  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  /** The position of the last entry known to be in the journal. It grows across terms. */
  get position(): number {
    return this.#history.position;
  }

  /** Whether no other node can have been elected yet. If it holds after the state has been read, the read is not stale. */
  get hasLease(): boolean {
    return this.#refusal === undefined && this.#lease.isGood;
  }

  /** `undefined` if the lease is good. Otherwise it resolves once the lease is good again, or rejects as `append` does. */
  whenLeased(): Promise<void> | undefined {
    return this.hasLease ? undefined : this.#write().then(() => this.whenLeased());
  }

  /**
   * Copies the command, and resolves once the journal has it, however long the journal is away. Commands last, and
   * resolve, in the order of the calls. If the term ends first it rejects with `ERR_MASTER_UNAVAILABLE`, and the command
   * may or may not be in the journal.
   */
  append(command: Uint8Array): Promise<void> {
    return this.#write(command);
  }

  /** Resolves once the journal has every command so far. */
  flush(): Promise<void> {
    if (this.#refusal !== undefined) return Promise.reject(this.#refusal);
    return this.#pending.at(-1)?.written.promise ?? Promise.resolve();
  }

  /** Takes a snapshot now, and trims. The term also does so by itself, whenever one is due. */
  snapshot(): Promise<void> {
    return this.#snapshots.take(async () => {
      // A new entry gives the snapshot a position of its own.
      await this.#write();
      await writeSnapshot(this.#log, this.#history, this.#replica, this.signal);
    });
  }

  /**
   * Writes the commands so far and then a last entry, however long the journal is away. A standby that reads it takes over
   * at once, and knows that it has missed nothing. Resolves when the term has ended.
   */
  resign(): Promise<void> {
    if (this.#refusal === undefined) {
      const refusal = notLeading('has resigned');
      this.#refusal = refusal;
      // It fails only if the term has ended already.
      this.#enqueue(Kind.resignation).written.promise.then(() => this.#end(refusal), dismiss);
    }
    return this.ended;
  }

  /** Resigns, but waits for the journal only until the lease has run out. */
  async close(): Promise<void> {
    const timer = this.#log.platform.clock.after(this.#election.leaseMs, () => this.#end(notLeading('has resigned')));
    await this.resign();
    timer.cancel();
  }

  /** With no command, it only renews the lease. */
  #write(command?: Uint8Array): Promise<void> {
    if (this.#refusal !== undefined) return Promise.reject(this.#refusal);
    if (this.#open === undefined || this.#open.commands.isFull) this.#open = this.#enqueue(Kind.commands);
    if (command !== undefined) {
      this.#open.commands.add(command);
      this.#linger.noteCommand();
    }
    return this.#open.written.promise;
  }

  #enqueue(kind: Kind): PendingEntry {
    const entry = { kind, commands: new CommandBatch(), written: deferred() };
    // A renewal has no caller to hear that the term has ended.
    entry.written.promise.catch(ignore);
    if (this.#pending.push(entry) === 1) this.#writePending().catch((cause) => this.#end(notLeading('failed', cause)));
    return entry;
  }

  async #writePending(): Promise<void> {
    const { clock } = this.#log.platform;
    this.#renewal?.cancel();
    let startedAt = 0;
    for (let entry = this.#pending[0]; entry !== undefined; entry = this.#pending[0]) {
      await this.#linger.wait();
      if (entry === this.#open) this.#open = undefined;
      startedAt = clock.monotonic();
      if (!(await this.#writeEntry(entry))) return this.#end(notLeading('has been replaced'));
      this.#pending.shift();
      this.#linger.noteWritten(entry.commands.count, clock.monotonic() - startedAt);
      entry.written.resolve();
      if (this.#history.isSnapshotDue) this.#snapshotInBackground();
    }
    this.#renewLater(clock.monotonic() - startedAt);
  }

  async #writeEntry({ kind, commands }: PendingEntry): Promise<boolean> {
    const { termId, leaseMs } = this.#election;
    const position = this.position + 1;
    const body = commands.bytes;
    const lease = new Lease(this.#log.platform.clock, leaseMs);
    if (!(await this.#log.append(this.#history, { kind, termId, body }, this.signal))) return false;
    // After a long enough stall, the position may have been free only because a successor has trimmed it.
    if (!this.#lease.isGood && (await this.#log.isInSnapshot(position, this.signal))) return false;
    this.#lease = lease;
    this.#history.addEntry(body.length);
    return true;
  }

  #renewLater(elapsedMs: number): void {
    if (this.#refusal !== undefined) return;
    const delayMs = Math.max(0, this.#election.leaseMs / RENEWALS_PER_LEASE - elapsedMs);
    this.#renewal = this.#log.platform.clock.after(delayMs, () => this.#write());
  }

  #snapshotInBackground(): void {
    if (this.#isSnapshotting) return;
    this.#isSnapshotting = true;
    this.snapshot()
      .catch(this.#log.background.reporter('take a snapshot of the journal', 'ERR_MASTER_UNAVAILABLE'))
      .finally(() => {
        this.#isSnapshotting = false;
      });
  }

  #end(reason: BlockyardError): void {
    if (this.signal.aborted) return;
    this.#refusal = reason;
    this.#renewal?.cancel();
    this.#ending.abort(reason);
    for (const { written } of this.#pending.splice(0)) written.reject(reason);
    this.#ended.resolve();
  }
}

function notLeading(what: string, cause?: unknown): BlockyardError {
  return new BlockyardError('ERR_MASTER_UNAVAILABLE', `This node ${what} as the cluster's leader.`, { cause });
}
