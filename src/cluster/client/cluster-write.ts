import { abortable, andThen, type MaybePromise } from '../../core/async/async.ts';
import { type BlockKey, showKey } from '../../core/block-id.ts';
import type { BlockManagerId, BlockStatus } from '../../core/block-status.ts';
import { bytesOf, type Content, type WritePolicy } from '../../core/blocks.ts';
import type { Encoding } from '../../core/encoding.ts';
import { BlockyardError, hasCode } from '../../core/errors.ts';
import type { CommitRequest, CopySpec, Outcome, Receipt } from '../../protocol/cluster.ts';
import { type BlockExtras, extrasOf, lifeOf, packTraits } from '../../storage/version.ts';
import { type CopyHost, outcomeOf, outcomeOfFailure } from '../copies/copy-host.ts';
import type { ClusterContext } from './cluster-context.ts';
import type { CountedPolicy, Placement } from './placement.ts';
import type { WriteTicket } from './write-ticket.ts';

/** The most attempts at one write while its nodes keep leaving. One that ends with the loss of a master is not counted. */
const MAX_ATTEMPTS = 3;

/** In place of a commit's result: the write has not taken effect, and has to be staged again. */
export const AGAIN = Symbol('again');

export interface Placed<T> {
  readonly node: BlockManagerId;
  readonly host: CopyHost;
  readonly copy: T;
}

/** One try at a write, under a write id of its own. */
export interface Attempt {
  readonly ticket: WriteTicket;
  readonly spec: CopySpec;
  readonly policy: CountedPolicy;
}

type Start<T> = (host: CopyHost, attempt: Attempt) => MaybePromise<T>;
type Undo<T> = (placed: Placed<T>, attempt: Attempt) => void;

/**
 * One block's write, in three steps: stage a copy on each chosen node, all at once; commit at the master, which is the
 * moment that the write takes effect; and tell the nodes how that went. If the writer dies on the way, the nodes ask the
 * master. If the master does, the steps are taken again under a new write id.
 */
export class ClusterWrite {
  readonly #context: ClusterContext;
  readonly #placement: Placement;
  readonly #key: BlockKey;
  readonly #encoding: Encoding;
  readonly #asked: WritePolicy;
  #attempt: Attempt | undefined;
  #nodeLosses = 0;

  constructor(context: ClusterContext, placement: Placement, key: BlockKey, encoding: Encoding, asked: WritePolicy) {
    this.#context = context;
    this.#placement = placement;
    this.#key = key;
    this.#encoding = encoding;
    this.#asked = asked;
  }

  /** The one that the last `place` began. */
  get attempt(): Attempt {
    return this.#attempt as Attempt;
  }

  /** Begins an attempt, and starts its copies. */
  async place<T>(start: Start<T>, undo: Undo<T>): Promise<Placed<T>[]> {
    for (;;) {
      this.end();
      const attempt = this.#begin(await this.#context.master.takeTicket(this.#key, this.#asked.signal));
      try {
        return await this.#place(attempt, start, undo);
      } catch (error) {
        // The node that failed may have been the master's, and be back by now.
        if (!attempt.ticket.isVoid || !hasCode(error, 'ERR_REPLICATION', 'ERR_STORE_FULL')) throw error;
        this.#placement.forget();
      }
    }
  }

  /**
   * Commits the write, and tells the nodes the outcome. After `AGAIN` they have not been told, so their copies can still be
   * read until the caller calls `abandon`.
   */
  async commit(
    copies: readonly Placed<Receipt>[],
    extras: BlockExtras | undefined,
  ): Promise<BlockStatus | undefined | typeof AGAIN> {
    const { ticket, policy } = this.attempt;
    try {
      const receipts = copies.map(({ copy }) => copy);
      const answer = await ticket.commit(this.#requestFor(receipts, extras), policy);
      if (answer === undefined) return AGAIN;
      this.#settle(copies, outcomeOf(answer, ticket.writeId), answer.sequence);
      return answer.status;
    } catch (error) {
      this.#placement.forget();
      if (hasCode(error, 'ERR_REPLICATION') && this.mayOutliveNode()) return AGAIN;
      this.#settle(copies, outcomeOfFailure(error));
      throw error;
    }
  }

  /** An attempt of one message: the master stages the one copy on its own node. `AGAIN` if others should be tried. */
  async putAtMaster(content: Uint8Array): Promise<BlockStatus | undefined | typeof AGAIN> {
    const { master, storage } = this.#context;
    const { ticket, spec, policy } = this.#begin(await master.takeTicket(this.#key, this.#asked.signal));
    storage.counters.countTransfer('sent', content.length);
    try {
      const answer = await ticket.commit(this.#requestFor([], spec.extras), policy, content);
      return answer === undefined ? AGAIN : answer.status;
    } catch (error) {
      if (!hasCode(error, 'ERR_REPLICATION', 'ERR_STORE_FULL')) throw error;
      this.#placement.forget();
      return AGAIN;
    }
  }

  /** Gives up the copies of an attempt that has not taken effect. */
  abandon(copies: readonly Placed<unknown>[]): void {
    const { isSent, isVoid } = this.attempt.ticket;
    // If the commit was sent to a master that has since gone, the nodes must keep the copies. The next master says that
    // the commit was lost, but its catalog may have been restored from an older copy.
    this.#settle(copies, isSent && isVoid ? 'unknown' : 'failed');
  }

  /** Counts the loss of a node, and says whether to make another attempt. */
  mayOutliveNode(): boolean {
    const { ticket } = this.attempt;
    return ticket.isVoid || ++this.#nodeLosses < MAX_ATTEMPTS;
  }

  /** What the write fails with if a node has failed like this. */
  errorFor(node: BlockManagerId, error: unknown): unknown {
    const { policy } = this.attempt;
    const isClearerAsItIs =
      node.id === this.#context.self.id
        ? !hasCode(error, 'ERR_REPLICATION')
        : hasCode(error, 'ERR_INVALID_OPTION', 'ERR_BUCKET_UNAVAILABLE', 'ERR_BUCKET_REFUSED') ||
          (policy.replicas === 1 && hasCode(error, 'ERR_STORE_FULL', 'ERR_UNSUPPORTED_VALUE'));
    return isClearerAsItIs ? error : tooFewCopies(this.#key, policy, error);
  }

  /** Releases the write id. It may be called at any time, and more than once. */
  end(): void {
    this.#attempt?.ticket.release();
  }

  #begin(ticket: WriteTicket): Attempt {
    const { settings, defaultReplicas } = this.#context;
    // Read after the write id, so that it is the default of the master which leased that.
    const policy = { ...this.#asked, replicas: this.#asked.replicas ?? defaultReplicas() };
    const spec = {
      key: this.#key,
      writeId: ticket.writeId,
      traits: packTraits(policy.level, this.#encoding, policy.replicas, policy.evictable),
      sizeHintBytes: policy.sizeHintBytes,
      inBucket: policy.inBucket,
      extras: extrasOf(policy, settings.platform.clock),
    };
    this.#attempt = { ticket, spec, policy };
    return this.#attempt;
  }

  #requestFor(receipts: readonly Receipt[], extras: BlockExtras | undefined): CommitRequest {
    const { spec, policy } = this.attempt;
    const { key, writeId, traits } = spec;
    const { ifAbsent, claimId } = policy;
    return { key, writeId, traits, extras, receipts, lifeMs: lifeOf(policy), ifAbsent, claimId };
  }

  #place<T>(attempt: Attempt, start: Start<T>, undo: Undo<T>): MaybePromise<Placed<T>[]> {
    const { self: node, copies: host } = this.#context;
    const { policy } = attempt;
    const isEnough = policy.replicas === 1 && (!policy.inBucket || host?.hasBucket);
    const undoAll = (placed: Placed<T>[]) => {
      for (const each of placed) undo(each, attempt);
    };
    if (host !== undefined && isEnough && this.#context.countsLocally(policy.level)) {
      const placed = andThen(start(host, attempt), (copy) => [{ node, host, copy }]);
      return placed instanceof Promise && policy.inBucket ? abortable(placed, policy.signal, undoAll) : placed;
    }
    return abortable(this.#placeOnAny(attempt, start, undoAll), policy.signal, undoAll);
  }

  /** Starts copies until there are enough, turning to another node for each that fails. */
  async #placeOnAny<T>(attempt: Attempt, start: Start<T>, undoAll: (placed: Placed<T>[]) => void) {
    const { self, copies, transfers } = this.#context;
    const { policy, ticket } = attempt;
    const placed: Placed<T>[] = [];
    const tried = new Set<string>();
    let failure: unknown;
    // One node puts the content in the bucket, and the others take plain copies.
    const plain = policy.inBucket ? { ...attempt, spec: { ...attempt.spec, inBucket: undefined } } : attempt;
    let uploader: BlockManagerId | undefined;
    const startOn = async (node: BlockManagerId) => {
      tried.add(node.id);
      uploader ??= node;
      const isUploader = node === uploader;
      try {
        const host = node.id === self.id && copies !== undefined ? copies : await transfers.peer(node);
        placed.push({ node, host, copy: await start(host, isUploader ? attempt : plain) });
      } catch (error) {
        if (isUploader) uploader = undefined;
        failure = this.errorFor(node, error);
        this.#placement.forget();
      }
    };
    try {
      while (placed.length < policy.replicas) {
        const holders = placed.map(({ node }) => node);
        const nodes = await this.#placement.choose(this.#key, policy, holders, tried, ticket);
        if (placed.length + nodes.length < policy.replicas) throw failure ?? tooFewCopies(this.#key, policy, undefined);
        await Promise.all(nodes.map(startOn));
      }
      return placed;
    } catch (error) {
      undoAll(placed);
      throw error;
    }
  }

  #settle(copies: readonly Placed<unknown>[], outcome: Outcome, sequence = 0): void {
    for (const { host } of copies) host.settle(this.attempt.spec.writeId, outcome, sequence);
  }
}

/** Live objects stay live on this process's own node, and are encoded once for all the others. */
export function sharing(content: Content, own: CopyHost | undefined): (host?: CopyHost) => Content {
  let bytes: Uint8Array | undefined;
  return (host) => {
    if (host !== undefined && host === own) return content;
    bytes ??= bytesOf(content);
    return bytes;
  };
}

function tooFewCopies(key: BlockKey, { replicas, level }: CountedPolicy, cause: unknown): BlockyardError {
  const reason = cause instanceof Error ? `One failed: ${cause.message}` : 'Add a node, or ask for fewer replicas.';
  const rule = level.useDisk ? ' (and, if the master has a dir, that have one too)' : '';
  const message = `Block ${showKey(key)} needs ${replicas} live nodes that hold blocks and are not draining${rule}, and has too few. ${reason}`;
  return new BlockyardError('ERR_REPLICATION', message, { cause });
}
