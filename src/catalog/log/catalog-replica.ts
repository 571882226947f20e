import { deferred, yieldIfBusy } from '../../core/async/async.ts';
import { BlockyardError } from '../../core/errors.ts';
import type { Replica } from '../../journal/replica.ts';
import type { Random } from '../../platform/random.ts';
import { BlockTable } from '../../storage/table/block-table.ts';
import { NO_ROW } from '../../storage/table/layout.ts';
import type { SessionEntry } from '../sessions/session-log.ts';
import { SessionTable } from '../sessions/session-table.ts';
import { applyEntry, applyRemoval, Command, entryCommand, jsonCommand, jsonOf } from './commands.ts';
import type { MasterState } from './master-state.ts';

/** How many rows a snapshot takes between chances for the event loop to run. */
const SNAPSHOT_STEP = 4096;

/** What its node decides for a replica. */
export type ReplicaHooks = Required<Pick<Replica, 'follow' | 'mayLead'>>;

/**
 * What a journal's commands add up to. A standby keeps one current, so that taking over needs no reading. Its table is
 * apart from that of the node's copies, and becomes the master's own if the node is elected.
 */
export class CatalogReplica implements Replica {
  table: BlockTable;
  /** There is none until the journal holds a cluster. */
  state: MasterState | undefined;
  sessions = new SessionTable();
  /** Whether a folder's catalog has been copied in only in part. */
  isMoving = false;
  /** The epoch of a term that has ended, and of which no command can be missing. */
  wholeEpoch: number | undefined;
  readonly follow: ReplicaHooks['follow'];
  readonly mayLead: ReplicaHooks['mayLead'];
  readonly #newTable: () => BlockTable;
  readonly #founded = deferred<MasterState>();

  constructor(random: Random, maxIndexBytes: number, { follow, mayLead }: ReplicaHooks) {
    this.#newTable = () => new BlockTable({ seed: (random.fraction() * 2 ** 32) | 0, maxBytes: maxIndexBytes });
    this.table = this.#newTable();
    this.follow = follow;
    this.mayLead = mayLead;
  }

  /** Resolves once the journal is seen to hold a cluster. */
  get founded(): Promise<MasterState> {
    return this.#founded.promise;
  }

  /** A master that has been deposed may still be at work on the old table, so that is never used again. */
  reset(): void {
    this.table.close();
    this.table = this.#newTable();
    this.state = undefined;
    this.sessions = new SessionTable();
    this.isMoving = false;
    this.wholeEpoch = undefined;
  }

  noteWholeTerm(epoch: number): void {
    this.wholeEpoch = epoch;
  }

  apply(command: Buffer): void {
    switch (command[0]) {
      case Command.Entry:
        applyEntry(this.table, command);
        break;
      case Command.Removal:
        applyRemoval(this.table, command);
        break;
      case Command.State:
        this.state = jsonOf<MasterState>(command);
        this.isMoving = false;
        this.#founded.resolve(this.state);
        break;
      case Command.Session:
        this.sessions.apply(jsonOf(command));
        break;
      case Command.Sessions:
        this.sessions = new SessionTable();
        for (const entry of jsonOf<SessionEntry[]>(command)) this.sessions.apply(entry);
        break;
      case Command.Move:
        this.reset();
        this.isMoving = true;
        break;
      default: {
        const message = `The journal has a command of kind ${command[0]}, from a later version of Blockyard. Upgrade this node.`;
        throw new BlockyardError('ERR_STORE_FORMAT', message);
      }
    }
  }

  /** An id that is written meanwhile may be missed or met twice. Its command is replayed afterwards, and settles it. */
  async *snapshot(): AsyncGenerator<Buffer> {
    const { table, state } = this;
    const sessions = [...this.sessions.snapshot()];
    yield state === undefined ? jsonCommand(Command.Move, null) : jsonCommand(Command.State, state);
    for (const entry of sessions) yield jsonCommand(Command.Session, entry);
    for (let row = NO_ROW + 1, end = table.endRow; row < end; row++) {
      // A copy, since a commit may reuse the bytes before the journal has taken them.
      if (table.isEntry(row)) yield Buffer.from(entryCommand(table, row));
      if (row % SNAPSHOT_STEP === 0) await yieldIfBusy();
    }
  }

  close(): void {
    this.table.close();
  }
}
