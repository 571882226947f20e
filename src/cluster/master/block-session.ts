import { findReadable, locationForRead } from '../../catalog/locations.ts';
import type { Master } from '../../catalog/master.ts';
import { andThen, ignore, type MaybePromise } from '../../core/async/async.ts';
import { type BlockKey, showKey } from '../../core/block-id.ts';
import type { Hold, ReadMode } from '../../core/blocks.ts';
import { BlockyardError } from '../../core/errors.ts';
import { leaseOf } from '../../core/sessions.ts';
import type {
  BlockMessages,
  CommitAnswer,
  CommitRequest,
  CopyName,
  Endpoint,
  Greeting,
  Location,
  Receipt,
  Targets,
} from '../../protocol/cluster.ts';
import type { Call } from '../../rpc/calls/api.ts';
import { packHolder } from '../../storage/holders.ts';
import { levelOf, replicasOf } from '../../storage/version.ts';
import { type CopyHost, outcomeOf, outcomeOfFailure } from '../copies/copy-host.ts';
import type { BlockManagerMasterEndpoint } from './block-manager-master-endpoint.ts';

/**
 * The master's side of one writer and reader. A write can be committed only by the session that leased its id, so once
 * that has closed, a copy that is not current never will be.
 */
export class BlockSession implements Endpoint<Omit<BlockMessages, 'commit' | 'put' | 'locate'>> {
  readonly #endpoint: BlockManagerMasterEndpoint;
  readonly #master: Master;
  readonly #leases = new Set<number>();
  #isClosed = false;

  constructor(endpoint: BlockManagerMasterEndpoint) {
    this.#endpoint = endpoint;
    this.#master = endpoint.master;
  }

  hello(): Greeting {
    this.#master.lineage.checkNotHalted();
    return { clusterId: this.#master.state.clusterId, defaultReplicas: this.#master.members.defaultReplicas };
  }

  /** Lets the lease's ids be committed here, until the result is released. */
  admit({ id, release }: Hold): Hold {
    const { fences } = this.#endpoint;
    if (!this.#isClosed) fences.set(id, new Set());
    this.#leases.add(id);
    const end = () => {
      this.#leases.delete(id);
      fences.delete(id);
      release();
    };
    return { id, release: end };
  }

  /** A lease for the master's own node, of which the catalog's next run need not know. */
  async leaseOwn(): Promise<Hold> {
    return this.admit({ id: await this.#master.writeIds.lease(), release: ignore });
  }

  getTargets(): Targets {
    const { members } = this.#master;
    return { targets: members.targets(), isAwaitingNodes: members.isAwaitingAny, masterId: members.hostId };
  }

  commit(request: CommitRequest): MaybePromise<CommitAnswer> {
    const { key, writeId, traits, receipts, lifeMs } = request;
    const { members, catalog, log, clock } = this.#master;
    const { fences } = this.#endpoint;
    if (this.#isClosed || !this.#leases.has(leaseOf(writeId))) {
      const message = `The master was lost while block ${showKey(key)} was being written. Put it again.`;
      throw new BlockyardError('ERR_MASTER_UNAVAILABLE', message);
    }
    const holders: number[] = [];
    let counted = 0;
    for (const { nodeId, incarnation, tiers } of receipts) {
      const member = members.find(nodeId);
      const counts = member?.incarnation === incarnation && members.counts(member, levelOf(traits));
      if (counts) counted++;
      if (counts && tiers !== 0) holders.push(packHolder(member.number, tiers));
    }
    if (counted < replicasOf(traits) || fences.get(leaseOf(writeId))?.delete(writeId)) {
      const message = `A node that was to hold block ${showKey(key)} left, or began to drain, during the write. Put it again.`;
      throw new BlockyardError('ERR_REPLICATION', message);
    }
    const extras = lifeMs === undefined ? request.extras : { ...request.extras, expiresAt: clock.now() + lifeMs };
    const place = receipts.find((receipt) => receipt.place !== undefined)?.place;
    const version = { key, writeId, traits, extras: place ? { ...extras, bucket: place } : extras };
    const commit = () => catalog.commitVersion(version, receipts[0].sizeBytes, holders, request);
    const committed = place ? this.#master.requireBucket().commit(key, place, commit) : commit();
    return andThen(committed, (status) => ({ status, sequence: log.position }));
  }

  /** Takes all three steps of a write for its caller, on the master's own node. That saves a round trip. */
  async put(
    ownCopies: CopyHost,
    request: CommitRequest,
    content: Uint8Array,
    call: Pick<Call, 'throwIfAborted'>,
  ): Promise<CommitAnswer> {
    const receipt = await stageOwnCopy(ownCopies, request, content);
    try {
      // A caller that has given up may have made its next change to the id since.
      call.throwIfAborted();
      const answer = await this.commit({ ...request, receipts: [receipt] });
      ownCopies.settle(request.writeId, outcomeOf(answer, request.writeId), answer.sequence);
      return answer;
    } catch (error) {
      ownCopies.settle(request.writeId, outcomeOfFailure(error));
      throw error;
    }
  }

  locate(key: BlockKey, mode?: ReadMode): Location | undefined {
    const block = findReadable(this.#master, key, mode);
    return block && locationForRead(this.#master, block, mode);
  }

  async withdrawCopy({
    copy,
    nodeId,
    isMissing,
  }: {
    copy: CopyName;
    nodeId: string;
    isMissing: boolean;
  }): Promise<void> {
    const member = this.#master.members.find(nodeId);
    if (member !== undefined) await this.#endpoint.repair.withdraw(copy, member, isMissing);
  }

  close(): void {
    this.#isClosed = true;
    for (const lease of this.#leases) this.#endpoint.fences.delete(lease);
  }
}

/** Whatever keeps this node from staging the copy, the write has had no effect, and its writer can turn to another. */
async function stageOwnCopy(copies: CopyHost, request: CommitRequest, content: Uint8Array): Promise<Receipt> {
  try {
    return await copies.put(request, content);
  } catch (cause) {
    throw new BlockyardError('ERR_REPLICATION', `The master's node did not take block ${showKey(request.key)}.`, {
      cause,
    });
  }
}
