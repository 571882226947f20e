import { BlockyardError, show } from '../../core/errors.ts';
import type { Retry } from '../../node/remote/link.ts';
import { SessionLink } from '../../node/session/session-link.ts';
import type { Platform } from '../../platform/platform.ts';
import type { Connection } from '../../rpc/connection.ts';
import { dialFolder } from '../../rpc/dial.ts';
import type { OwnerApi, OwnerIdentity } from '../protocol.ts';

const REDIALS = { firstMs: 2, maxMs: 50 };

export interface FolderSessionOptions {
  readonly platform: Platform;
  /** An absolute path. */
  readonly dir: string;
  readonly timeoutMs: number;
  /** Called when nobody answers. It says whether this process owns the folder now. */
  takeOver?(): Promise<boolean>;
  /** Throws if this process must not use that owner. */
  checkOwner?(owner: OwnerIdentity): void;
  /** The current owner has given back all that the session holds. */
  onResumed?(): void;
}

/** A process's session with whoever owns a folder. */
export class FolderSession extends SessionLink {
  readonly #options: FolderSessionOptions;
  #owner: OwnerIdentity | undefined;

  constructor(options: FolderSessionOptions) {
    const { platform, dir, timeoutMs, onResumed } = options;
    super({
      clock: platform.clock,
      random: platform.random,
      timeoutMs,
      backoff: REDIALS,
      peer: `The owner of ${show(dir)}`,
      dial: (signal) => this.#dial(signal),
      greet: (connection) => this.#greet(connection),
      onResumed,
    });
    this.#options = options;
  }

  /** Waits for the first owner. The session is closed if that fails. */
  async open(signal: AbortSignal | undefined): Promise<OwnerIdentity> {
    await this.start(signal).catch((error) => {
      this.close();
      throw error;
    });
    return this.#owner as OwnerIdentity;
  }

  /**
   * The calls that a cluster sends only once, such as `discardCopiesInDoubt`, are repeated here, which does them no harm
   * on a lone store. Puts and removals are a `Change`, which finds out first whether to.
   */
  override run<T>(call: (connection: Connection) => Promise<T>, retry: Retry, signal?: AbortSignal): Promise<T> {
    return super.run(call, retry === 'once' && !this.#owner?.handsOver ? 'once' : 'patient', signal);
  }

  async #dial(signal: AbortSignal): Promise<Connection> {
    const { platform, dir, timeoutMs } = this.#options;
    const dial = () => dialFolder(dir, { platform, timeoutMs, signal });
    try {
      return await dial();
    } catch (error) {
      if (signal.aborted || !(await this.#options.takeOver?.())) throw error;
      return dial();
    }
  }

  async #greet(connection: Connection): Promise<void> {
    const owner = await connection.remote<OwnerApi>().call('owner.identify', undefined);
    this.#options.checkOwner?.(owner);
    // Write ids and references mean something only within one store.
    if (owner.clusterId !== (this.#owner ?? owner).clusterId) {
      const message = `${show(this.#options.dir)} holds another store than when this one was opened. Open it again.`;
      throw new BlockyardError('ERR_CLUSTER_MISMATCH', message);
    }
    this.#owner = owner;
  }
}
