import type { MaybePromise } from '../core/async.ts';
import { checkInteger } from '../core/checks.ts';
import { BlockyardError, invalidOption } from '../core/errors.ts';
import type { Page } from '../core/pages.ts';
import { formatSize } from '../core/units.ts';
import { type Spillable, TaskMemoryManager } from './task-memory-manager.ts';

/**
 * Something that holds execution memory and can give it back. Subclass it with a `spill` method, and construct it with
 * the task that `store.task` gives. Whatever it still holds is released when the task ends.
 */
export abstract class MemoryConsumer {
  readonly #memory: TaskMemoryManager;
  readonly #pages = new Set<Page>();
  readonly #held = { offHeap: 0, heap: 0 };
  #failure: { readonly error: unknown } | undefined;
  #isClosed = false;
  readonly #spillable: Spillable = {
    heldBytes: (pool) => this.#held[pool],
    spill: () => this.spill(),
    fail: (error) => {
      this.#failure = { error };
    },
    close: () => this.#releaseAll(),
  };

  constructor(task: { readonly memory: TaskMemoryManager }) {
    if (!(task?.memory instanceof TaskMemoryManager)) throw invalidOption('task', 'the task from store.task', task);
    this.#memory = task.memory;
    this.#memory.register(this.#spillable);
  }

  /**
   * Saves what it can elsewhere, and releases the memory. It is called when memory is short, at any `await`, including
   * those of this consumer's own `acquirePage` and `reserveHeap`, but never twice at once. It may release nothing.
   */
  abstract spill(): MaybePromise<void>;

  /** The bytes of the pages that it holds. */
  get offHeapBytes(): number {
    return this.#held.offHeap;
  }

  /** The bytes of heap that it has reserved. */
  get heapBytes(): number {
    return this.#held.heap;
  }

  /** A page, for which any consumer may be spilled, this one too. If that is not enough, `ERR_OUT_OF_MEMORY`. */
  async acquirePage(sizeBytes: number): Promise<Page> {
    // The reserve that 'minimum' draws on is for starting tasks, so it comes after this task's own spills.
    const page =
      (await this.#requestPage(sizeBytes, true)) ?? (await this.#memory.account.acquire(sizeBytes, 'minimum'));
    return this.#adopt(page) ?? refuse(sizeBytes, 'off-heap');
  }

  /** A page within the task's fair share, or `undefined`. Only consumers that hold more than this one are spilled. */
  async tryAcquirePage(sizeBytes: number): Promise<Page | undefined> {
    return this.#adopt(await this.#requestPage(sizeBytes, false));
  }

  /** Charges live objects to the heap pool, spilling and failing as `acquirePage` does. */
  async reserveHeap(sizeBytes: number): Promise<void> {
    if (!(await this.#requestHeap(sizeBytes, true))) refuse(sizeBytes, 'heap');
  }

  /** Whether live objects could be charged to the heap pool, spilling as `tryAcquirePage` does. */
  tryReserveHeap(sizeBytes: number): Promise<boolean> {
    return this.#requestHeap(sizeBytes, false);
  }

  /** Gives back reserved heap: by default all of it, and never more. */
  releaseHeap(sizeBytes: number = this.#held.heap): void {
    const releasedBytes = Math.min(checkInteger('sizeBytes', sizeBytes, 0), this.#held.heap);
    if (releasedBytes === 0) return;
    this.#held.heap -= releasedBytes;
    this.#memory.account.releaseHeap(releasedBytes);
  }

  /** Releases all that it holds, and leaves the task. */
  close(): void {
    this.#releaseAll();
  }

  /** A small page to start with. It may come from the pool's reserve, so that nothing has to spill for it. */
  protected async acquireMinimum(sizeBytes: number): Promise<Page> {
    this.throwIfUnusable();
    return this.#adopt(await this.#memory.account.acquire(sizeBytes, 'minimum')) ?? this.acquirePage(sizeBytes);
  }

  /** Throws if its pages must no longer be used, or if a spill that another task asked for has failed. */
  protected throwIfUnusable(): void {
    if (this.#failure !== undefined) throw this.#failure.error;
    this.#memory.throwIfEnded();
    if (this.#isClosed) throw new BlockyardError('ERR_INVALID_STATE', 'This consumer is closed. Make a new one.');
  }

  #requestPage(sizeBytes: number, isEssential: boolean): Promise<Page | undefined> {
    checkInteger('sizeBytes', sizeBytes, 1);
    return this.#memory.request({
      requester: this.#spillable,
      pool: 'offHeap',
      isEssential,
      attempt: (account) => {
        this.throwIfUnusable();
        return account.acquire(sizeBytes, 'growth');
      },
    });
  }

  async #requestHeap(sizeBytes: number, isEssential: boolean): Promise<boolean> {
    checkInteger('sizeBytes', sizeBytes, 0);
    const granted = await this.#memory.request({
      requester: this.#spillable,
      pool: 'heap',
      isEssential,
      attempt: async (account) => {
        this.throwIfUnusable();
        return (await account.reserveHeap(sizeBytes)) || undefined;
      },
    });
    if (granted) this.#held.heap += sizeBytes;
    this.#checkStillOpen();
    return granted === true;
  }

  #adopt(granted: Page | undefined): Page | undefined {
    const page: Page | undefined = granted && {
      bytes: granted.bytes,
      release: () => {
        if (!this.#pages.delete(page as Page)) return;
        this.#held.offHeap -= granted.bytes.length;
        granted.release();
      },
    };
    if (page !== undefined) {
      this.#pages.add(page);
      this.#held.offHeap += page.bytes.length;
    }
    this.#checkStillOpen();
    return page;
  }

  /** What was granted while the consumer was being closed goes straight back. */
  #checkStillOpen(): void {
    if (!this.#isClosed) return;
    this.#releaseAll();
    this.throwIfUnusable();
  }

  #releaseAll(): void {
    this.#isClosed = true;
    for (const page of this.#pages) page.release();
    this.releaseHeap();
    this.#memory.unregister(this.#spillable);
  }
}

function refuse(sizeBytes: number, pool: string): never {
  const message =
    `${formatSize(sizeBytes)} of ${pool} memory cannot be found, even by spilling. ` +
    'Raise the "memory" option, release pinned blocks, or run less at once.';
  throw new BlockyardError('ERR_OUT_OF_MEMORY', message);
}
