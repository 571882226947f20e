import type { Master } from '../../catalog/master.ts';
import type { BlockManagerInfo, NodeState } from '../../catalog/members/block-manager-info.ts';
import type { Timer } from '../../platform/clock.ts';
import type { Repair } from './repair.ts';
import type { Trimmer } from './trimmer.ts';

const BEATS_PER_TIMEOUT = 10;
const MAX_INTERVAL_MS = 1000;
const STALL_AFTERMATH_MS = 500;

interface LivenessOptions {
  readonly heartbeatTimeoutMs: number;
  readonly repairDelayMs: number;
}

/** Follows the state of each node, and starts the repairs and trims that a change calls for. */
export class Liveness {
  readonly intervalMs: number;
  readonly #master: Master;
  readonly #repair: Repair;
  readonly #trimmer: Trimmer;
  readonly #timeoutMs: number;
  readonly #repairDelayMs: number;
  readonly #delayedRepairs = new Map<BlockManagerInfo, Timer>();
  readonly #timer: Timer;
  readonly #announced = new Set<BlockManagerInfo>();
  #checkedAt: number;
  #stallEndedAt = -Infinity;
  #isClosed = false;

  constructor(master: Master, repair: Repair, trimmer: Trimmer, options: LivenessOptions) {
    const { heartbeatTimeoutMs: timeoutMs, repairDelayMs } = options;
    this.#master = master;
    this.#repair = repair;
    this.#trimmer = trimmer;
    this.#repairDelayMs = repairDelayMs;
    this.#checkedAt = master.clock.monotonic();
    this.#timeoutMs = timeoutMs;
    this.intervalMs = Math.min(timeoutMs / BEATS_PER_TIMEOUT, MAX_INTERVAL_MS);
    for (const member of master.members.all()) {
      member.lastSeenAt = this.#checkedAt;
      if (member.state === 'gone') member.state = 'awaited';
    }
    this.#timer = master.clock.every(this.intervalMs, () => this.#check()).unref();
  }

  heardFrom(member: BlockManagerInfo): void {
    member.lastSeenAt = this.#master.clock.monotonic();
    this.setState(member, 'live');
  }

  /** A node gives up on a master that stands still, so a connection that ends just after that is no sign of death. */
  disconnected(member: BlockManagerInfo): void {
    const now = this.#master.clock.monotonic();
    const wasStalled = this.#stalledMs(now) > this.intervalMs || now - this.#stallEndedAt < STALL_AFTERMATH_MS;
    member.lastSeenAt = now;
    this.setState(member, wasStalled && member.state === 'live' ? 'awaited' : 'gone');
  }

  setState(member: BlockManagerInfo, state: NodeState): void {
    if (state === member.state || this.#isClosed) return;
    const { catalog, accounts, storage, departures } = this.#master;
    const { isPresent: wasPresent, session } = member;
    member.state = state;
    catalog.groups.touchAll();
    if (state === 'live' && !this.#announced.has(member)) {
      this.#announced.add(member);
      departures.noteArrival(member.node);
      catalog.events.emit('blockManagerAdded', member.node);
    }
    if (wasPresent && !member.isPresent) {
      this.#announced.delete(member);
      catalog.events.emit('blockManagerRemoved', member.node);
    }
    if (state === 'gone') storage.background.run('record that a node has gone', () => accounts.close([session]));
    storage.background.run('update the blocks of a node that came or went', async () => {
      // Commits that counted on the node may still be being logged, and are not yet among its blocks.
      await storage.locks.settled();
      if (this.#isClosed) return;
      this.#cancelRepair(member);
      if (member.isPresent) return this.reviewBlocksOn(member);
      if (member.blockCount > 0) return this.#repairLater(member);
      await this.#forgetIfEmpty(member);
    });
  }

  close(): void {
    this.#isClosed = true;
    this.#timer.cancel();
    for (const timer of this.#delayedRepairs.values()) timer.cancel();
  }

  /** Has the node's blocks trimmed or repaired, after a change in whether its copies count as replicas. */
  async reviewBlocksOn(member: BlockManagerInfo): Promise<void> {
    // Repairs that found too few nodes are tried again, since there may be one more now.
    this.#repair.check([]);
    for await (const page of this.#master.catalog.statuses.entriesOn(member)) {
      this.#trimmer.check(page);
      if (!member.holdsBlocks) this.#repair.check(page);
    }
  }

  /** A node that is only restarting comes back with its copies, so it is given a moment from when it was last heard. */
  #repairLater(member: BlockManagerInfo): void {
    const { catalog, clock, storage } = this.#master;
    const repair = async () => {
      this.#delayedRepairs.delete(member);
      for await (const page of catalog.statuses.entriesOn(member)) this.#repair.check(page);
      await this.#forgetIfEmpty(member);
    };
    const delayMs = Math.max(0, member.lastSeenAt + this.#repairDelayMs - clock.monotonic());
    const timer = clock.after(delayMs, () => storage.background.run('repair the blocks of a node that went', repair));
    this.#delayedRepairs.set(member, timer.unref());
  }

  #cancelRepair(member: BlockManagerInfo): void {
    this.#delayedRepairs.get(member)?.cancel();
    this.#delayedRepairs.delete(member);
  }

  /** Forgets a node that has gone, unless some block still lists it as a holder. */
  async #forgetIfEmpty(member: BlockManagerInfo): Promise<void> {
    const { members, departures } = this.#master;
    if (this.#isClosed || member.state !== 'gone' || member.blockCount > 0) return;
    if (!member.isDraining && members.find(member.node.id) === member) departures.add(member.node);
    await members.forget(member);
  }

  #stalledMs(now: number): number {
    return Math.max(0, now - this.#checkedAt - this.intervalMs);
  }

  #check(): void {
    const now = this.#master.clock.monotonic();
    // Time for which this process stood still says nothing about the others.
    const stalledMs = this.#stalledMs(now);
    if (stalledMs > this.intervalMs) this.#stallEndedAt = now;
    this.#checkedAt = now;
    const { members } = this.#master;
    for (const member of members.all()) {
      member.lastSeenAt = Math.min(now, member.lastSeenAt + stalledMs);
      if (member === members.self || !member.isPresent || now - member.lastSeenAt < this.#timeoutMs) continue;
      this.setState(member, member.state === 'live' ? 'silent' : 'gone');
    }
  }
}
