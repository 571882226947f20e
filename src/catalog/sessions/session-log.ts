import type { BlockKey } from '../../core/block-id.ts';

/**
 * Proof that a change took effect. A removal's receipt is written before the removal, so it counts only if
 * `removedWriteId` is no longer the id's current write.
 */
export type ChangeReceipt = ['receipt', changeId: number, key?: BlockKey, removedWriteId?: number];
/**
 * A `removeAll` has removed `count` blocks, and is about to remove the `next`. Each of those counts once it is no longer
 * current. With no `next`, the call has finished.
 */
export type KeptTally = ['tally', changeId: number, count: number, next?: [key: BlockKey, writeId: number][]];
/** A build's claim. It holds only while `writeId`, the id's current write when it was granted, is still current. */
export type KeptClaim = ['claim', sessionId: string, id: number, key: BlockKey, writeId: number];
/** A tag was removed. A build that was claimed earlier is not stored if its block turns out to have the tag. */
export type RemovedTag = ['tagRemoved', tag: string];

export type SessionEntry =
  | ['opened', sessionId: string, awaitedSince?: number]
  | ['closed', sessionId: string]
  | ['lease', sessionId: string, firstId: number]
  | ['leaseEnded', firstId: number]
  | KeptClaim
  | ['claimEnded', id: number]
  | RemovedTag
  | ChangeReceipt
  | KeptTally;

/** Where sessions outlast a run of the catalog. What a call has written is there for the next run once it returns. */
export interface SessionLog {
  /** Whether the next write has to be `replace`. */
  readonly wantsSnapshot: boolean;
  read(): Promise<SessionEntry[]>;
  append(entry: SessionEntry): void;
  /** Replaces all entries atomically. With an empty list it works on a full disk too. */
  replace(entries: SessionEntry[]): void;
}

/** For a catalog that has no next run. Its sessions still outlast a broken connection. */
export const NO_SESSION_LOG: SessionLog = { wantsSnapshot: false, read: async () => [], append() {}, replace() {} };
