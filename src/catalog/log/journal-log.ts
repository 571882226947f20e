import { yieldIfBusy } from '../../core/async/async.ts';
import { dismiss } from '../../core/async/background.ts';
import { CoalescedTask } from '../../core/async/coalesced-task.ts';
import type { BlockKey } from '../../core/block-id.ts';
import type { Term } from '../../journal/term.ts';
import type { Random } from '../../platform/random.ts';
import type { BlockTable } from '../../storage/table/block-table.ts';
import { NO_ROW, type Row } from '../../storage/table/layout.ts';
import type { SessionLog } from '../sessions/session-log.ts';
import type { CatalogReplica } from './catalog-replica.ts';
import { Command, entryCommand, jsonCommand, removalCommand } from './commands.ts';
import type { CatalogLog } from './log.ts';
import { type MasterState, newMasterState, type StateKeeper } from './master-state.ts';

/** How many rows are restored between chances for the event loop to run. */
const RESTORE_STEP = 1024;

/**
 * All that a leader keeps, in its journal: entries, the master's state and the sessions. They are one sequence, so what
 * outlasts a term is always a prefix of what was written. A call fails only because the term has ended.
 */
export class JournalLog implements CatalogLog, StateKeeper {
  /** The position of the last command. Renewals of the lease do not move it, so idle nodes need not keep saving it. */
  position: number;
  /** Nobody is elected on a damaged journal. */
  readonly isDamaged = false;
  readonly hasLostSyncedCommands = false;
  readonly identity = undefined;
  readonly isLastRunWhole: boolean;
  readonly table: BlockTable;
  readonly state: MasterState;
  readonly sessionLog: SessionLog;
  readonly #term: Term;
  readonly #replica: CatalogReplica;
  readonly #saves = new CoalescedTask(() => this.#appendAndApply(jsonCommand(Command.State, this.state)));
  #lastBatch: Promise<void> | undefined;

  constructor(term: Term, replica: CatalogReplica, random: Random) {
    this.#term = term;
    this.#replica = replica;
    this.position = term.position;
    this.table = replica.table;
    this.state = structuredClone(replica.state) ?? newMasterState(random);
    // The last term's leader may have died before it saved a run, and the run is then an earlier term's.
    this.isLastRunWhole = replica.wholeEpoch !== undefined && replica.wholeEpoch === this.state.runs.at(-1)?.epoch;
    // Whoever depends on a session's entry waits for a later command, or for `flush`, and hears of a failure there.
    const keep = (command: Buffer) => void this.#appendAndApply(command).catch(dismiss);
    this.sessionLog = {
      wantsSnapshot: false,
      read: async () => [...replica.sessions.snapshot()],
      append: (entry) => keep(jsonCommand(Command.Session, entry)),
      replace: (entries) => keep(jsonCommand(Command.Sessions, entries)),
    };
  }

  /** The node filled the table while it stood by. It is serving its own copies meanwhile, and must renew its lease. */
  async loadSnapshot(restore: (row: Row) => void): Promise<void> {
    const { table } = this;
    for (let row = NO_ROW + 1; row < table.endRow; row++) {
      if (table.isEntry(row)) restore(row);
      if (row % RESTORE_STEP === 0) await yieldIfBusy();
    }
  }

  commit(row: Row): Promise<void> {
    return this.#append(entryCommand(this.table, row));
  }

  remove(_row: Row, key: BlockKey): Promise<void> {
    return this.#append(removalCommand(key));
  }

  amend(row: Row): Promise<void> {
    return this.commit(row);
  }

  flush(): Promise<void> {
    return this.#term.flush();
  }

  sync(): Promise<void> {
    return this.flush();
  }

  /** Calls made during a write share the next one. */
  readonly save = (): Promise<void> => this.#saves.run();

  /** The catalog applies its own commands to the table. Snapshots take the rest from the replica. */
  async #appendAndApply(command: Buffer): Promise<void> {
    await this.#append(command);
    this.#replica.apply(command);
  }

  #append(command: Buffer): Promise<void> {
    const batch = this.#term.append(command);
    if (batch !== this.#lastBatch) batch.then(this.#notePosition, dismiss);
    this.#lastBatch = batch;
    return batch;
  }

  readonly #notePosition = (): void => {
    this.position = this.#term.position;
  };
}
