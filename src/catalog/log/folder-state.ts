import { CoalescedTask } from '../../core/async/coalesced-task.ts';
import type { Random } from '../../platform/random.ts';
import type { CatalogPosition } from '../../protocol/cluster.ts';
import type { DiskStore } from '../../storage/tiers/disk/disk-store.ts';
import type { Account } from '../lineage/node-accounts.ts';
import { type MasterState, newMasterState, type SavedMember } from './master-state.ts';

/** As release 0.1 saved it. */
interface StateWithoutAccounts extends Omit<MasterState, 'accounts' | 'members'> {
  members: (SavedMember & { readonly isRecovered?: boolean })[];
}

/** A move of the folder's catalog to a journal. See `cluster/failover/move.ts`. */
export interface CatalogMove {
  /** Where the node will stand, as a member. */
  readonly position: CatalogPosition;
  /** Whether the journal is known to have all of the catalog. */
  isCopied: boolean;
}

interface Saved {
  nodeId: string;
  /** In the master's folder. */
  master?: MasterState | StateWithoutAccounts;
  /** In any other node's folder. */
  position?: CatalogPosition;
  /** In a master's folder, from when it may no longer serve its catalog. */
  move?: CatalogMove;
  /** Whether the node last joined with a journal. */
  usesJournal?: boolean;
}

/** What a folder remembers besides its blocks: which node it is, and of which cluster. */
export class FolderState {
  readonly saved: Saved;
  readonly #disk: DiskStore;
  readonly #random: Random;
  readonly #saves = new CoalescedTask(() => this.#disk.writeState(this.saved));

  constructor(disk: DiskStore, random: Random) {
    this.#random = random;
    this.#disk = disk;
    this.saved = (disk.readState() as Saved | undefined) ?? { nodeId: `node-${random.uuid().slice(-12)}` };
  }

  /** The master's state in this folder, which is made if there is none. */
  openMasterState(): MasterState {
    const state = this.saved.master ?? newMasterState(this.#random);
    this.saved.master = 'accounts' in state ? state : withAccounts(state);
    return this.saved.master as MasterState;
  }

  /** Resolves once `saved`, as it is now, is on disk. Calls made during a write share the next one. */
  save(): Promise<void> {
    return this.#saves.run();
  }

  settled(): Promise<void> {
    return this.#saves.settled();
  }
}

/** Nothing says how such a master ended, so the account of each of its nodes starts unproven. */
function withAccounts(state: StateWithoutAccounts): MasterState {
  const accounts = state.members
    .filter(({ isDurable, isRecovered }) => isDurable || isRecovered)
    .map(({ node, isRecovered }): Account => {
      return { nodeId: node.id, isUnproven: true, recoveredFrom: isRecovered ? 'unknown' : undefined, inDoubt: {} };
    });
  return { ...state, members: state.members.map(({ isRecovered: _, ...member }) => member), accounts };
}

/** Whether a folder with this state is a master's, or a lone store's. */
export function holdsCatalog(state: unknown): boolean {
  return (state as Saved | undefined)?.master !== undefined;
}
