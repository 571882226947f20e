import type { MaybePromise } from '../../core/async/async.ts';
import type { BlockKey } from '../../core/block-id.ts';
import type { BlockStatus } from '../../core/block-status.ts';
import type { BlockWriter, Content, WritePolicy } from '../../core/blocks.ts';
import type { Encoding } from '../../core/encoding.ts';
import { KIB, MIB } from '../../core/units.ts';
import type { Clock } from '../../platform/clock.ts';
import type { CopySpec, Receipt } from '../../protocol/cluster.ts';
import { MAX_PACKED_BYTES } from '../../storage/tiers/bucket/format.ts';
import { type CopyHost, putStaged } from '../copies/copy-host.ts';
import type { ClusterContext } from './cluster-context.ts';
import { AGAIN, type Attempt, ClusterWrite, type Placed, sharing } from './cluster-write.ts';
import { Placement } from './placement.ts';
import { StreamedWrite } from './streamed-write.ts';

/** About what a socket takes in one turn of the event loop. */
const TURN_BYTES = 256 * KIB;
/** Larger content would hold up the reads that share the connection to the master. */
const MAX_COMMIT_CONTENT_BYTES = 64 * KIB;

/** The writes of any process in a cluster. Each is a `ClusterWrite`. */
export class ReplicatedWrites {
  readonly #context: ClusterContext;
  readonly #placement: Placement;

  constructor(context: ClusterContext) {
    this.#context = context;
    this.#placement = new Placement(context.master, context.self, context.settings);
  }

  async put(key: BlockKey, encoding: Encoding, given: Content, asked: WritePolicy): Promise<BlockStatus | undefined> {
    const { copies: own, settings } = this.#context;
    const content = own !== undefined && mayBeLeftInPack(given, asked) ? Buffer.from(given) : given;
    const write = new ClusterWrite(this.#context, this.#placement, key, encoding, asked);
    const contentFor = sharing(content, own);
    const start = (host: CopyHost, { spec, policy }: Attempt) =>
      host === own && policy.replicas > 1
        ? putInTurns(settings.platform.clock, host, spec, content)
        : host.put(spec, contentFor(host));
    try {
      if (this.#goesWithCommit(content, asked)) {
        const status = await write.putAtMaster(content);
        if (status !== AGAIN) return status;
      }
      for (;;) {
        const copies = await write.place(start, undoPut);
        const status = await write.commit(copies, write.attempt.spec.extras);
        if (status !== AGAIN) return status;
        write.abandon(copies);
      }
    } finally {
      write.end();
    }
  }

  stage(key: BlockKey, encoding: Encoding, asked: WritePolicy): Promise<BlockWriter> {
    return StreamedWrite.start(this.#context, new ClusterWrite(this.#context, this.#placement, key, encoding, asked));
  }

  /** Whether the block is small, and its one copy belongs on the master's node, as it does with a single server. */
  #goesWithCommit(content: Content, { replicas, inBucket }: WritePolicy): content is Uint8Array {
    const { copies: own, defaultReplicas } = this.#context;
    const isSmall = content instanceof Uint8Array && content.length <= MAX_COMMIT_CONTENT_BYTES;
    const isSingle = (replicas ?? defaultReplicas()) === 1 && !inBucket;
    return own === undefined && isSmall && isSingle && this.#placement.favoursMaster;
  }
}

/** An abort gives the caller its bytes back at once, but their pack, which other blocks share, is still sent. */
function mayBeLeftInPack(content: Content, { inBucket, signal }: WritePolicy): content is Uint8Array {
  return !!inBucket && signal !== undefined && content instanceof Uint8Array && content.length <= MAX_PACKED_BYTES;
}

function undoPut({ host }: Placed<Receipt>, { spec }: Attempt): void {
  host.settle(spec.writeId, 'failed');
}

/**
 * Made in one go, this node's copy of a large block would leave the sockets to the other nodes idle meanwhile. Like
 * theirs, it is then written as a stream is, and goes to disk rather than evict blocks that are often read.
 */
function putInTurns(clock: Clock, host: CopyHost, spec: CopySpec, content: Content): MaybePromise<Receipt> {
  if (!(content instanceof Uint8Array) || content.length <= MIB) return host.put(spec, content);
  return putStaged(host, spec, content.length, async (writer) => {
    for (let start = 0; start < content.length; start += TURN_BYTES) {
      await clock.nextTurn();
      await writer.write(content.subarray(start, start + TURN_BYTES));
    }
  });
}
