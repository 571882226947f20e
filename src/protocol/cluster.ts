// What the processes of a cluster say to each other. Everything here is plain JSON.

import type { BlockKey } from '../core/block-id.ts';
import type { BlockManagerId, BlockStatus } from '../core/block-status.ts';
import type { Encoding } from '../core/encoding.ts';
import type { StoreStats } from '../core/stats.ts';
import type { ObjectsInUse } from '../storage/tiers/bucket/leases.ts';
import type { CopyCondition, DiskVerdict } from '../storage/verify.ts';
import type { BlockExtras, BucketPlace } from '../storage/version.ts';
import type { PackedAnswer, PackedCommit, PackedReceipt, PackedSpec } from './commit.ts';
import type { BlockOffer, Handle, ReadRequest } from './transfer.ts';

/** Names one copy of a block, on whichever node. */
export type CopyName = readonly [key: BlockKey, writeId: number];

/** All that a node needs to know to hold a copy. */
export interface CopySpec {
  readonly key: BlockKey;
  readonly writeId: number;
  readonly traits: number;
  readonly sizeHintBytes?: number;
  readonly extras?: BlockExtras;
  /** True if this node must put the content in the bucket, and false if it must not. Otherwise it does for lack of room. */
  readonly inBucket?: boolean;
}

/** A node's word that it has staged a copy. It is void once that node's process has restarted. */
export interface Receipt {
  readonly nodeId: string;
  readonly incarnation: number;
  /** Zero if the content went only to the bucket. */
  readonly tiers: number;
  readonly sizeBytes: number;
  readonly place?: BucketPlace;
}

/** What became of the write that a staged copy belongs to. With `'unknown'` the node asks the master. */
export type Outcome = 'committed' | 'failed' | 'unknown';

export interface CommitRequest extends CopySpec {
  readonly receipts: readonly Receipt[];
  /** How long the block lives. The master counts it on its own clock, in place of the writer's `extras.expiresAt`. */
  readonly lifeMs?: number;
  readonly ifAbsent?: boolean;
  readonly claimId?: number;
}

export interface CommitAnswer {
  /** The id's status now, which is of another write if this one was refused. */
  readonly status: BlockStatus | undefined;
  /** The catalog's sequence number, which the writer passes on to the holders. */
  readonly sequence: number;
}

/** A copy as its node has it now. */
export interface CopyReport extends CopySpec {
  /** Zero if the copy has gone. */
  readonly tiers: number;
  readonly sizeBytes: number;
  /** `'staged'`: its writer is still at work. `'abandoned'`: its writer left without saying how the commit went. */
  readonly state?: 'staged' | 'abandoned';
}

/** Where a block is in the bucket. */
export interface BucketLocation {
  readonly place: BucketPlace;
  /** Nodes that read it for a process which has no bucket itself. */
  readonly via: readonly BlockManagerId[];
  /** It is wanted for a replica or a backup, which counts as no read. */
  readonly isForCopy?: boolean;
}

export interface Location extends CopySpec {
  readonly sizeBytes: number;
  readonly holders: readonly BlockManagerId[];
  readonly bucket?: BucketLocation;
  /** The master has just restarted, and a holder has not reported yet. */
  readonly isAwaited?: boolean;
  /** As the read's mode asked. */
  readonly status?: BlockStatus;
}

/** A location in short, if it names the node that asks and says nothing else. */
export interface OwnLocation {
  readonly own: [writeId: number, traits: number, sizeBytes: number];
}

/** A location, a miss, an encoded error, or the place in the reply's payload of a small block that the master holds. */
export type LookupAnswer =
  Location | OwnLocation | null | string | [start: number, sizeBytes: number, writeId: number, Encoding, BlockStatus?];

/** A node that can take new copies. */
export interface Target {
  readonly node: BlockManagerId;
  /** False if a copy there would not count for a level with disk. */
  readonly keepsDisk: boolean;
  readonly freeBytes: number;
}

export interface Targets {
  readonly targets: readonly Target[];
  /** The master has just restarted, so more are likely to come. */
  readonly isAwaitingNodes: boolean;
  /** The node that the master runs on, which takes the content of a `put`. */
  readonly masterId: string;
}

/** A point in the life of a catalog. See `catalog/lineage/lineage.ts`. */
export interface CatalogPosition {
  readonly clusterId: string;
  readonly runId: string;
  /** How many changes the catalog had had. */
  readonly sequence: number;
  /** How many sessions had begun. Release 0.1 did not save this. */
  readonly session?: number;
  /** When the catalog had last been rebuilt, if ever. */
  readonly recoveredAt?: number;
}

export interface Introduction {
  readonly node: BlockManagerId;
  readonly incarnation: number;
  readonly isDurable: boolean;
  /** Whether it follows the journal, and so may lead. */
  readonly isCandidate?: boolean;
  /** The latest position that the node has seen. */
  readonly position: CatalogPosition | undefined;
}

export interface Registration {
  readonly isDraining: boolean;
  readonly holdsBlocks: boolean;
  readonly isEncrypted: boolean;
  readonly stats: StoreStats;
}

export interface Welcome {
  readonly node: BlockManagerId;
  readonly heartbeatIntervalMs: number;
  /** False if copies on this node do not count for a level with disk. */
  readonly keepsDisk: boolean;
  readonly defaultReplicas: number;
}

export interface Greeting {
  readonly clusterId: string;
  /** The replica count of a write that names none. */
  readonly defaultReplicas: number;
}

/** Who leads, as far as one node knows. */
export interface Leadership {
  /** Whether this node does. */
  readonly isLeader: boolean;
  /** Grows with each election. It is 0 in a cluster that has no journal, and so none. */
  readonly term: number;
  /** The leader's address. */
  readonly leader?: string;
  /** The addresses of the nodes that may be elected. */
  readonly masters: readonly string[];
}

/** The answer of a master that has no journal. */
export const SOLE_MASTER: Leadership = { isLeader: true, term: 0, masters: [] };

/** From anybody to any node, which answers at once. */
export type LeaderMessages = {
  findLeader(args: undefined): Leadership;
};

/** From any writer or reader to the master. */
export type BlockMessages = {
  hello(args: undefined): Greeting;
  getTargets(args: undefined): Targets;
  /** Its write id must have been leased over this connection. */
  commit(request: PackedCommit): PackedAnswer;
  /** `commit` with the content as its payload, in place of receipts. The master's own node takes the one copy. */
  put(request: PackedCommit): PackedAnswer;
  locate(requests: readonly ReadRequest[]): LookupAnswer[];
  /** A reader found the copy damaged or gone. */
  withdrawCopy(args: { copy: CopyName; nodeId: string; isMissing: boolean }): void;
};

/** From a node to the master. */
export type NodeMessages = {
  /**
   * Begins a session, and gives the position that the node must save before it registers. There is none while the catalog
   * is being rebuilt, and the node then reports each copy with its extras.
   */
  introduce(introduction: Introduction): CatalogPosition | undefined;
  /** From now on the node's copies count. */
  registerBlockManager(registration: Registration): Welcome;
  /** Answers with the copies that are garbage. */
  updateBlockInfo(reports: readonly CopyReport[]): CopyName[];
  /** The node has reported every copy that it has. */
  endFullReport(args: undefined): void;
  heartbeat(stats: StoreStats): CatalogPosition;
};

/** From the master to a node's storage endpoint. */
export type StorageMessages = {
  removeCopies(copies: readonly CopyName[]): void;
  /** Fetches a copy from one of its holders, keeps it, and reports it. */
  replicate(location: Location): void;
  findCopies(args: { keys?: readonly BlockKey[]; prefix?: string }): CopyReport[];
  setDraining(isDraining: boolean): void;
  getStats(args: undefined): StoreStats;
  /** Reads all of one copy. */
  checkCopy(copy: CopyName): CopyCondition;
  verify(args: undefined): DiskVerdict;
  /** Gives these copies up to the bucket. Whether it did shows in the catalog afterwards. */
  moveToBucket(copies: readonly CopyName[]): void;
  getObjectsInUse(args: undefined): ObjectsInUse | undefined;
};

/** From any writer or reader to a node. Content moves as transfer.ts describes. */
export type CopyMessages = {
  /** The content is the payload. `nodeId` guards against another node having taken over the address. */
  'copy.put'(args: [nodeId: string, spec: PackedSpec]): PackedReceipt;
  'copy.stage'(args: [nodeId: string, spec: CopySpec]): Handle;
  'copy.settle'(args: [writeId: number, outcome: Outcome, sequence: number]): void;
  'copy.open'(args: [nodeId: string, copy: CopyName]): BlockOffer | undefined;
  'bucket.open'(args: [nodeId: string, copy: CopyName, traits: number, BucketLocation]): BlockOffer;
};

/** The calls of a message type as functions, whether they are answered here or over a connection. */
export type Endpoint<Messages> = {
  [Name in keyof Messages]: Messages[Name] extends (args: infer Args) => infer Result
    ? (args: Args) => Result | Promise<Result>
    : never;
};
