import { BlockyardError } from '../../core/errors.ts';
import { TransientMap } from '../../core/transient-map.ts';
import type { Handle } from '../../protocol/transfer.ts';
import type { Connection } from '../../rpc/connection.ts';

/** Of one kind, on one connection. */
const MAX_HANDLES = 1_000_000;

/** Things of one kind that are held for the other end of a connection. All are disposed of when it closes. */
export class Handles<T> {
  readonly #connection: Connection;
  readonly #dispose: (item: T) => void;
  readonly #items = new TransientMap<Handle, T>();
  #lastHandle = 0;

  constructor(connection: Connection, dispose: (item: T) => void) {
    this.#connection = connection;
    this.#dispose = dispose;
    connection.onClose(() => {
      for (const handle of this.#items.keys()) this.release(handle);
    });
  }

  /** Takes the item over, even if it then throws. */
  add(item: T): Handle {
    if (this.#connection.isClosed || this.#items.size === MAX_HANDLES) {
      this.#dispose(item);
      if (this.#connection.isClosed) throw new BlockyardError('ERR_CONNECTION', 'The connection has closed.');
      const message = `One connection may hold ${MAX_HANDLES} pins, streams or writes. Release some first.`;
      throw new BlockyardError('ERR_INVALID_STATE', message);
    }
    this.#items.set(++this.#lastHandle, item);
    return this.#lastHandle;
  }

  get(handle: Handle): T {
    const item = this.#items.get(handle);
    if (item !== undefined) return item;
    throw new BlockyardError('ERR_INVALID_STATE', 'This was used after it had been released or aborted.');
  }

  /** Gives the item back without disposing of it. */
  take(handle: Handle): T {
    const item = this.get(handle);
    this.#items.delete(handle);
    return item;
  }

  /** Disposes of the item. A second release does nothing. */
  release(handle: Handle): undefined {
    if (this.#items.has(handle)) this.#dispose(this.take(handle));
  }
}
