import type { BlockManagerId } from '../../core/block-status.ts';
import { BlockyardError, hasCode } from '../../core/errors.ts';
import type { LocalNode } from '../../node/local-node.ts';
import { type Timer, timeoutSignal, waitAtMost } from '../../platform/clock.ts';
import type { NodeMessages, Welcome } from '../../protocol/cluster.ts';
import type { Connection, Remote } from '../../rpc/connection.ts';
import type { NodeCopies } from '../copies/node-copies.ts';
import type { LastPosition } from './last-position.ts';

const LAST_BEAT_MS = 500;
/** A node that rejoins holds up its own calls for no longer than this, however many copies it has to report. */
const REPORT_WAIT_MS = 500;

/** A node's side of belonging to a cluster: it registers, reports all its copies, and then sends heartbeats. */
export class Membership {
  /** The master's answer to the last registration. */
  welcome: Welcome | undefined;
  readonly #node: LocalNode;
  readonly #copies: NodeCopies;
  readonly #position: LastPosition;
  readonly #isCandidate: boolean;
  #heartbeats: Timer | undefined;
  #connection: Connection | undefined;

  constructor(node: LocalNode, copies: NodeCopies, position: LastPosition, isCandidate: boolean) {
    const { master, move, nodeId } = node.folder.saved;
    if (
      master !== undefined &&
      (move !== undefined || master.members.length > 0 || node.storage.table.blockCount > 0)
    ) {
      const message = `The folder of node ${nodeId} has blocks and a catalog of its own, so it cannot join another cluster.`;
      throw new BlockyardError('ERR_CLUSTER_MISMATCH', `${message} Open it without "join", or use an empty folder.`);
    }
    this.#node = node;
    this.#copies = copies;
    this.#position = position;
    this.#isCandidate = isCandidate;
  }

  async register(connection: Connection, self: BlockManagerId, holdsBlocks: boolean): Promise<Welcome> {
    const { storage } = this.#node;
    const copies = this.#copies;
    const master = connection.remote<NodeMessages>();
    const isRejoining = this.#connection !== undefined && this.#connection !== connection;
    const position = await master.call('introduce', {
      node: self,
      incarnation: copies.incarnation,
      isDurable: storage.disk.isDurable,
      isCandidate: this.#isCandidate,
      position: this.#position.current,
    });
    const isRecovering = position === undefined;
    this.#node.folder.saved.usesJournal = this.#isCandidate || undefined;
    if (!isRecovering) await this.#position.save(position);
    const welcome = await master.call('registerBlockManager', {
      isDraining: copies.isDraining,
      holdsBlocks,
      isEncrypted: this.#node.options.disk.encryptionKey !== undefined,
      stats: storage.stats(),
    });
    this.welcome = welcome;
    if (!isRecovering) this.#startHeartbeats(connection, welcome.heartbeatIntervalMs);
    copies.reporter.tellMaster = (reports) => master.call('updateBlockInfo', reports);
    const reporting = this.#reportAll(master, isRecovering);
    if (!isRejoining) await reporting;
    else await waitAtMost(connection.clock, REPORT_WAIT_MS, reporting);
    reporting.catch((error) => {
      storage.background.reporter("report this node's copies")(error);
      connection.close();
    });
    return welcome;
  }

  /** One last heartbeat, if it is answered soon, so that the folder remembers how far the catalog had come. */
  async leave(): Promise<void> {
    this.#heartbeats?.cancel();
    if (this.#connection !== undefined)
      await this.#beat(this.#connection, timeoutSignal(this.#node.platform.clock, LAST_BEAT_MS));
  }

  async #reportAll(master: Remote<NodeMessages>, withExtras: boolean): Promise<void> {
    const copies = this.#copies;
    const { tellMaster } = copies.reporter;
    for await (const batch of copies.all()) {
      // A later registration has a report of its own.
      if (copies.reporter.tellMaster !== tellMaster) return;
      await copies.reporter.send(batch, withExtras);
    }
    await master.call('endFullReport', undefined);
  }

  #startHeartbeats(connection: Connection, intervalMs: number): void {
    this.#heartbeats?.cancel();
    const heartbeats = connection.clock.every(intervalMs, () => this.#beat(connection)).unref();
    this.#heartbeats = heartbeats;
    this.#connection = connection;
    connection.onClose(() => heartbeats.cancel());
  }

  /** Sends one heartbeat. It does not judge whether the master is alive: the link does that. */
  #beat(connection: Connection, signal?: AbortSignal): Promise<void> {
    const answer = connection.remote<NodeMessages>().call('heartbeat', this.#node.storage.stats(), { signal });
    // If the master has forgotten this node, closing the connection makes the node dial and register again.
    const onFailure = (error: unknown) => {
      if (hasCode(error, 'ERR_CONNECTION')) connection.close();
      else if (!signal?.aborted) throw error;
    };
    const report = this.#node.storage.background.reporter('complete a heartbeat');
    return answer.then((position) => this.#position.save(position), onFailure).catch(report);
  }
}
