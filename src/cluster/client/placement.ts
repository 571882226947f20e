import { abortable } from '../../core/async/async.ts';
import { type BlockKey, idOf } from '../../core/block-id.ts';
import type { BlockManagerId } from '../../core/block-status.ts';
import type { WritePolicy } from '../../core/blocks.ts';
import { SECOND_MS } from '../../core/units.ts';
import { type Clock, sleep } from '../../platform/clock.ts';
import type { Target, Targets } from '../../protocol/cluster.ts';
import { prioritize } from '../replication-policy.ts';
import type { NetworkSettings } from '../settings.ts';
import type { MasterClient } from './master-client.ts';
import type { WriteTicket } from './write-ticket.ts';

const TARGETS_LIFE_MS = SECOND_MS;
const AWAIT_NODES_MS = 50;

/** A write's policy, with the cluster's default filled in. */
export type CountedPolicy = WritePolicy & { readonly replicas: number };

/** Chooses the nodes for a write's copies: the first as near to the writer as can be, and the rest by the policy. */
export class Placement {
  readonly #master: MasterClient;
  readonly #self: BlockManagerId;
  readonly #settings: NetworkSettings;
  readonly #clock: Clock;
  #known: Promise<Targets> | undefined;
  #knownUntil = 0;
  #isMasterFirst = false;

  constructor(master: MasterClient, self: BlockManagerId, settings: NetworkSettings) {
    this.#master = master;
    this.#self = self;
    this.#settings = settings;
    this.#clock = settings.platform.clock;
  }

  /** The nodes that bring `placed` up to the replica count, or fewer if there are not enough, or the ticket is void. */
  async choose(
    key: BlockKey,
    policy: CountedPolicy,
    placed: readonly BlockManagerId[],
    tried: ReadonlySet<string>,
    ticket: WriteTicket,
  ) {
    const wanted = policy.replicas - placed.length;
    const deadline = this.#clock.monotonic() + this.#settings.timeoutMs;
    for (let isFresh = false; ; isFresh = true) {
      const { targets, isAwaitingNodes } = await abortable(this.#targets(), policy.signal);
      if (ticket.isVoid) return [];
      const eligible = targets.filter(
        ({ node, keepsDisk }) => !tried.has(node.id) && (keepsDisk || !policy.level.useDisk),
      );
      const chosen = this.#rank(key, eligible, placed).slice(0, wanted);
      if (chosen.length === wanted || (isFresh && (!isAwaitingNodes || this.#clock.monotonic() > deadline)))
        return chosen;
      if (isFresh) await sleep(this.#clock, AWAIT_NODES_MS);
      this.forget();
    }
  }

  /** Whether a first copy would go to the master's own node, by a list that is at hand and up to date. */
  get favoursMaster(): boolean {
    return this.#isMasterFirst && this.#clock.monotonic() <= this.#knownUntil;
  }

  /** A node has failed or refused, so the list is out of date. */
  forget(): void {
    this.#known = undefined;
    this.#isMasterFirst = false;
  }

  #targets(): Promise<Targets> {
    if (this.#known === undefined || this.#clock.monotonic() > this.#knownUntil) {
      this.#known = Promise.resolve(this.#master.getTargets());
      this.#knownUntil = this.#clock.monotonic() + TARGETS_LIFE_MS;
      this.#known.then(this.#noteFirst, () => this.forget());
    }
    return this.#known;
  }

  readonly #noteFirst = ({ targets, masterId }: Targets): void => {
    this.#isMasterFirst = this.#first(targets).some(({ node }) => node.id === masterId);
  };

  /** The one that a first copy goes to, if there is any. */
  #first(targets: readonly Target[]): Target[] {
    return targets.toSorted((a, b) => this.#compare(a, b)).slice(0, 1);
  }

  #rank(key: BlockKey, eligible: readonly Target[], placed: readonly BlockManagerId[]): BlockManagerId[] {
    const first = placed.length > 0 ? [] : this.#first(eligible);
    const firstNodes = first.map(({ node }) => node);
    const others = eligible.filter((target) => target !== first[0]).map(({ node }) => node);
    return [
      ...firstNodes,
      ...prioritize(this.#settings.replicationPolicy, others, [...placed, ...firstNodes], idOf(key)),
    ];
  }

  #compare(a: Target, b: Target): number {
    return distance(this.#self, a.node) - distance(this.#self, b.node) || b.freeBytes - a.freeBytes;
  }
}

/** 0 for the same node, then the same host, the same rack, and anywhere. */
export function distance(from: BlockManagerId, to: BlockManagerId): number {
  if (from.id === to.id) return 0;
  if (from.host === to.host) return 1;
  return from.rack !== undefined && from.rack === to.rack ? 2 : 3;
}
