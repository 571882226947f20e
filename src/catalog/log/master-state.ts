// What a master remembers besides its entries, whether in a folder or in a journal.
import type { BlockManagerId } from '../../core/block-status.ts';
import type { Random } from '../../platform/random.ts';
import type { BucketState } from '../bucket/bucket-state.ts';
import type { LineageState } from '../lineage/lineage.ts';
import type { Account } from '../lineage/node-accounts.ts';

export interface SavedMember {
  readonly number: number;
  readonly node: BlockManagerId;
  readonly isDurable: boolean;
  /** Whether it follows the journal, and so may lead. */
  readonly isCandidate?: boolean;
}

export interface MasterState extends LineageState {
  /** No write id at or above this has been used. */
  writeIdMark: number;
  /** Write ids from here on were given out after the catalog was last rebuilt. */
  recoveredAtWriteId?: number;
  nextMemberNumber: number;
  members: SavedMember[];
  accounts: Account[];
  bucket?: BucketState;
  /** The names of the latest backups that were taken of this catalog. */
  backups?: string[];
}

/** Where the master's state lasts. */
export interface StateKeeper {
  /** Plain JSON, which is changed in place. */
  readonly state: MasterState;
  /** Resolves once `state`, as it is now, would outlast a power cut. */
  save(): Promise<void>;
}

export function newMasterState(random: Random): MasterState {
  return { clusterId: random.uuid(), writeIdMark: 0, nextMemberNumber: 1, members: [], runs: [], accounts: [] };
}
