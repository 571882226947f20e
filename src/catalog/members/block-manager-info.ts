import type { BlockManagerId } from '../../core/block-status.ts';
import type { StoreStats } from '../../core/stats.ts';
import type { CopyName, Endpoint, StorageMessages } from '../../protocol/cluster.ts';
import type { RowSet } from '../../storage/table/row-set.ts';

/**
 * - `live`: connected, and its heartbeats arrive.
 * - `silent`: connected, but its heartbeats have stopped. It gets no new copies and its blocks are repaired.
 * - `awaited`: known from the catalog, and not heard from since the master started. Nothing is concluded yet.
 * - `gone`: its connection has closed, or it never came back.
 */
export type NodeState = 'live' | 'silent' | 'awaited' | 'gone';

/** The master's account of one node, its own or another. */
export abstract class BlockManagerInfo {
  readonly number: number;
  node: BlockManagerId;
  isDurable: boolean;
  state: NodeState;
  isDraining = false;
  holdsBlocks = true;
  /** Whether it registered with an `encryptionKey`. */
  isEncrypted = false;
  incarnation = 0;
  /** The number of its latest session in this run. */
  session = 0;
  lastSeenAt = 0;
  endpoint: Endpoint<StorageMessages> | undefined;
  /** How many entries list it as a holder. */
  blockCount = 0;
  /** While it reports all its copies: the entries that list it as a holder, and that it has not named yet. */
  unconfirmed: RowSet | undefined;

  constructor(number: number, node: BlockManagerId, isDurable: boolean, state: NodeState) {
    this.number = number;
    this.node = node;
    this.isDurable = isDurable;
    this.state = state;
  }

  /** Whether its copies are taken to exist. */
  get isPresent(): boolean {
    return this.state === 'live' || this.state === 'awaited';
  }

  /** Whether it may be given copies, and those that it has count. */
  get takesCopies(): boolean {
    return this.holdsBlocks && !this.isDraining;
  }

  /** Its latest figures, if it has given any. */
  abstract get stats(): StoreStats | undefined;
  abstract noteStats(stats: StoreStats): void;

  /** The size of its copies in memory, given that of the ones which the catalog lists there. */
  abstract memoryBytesOf(listedBytes: number): number;

  /** Never rejects: a node that misses this learns of its garbage when it next registers. */
  abstract removeCopy(copy: CopyName): Promise<void> | undefined;
}
