import type { MaybePromise } from '../core/async/async.ts';
import type { BlockKey } from '../core/block-id.ts';
import { TransientMap } from '../core/transient-map.ts';

/**
 * Lets one change at a time touch a key's entry and records. Readers take no part: they hold a version, whose content
 * never changes. Memory is never reserved under a lock, which is why an eviction may wait for one.
 */
export class KeyLocks {
  /** For each locked key, the end of the last change that has asked for it. */
  readonly #lastChanges = new TransientMap<BlockKey, Promise<void>>();

  get size(): number {
    return this.#lastChanges.size;
  }

  isLocked(key: BlockKey): boolean {
    return this.#lastChanges.has(key);
  }

  /** Runs `change` under the key's lock, after those that asked earlier. */
  run<T>(key: BlockKey, change: () => MaybePromise<T>): MaybePromise<T> {
    const earlier = this.#lastChanges.size === 0 ? undefined : this.#lastChanges.get(key);
    const result = earlier === undefined ? change() : earlier.then(change);
    if (result instanceof Promise) {
      const unlock = () => {
        if (this.#lastChanges.get(key) === ended) this.#lastChanges.delete(key);
      };
      const ended: Promise<void> = result.then(unlock, unlock);
      this.#lastChanges.set(key, ended);
    }
    return result;
  }

  /** Waits for the changes that have asked for a lock so far. */
  async settled(): Promise<void> {
    await Promise.all(this.#lastChanges.values());
  }
}
