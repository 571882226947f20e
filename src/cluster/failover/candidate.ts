import { CatalogReplica } from '../../catalog/log/catalog-replica.ts';
import type { Master } from '../../catalog/master.ts';
import { abortable, deferred } from '../../core/async/async.ts';
import { dismiss } from '../../core/async/background.ts';
import { publishSoon, roleChannel } from '../../core/diagnostics.ts';
import { BlockyardError, hasCode } from '../../core/errors.ts';
import type { ElectedLeader } from '../../journal/format.ts';
import type { Journal } from '../../journal/journal.ts';
import type { Term } from '../../journal/term.ts';
import type { LocalNode } from '../../node/local-node.ts';
import { sleep, waitAtMost } from '../../platform/clock.ts';
import type { Leadership } from '../../protocol/cluster.ts';
import { formatAddress, parseAddress } from '../../rpc/address.ts';
import type { Connection } from '../../rpc/connection.ts';
import type { MasterService } from '../master/master-service.ts';
import { openJournalMaster } from './journal-master.ts';
import { Leader } from './leader.ts';

export interface CandidateParts {
  readonly node: LocalNode;
  readonly journal: Journal;
  readonly leaseMs: number;
  /** Where others reach the node. */
  readonly address: string;
  serviceOf(master: Master): MasterService;
}

/** A node's part in the journal's elections: it stands by, runs the master whenever it is elected, and stands by again. */
export class Candidate {
  readonly #parts: CandidateParts;
  readonly #replica: CatalogReplica;
  readonly #closing = new AbortController();
  readonly #caughtUp = deferred<true>();
  readonly #failed = deferred<never>();
  /** The latest leader that the journal has named, unless it has resigned. */
  #elected: ElectedLeader | undefined;
  #epoch = 0;
  #leader: Leader | undefined;
  #running: Promise<void> | undefined;
  #hasJoined = false;

  constructor(parts: CandidateParts) {
    const { platform, options } = parts.node;
    this.#parts = parts;
    this.#replica = new CatalogReplica(platform.random, options.maxIndexBytes, {
      follow: (leader) => this.#announce(leader, 'standby'),
      mayLead: () => this.#whyNotLead() === undefined,
    });
  }

  /** The memory that its copy of the catalog takes. */
  get indexBytes(): number {
    return this.#replica.table.sizeBytes;
  }

  /** Takes part from now on. Until `join` has settled, a journal that cannot be read fails the opening. */
  async start<T>(join: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    this.#running = this.#run();
    try {
      await abortable(Promise.race([this.#catchUp(), this.#failed.promise]), signal);
      const joined = await Promise.race([join(), this.#failed.promise]);
      this.#hasJoined = true;
      return joined;
    } catch (error) {
      throw (hasCode(error, 'ERR_MASTER_UNAVAILABLE') && this.#whyNotLead()) || error;
    }
  }

  /** Whoever is told that this node leads may go on to call the master, on the same connection. */
  findLeader(peer: Connection): Leadership {
    const isLeader = this.#leader?.admit(peer) ?? false;
    const leader = this.#elected && formatAddress(this.#elected.address);
    const masters = (this.#replica.state?.members ?? []).flatMap(
      ({ node, isCandidate }) => (isCandidate && node.address) || [],
    );
    return { isLeader, term: this.#epoch, leader, masters };
  }

  /** A leader stops serving before this returns, and hands over without a wait for its lease. */
  async close(): Promise<void> {
    this.#closing.abort();
    this.#leader?.retire();
    await this.#parts.journal.close();
    await this.#running;
    this.#replica.close();
  }

  /** A large catalog may take longer to read than a node waits for a leader, so that wait begins only afterwards. */
  async #catchUp(): Promise<void> {
    const { node, leaseMs } = this.#parts;
    for (let blocks = -1; blocks !== this.#replica.table.blockCount; ) {
      blocks = this.#replica.table.blockCount;
      if (await waitAtMost(node.platform.clock, leaseMs, this.#caughtUp.promise)) return;
    }
  }

  async #run(): Promise<void> {
    const { node, journal, address, leaseMs } = this.#parts;
    const { signal } = this.#closing;
    while (!signal.aborted) {
      try {
        await this.#lead(await journal.standBy(node.identity.id, parseAddress('advertise', address), this.#replica));
      } catch (error) {
        if (signal.aborted) return;
        if (!this.#hasJoined) return this.#failed.reject(error);
        node.storage.background.reporter('stand by for the master')(error);
        await sleep(node.platform.clock, leaseMs, { signal }).catch(dismiss);
      }
    }
  }

  /** Resolves when the term has ended. */
  async #lead(term: Term): Promise<void> {
    const { node, journal, leaseMs, serviceOf } = this.#parts;
    try {
      const master = await openJournalMaster(node, { journal, term, replica: this.#replica }, 'listening');
      this.#leader = new Leader(term, master, serviceOf(master), leaseMs);
      this.#announce(term.leader, 'leader');
      await this.#leader.stopped;
      if (!this.#closing.signal.aborted) this.#announce(undefined, 'standby');
    } catch (error) {
      if (error !== term.signal.reason) throw error;
    } finally {
      await term.resign();
      this.#leader = undefined;
    }
  }

  /**
   * Only a new node founds a cluster, and only in a journal that is untouched. One that belongs to a cluster would find
   * all of its copies unlisted there.
   */
  #whyNotLead(): BlockyardError | undefined {
    const { node, journal } = this.#parts;
    const { position } = node.folder.saved;
    if (this.#replica.state !== undefined) return undefined;
    if (this.#replica.isMoving) {
      const message = `A master began to move its catalog to the journal ${journal.name}. Start it again, to finish.`;
      return new BlockyardError('ERR_MASTER_UNAVAILABLE', message);
    }
    if (position === undefined) return undefined;
    const message =
      `The journal ${journal.name} is empty, and this node belongs to cluster ${position.clusterId}. To move that ` +
      'cluster to it, start its master with the journal. If the journal was lost, run `blockyard recover --journal`.';
    return new BlockyardError('ERR_CLUSTER_MISMATCH', message);
  }

  #announce(leader: ElectedLeader | undefined, role: 'leader' | 'standby'): void {
    this.#caughtUp.resolve(true);
    this.#elected = leader;
    this.#epoch = leader?.epoch ?? this.#epoch;
    const nodeId = this.#parts.node.identity.id;
    publishSoon(roleChannel, { nodeId, role, epoch: this.#epoch, leader: leader?.nodeId });
  }
}
