import { inBackground } from '../core/async.ts';
import type { BlockManagerInfo, NodeState } from './block-manager-info.ts';
import type { Master } from './master.ts';
import type { Repair } from './repair.ts';

const BEATS_PER_TIMEOUT = 10;
const MAX_INTERVAL_MS = 1000;

/** Follows the state of each node, and starts the repairs that a change calls for. */
export class Liveness {
  readonly intervalMs: number;
  readonly #master: Master;
  readonly #repair: Repair;
  readonly #timeoutMs: number;
  readonly #timer: NodeJS.Timeout;
  #checkedAt = performance.now();
  #isClosed = false;

  constructor(master: Master, repair: Repair, timeoutMs: number) {
    this.#master = master;
    this.#repair = repair;
    this.#timeoutMs = timeoutMs;
    this.intervalMs = Math.min(timeoutMs / BEATS_PER_TIMEOUT, MAX_INTERVAL_MS);
    for (const member of master.members.all()) {
      member.lastSeenAt = this.#checkedAt;
      if (member.state === 'gone') member.state = 'awaited';
    }
    this.#timer = setInterval(() => this.#check(), this.intervalMs).unref();
  }

  heardFrom(member: BlockManagerInfo): void {
    member.lastSeenAt = performance.now();
    this.setState(member, 'live');
  }

  setState(member: BlockManagerInfo, state: NodeState): void {
    const before = member.state;
    if (state === before || this.#isClosed) return;
    const { catalog, members } = this.#master;
    member.state = state;
    catalog.groups.touchAll();
    if (state === 'live') catalog.events.emit('blockManagerAdded', member.node);
    if (before === 'live') catalog.events.emit('blockManagerRemoved', member.node);
    this.#repair.check(member.isPresent ? [] : member.blocks);
    // A node with no folder never returns under the same id, and one that holds nothing is not missed.
    inBackground(() => member.state === 'gone' && member.blocks.size === 0 && members.forget(member));
  }

  close(): void {
    this.#isClosed = true;
    clearInterval(this.#timer);
  }

  #check(): void {
    const now = performance.now();
    // Time for which this process stood still says nothing about the others.
    const stalledMs = Math.max(0, now - this.#checkedAt - this.intervalMs);
    this.#checkedAt = now;
    const { members } = this.#master;
    for (const member of members.all()) {
      member.lastSeenAt = Math.min(now, member.lastSeenAt + stalledMs);
      if (member === members.self || !member.isPresent || now - member.lastSeenAt < this.#timeoutMs) continue;
      this.setState(member, member.state === 'live' ? 'silent' : 'gone');
    }
  }
}
