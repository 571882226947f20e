import type { MaybePromise } from '../../core/async/async.ts';
import type { Content } from '../../core/blocks.ts';
import { hasCode } from '../../core/errors.ts';
import type { CommitAnswer, CopySpec, Outcome, Receipt } from '../../protocol/cluster.ts';
import type { BlockExtras } from '../../storage/version.ts';

export interface CopyWriter {
  write(content: Content): MaybePromise<void>;
  finish(extras: BlockExtras | undefined): Promise<Receipt>;
  /** Safe at any time. Once `finish` has been called, only `settle` can undo the copy. */
  abort(): void;
}

/** A node as a writer sees it. A copy that has a receipt is kept until the writer settles it, or goes away. */
export interface CopyHost {
  put(spec: CopySpec, content: Content): MaybePromise<Receipt>;
  stage(spec: CopySpec): MaybePromise<CopyWriter>;
  /** `sequence` is the catalog's, at or after a commit. */
  settle(writeId: number, outcome: Outcome, sequence?: number): void;
}

/** What a commit's answer means for the copies of that write. */
export function outcomeOf({ status }: CommitAnswer, writeId: number): Outcome {
  return status?.writeId === writeId ? 'committed' : 'failed';
}

/** The same for a commit that has failed. Only a refusal shows that it had no effect. */
export function outcomeOfFailure(error: unknown): Outcome {
  return hasCode(error, 'ERR_REPLICATION', 'ERR_STORE_FULL', 'ERR_BLOCK_NOT_FOUND') ? 'failed' : 'unknown';
}

/** `host.put` by way of `stage`, for content that `feed` writes. */
export async function putStaged(
  host: CopyHost,
  spec: CopySpec,
  sizeBytes: number,
  feed: (writer: CopyWriter) => MaybePromise<void>,
): Promise<Receipt> {
  const writer = await host.stage({ ...spec, sizeHintBytes: sizeBytes });
  try {
    await feed(writer);
    return await writer.finish(spec.extras);
  } finally {
    writer.abort();
  }
}
