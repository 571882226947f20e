// What one run of the catalog leaves to the next, so that callers in other processes can go on as if it had not ended.
//
// **Changes.** A caller names each put and removal with an id that it has leased, and after a lost reply asks the next
// run about that id. While a put's block is current, the block is the proof. Only when it is about to end does the
// catalog log a *receipt* in its place, so that most puts cost nothing here. A removal leaves no block, and always has one.
//
// **Claims** are logged, with the tags that are removed while they last, and are restored before anyone else can ask for
// them. **Groups** that have no owner yet are kept from being collected.
//
// A run *awaits* each session that the last left open. Claims hold others up, and so lapse soon. The rest is garbage at
// worst, and waits far longer. If the log cannot be written it is deleted: the next run then knows no lease, and says so.
//
// A caller on another machine may lose its connection while both ends live. Its session is then *detached*, and awaited
// in the same way, but only for its leases: a builder that has died must not hold others up.
import { ignore } from '../../core/async/async.ts';
import { type Background, dismiss } from '../../core/async/background.ts';
import { type BlockKey, groupOf } from '../../core/block-id.ts';
import type { Hold } from '../../core/blocks.ts';
import { leaseOf, type Resumption, type Session, type SessionKeeper, type Tally } from '../../core/sessions.ts';
import { SECOND_MS } from '../../core/units.ts';
import type { Clock, Timer } from '../../platform/clock.ts';
import type { SessionHost } from './session-host.ts';
import type { KeptClaim, KeptTally, SessionEntry, SessionLog } from './session-log.ts';
import { SessionTable } from './session-table.ts';

const CLAIM_WAIT_MS = 3 * SECOND_MS;
const SESSION_WAIT_MS = 120 * SECOND_MS;
/** Beyond this many, the oldest claims are not handed on. */
const MAX_REMOVED_TAGS = 10_000;

export interface SessionsParts {
  readonly host: SessionHost;
  readonly log: SessionLog;
  readonly clock: Clock;
  readonly background: Background;
}

export class Sessions implements SessionKeeper {
  readonly #host: SessionHost;
  readonly #log: SessionLog;
  readonly #clock: Clock;
  readonly #report: (error: unknown) => void;
  readonly #table = new SessionTable();
  /** A caller that gave up on a stalled connection may open its session again before the old one has closed. */
  readonly #openings = new Map<string, number>();
  readonly #awaited = new Map<string, Timer>();
  /** What earlier runs and connections left that has been neither resumed nor given up, by id. */
  readonly #unresumed = new Map<number, { readonly sessionId: string; readonly hold: Hold }>();
  /** The awaited sessions that an earlier run left, for whose sake the groups are held. */
  #inherited = new Set<string>();
  #groupHolds: Hold[] = [];
  #claimWait: Timer | undefined;
  #hasLogFailed = false;
  #isClosing = false;

  /** `entries` are those of the log. This has to come before the catalog ends any block or collects any group. */
  constructor({ host, log, clock, background }: SessionsParts, entries: readonly SessionEntry[]) {
    this.#host = host;
    this.#log = log;
    this.#clock = clock;
    this.#report = background.reporter("record other processes' calls for whoever runs the catalog next");
    for (const entry of entries) this.#table.apply(entry);
    if (entries.length > 0) this.#inherit();
  }

  get hasLeases(): boolean {
    return this.#table.leases.size > 0;
  }

  open(sessionId: string): Session {
    const openings = this.#openings;
    const heldLeases = new Set<number>();
    const holdLease = (id: number): Hold => {
      heldLeases.add(id);
      return { id, release: () => heldLeases.delete(id) && this.#endLease(id) };
    };
    // What the caller sent over its last connection may still be being logged.
    const earlierChanges = this.#host.settled();
    let isOpen = true;
    const leave = (): boolean => {
      isOpen = false;
      const left = (openings.get(sessionId) ?? 1) - 1;
      if (left > 0) openings.set(sessionId, left);
      return left === 0 && openings.delete(sessionId);
    };
    openings.set(sessionId, (openings.get(sessionId) ?? 0) + 1);
    this.#awaited.get(sessionId)?.cancel();
    // A log that has failed is tried again with each new session or lease.
    this.#record(['opened', sessionId], true);
    return {
      lease: async () => {
        const firstId = await this.#host.leaseIds();
        if (!isOpen) return { id: firstId, release: ignore };
        this.#record(['lease', sessionId, firstId], true);
        return holdLease(firstId);
      },
      keepClaim: (key, claim) => {
        if (!isOpen || !this.#host.isClaimValid(key, claim.id)) return claim;
        this.#record(['claim', sessionId, claim.id, key, this.#host.writeIdOf(key)]);
        return this.#holdClaim(claim);
      },
      resume: (resumption) => {
        const hold = this.#resume(sessionId, resumption);
        return hold !== undefined && resumption[0] === 'lease' ? holdLease(hold.id) : hold;
      },
      endResuming: () => this.#stopAwaiting(sessionId),
      outcomeOf: async (changeId, key) => {
        await earlierChanges;
        return heldLeases.has(leaseOf(changeId)) ? this.#outcomeOf(changeId, key) : 'unknown';
      },
      detach: () => {
        for (const id of heldLeases) this.#awaitLease(sessionId, id);
        heldLeases.clear();
        if (leave()) this.#await(sessionId, SESSION_WAIT_MS);
      },
      close: () => void (leave() && this.#end(sessionId)),
    };
  }

  /** The catalog calls this under the id's lock, before it replaces or removes a block in any way. */
  beforeEnding(key: BlockKey, writeId: number, removalId?: number): void {
    this.keepProofOf(key, writeId);
    if (removalId !== undefined) this.#record(['receipt', removalId, key, writeId]);
  }

  /** The catalog also calls this as soon as it has committed a block that may be dropped behind its back. */
  keepProofOf(key: BlockKey, writeId: number): void {
    if (this.#table.leaseOf(writeId)?.receipts.has(writeId) !== false) return;
    // A member of a group gets no receipt, so its writer puts it again. That is harmless, while a receipt for one that
    // had been dropped would leave the group incomplete.
    if (groupOf(key) === 0) this.#record(['receipt', writeId]);
  }

  /** A `removeAll` calls this before each page with the blocks that will count, and with none at its end. */
  noteTally(changeId: number, count: number, next: readonly { key: BlockKey; writeId: number }[] | undefined): void {
    this.#record(['tally', changeId, count, next?.map(({ key, writeId }) => [key, writeId])]);
  }

  /** The catalog calls this when a change overtakes the claim. */
  endClaim(id: number): void {
    if (this.#table.claims.has(id)) this.#record(['claimEnded', id]);
  }

  /** The catalog calls this before it removes a tag's blocks. */
  noteRemovedTag(tag: string): void {
    const table = this.#table;
    if (table.claims.size === 0) return;
    this.#record(['tagRemoved', tag]);
    for (const id of table.claims.keys()) {
      if (table.removedTagCount <= MAX_REMOVED_TAGS) break;
      this.endClaim(id);
    }
  }

  /**
   * Sessions that are open stay in the log. It still takes the receipts of the changes that are under way, but is not
   * replaced any more, since the next run may soon have begun.
   */
  beginClosing(): void {
    this.#isClosing = true;
    this.#claimWait?.cancel();
    for (const timer of this.#awaited.values()) timer.cancel();
  }

  #inherit(): void {
    const host = this.#host;
    const { sessions, leases, claims } = this.#table;
    const now = this.#clock.now();
    for (const [sessionId, since = now] of sessions) {
      const waitMs = Math.min(since + SESSION_WAIT_MS - now, SESSION_WAIT_MS);
      sessions.set(sessionId, since);
      if (waitMs <= 0) this.#table.apply(['closed', sessionId]);
      else this.#await(sessionId, waitMs);
    }
    this.#inherited = new Set(this.#awaited.keys());
    for (const [firstId, { sessionId, receipts }] of leases) {
      for (const [changeId, kept] of receipts) {
        if (kept[0] === 'tally') receipts.set(changeId, ['tally', changeId, this.#countOf(kept), kept[3] && []]);
        else if (kept[2] !== undefined && host.writeIdOf(kept[2]) === kept[3]) receipts.delete(changeId);
      }
      this.#awaitLease(sessionId, firstId);
    }
    for (const entry of this.#table.claimHistory()) {
      if (entry[0] === 'claim') this.#inheritClaim(entry, now);
      else host.restoreRemovedTag(entry[1]);
    }
    // It keeps the process alive, since a caller here may be waiting for one of these claims.
    if (claims.size > 0) this.#claimWait = this.#clock.after(CLAIM_WAIT_MS, () => this.#giveUp((id) => claims.has(id)));
    if (this.#awaited.size > 0) this.#groupHolds = host.holdOwnerlessGroups();
    this.#write(undefined);
  }

  #inheritClaim([, sessionId, id, key, writeId]: KeptClaim, now: number): void {
    const hasLapsed = now - (this.#table.sessions.get(sessionId) ?? 0) >= CLAIM_WAIT_MS;
    if (hasLapsed || this.#host.writeIdOf(key) !== writeId) this.#table.apply(['claimEnded', id]);
    else this.#unresumed.set(id, { sessionId, hold: this.#holdClaim(this.#host.restoreClaim(key, id)) });
  }

  #resume(sessionId: string, resumption: Resumption): Hold | undefined {
    if (resumption[0] === 'group') return this.#host.restoreGroup(resumption[1], resumption[2]);
    const left = this.#unresumed.get(resumption[1]);
    if (left?.sessionId !== sessionId) return undefined;
    this.#unresumed.delete(left.hold.id);
    return left.hold;
  }

  #outcomeOf(changeId: number, key: BlockKey | undefined): 'done' | 'none' | Tally {
    const kept = this.#table.leaseOf(changeId)?.receipts.get(changeId);
    if (kept?.[0] === 'tally') return { count: this.#countOf(kept), isFinished: !kept[3] };
    return kept !== undefined || (key !== undefined && this.#host.writeIdOf(key) === changeId) ? 'done' : 'none';
  }

  #countOf([, , count, next]: KeptTally): number {
    return count + (next ?? []).filter(([key, writeId]) => this.#host.writeIdOf(key) !== writeId).length;
  }

  #await(sessionId: string, waitMs: number): void {
    this.#awaited.set(sessionId, this.#clock.after(waitMs, () => this.#end(sessionId)).unref());
  }

  #awaitLease(sessionId: string, id: number): void {
    this.#unresumed.set(id, { sessionId, hold: { id, release: () => this.#endLease(id) } });
  }

  #endLease(id: number): void {
    if (this.#table.leases.has(id)) this.#record(['leaseEnded', id]);
  }

  #holdClaim({ id, release }: Hold): Hold {
    return {
      id,
      release: () => {
        this.endClaim(id);
        release();
      },
    };
  }

  #end(sessionId: string): void {
    this.#stopAwaiting(sessionId);
    this.#record(['closed', sessionId]);
  }

  #stopAwaiting(sessionId: string): void {
    if (!this.#awaited.delete(sessionId)) return;
    this.#giveUp((_, holder) => holder === sessionId);
    this.#inherited.delete(sessionId);
    if (this.#inherited.size === 0) for (const hold of this.#groupHolds.splice(0)) hold.release();
  }

  #giveUp(isUnwanted: (id: number, sessionId: string) => boolean): void {
    for (const [id, { sessionId, hold }] of this.#unresumed) {
      if (isUnwanted(id, sessionId) && this.#unresumed.delete(id)) hold.release();
    }
    if (![...this.#unresumed.keys()].some((id) => this.#table.claims.has(id))) this.#claimWait?.cancel();
  }

  #record(entry: SessionEntry, mayRetry = false): void {
    this.#table.apply(entry);
    if (mayRetry || !this.#hasLogFailed) this.#write(entry);
  }

  /** It never throws, since a removal has to work on a full disk. */
  #write(entry: SessionEntry | undefined): void {
    const log = this.#log;
    try {
      const wantsSnapshot = log.wantsSnapshot || this.#table.sessions.size === 0;
      if (entry !== undefined && (this.#isClosing || !wantsSnapshot)) log.append(entry);
      else log.replace([...this.#table.snapshot()]);
      this.#hasLogFailed = false;
    } catch (error) {
      this.#hasLogFailed = true;
      this.#report(error);
      try {
        log.replace([]);
      } catch (cause) {
        dismiss(cause);
      }
    }
  }
}
