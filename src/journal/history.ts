import { MIB } from '../core/units.ts';
import type { Election, SnapshotManifest } from './format.ts';

/** A leader that sleeps through more elections than this is still stopped, by the check that follows a lapsed lease. */
const MAX_FENCES = 100;
const MIN_BACKLOG_BYTES = 4 * MIB;

/** What a node knows of the entries up to the last that it has read or written. */
export class History {
  position = 0;
  /** The latest election, unless the journal is empty. */
  election: Election | undefined;
  /** The positions of the latest elections, which are never trimmed. */
  fences: readonly number[] = [];
  readonly #entryCostBytes: number;
  #snapshotBytes = 0;
  /** What it would cost to replay the entries since the last snapshot that this node read or began. */
  #backlogBytes = 0;

  constructor(entryCostBytes: number) {
    this.#entryCostBytes = entryCostBytes;
  }

  /** One is due once the entries since the last outweigh it, so snapshots at most double what is written. */
  get isSnapshotDue(): boolean {
    return this.#backlogBytes >= Math.max(MIN_BACKLOG_BYTES, this.#snapshotBytes);
  }

  addEntry(sizeBytes: number): void {
    this.position++;
    this.#backlogBytes += sizeBytes + this.#entryCostBytes;
  }

  addElection(election: Election): void {
    this.addEntry(0);
    this.election = election;
    this.fences = [...this.fences, this.position].slice(-MAX_FENCES);
  }

  startFrom(position: number, { election, fences, sizeBytes }: SnapshotManifest): void {
    this.position = position;
    this.election = election;
    this.fences = fences;
    this.#snapshotBytes = sizeBytes;
  }

  beginSnapshot(): void {
    this.#backlogBytes = 0;
  }

  endSnapshot(sizeBytes: number): void {
    this.#snapshotBytes = sizeBytes;
  }
}
