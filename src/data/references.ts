// A reference names a broadcast or a shuffle, and says nothing else that is believed. What is true of the thing is in
// its description: the note of an empty block that owns its group, which the master keeps whichever nodes are lost.
import { BlockId, type BlockKey, keyOf } from '../core/block-id.ts';
import type { Directory, GroupMember, Note, WritePolicy } from '../core/blocks.ts';
import { BlockyardError, show } from '../core/errors.ts';
import { DAY_MS, MIB } from '../core/units.ts';
import { estimateSize } from '../memory/size-estimator.ts';
import type { DataContext } from './context.ts';
import { putOwner } from './staged-write.ts';

/** How many indexes a store remembers. */
const MAX_CACHED_INDEXES = 32;
/** An index grows with maps times partitions, and a reader is not told when its shuffle is removed. */
const MAX_CACHED_BYTES = 64 * MIB;

/** Names a broadcast or a shuffle from any thread or process of its cluster. It is small, and survives JSON. */
export interface Reference<Kind extends 'broadcast' | 'shuffle' = 'broadcast' | 'shuffle'> {
  /** What it names. */
  readonly kind: Kind;
  /** The cluster that made it. */
  readonly clusterId: string;
  /** The number in the names of its blocks, which is never used again. */
  readonly id: number;
}

export interface Description {
  readonly kind: Reference['kind'];
}

/** A description, and the members that could be read in one epoch. */
export interface Index<D extends Description> {
  readonly epoch: number;
  readonly description: D;
  readonly members: ReadonlyMap<BlockKey, GroupMember>;
  readonly isMasterAway: boolean;
  /** The heap that it takes, by estimate. */
  readonly sizeBytes: number;
}

/** Each store's indexes, the least recently used first. */
const cachedIndexes = new WeakMap<Directory, Map<number, Index<Description>>>();

export const ownerKey = ({ kind, id }: Reference): BlockKey => keyOf(BlockId[kind](id));

/** Gives a copy, which the caller cannot change under a call that is using it. */
export function checkReference<Kind extends Reference['kind']>(
  { clusterId }: DataContext,
  kind: Kind,
  value: unknown,
): Reference<Kind> {
  const { kind: givenKind, clusterId: givenClusterId, id = 0 }: Partial<Reference> = Object(value);
  if (givenKind !== kind || typeof givenClusterId !== 'string' || !Number.isSafeInteger(id) || id <= 0) {
    const maker = kind === 'shuffle' ? 'createShuffle' : 'broadcast';
    const message = `${show(value)} is not a reference to a ${kind}. Pass on what ${maker}() gave, unchanged.`;
    throw new BlockyardError('ERR_INVALID_REFERENCE', message);
  }
  if (givenClusterId !== clusterId) {
    const message =
      `This ${kind} belongs to cluster ${show(givenClusterId)}, and the store to ${show(clusterId)}. ` +
      'Use a store that is attached, joined or connected to the one that made it.';
    throw new BlockyardError('ERR_INVALID_REFERENCE', message);
  }
  return { kind, clusterId, id };
}

export function gone({ kind, id }: Reference): BlockyardError {
  const message = `There is no ${kind} ${id}: it was removed, or has expired. Make it again, with a longer "ttl" if need be.`;
  return new BlockyardError('ERR_BLOCK_NOT_FOUND', message);
}

/** Makes the group outlive its builder's hold: for its `ttl`, or else until a day after its last use. */
export async function publish(
  context: DataContext,
  reference: Reference,
  description: Description,
  policy: WritePolicy,
) {
  const idleMs = policy.ttlMs === undefined ? DAY_MS : undefined;
  await putOwner(context, ownerKey(reference), description, { ...policy, idleMs, ownsGroup: reference.id });
}

export async function describe<D extends Description>(
  context: DataContext,
  reference: Reference,
  signal?: AbortSignal,
) {
  return checkDescription<D>(reference, await context.blocks.directory.ownerNote(reference.id, signal));
}

/** Asks the master every time, but is sent the index only in a new epoch. While the master is away, the last one serves. */
export async function indexOf<D extends Description>(
  { blocks: { directory } }: DataContext,
  reference: Reference,
  signal?: AbortSignal,
): Promise<Index<D>> {
  const cache = cachedIndexes.get(directory) ?? new Map<number, Index<Description>>();
  cachedIndexes.set(directory, cache);
  const known = cache.get(reference.id);
  const answer = await directory.groupIndex(reference.id, known?.epoch, signal);
  cache.delete(reference.id);
  if (answer === undefined) throw gone(reference);
  const isKnown = answer.epoch === known?.epoch;
  const index = {
    epoch: answer.epoch,
    description: checkDescription<D>(reference, isKnown ? known.description : answer.ownerNote),
    members: isKnown ? known.members : new Map(answer.members?.map((member) => [member.key, member])),
    isMasterAway: answer.isMasterAway === true,
    sizeBytes: isKnown ? known.sizeBytes : estimateSize(answer),
  };
  cache.set(reference.id, index);
  trim(cache);
  return index;
}

/** The newest stays even if it is too large alone, or each partition's read would fetch it again. */
function trim(cache: Map<number, Index<Description>>): void {
  let totalBytes = 0;
  for (const { sizeBytes } of cache.values()) totalBytes += sizeBytes;
  for (const [id, { sizeBytes }] of cache) {
    if (cache.size === 1 || (cache.size <= MAX_CACHED_INDEXES && totalBytes <= MAX_CACHED_BYTES)) return;
    cache.delete(id);
    totalBytes -= sizeBytes;
  }
}

/** Says whether there was one. The id of another kind of group removes nothing. */
export async function removeReferenced(context: DataContext, reference: Reference, signal?: AbortSignal) {
  const { directory } = context.blocks;
  cachedIndexes.get(directory)?.delete(reference.id);
  return directory.remove(ownerKey(reference), signal);
}

function checkDescription<D extends Description>(reference: Reference, note: Note | undefined): D {
  if (note === undefined) throw gone(reference);
  const description = note as D;
  if (description.kind === reference.kind) return description;
  const message = `${reference.id} is the id of a ${description.kind}, not a ${reference.kind}. Pass references on unchanged.`;
  throw new BlockyardError('ERR_INVALID_REFERENCE', message);
}
