import { abortable, type MaybePromise } from '../../core/async/async.ts';
import type { BlockStatus } from '../../core/block-status.ts';
import { type BlockWriter, bytesOf, type Content, type Note } from '../../core/blocks.ts';
import { BlockyardError, hasCode } from '../../core/errors.ts';
import type { ManagedBuffer } from '../../core/managed-buffer.ts';
import { pump } from '../../core/pump.ts';
import { UploadCopy } from '../../node/session/upload-copy.ts';
import type { Receipt } from '../../protocol/cluster.ts';
import { extrasOf } from '../../storage/version.ts';
import type { CopyWriter } from '../copies/copy-host.ts';
import type { ClusterContext } from './cluster-context.ts';
import { AGAIN, type ClusterWrite, type Placed, sharing } from './cluster-write.ts';
import { HolderSearch } from './holder-search.ts';

const ENDED = new BlockyardError('ERR_INVALID_STATE', 'This write has ended.');

/** How one step went on each of a write's nodes. */
interface Step<T> {
  readonly done: Placed<T>[];
  /** What the write fails with, unless it is staged again. */
  readonly failure: unknown;
}

/**
 * A write whose content comes in pieces, from a source that can be read only once. To stage it again, after the loss of
 * the master or of a node, it reads back what it has sent from a node that is left. Where the only copy is on the
 * master's own node none would be left, so it then keeps an `UploadCopy`.
 */
export class StreamedWrite implements BlockWriter {
  readonly #context: ClusterContext;
  readonly #write: ClusterWrite;
  #writers: Placed<CopyWriter>[] = [];
  #upload: UploadCopy | undefined;
  /** A restaged copy begins with bytes that were read back, so the rest must be sent as bytes too, not as live objects. */
  #isRestaged = false;
  #state: 'open' | 'committing' | 'ended' = 'open';

  private constructor(context: ClusterContext, write: ClusterWrite) {
    this.#context = context;
    this.#write = write;
  }

  static async start(context: ClusterContext, write: ClusterWrite): Promise<StreamedWrite> {
    const streamed = new StreamedWrite(context, write);
    await streamed.#stage().catch((error) => {
      streamed.abort();
      throw error;
    });
    const [{ node, host }, ...others] = streamed.#writers;
    const endsWithMaster = others.length === 0 && host !== context.copies && node.id === write.attempt.ticket.masterId;
    if (endsWithMaster) streamed.#upload = new UploadCopy(context.storage.disk);
    return streamed;
  }

  write(content: Content): MaybePromise<void> {
    return abortable(this.#append(content), this.#write.attempt.policy.signal);
  }

  commit(note?: Note): MaybePromise<BlockStatus | undefined> {
    if (this.#state !== 'open') throw ENDED;
    this.#state = 'committing';
    const committing = this.#commit(note).finally(() => this.#end());
    return abortable(committing, this.#write.attempt.policy.signal);
  }

  abort(): void {
    if (this.#state === 'open') this.#end();
  }

  async #append(content: Content): Promise<void> {
    const contentFor = sharing(content, this.#isRestaged ? undefined : this.#context.copies);
    const [{ failure }] = await Promise.all([this.#send(contentFor), this.#upload?.append(bytesOf(contentFor()))]);
    if (failure === undefined) return;
    this.#checkRestageable(failure);
    await this.#restage((await this.#onAll(({ copy }) => copy.finish(undefined))).done, failure);
  }

  async #commit(note: Note | undefined): Promise<BlockStatus | undefined> {
    const write = this.#write;
    for (;;) {
      const extras = extrasOf(write.attempt.policy, this.#context.settings.platform.clock, note);
      const { done: copies, failure } = await this.#onAll(({ copy }) => copy.finish(extras));
      if (failure === undefined) {
        const status = await write.commit(copies, extras);
        if (status !== AGAIN) return status;
      } else this.#checkRestageable(failure, copies);
      await this.#restage(copies, failure);
    }
  }

  async #stage(): Promise<void> {
    this.#writers = await this.#write.place(
      (host, { spec }) => host.stage(spec),
      ({ copy }) => copy.abort(),
    );
    if (this.#state !== 'ended') return;
    this.#end();
    throw ENDED;
  }

  /** `finished` are the copies that the last attempt has left, each with all that has been written. */
  async #restage(finished: readonly Placed<Receipt>[], cause: unknown): Promise<void> {
    const source = await this.#openSource(finished, cause).finally(() => this.#write.abandon(finished));
    this.#isRestaged = true;
    try {
      for (let failure = await this.#replay(source); failure !== undefined; failure = await this.#replay(source)) {
        this.#checkRestageable(failure);
        for (const { copy } of this.#writers) copy.abort();
      }
    } finally {
      if (!(source instanceof UploadCopy)) source.release();
    }
  }

  /** An open copy stays readable after it has been given up. */
  async #openSource(finished: readonly Placed<Receipt>[], cause: unknown): Promise<UploadCopy | ManagedBuffer> {
    if (this.#upload !== undefined) return this.#upload;
    if (finished.length === 0) throw cause;
    const { spec } = this.#write.attempt;
    const holders = finished.filter(({ copy }) => copy.tiers !== 0).map(({ node }) => node);
    const uploaded = finished.find(({ copy }) => copy.place !== undefined);
    const bucket = uploaded?.copy.place && { place: uploaded.copy.place, via: [uploaded.node], isForCopy: true };
    const search = new HolderSearch(this.#context, { ...spec, sizeBytes: finished[0].copy.sizeBytes, holders, bucket });
    const copy = await search.next();
    if (copy === undefined) throw cause ?? this.#write.errorFor(finished[0].node, search.error);
    return copy.content;
  }

  /** Stages the write on new nodes, and gives the failure if one of them is lost too. */
  async #replay(source: UploadCopy | ManagedBuffer): Promise<unknown> {
    await this.#stage();
    let failure: unknown;
    const send = async (bytes: Buffer) => {
      ({ failure } = await this.#send(() => bytes));
      if (failure !== undefined) throw failure;
    };
    await (source instanceof UploadCopy ? source.replay(send) : pump(source, send)).catch((error) => {
      if (error === failure) return;
      throw source instanceof UploadCopy ? error : this.#write.errorFor(this.#writers[0].node, error);
    });
    return failure;
  }

  /** Writers that fail are dropped. */
  async #send(contentFor: (host: Placed<unknown>['host']) => Content): Promise<Step<CopyWriter>> {
    const step = await this.#onAll(async ({ host, copy }) => {
      await copy.write(contentFor(host));
      return copy;
    });
    for (const { copy } of this.#writers) if (!step.done.some((left) => left.copy === copy)) copy.abort();
    this.#writers = step.done;
    return step;
  }

  async #onAll<T>(step: (writer: Placed<CopyWriter>) => Promise<T>): Promise<Step<T>> {
    const done: Placed<T>[] = [];
    let failure: unknown;
    const outcomes = await Promise.allSettled(this.#writers.map(step));
    for (const [index, outcome] of outcomes.entries()) {
      const writer = this.#writers[index];
      if (outcome.status === 'fulfilled') done.push({ ...writer, copy: outcome.value });
      else failure ??= this.#write.errorFor(writer.node, outcome.reason);
    }
    return { done, failure };
  }

  /** Throws unless the failure is a lost connection. A node that has refused the content would only refuse it again. */
  #checkRestageable(failure: unknown, finished: readonly Placed<Receipt>[] = []): void {
    const isLoss = hasCode(failure, 'ERR_REPLICATION') && hasCode(failure.cause, 'ERR_CONNECTION');
    if (isLoss && this.#state !== 'ended' && this.#write.mayOutliveNode()) return;
    this.#write.abandon(finished);
    throw failure;
  }

  #end(): void {
    this.#state = 'ended';
    for (const { copy } of this.#writers) copy.abort();
    this.#upload?.discard(ENDED);
    this.#write.end();
  }
}
