// Which history a catalog belongs to, and whether a node has seen more of it than the catalog has.
//
// A master's folder can go back in time: it is restored from a backup, rolled back to a snapshot, loses its last writes
// in a power cut, or is emptied. Nothing in the folder says so. Only the nodes can tell, from what they have seen.
//
// A count of changes does not show it, since a restored master that commits again overtakes any count. So history is a
// list of *runs*, one for each start of the master, each with a random id. A restored folder begins a run of its own,
// which cuts the run before it short for good:
//
//     the lost folder      A ──── B ──────────── C ────
//     its backup           A ──── B ───┤ D ────────────
//
// A *position* is a run, and two counts: the catalog's changes, and the *sessions* (a node's stays) that it has begun.
// Each node keeps the latest position that it has heard of. If that is in run C, or in B past the cut, this catalog does
// not contain it, and never will. The master then *halts*: its answers would be stale, so it gives none and has nothing
// deleted, until `blockyard recover` has brought it up to date from the nodes.
//
// A position can prove that a catalog is behind, but not that it is whole: a node may have crashed before it heard of
// the last commits. So a position never allows a deletion. That takes the proof in `node-accounts.ts`.

import { BlockyardError } from '../../core/errors.ts';
import type { Clock } from '../../platform/clock.ts';
import type { Platform } from '../../platform/platform.ts';
import type { CatalogPosition } from '../../protocol/cluster.ts';

/** A node that has been away for more runs than this is refused, since nothing is known of its own. */
const REMEMBERED_RUNS = 256;

/** One start of a master that had, or could have had, members. Release 0.1 saved only the first two fields. */
interface Run {
  readonly id: string;
  readonly startSequence: number;
  readonly startSession?: number;
  readonly startWriteId?: number;
  readonly startedAt?: number;
  /** Of the term, if the master led a journal. */
  readonly epoch?: number;
}

/** Plain JSON, which the owner keeps on disk. */
export interface LineageState {
  clusterId: string;
  runs: Run[];
  /** How many sessions have begun. */
  sessions?: number;
  /** When the catalog was last rebuilt, in milliseconds since 1970. */
  recoveredAt?: number;
  /** Why the master has halted. It is saved, or a supervisor's restart would make the master look healthy again. */
  haltReason?: string;
}

/**
 * How a node's position stands to this catalog.
 * - `contained`: the catalog has come that far.
 * - `ahead`: the node has seen changes that the catalog has lost.
 * - `bypassed`: the same, but the catalog has since been rebuilt without the node, or no longer remembers its run.
 * - `foreign`: it is of another cluster.
 */
export type Standing = 'contained' | 'ahead' | 'bypassed' | 'foreign';

export class Lineage {
  readonly #state: LineageState;
  readonly #sequence: () => number;
  readonly #clock: Clock;
  readonly #runId: string;
  /** A node that heard of a session which was then never saved would find the next run behind. */
  #savedSessions: number | undefined;

  /** `sequence` counts the catalog's changes. */
  constructor({ clock, random }: Platform, state: LineageState, sequence: () => number) {
    this.#clock = clock;
    this.#runId = random.uuid();
    this.#state = state;
    this.#sequence = sequence;
    this.#savedSessions = state.sessions;
  }

  get position(): CatalogPosition {
    const { clusterId, recoveredAt } = this.#state;
    return { clusterId, runId: this.#runId, sequence: this.#sequence(), session: this.#savedSessions, recoveredAt };
  }

  /** What every call fails with, once the master has halted. */
  get haltError(): BlockyardError | undefined {
    const { haltReason } = this.#state;
    if (haltReason === undefined) return undefined;
    const message =
      `The master has halted: ${haltReason}. Nothing was deleted. Stop the master and any standbys, and run ` +
      '`blockyard recover` on its folder or journal to rebuild the catalog from the nodes. To go on without them instead, add `--nodes 0`.';
    return new BlockyardError('ERR_CLUSTER_MISMATCH', message);
  }

  get wasRecovered(): boolean {
    return this.#state.recoveredAt !== undefined;
  }

  /** The state must be saved before any node is given a position. */
  beginRun(startWriteId: number, epoch?: number): void {
    const { runs, sessions: startSession = 0 } = this.#state;
    const run = {
      id: this.#runId,
      startSequence: this.#sequence(),
      startSession,
      startWriteId,
      startedAt: this.#clock.now(),
      epoch,
    };
    this.#state.runs = [...runs.slice(1 - REMEMBERED_RUNS), run];
  }

  /** Gives the session's number. */
  beginSession(): number {
    this.#state.sessions = (this.#state.sessions ?? 0) + 1;
    return this.#state.sessions;
  }

  /** The state has been saved with this session, which positions count from now on. */
  noteSaved(session: number): void {
    this.#savedSessions = Math.max(this.#savedSessions ?? 0, session);
  }

  standingOf({ clusterId, runId, sequence, session = 0, recoveredAt = 0 }: CatalogPosition): Standing {
    const state = this.#state;
    if (clusterId !== state.clusterId) return 'foreign';
    const index = state.runs.findIndex(({ id }) => id === runId);
    if (index !== -1) {
      const next: Run | undefined = state.runs[index + 1];
      const lastSequence = next?.startSequence ?? this.#sequence();
      const lastSession = (next === undefined ? state.sessions : next.startSession) ?? 0;
      if (sequence <= lastSequence && session <= lastSession) return 'contained';
    }
    const isForgotten = state.runs.length === REMEMBERED_RUNS && session <= (state.runs[0].startSession ?? 0);
    return isForgotten || recoveredAt < (state.recoveredAt ?? 0) ? 'bypassed' : 'ahead';
  }

  /** A time before this catalog gave out the write id: the start of its run, or 0 if that is not known. */
  earliestTimeOf(writeId: number): number {
    return this.#state.runs.findLast(({ startWriteId = Infinity }) => startWriteId <= writeId)?.startedAt ?? 0;
  }

  halt(reason: string): void {
    this.#state.haltReason = reason;
  }

  checkNotHalted(): void {
    if (this.#state.haltReason !== undefined) throw this.haltError;
  }

  /** Ends a halt. Nodes that the rebuilding has left out are `bypassed` from now on, whatever the clocks say. */
  noteRecovery(seen: readonly CatalogPosition[]): void {
    const earlier = [this.#state, ...seen].map(({ recoveredAt = 0 }) => recoveredAt + 1);
    this.#state.recoveredAt = Math.max(this.#clock.now(), ...earlier);
    this.#state.haltReason = undefined;
  }
}
