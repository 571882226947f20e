import { setMaxListeners } from 'node:events';
import type { SerializerManager } from '../codec/serializer-manager.ts';
import { abortable, ignore } from '../core/async.ts';
import { checkFunction, checkOptions } from '../core/checks.ts';
import { BlockyardError } from '../core/errors.ts';
import type { Pages } from '../core/pages.ts';
import type { Spill } from '../core/spill.ts';
import { TaskMemoryManager } from '../memory/task-memory-manager.ts';

/** What operators need of a store. */
export interface OperatorContext {
  readonly pages: Pages;
  readonly spill: Spill;
  readonly serializers: SerializerManager;
  /** Without one, each operation is a task of its own. */
  readonly task?: TaskMemoryManager;
  /** Aborts when the store closes or the task ends. */
  readonly closed: AbortSignal;
}

/** How far an operator has got. */
export interface Progress {
  /** The records taken from its sources so far. */
  readonly records: number;
  /** The bytes written to temporary files so far. */
  readonly spilledBytes: number;
}

/** The options that every operator takes. */
export interface OperatorOptions {
  /** Stops the operator and frees what it holds. Reading its records then throws the signal's reason. */
  readonly signal?: AbortSignal;
  /** Called after each batch of input and each spill. */
  readonly onProgress?: (progress: Progress) => void;
}

/** Checks the options that every operator takes, and refuses any that is neither those nor one of `own`. */
export function checkOperatorOptions(call: string, options: OperatorOptions, own: readonly string[]): void {
  checkOptions(call, options, [...own, 'signal', 'onProgress']);
  if (options.onProgress !== undefined) checkFunction('onProgress', options.onProgress);
}

/** One run of an operator. It owns the run's memory and files, and frees them however the run ends. */
export class Operation {
  readonly context: OperatorContext;
  readonly memory: TaskMemoryManager;
  /** Aborts with the reason that the operation stopped early. */
  readonly signal: AbortSignal;
  readonly #controller = new AbortController();
  readonly #onProgress: OperatorOptions['onProgress'];
  readonly #cleanups = new Set<() => void>();
  #records = 0;
  #spilledBytes = 0;

  /** The caller must `close` it. */
  constructor(context: OperatorContext, { signal, onProgress }: OperatorOptions) {
    context.closed.throwIfAborted();
    signal?.throwIfAborted();
    this.context = context;
    this.signal = this.#controller.signal;
    this.#onProgress = onProgress;
    this.memory = context.task ?? new TaskMemoryManager(context.pages, this.signal);
    if (context.task === undefined) this.defer(() => this.memory.close());
    setMaxListeners(0, context.closed, this.signal);
    this.#stopWith(context.closed);
    if (signal !== undefined) this.#stopWith(signal);
  }

  /** The batches of `work`, which runs as an operation from the time that the first is asked for. */
  static async *run<T>(
    context: OperatorContext,
    options: OperatorOptions,
    work: (operation: Operation) => AsyncIterable<T[]>,
  ): AsyncGenerator<T[]> {
    const operation = new Operation(context, options);
    try {
      for await (const batch of work(operation)) {
        operation.signal.throwIfAborted();
        yield batch;
        operation.signal.throwIfAborted();
      }
    } catch (error) {
      // Work that is under way when its files and memory are freed fails too, but that is not the cause.
      operation.signal.throwIfAborted();
      throw error;
    } finally {
      operation.close();
    }
  }

  /** Has `cleanup` called once: by the function that is returned, or else when the operation closes. */
  defer(cleanup: () => void): () => void {
    const once = () => {
      if (this.#cleanups.delete(once)) cleanup();
    };
    this.#cleanups.add(once);
    return once;
  }

  /** Passes on a source's batches, but does not wait for a stalled source once the operation has stopped. */
  async *read<T>(batches: AsyncGenerator<T[], void>): AsyncGenerator<T[]> {
    try {
      for (;;) {
        const { done, value } = await abortable(batches.next(), this.signal);
        if (done) return;
        yield value;
        this.report(value.length, 0);
      }
    } finally {
      const closing = batches.return();
      if (this.signal.aborted) closing.catch(ignore);
      else await closing;
    }
  }

  /** Adds to the progress. */
  report(records: number, spilledBytes: number): void {
    this.#records += records;
    this.#spilledBytes += spilledBytes;
    this.#onProgress?.({ records: this.#records, spilledBytes: this.#spilledBytes });
  }

  /** Fails the operation and frees what it holds, even if nobody is reading it. */
  stop(reason: unknown): void {
    this.#controller.abort(reason);
    // Not at once: a user's callback may have aborted from the middle of a loop over a page.
    queueMicrotask(() => this.close());
  }

  /** Frees what it holds, and stops a spill that is still being written. */
  close(): void {
    this.#controller.abort(new BlockyardError('ERR_INVALID_STATE', 'The operator has ended. Run it again.'));
    for (const cleanup of [...this.#cleanups].reverse()) cleanup();
  }

  #stopWith(signal: AbortSignal): void {
    const onAbort = () => this.stop(signal.reason);
    signal.addEventListener('abort', onAbort);
    this.defer(() => signal.removeEventListener('abort', onAbort));
  }
}
