import type { Master } from '../../catalog/master.ts';
import { dismiss } from '../../core/async/background.ts';
import { BlockyardError } from '../../core/errors.ts';
import { SECOND_MS } from '../../core/units.ts';
import { waitAtMost } from '../../platform/clock.ts';
import type { Introduction } from '../../protocol/cluster.ts';

/** How long a node that is already connected under a newcomer's id gets to show that it is alive. */
const NAMESAKE_WAIT_MS = 2 * SECOND_MS;

/** Decides which nodes may join, and halts the master when one shows that its catalog has been lost. */
export class Admission {
  readonly #master: Master;
  /** A refused node calls again and again, and is reported once. */
  readonly #refusals = new Map<string, string>();

  constructor(master: Master) {
    this.#master = master;
  }

  /** Rejects with `ERR_CLUSTER_MISMATCH` if the node may not join. */
  async check(introduction: Introduction): Promise<void> {
    const { id, address } = introduction.node;
    const master = this.#master;
    const fault = (await this.#faultOfIdentity(introduction)) ?? (await this.#faultOfHistory(introduction));
    if (fault === undefined) {
      this.#refusals.delete(id);
      return;
    }
    const error = new BlockyardError('ERR_CLUSTER_MISMATCH', `Node ${id} at ${address} was refused. ${fault}`);
    if (this.#refusals.get(id) !== fault) master.storage.background.report(error);
    this.#refusals.set(id, fault);
    throw error;
  }

  async #faultOfIdentity({ node, incarnation }: Introduction): Promise<string | undefined> {
    const { members } = this.#master;
    const other = members.find(node.id);
    if (other !== undefined && other === members.self)
      return "Its folder is a copy of the master's own. Use an empty one.";
    if (other?.endpoint === undefined || other.incarnation === incarnation) return undefined;
    // An earlier connection under this id is from before a crash of the node's host, unless it still answers.
    const answer = Promise.resolve(other.endpoint.getStats(undefined)).catch(dismiss);
    if ((await waitAtMost(this.#master.clock, NAMESAKE_WAIT_MS, answer)) === undefined) return undefined;
    return `It already runs at ${other.node.address}, so this folder is a copy. Use an empty one.`;
  }

  async #faultOfHistory({ node, position }: Introduction): Promise<string | undefined> {
    const master = this.#master;
    const { lineage, accounts, state } = master;
    if (position === undefined || accounts.isRecovered(node.id, position)) return lineage.haltError?.message;
    const standing = lineage.standingOf(position);
    const keptIn = master.isJournaled ? 'journal' : 'folder';
    if (standing === 'ahead') {
      const cause = `the master's ${keptIn} was restored from a copy, or lost writes in a power cut`;
      await master.halt(`node ${node.id} has seen a newer catalog than its own, so ${cause}`);
    } else if (standing === 'foreign' && master.isNew) {
      const cause = master.isJournaled
        ? 'its journal was probably emptied'
        : 'its folder was probably lost, or is not mounted';
      await master.halt(`it is new, and node ${node.id} of an older cluster calls it, so ${cause}`);
    }
    if (lineage.haltError !== undefined || standing === 'contained') return lineage.haltError?.message;
    return standing === 'foreign'
      ? `It belongs to cluster ${position.clusterId}, not to ${state.clusterId}. Give it its own master, or an empty folder.`
      : 'It missed a recovery, or too many starts of the master. Stop the master, and run `blockyard recover` with it.';
  }
}
