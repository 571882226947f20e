import type { MaybePromise } from '../../core/async/async.ts';
import { TransientSet } from '../../core/transient-map.ts';

/** The reads and writes that the owner is doing on a thread's pages, which must not be freed under them. */
export class ArenaIo {
  readonly #running = new TransientSet<Promise<void>>();

  async track(work: MaybePromise<void>): Promise<undefined> {
    const running = Promise.resolve(work);
    this.#running.add(running);
    await running.finally(() => this.#running.delete(running));
  }

  /** Runs `then` once what is running now has ended. */
  after(then: () => void): void {
    if (this.#running.size === 0) then();
    else Promise.allSettled(this.#running).then(then);
  }
}
