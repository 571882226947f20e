import { storeClosed } from '../../../core/errors.ts';
import { TransientSet } from '../../../core/transient-map.ts';

/** Work that is under way, so that someone can wait for all of it. */
export class Activity {
  readonly #pending = new TransientSet<Promise<unknown>>();
  isClosed = false;

  get isIdle(): boolean {
    return this.#pending.size === 0;
  }

  checkOpen(): void {
    if (this.isClosed) throw storeClosed();
  }

  track<T>(work: Promise<T>): Promise<T> {
    const forget = () => this.#pending.delete(work);
    this.#pending.add(work);
    work.then(forget, forget);
    return work;
  }

  /** Waits for what is under way now. */
  async current(): Promise<void> {
    await Promise.allSettled(this.#pending);
  }

  /** Waits also for what that starts. */
  async idle(): Promise<void> {
    while (!this.isIdle) await this.current();
  }
}
