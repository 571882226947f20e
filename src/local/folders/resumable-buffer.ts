import type { MaybePromise } from '../../core/async/async.ts';
import { dismiss } from '../../core/async/background.ts';
import { ManagedBuffer } from '../../core/managed-buffer.ts';
import type { Connection } from '../../rpc/connection.ts';
import type { FolderSession } from './folder-session.ts';

/** Content that the folder's owner holds. Each new owner is asked for it at once, before it can be replaced. */
export class ResumableBuffer extends ManagedBuffer {
  readonly sizeBytes: number;
  readonly #session: FolderSession;
  readonly #stopResuming: () => void;
  /** As the latest owner holds it. An earlier owner's went with the connection. */
  #content: Promise<ManagedBuffer>;

  constructor(
    session: FolderSession,
    first: ManagedBuffer,
    reopen: (connection: Connection) => Promise<ManagedBuffer>,
  ) {
    super();
    this.sizeBytes = first.sizeBytes;
    this.#session = session;
    this.#content = Promise.resolve(first);
    this.#stopResuming = session.onResume((connection) => {
      this.#content = reopen(connection);
      // Not lost: the next read, if there is one, rejects with this failure.
      this.#content.catch(dismiss);
    });
  }

  read(position: number, target: Buffer): Promise<void> {
    return this.#fromOwner((content) => content.read(position, target));
  }

  override readExcerpt(position: number, names: readonly string[]) {
    return this.#fromOwner((content) => content.readExcerpt(position, names));
  }

  protected dispose(): void {
    this.#stopResuming();
    this.#content.then((content) => content.release(), dismiss);
  }

  #fromOwner<T>(read: (content: ManagedBuffer) => MaybePromise<T>): Promise<T> {
    this.retain();
    return this.#session.run(async () => read(await this.#content), 'patient').finally(() => this.release());
  }
}
