import { deferred } from '../../core/async/async.ts';
import { dismiss } from '../../core/async/background.ts';
import { showKey } from '../../core/block-id.ts';
import type { BlockManagerId } from '../../core/block-status.ts';
import { OR_STALE } from '../../core/blocks.ts';
import { BlockyardError, hasCode } from '../../core/errors.ts';
import type { ManagedBuffer } from '../../core/managed-buffer.ts';
import { SECOND_MS } from '../../core/units.ts';
import { sleep } from '../../platform/clock.ts';
import type { BucketLocation, Location } from '../../protocol/cluster.ts';
import type { ClusterContext } from './cluster-context.ts';
import { distance } from './placement.ts';

/** After this long without an answer from one holder, the next is asked as well. */
const HEDGE_MS = SECOND_MS / 2;
/** A holder gets a second try, since the first may have failed only because a connection broke. */
const MAX_FAILURES_PER_HOLDER = 2;
const AWAIT_HOLDER_MS = 100;
/** Larger than any `distance`, so that a stalled node is tried last. */
const STALLED_RANK = 100;

export interface OpenCopy {
  /** The node that serves it, which may be from the bucket. */
  readonly holder: BlockManagerId;
  readonly isFromBucket?: boolean;
  readonly content: ManagedBuffer;
}

/**
 * Goes through the holders of one write, nearest first, and tells the master of each that is damaged or has no copy. The
 * bucket comes last.
 */
export class HolderSearch {
  readonly location: Location;
  readonly #context: ClusterContext;
  readonly #failureCounts = new Map<string, number>();
  #untried: BlockManagerId[];
  /** The nodes through which the bucket has yet to be tried. */
  #gateways: BlockManagerId[] = [];
  #bucket: BucketLocation | undefined;
  #bucketFailure: unknown;
  #damage: unknown;
  #failure: unknown;

  constructor(context: ClusterContext, location: Location) {
    this.#context = context;
    this.location = location;
    this.#untried = this.#nearestFirst(location.holders);
    this.#useBucket(location.bucket);
  }

  get hasUntried(): boolean {
    return this.#untried.length > 0;
  }

  /** Why no holder served. */
  get error(): unknown {
    if (this.#bucketFailure !== undefined) return this.#bucketFailure;
    if (this.#damage !== undefined && this.#failure === undefined) return this.#damage;
    const { key, bucket } = this.location;
    const holders = [...this.location.holders, ...(bucket?.via ?? [])];
    const detail = this.#failure instanceof Error ? this.#failure.message : 'Its copy went away. Read it again.';
    const message = `Block ${showKey(key)} could not be fetched from ${holders.map(({ id }) => id).join(', ')}. ${detail}`;
    return new BlockyardError('ERR_FETCH_FAILED', message, { cause: this.#failure });
  }

  /** The next copy that opens, or `undefined` once none is left. It never rejects. */
  async next(): Promise<OpenCopy | undefined> {
    const asking = new Set<Promise<OpenCopy | undefined>>();
    while (this.hasUntried || asking.size > 0) {
      const holder = this.#untried.shift();
      if (holder !== undefined) {
        if (asking.size === 0 && !this.hasUntried && this.#bucket === undefined) return this.#open(holder);
        const answer: Promise<OpenCopy | undefined> = this.#open(holder).then((copy) => {
          if (copy === undefined) asking.delete(answer);
          return copy;
        });
        asking.add(answer);
      }
      const copy = await this.#firstOf(asking);
      if (copy === undefined) continue;
      for (const answer of asking) void answer.then((other) => other !== copy && other?.content.release());
      return copy;
    }
    return this.#openInBucket();
  }

  /** `next`, and then the holders that the master names now: during a long read the block may have been moved. */
  async nextAnywhere(): Promise<OpenCopy | undefined> {
    const { platform, timeoutMs } = this.#context.settings;
    const deadline = platform.clock.monotonic() + timeoutMs;
    let copy = await this.next();
    while (copy === undefined) {
      const found = await this.#locateAgain();
      // A holder that the master is waiting for may be restarting, and gets its time.
      const mayServe = ({ id }: BlockManagerId) =>
        (found?.isAwaited && this.#damage === undefined) ||
        (this.#failureCounts.get(id) ?? 0) < MAX_FAILURES_PER_HOLDER;
      this.#untried = this.#nearestFirst(found?.holders.filter(mayServe) ?? []);
      const hasMoved = found?.bucket?.place[0] !== this.#bucket?.place[0];
      if (hasMoved || (found?.isAwaited && this.#bucketFailure === undefined)) this.#useBucket(found?.bucket);
      copy = await this.next();
      if (copy !== undefined || !found?.isAwaited || platform.clock.monotonic() > deadline) break;
      await sleep(platform.clock, AWAIT_HOLDER_MS);
    }
    return copy;
  }

  /** Notes that reading an open copy has failed. */
  async blameCopy({ holder, isFromBucket }: OpenCopy, error: unknown): Promise<void> {
    if (isFromBucket) this.#blameGateway(error);
    else await this.#blame(holder, error);
  }

  /** Notes that a holder has failed. It resolves once the master knows, if that concerns it. */
  async #blame(holder: BlockManagerId, error: unknown): Promise<void> {
    this.#failureCounts.set(holder.id, (this.#failureCounts.get(holder.id) ?? 0) + 1);
    if (!hasCode(error, 'ERR_BLOCK_CORRUPT')) {
      this.#failure = error;
      return;
    }
    this.#damage = error;
    await this.#withdraw(holder, false);
  }

  /**
   * Asks the master again where the write is. It gives `undefined` if the write has been replaced, and also if the master
   * does not answer, so that the read fails with the holders' error rather than the master's.
   */
  async #locateAgain(): Promise<Location | undefined> {
    const { master } = this.#context;
    const { key, writeId } = this.location;
    master.forgetLocation(key);
    const found = await (async () => master.locate(key, undefined, OR_STALE))().catch(dismiss);
    if (found === undefined || !('content' in found)) return found?.writeId === writeId ? found : undefined;
    found.content.release();
    return undefined;
  }

  #useBucket(bucket: BucketLocation | undefined): void {
    if (bucket === undefined) return;
    const { self, copies } = this.#context;
    this.#bucket = bucket;
    this.#bucketFailure = undefined;
    this.#gateways = copies?.hasBucket ? [self] : [...bucket.via];
  }

  async #openInBucket(): Promise<OpenCopy | undefined> {
    const { self, copies, transfers } = this.#context;
    const { key, writeId, traits } = this.location;
    const name = [key, writeId] as const;
    for (let holder = this.#gateways.shift(); holder && this.#bucket; holder = this.#gateways.shift()) {
      try {
        const content =
          holder.id === self.id && copies !== undefined
            ? await copies.openInBucket(name, this.#bucket)
            : await (await transfers.peer(holder)).openInBucket(name, traits, this.#bucket);
        return { holder, content, isFromBucket: true };
      } catch (error) {
        this.#blameGateway(error);
      }
    }
    return undefined;
  }

  /** If the fault is the bucket's own, reading it through another node would not help, so none is tried. */
  #blameGateway(error: unknown): void {
    this.#failure = error;
    if (!hasCode(error, 'ERR_BLOCK_CORRUPT', 'ERR_BLOCK_LOST', 'ERR_BUCKET_UNAVAILABLE', 'ERR_BUCKET_REFUSED')) return;
    this.#bucketFailure = error;
    this.#gateways = [];
  }

  /** Equally near holders come in random order, which spreads the load. */
  #nearestFirst(holders: readonly BlockManagerId[]): BlockManagerId[] {
    const { self, settings, transfers } = this.#context;
    const rankOf = (node: BlockManagerId) => (transfers.isStalled(node) ? STALLED_RANK : distance(self, node));
    const ranked = holders.map((node) => ({ node, rank: rankOf(node) + settings.platform.random.fraction() }));
    return ranked.sort((a, b) => a.rank - b.rank).map(({ node }) => node);
  }

  async #firstOf(asking: Set<Promise<OpenCopy | undefined>>): Promise<OpenCopy | undefined> {
    if (!this.hasUntried) return Promise.race(asking);
    const hedge = deferred<undefined>();
    const timer = this.#context.settings.platform.clock.after(HEDGE_MS, () => hedge.resolve(undefined));
    return Promise.race([...asking, hedge.promise]).finally(() => timer.cancel());
  }

  async #open(holder: BlockManagerId): Promise<OpenCopy | undefined> {
    const { self, copies, transfers } = this.#context;
    const name = [this.location.key, this.location.writeId] as const;
    try {
      const content =
        holder.id === self.id ? copies?.open(name) : (await (await transfers.peer(holder)).open(name))?.content;
      if (content !== undefined) return { holder, content };
      await this.#withdraw(holder, true);
    } catch (error) {
      await this.#blame(holder, error);
    }
    return undefined;
  }

  #withdraw(holder: BlockManagerId, isMissing: boolean): Promise<void> {
    const copy = [this.location.key, this.location.writeId] as const;
    const report = this.#context.storage.background.reporter('tell the master of a bad copy');
    return this.#context.master.withdrawCopy({ copy, nodeId: holder.id, isMissing }).catch(report);
  }
}
