import { abortable, andThen, type MaybePromise } from '../../core/async/async.ts';
import type { BlockKey } from '../../core/block-id.ts';
import type { WritePolicy } from '../../core/blocks.ts';
import { type Change, Changes, statusAfter } from '../../node/session/changes.ts';
import { SessionDirectory } from '../../node/session/session-directory.ts';
import type { SessionLink } from '../../node/session/session-link.ts';
import type { BlockMessages, CommitAnswer, CommitRequest } from '../../protocol/cluster.ts';
import { packCommit, unpackAnswer } from '../../protocol/commit.ts';
import type { Connection } from '../../rpc/connection.ts';

/** A write id, with the right to commit it once. */
export interface WriteTicket {
  readonly writeId: number;
  /** The node of the master that leased it. */
  readonly masterId: string | undefined;
  /** The connection to that master has ended, so no commit can begin any more. */
  readonly isVoid: boolean;
  /** Whether a commit may have reached a master. */
  readonly isSent: boolean;
  /**
   * Gives `undefined` if the ticket became void before the write took effect. The write can then never take effect.
   * `content` takes the place of receipts, and goes to the master's own node.
   */
  commit(request: CommitRequest, policy: WritePolicy, content?: Uint8Array): MaybePromise<CommitAnswer | undefined>;
  release(): void;
}

/** The tickets of a process that is apart from the master, and the directory that shares their leases. */
export class RemoteTickets {
  readonly directory: SessionDirectory;
  readonly #link: SessionLink;
  readonly #changes: Changes;

  constructor(link: SessionLink) {
    this.#link = link;
    this.#changes = new Changes(link);
    this.directory = new SessionDirectory(link, this.#changes);
  }

  async take(key: BlockKey, signal: AbortSignal | undefined): Promise<WriteTicket> {
    const change = this.#changes.begin(key);
    const lease = async (connection: Connection) =>
      andThen(change.nameAttempt(connection), () => new RemoteTicket(this.#link, this.directory, connection, change));
    try {
      return await abortable(this.#link.run(lease, 'repeat', signal), signal);
    } catch (error) {
      change.end();
      throw error;
    }
  }
}

class RemoteTicket implements WriteTicket {
  readonly writeId: number;
  readonly masterId: string | undefined;
  readonly #link: SessionLink;
  readonly #directory: SessionDirectory;
  readonly #connection: Connection;
  readonly #change: Change;

  constructor(link: SessionLink, directory: SessionDirectory, connection: Connection, change: Change) {
    this.writeId = change.id as number;
    this.masterId = link.peerId;
    this.#link = link;
    this.#directory = directory;
    this.#connection = connection;
    this.#change = change;
  }

  get isVoid(): boolean {
    return this.#connection.isClosed;
  }

  get isSent(): boolean {
    return this.#change.isSent;
  }

  /** Never sent twice: a repeat could land after another writer's commit, and bring back what that had replaced. */
  async commit(request: CommitRequest, policy: WritePolicy, content?: Uint8Array): Promise<CommitAnswer | undefined> {
    if (this.isVoid) return undefined;
    const { key, writeId, receipts } = request;
    const { signal } = policy;
    const commitOrAsk = async (connection: Connection): Promise<CommitAnswer | undefined> => {
      if (connection === this.#connection) {
        this.#change.isSent = true;
        const master = connection.remote<BlockMessages>();
        const method = content === undefined ? 'commit' : 'put';
        return unpackAnswer(key, await master.call(method, packCommit(request), { payload: content, signal }));
      }
      const effect = await abortable(this.#change.effect(connection), signal);
      const sizeBytes = content?.length ?? receipts[0].sizeBytes;
      return effect && { status: statusAfter(effect, key, policy, writeId, sizeBytes), sequence: 0 };
    };
    const answer = await this.#link.run(commitOrAsk, 'patient', signal);
    if (answer !== undefined) this.#directory.notePut(key);
    return answer;
  }

  release(): void {
    this.#change.end();
  }
}
