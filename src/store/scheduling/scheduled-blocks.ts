import { andThen, type MaybePromise } from '../../core/async/async.ts';
import type { BlockKey } from '../../core/block-id.ts';
import type { BlockStatus } from '../../core/block-status.ts';
import type {
  BlockReader,
  Blocks,
  BlockWriter,
  Content,
  Directory,
  ReadMode,
  ValueDecoder,
  WritePolicy,
} from '../../core/blocks.ts';
import { transitBuffers } from '../../core/buffer-pool.ts';
import { type Encoding, isRaw } from '../../core/encoding.ts';
import { type Backlog, type Parked, weightOf } from './backlog.ts';
import type { CallScheduler } from './call-scheduler.ts';
import type { SourceGate } from './source-gate.ts';
import type { Work } from './waiting-call.ts';

/** A bucket is slow to answer, so it takes more puts at once to fill its packs and connections. */
const shareOf = ({ inBucket }: WritePolicy) => (inBucket ? 1 / 4 : 1);

/** Any `Blocks`, with its puts and reads in call order, and with backpressure. */
export class ScheduledBlocks implements Blocks {
  /** Not scheduled. The store's own calls on it go through the scheduler one by one. */
  readonly directory: Directory;
  readonly #blocks: Blocks;
  readonly #scheduler: CallScheduler;
  readonly #backlog: Backlog;
  readonly #gate: SourceGate;

  constructor(blocks: Blocks, scheduler: CallScheduler, backlog: Backlog, gate: SourceGate) {
    this.directory = blocks.directory;
    this.#blocks = blocks;
    this.#scheduler = scheduler;
    this.#backlog = backlog;
    this.#gate = gate;
  }

  /** Raw content is only lent. Encoded bytes are taken over, and their memory is used again. */
  put(key: BlockKey, encoding: Encoding, content: Content, policy: WritePolicy): MaybePromise<BlockStatus | undefined> {
    const scheduler = this.#scheduler;
    if (policy.tags !== undefined) scheduler.followTagSweeps(key, policy.tags);
    if (scheduler.mayStart(key, 'write')) {
      const result = this.#blocks.put(key, encoding, content, policy);
      const isOurs = !isRaw(encoding) && content instanceof Uint8Array;
      const status = isOurs ? transitBuffers.giveBackAfter(result, content) : result;
      return scheduler.track(key, 'write', status, weightOf(content), shareOf(policy));
    }
    const parked = this.#backlog.park(content, isRaw(encoding));
    return scheduler.enqueue(key, 'write', policy.signal, new WaitingPut(this.#blocks, key, encoding, parked, policy));
  }

  /** Its source may be slow, or may itself read the old block, so a staged write holds up no later call. */
  stage(key: BlockKey, encoding: Encoding, policy: WritePolicy): MaybePromise<BlockWriter> {
    if (policy.tags !== undefined) this.#scheduler.followTagSweeps(key, policy.tags);
    const earlier = this.#scheduler.afterEarlier(key, policy.signal);
    return this.#gate.watch(andThen(earlier, () => this.#blocks.stage(key, encoding, policy)));
  }

  open(key: BlockKey, signal?: AbortSignal, mode?: ReadMode): MaybePromise<BlockReader | undefined> {
    if (!this.#scheduler.mayStart(key, 'read')) return this.#openLater(key, signal, mode);
    return this.#scheduler.track(key, 'read', this.#blocks.open(key, signal, mode));
  }

  #openLater(key: BlockKey, signal?: AbortSignal, mode?: ReadMode): Promise<BlockReader | undefined> {
    return this.#scheduler.enqueue(key, 'read', signal, { start: () => this.#blocks.open(key, signal, mode) });
  }

  getResident(key: BlockKey, decoder: ValueDecoder): unknown {
    return this.#scheduler.mayStart(key, 'read') ? this.#blocks.getResident?.(key, decoder) : undefined;
  }
}

/** A class rather than closures, which would keep the content in memory after it has gone to disk. */
class WaitingPut implements Work<BlockStatus | undefined> {
  readonly #blocks: Blocks;
  readonly #key: BlockKey;
  readonly #encoding: Encoding;
  readonly #parked: Parked;
  readonly #policy: WritePolicy;

  constructor(blocks: Blocks, key: BlockKey, encoding: Encoding, parked: Parked, policy: WritePolicy) {
    this.#blocks = blocks;
    this.#key = key;
    this.#encoding = encoding;
    this.#parked = parked;
    this.#policy = policy;
  }

  get share(): number {
    return shareOf(this.#policy);
  }

  get sizeBytes(): number {
    return this.#parked.sizeBytes;
  }

  start(): MaybePromise<BlockStatus | undefined> {
    return this.#parked.lendTo((content) => this.#blocks.put(this.#key, this.#encoding, content, this.#policy));
  }

  cancel(): void {
    this.#parked.discard();
  }
}
