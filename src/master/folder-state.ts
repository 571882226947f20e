import { randomUUID } from 'node:crypto';
import type { BlockManagerId } from '../core/block-status.ts';
import { Turns } from '../core/turns.ts';
import type { CatalogPosition } from '../network/messages/cluster.ts';
import type { DiskStore } from '../storage/disk/disk-store.ts';

export interface SavedMember {
  readonly number: number;
  readonly node: BlockManagerId;
  readonly isDurable: boolean;
  /** The catalog was rebuilt with this node's copies, so it may come back though it remembers another catalog. */
  readonly isRecovered?: boolean;
}

/** One run of a master that had, or could have had, members. */
export interface MasterRun {
  readonly id: string;
  readonly startSequence: number;
}

export interface MasterState {
  clusterId: string;
  /** No write id at or above this has been used. */
  writeIdMark: number;
  /** Write ids from here on were given out after the catalog was last rebuilt. */
  recoveredAtWriteId?: number;
  nextMemberNumber: number;
  members: SavedMember[];
  runs: MasterRun[];
}

interface Saved {
  nodeId: string;
  /** In the master's folder. */
  master?: MasterState;
  /** In any other node's folder. */
  position?: CatalogPosition;
}

/** What a folder remembers besides its blocks: which node it is, and of which cluster. */
export class FolderState {
  readonly saved: Saved;
  readonly #disk: DiskStore;
  readonly #saves = new Turns();
  #nextSave: Promise<void> | undefined;

  constructor(disk: DiskStore) {
    this.#disk = disk;
    this.saved = (disk.readState() as Saved | undefined) ?? { nodeId: `node-${randomUUID().slice(-12)}` };
  }

  /** Resolves once `saved`, as it is now, is on disk. Calls made during a write share the next one. */
  save(): Promise<void> {
    this.#nextSave ??= this.#saves.take(() => {
      this.#nextSave = undefined;
      return this.#disk.writeState(this.saved);
    });
    return this.#nextSave;
  }

  settled(): Promise<void> {
    return this.#saves.settled();
  }
}

export function newMasterState(clusterId: string = randomUUID()): MasterState {
  return { clusterId, writeIdMark: 0, nextMemberNumber: 1, members: [], runs: [] };
}
