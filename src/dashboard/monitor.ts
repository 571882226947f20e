// What the dashboard asks of a store. Nodes' figures are cheap. A summary or a search visits every block, so summaries
// are shared and searches take turns, however many people are looking.

import type { BlockPage, BlockSearch } from '../catalog/queries/block-search.ts';
import type { ClusterStatus } from '../catalog/queries/statuses.ts';
import type { StorageSummary } from '../catalog/queries/storage-summary.ts';
import { dismiss } from '../core/async/background.ts';
import { SerialQueue } from '../core/async/serial-queue.ts';
import { hasCode } from '../core/errors.ts';
import { SECOND_MS } from '../core/units.ts';
import { waitAtMost } from '../platform/clock.ts';
import { nodeClock } from '../platform/node/clock.ts';
import type { Store } from '../store/store.ts';

/** Well above the second that the master gives a stalled node. */
const MASTER_TIMEOUT_MS = 3 * SECOND_MS;
/** A summary is kept for this many times as long as it took, which bounds the master's time spent on them. */
const REST_FACTOR = 50;
const MAX_REST_MS = 60 * SECOND_MS;
const SUMMARY_WAIT_MS = SECOND_MS / 2;
/** A summary older than this is from before the last pause in looking, and says nothing about now. */
const MAX_SUMMARY_AGE_MS = 2 * MAX_REST_MS;

type DatedSummary = StorageSummary & { readonly takenAt: number };

/** While the master is away, only the store's own node is known. */
export interface Observation extends ClusterStatus {
  readonly isMasterUp: boolean;
  /** When the master last answered, if it ever has. */
  readonly masterSeenAt: number | undefined;
}

export class Monitor {
  readonly #store: Store;
  /** The store's own node, as the master last described it. A client has none. */
  #self: ClusterStatus['nodes'][number] | undefined;
  #masterSeenAt: number | undefined;
  #summary: Promise<DatedSummary> | undefined;
  #lastSummary: DatedSummary | undefined;
  #summaryDueAt = 0;
  readonly #searches = new SerialQueue();

  constructor(store: Store) {
    this.#store = store;
  }

  async observe(): Promise<Observation> {
    const signal = AbortSignal.timeout(MASTER_TIMEOUT_MS);
    const cluster = await this.#store.master.getClusterStatus(signal).catch(dismiss);
    if (cluster === undefined) return this.#observeAlone();
    this.#self = cluster.nodes.find(({ node }) => node.id === this.#store.id) ?? this.#self;
    this.#masterSeenAt = Date.now();
    return { ...cluster, isMasterUp: true, masterSeenAt: this.#masterSeenAt };
  }

  /** Why the master cannot be used, if it cannot. */
  faultOfMaster(): Promise<string | undefined> {
    return this.#store.master.getNodeStatus({ signal: AbortSignal.timeout(MASTER_TIMEOUT_MS) }).then(
      () => undefined,
      (error) => (hasCode(error, 'ERR_CLUSTER_MISMATCH') ? error.message : 'The master does not answer.'),
    );
  }

  /** A search that nobody waits for by its turn is skipped. One that has begun keeps its turn to the end. */
  search(search: BlockSearch, signal: AbortSignal): Promise<BlockPage> {
    return this.#searches.take(() => {
      signal.throwIfAborted();
      return this.#store.master.findBlocks(search);
    });
  }

  /** The totals of all blocks. It may have to wait for a visit to each. */
  summary(): Promise<DatedSummary> {
    if (this.#summary === undefined || performance.now() >= this.#summaryDueAt) this.#summary = this.#takeSummary();
    return this.#summary;
  }

  /** The same if it comes at once, else the one before, if there was one. */
  async summaryAtHand(): Promise<DatedSummary | undefined> {
    // A master that fails here is soon seen to be away.
    await waitAtMost(nodeClock, SUMMARY_WAIT_MS, this.summary()).catch(dismiss);
    const last = this.#lastSummary;
    return last !== undefined && Date.now() - last.takenAt < MAX_SUMMARY_AGE_MS ? last : undefined;
  }

  async #observeAlone(): Promise<Observation> {
    // Another node may lead by now.
    const nodes =
      this.#self === undefined ? [] : [{ ...this.#self, isMaster: false, stats: await this.#store.stats() }];
    const unknown = { departures: [], clients: [], clientSpilledBytes: 0 };
    return { ...unknown, nodes, isMasterUp: false, masterSeenAt: this.#masterSeenAt };
  }

  async #takeSummary(): Promise<DatedSummary> {
    const startedAt = performance.now();
    let restMs = 0;
    this.#summaryDueAt = Infinity;
    try {
      const summary = await this.#store.master.getStorageSummary();
      restMs = Math.min(REST_FACTOR * (performance.now() - startedAt), MAX_REST_MS);
      this.#lastSummary = { ...summary, takenAt: Date.now() };
      return this.#lastSummary;
    } finally {
      this.#summaryDueAt = performance.now() + restMs;
    }
  }
}
