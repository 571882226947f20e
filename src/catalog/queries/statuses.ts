// What the master says of its nodes and their copies.
import type { BlockManagerId } from '../../core/block-status.ts';
import type { StoreStats } from '../../core/stats.ts';
import type { BucketStatus } from '../bucket/bucket-keeper.ts';
import type { Tenure } from '../master.ts';
import type { NodeState } from '../members/block-manager-info.ts';
import type { ClientStatus } from '../members/client-reports.ts';
import type { Departure } from '../members/departures.ts';

/** One node's copy of a block. */
export interface CopyStatus {
  /** The node that holds it. */
  readonly node: BlockManagerId;
  /** The write that it is a copy of. */
  readonly writeId: number;
  /** Its size if it is in memory, else 0. */
  readonly memoryBytes: number;
  /** Its size if it is on disk, else 0. */
  readonly diskBytes: number;
}

/** A node's memory budget, and what the blocks cached there leave of it. */
export interface MemoryStatus {
  /** Which node. */
  readonly node: BlockManagerId;
  /** Both pools together. */
  readonly maxBytes: number;
  /** `maxBytes` less the cached blocks. */
  readonly remainingBytes: number;
}

/** What the master knows of one node. */
export interface NodeStatus {
  /** Which node. */
  readonly node: BlockManagerId;
  /** `live`; `silent` if its heartbeats have stopped; `awaited` after the master's restart; or `gone`. */
  readonly state: NodeState;
  /** Whether the master runs on it. */
  readonly isMaster: boolean;
  /** Whether it has a `dir`. */
  readonly isDurable: boolean;
  /** Whether it is being drained, or has been. */
  readonly isDraining: boolean;
  /** False if it was opened with `holdsBlocks: false`. */
  readonly holdsBlocks: boolean;
  /** Its own `stats()`, as of its last heartbeat unless the nodes were asked and it answered within a second. */
  readonly stats?: StoreStats;
}

/** A node's status, with what it holds. */
export interface StorageStatus extends NodeStatus {
  /** How many copies it holds. */
  readonly blocks: number;
  /** The size of its copies in memory. */
  readonly memoryBytes: number;
  /** The size of its copies on disk. */
  readonly diskBytes: number;
  /** How many more it keeps because the master cannot tell whether their writes took effect. */
  readonly copiesInDoubt: number;
}

/** Who leads a cluster that has a journal. */
export interface LeaderStatus extends Tenure {
  /** The id of the node that runs the master. */
  readonly leader: string;
  /** The ids of the live nodes that could take over. */
  readonly standbys: readonly string[];
}

/** Everyone who takes part in the cluster, or lately did. */
export interface ClusterStatus {
  /** `silentMs` is the time since the node's last heartbeat. */
  readonly nodes: readonly (NodeStatus & { readonly silentMs: number; readonly copiesInDoubt: number })[];
  readonly departures: readonly Departure[];
  readonly clients: readonly ClientStatus[];
  /** What all clients have spilled since the master started. */
  readonly clientSpilledBytes: number;
  readonly bucket?: BucketStatus;
  readonly leadership?: LeaderStatus;
}
