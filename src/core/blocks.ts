// The first of the three interfaces that a Store stands on. See also pages.ts and spill.ts.

import type { MaybePromise } from './async/async.ts';
import type { BlockKey, BlockKind } from './block-id.ts';
import type { BlockStatus } from './block-status.ts';
import type { Encoding } from './encoding.ts';
import type { Metadata } from './labels.ts';
import type { ManagedBuffer } from './managed-buffer.ts';
import type { StorageLevel } from './storage-level.ts';

/** A value, or a batch of records, that may be kept as it is. Whoever cannot keep it stores its bytes instead. */
export interface LiveObject {
  readonly value: unknown;
  readonly estimatedBytes: number;
  encode(): Uint8Array;
}

/** Bytes stay the caller's: it leaves them alone until the call that took them has settled. */
export type Content = Uint8Array | LiveObject;

export function bytesOf(content: Content): Uint8Array {
  return content instanceof Uint8Array ? content : content.encode();
}

export interface WritePolicy {
  readonly level: StorageLevel;
  /** Without one, the cluster's default. */
  readonly replicas: number | undefined;
  readonly evictable: boolean;
  /** Commit only once the bucket has the content. */
  readonly inBucket?: boolean;
  /** Keep the block that is there, unless it is lost. */
  readonly ifAbsent?: boolean;
  /** Commit only if nothing has touched the id since this claim was granted. */
  readonly claimId?: number;
  /** An id that the writer has leased from a `Session`. Without one the store chooses. */
  readonly writeId?: number;
  readonly ttlMs?: number;
  /** Keep the block this long after its `ttlMs`, for reads that take a stale one. */
  readonly staleMs?: number;
  readonly tags?: readonly string[];
  readonly metadata?: Metadata;
  /** Expire this long after the last use of the block or of the group that it owns. */
  readonly idleMs?: number;
  /** The group whose members live for as long as this block does. */
  readonly ownsGroup?: number;
  readonly sizeHintBytes?: number;
  readonly signal?: AbortSignal;
}

/** Plain JSON that the master keeps with a block, and so still has when the block's holders are lost. */
export type Note = object;

/** Stages content beside the block that it will replace. Calls on one writer must not overlap. */
export interface BlockWriter {
  write(content: Content): MaybePromise<void>;
  /**
   * Makes the write take effect, and gives the id's status afterwards: `undefined` if the write lost to a removal.
   * The master keeps `note` with the block, for `groupIndex`. The writer is finished whatever the outcome.
   */
  commit(note?: Note): MaybePromise<BlockStatus | undefined>;
  /** Frees what was staged. It is safe at any time, and does nothing once `commit` has been called. */
  abort(): void;
}

/** One version of a block. It stays readable until released, even if the block is replaced, removed or evicted. */
export interface BlockReader extends ManagedBuffer {
  readonly writeId: number;
  readonly encoding: Encoding;
  /** The value of each `LiveObject` written, if this thread holds them. Use these rather than the bytes. */
  readonly liveValues: readonly unknown[] | undefined;
  /** The whole content, if it came as a copy that the reader's only user may keep. It may share its memory, as a pooled Buffer does. */
  readonly ownBytes?: Buffer;
  /** This version's status, if it is stale or its `ReadMode` asked for it. */
  readonly status?: BlockStatus;
  /** The whole content in one piece of the arena, where it stays until the reader is released. */
  pin(): MaybePromise<Buffer>;
  /** `pin`, if it needs no loading. A reader that a task or thread can take back does not have this. */
  pinIfResident?(): Buffer | undefined;
}

/** What a read wants beyond the content of a fresh block. */
export interface ReadMode {
  readonly withStatus?: boolean;
  /** Take a block whose `ttl` has passed, if it is still within its `staleFor`. */
  readonly orStale?: boolean;
  /** Take only this write: even if it has expired, or has ended and is being kept for a backup. */
  readonly writeId?: number;
}

export const OR_STALE: ReadMode = { orStale: true };

/** Nothing else asks for one write by its id. */
export const isForBackup = (mode: ReadMode | undefined): boolean => mode?.writeId !== undefined;

/** The same reader, which must be new. */
export function withStatus(reader: BlockReader, status: BlockStatus | undefined): BlockReader {
  return status === undefined ? reader : Object.assign(reader, { status });
}

/** Something held at the master until it is released or its holder goes away. A second release does nothing. */
export interface Hold {
  readonly id: number;
  release(): void;
}

export interface BlockQuery {
  readonly kind: BlockKind;
  /** Matched against the id as users see it. */
  readonly prefix: string;
  readonly tag?: string;
}

export interface ClaimName {
  readonly key: BlockKey;
  readonly id: number;
}

export interface ClaimRequest {
  readonly key: BlockKey;
  /** A write that does not count as the block. */
  readonly unreadableWriteId?: number;
  /** The claim of the build that is asking, if one is. */
  readonly asker?: ClaimName;
}

export interface GroupMember {
  readonly key: BlockKey;
  readonly writeId: number;
  readonly note: Note | undefined;
}

/** The members of a group that some live node holds. */
export interface GroupIndex {
  /** Changes whenever the rest does. */
  readonly epoch: number;
  /** Left out if the asker already has this epoch. */
  readonly members?: readonly GroupMember[];
  /** The note of the block that owns the group. It comes with `members`. */
  readonly ownerNote?: Note;
  /** Set if the master could not be asked, so that the asker's own epoch has to do. */
  readonly isMasterAway?: boolean;
}

export interface ValueDecoder {
  /** The result may wrap raw `bytes`, which must be a private copy. It never refers to those of a serialized value. */
  decode(encoding: Encoding, bytes: Buffer): unknown;
}

/** The cluster's blocks, as one thread sees them. */
export interface Blocks {
  readonly directory: Directory;
  /** `stage`, `write` and `commit` in one call. */
  put(key: BlockKey, encoding: Encoding, content: Content, policy: WritePolicy): MaybePromise<BlockStatus | undefined>;
  stage(key: BlockKey, encoding: Encoding, policy: WritePolicy): MaybePromise<BlockWriter>;
  open(key: BlockKey, signal?: AbortSignal, mode?: ReadMode): MaybePromise<BlockReader | undefined>;
  /** A shortcut for `get` and `getMany`: the value, if it can be had at once. With `undefined` they use `open`. */
  getResident?(key: BlockKey, decoder: ValueDecoder): unknown;
}

/**
 * The calls that move no content, which the master answers alone.
 *
 * A *group* is the blocks of one dataset, broadcast or shuffle; its id is part of their keys. It lives while a block
 * owns it or somebody holds it, and the master then removes its members. A commit into a group that has gone is
 * `ERR_BLOCK_NOT_FOUND`.
 *
 * A `changeId` is one that the caller has leased from a `Session`, which can then tell what the removal did.
 */
export interface Directory {
  /** A shortcut for `has`: true if the block is seen to be there without asking. */
  isResident?(key: BlockKey): boolean;
  status(key: BlockKey, signal?: AbortSignal): MaybePromise<BlockStatus | undefined>;
  list(query: BlockQuery, signal?: AbortSignal): AsyncIterable<BlockStatus[]>;
  remove(key: BlockKey, signal?: AbortSignal, changeId?: number): MaybePromise<boolean>;
  /** Removes the block unless another write has taken its place. */
  removeWrite(key: BlockKey, writeId: number, signal?: AbortSignal): MaybePromise<boolean>;
  removeAll(query: BlockQuery, signal?: AbortSignal, changeId?: number): Promise<number>;
  /**
   * Waits for the sole right to build a block. Gives `undefined` instead once there is a fresh one to read. If the asker
   * would come to wait for itself, it is `ERR_INVALID_STATE`.
   */
  claim(request: ClaimRequest, signal?: AbortSignal): Promise<Hold | undefined>;
  /** Whether the claim's build could still store a block with these tags. */
  isClaimValid(claim: ClaimName, tags: readonly string[]): MaybePromise<boolean>;
  /** A new, empty group under an id that is never used again. */
  createGroup(signal?: AbortSignal): Promise<Hold>;
  /** Keeps a group's members, if it still has them, from being removed with its owner. It never waits. */
  holdGroup(groupId: number): Hold;
  /** Removes the block that owns the group, and says whether there was one. */
  removeOwner(groupId: number, signal?: AbortSignal, changeId?: number): MaybePromise<boolean>;
  /** The note of a group's owner, found by the group's id or by its own key. Asking counts as a use of the group. */
  ownerNote(group: number | BlockKey, signal?: AbortSignal): Promise<Note | undefined>;
  /** `undefined` if the group has gone. Asking counts as a use of it. */
  groupIndex(groupId: number, knownEpoch: number | undefined, signal?: AbortSignal): Promise<GroupIndex | undefined>;
}
