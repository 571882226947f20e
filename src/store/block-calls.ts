// The calls on blocks: each checks its arguments, and takes its turn.

import type { Readable } from 'node:stream';
import { closedIfAbandoned } from '../core/async/abandoned.ts';
import { andThen } from '../core/async/async.ts';
import { signalOf, type WaitOptions } from '../core/async/wait-options.ts';
import { BLOCK_KINDS, BlockId, type BlockKey, type BlockKind, keyOf, userKey } from '../core/block-id.ts';
import type { BlockStatus } from '../core/block-status.ts';
import type { ReadMode } from '../core/blocks.ts';
import { checkChoice, checkOptions } from '../core/checks.ts';
import { BlockyardError, invalidOption } from '../core/errors.ts';
import { checkTag } from '../core/labels.ts';
import { ownRecords, Records, type Source } from '../core/records/records.ts';
import { holdSource } from '../core/records/sources.ts';
import { BlockStream, rangeOf, type StreamOptions } from '../data/block-stream.ts';
import { pinBroadcast } from '../data/broadcast/broadcasts.ts';
import type { BroadcastRef } from '../data/broadcast/pieces.ts';
import { persist as putDataset } from '../data/dataset.ts';
import { OpenBlock } from '../data/open-block.ts';
import { pinBlock } from '../data/pin.ts';
import { putRecords, readRecords } from '../data/record-blocks.ts';
import { checkReference } from '../data/references.ts';
import { type ByteSource, byteSourceOf, putChunks } from '../data/streams.ts';
import { getValues } from '../data/values.ts';
import type { CallContext } from './call-context.ts';
import { type PersistOptions, type PutOptions, type PutStreamOptions, policyOf } from './put-options.ts';

/** The options of `list`. */
export interface ListOptions extends WaitOptions {
  /** Only ids that start with this. */
  readonly prefix?: string;
  /** Only blocks that have this tag. */
  readonly tag?: string;
  /** The default is `'block'`: those with an id that you chose. */
  readonly kind?: BlockKind;
}

/** The options of `removeAll`: a prefix of ids, or a tag. */
export type RemoveAllOptions = WaitOptions &
  (
    | {
        /** Takes the blocks whose ids start with this. `''` takes all, but no dataset. */
        readonly prefix: string;
        readonly tag?: undefined;
      }
    | {
        /** Takes the blocks that have this tag. */
        readonly tag: string;
        readonly prefix?: undefined;
      }
  );

const WITH_STATUS: ReadMode = { withStatus: true };

export function getMany(context: CallContext, ids: readonly (string | BlockId)[], options: WaitOptions) {
  if (!Array.isArray(ids)) throw invalidOption('ids', 'an array', ids);
  const keys = [...ids].map((id) => keyOf(id));
  return getValues(context, keys, signalOf('getMany', options));
}

export function pin(context: CallContext, id: string | BlockId | BroadcastRef, signal: AbortSignal | undefined) {
  if (typeof id !== 'object' || id === null || id instanceof BlockId) return pinBlock(context, keyOf(id), signal);
  return pinBroadcast(context, checkReference('broadcast', id), signal);
}

export function putStream(context: CallContext, id: string, source: ByteSource, options: PutStreamOptions) {
  const given = byteSourceOf('source', source);
  const key = userKey(id);
  const policy = policyOf('putStream', options);
  const chunks = Symbol.asyncIterator in given ? holdSource(given) : given;
  return context.gate.run(policy.signal, () => putChunks(context, key, chunks, policy)) as Promise<BlockStatus>;
}

export function stream(context: CallContext, id: string | BlockId, options: StreamOptions): Readable {
  const range = rangeOf(options);
  return new BlockStream(context, keyOf(id), range, options.signal);
}

export function putValues(context: CallContext, id: string, source: Source<unknown>, options: PutOptions) {
  const key = userKey(id);
  const policy = policyOf('putValues', options);
  const records = Records.from(source);
  return context.gate.run(policy.signal, () => putRecords(context, key, records, policy)) as Promise<BlockStatus>;
}

export function persist<T>(context: CallContext, name: string, source: Source<T>, options: PersistOptions) {
  const policy = policyOf('persist', options);
  const records = Records.from(source);
  return context.gate.run(policy.signal, () => putDataset(context, name, records, policy));
}

export function values(context: CallContext, id: string | BlockId, options: WaitOptions): Records<unknown> {
  return ownRecords(closedIfAbandoned(readRecords(context, keyOf(id), signalOf('values', options))));
}

export function has(context: CallContext, id: string | BlockId, options: WaitOptions) {
  const key = keyOf(id);
  const signal = signalOf('has', options);
  if (context.scheduler.mayStart(key, 'read') && context.blocks.directory.isResident?.(key)) return true;
  return andThen(statusOf(context, key, signal), (found) => found !== undefined);
}

export function status(context: CallContext, id: string | BlockId, options: WaitOptions) {
  return statusOf(context, keyOf(id), signalOf('status', options));
}

export function remove({ scheduler, blocks }: CallContext, id: string, options: WaitOptions) {
  const key = userKey(id);
  const signal = signalOf('remove', options);
  return scheduler.run(key, 'write', signal, () => blocks.directory.remove(key, signal));
}

export function list({ blocks, closed, scheduler }: CallContext, options: ListOptions): Records<BlockStatus> {
  checkOptions('list', options, ['prefix', 'tag', 'kind', 'signal']);
  const { prefix = '', tag, kind = 'block', signal } = options;
  if (tag !== undefined) checkTag('tag', tag);
  const query = { prefix: checkPrefix(prefix), tag, kind: checkChoice('kind', kind, BLOCK_KINDS) };
  async function* pages() {
    closed.throwIfAborted();
    await scheduler.afterMatching(query, 'read', signal);
    for await (const page of blocks.directory.list(query, signal)) {
      yield page;
      closed.throwIfAborted();
    }
  }
  return ownRecords(closedIfAbandoned(pages()));
}

export function removeAll({ scheduler, blocks }: CallContext, options: RemoveAllOptions) {
  checkOptions('removeAll', options, ['prefix', 'tag', 'signal']);
  const { prefix, tag, signal } = options;
  if (prefix !== undefined && tag !== undefined) {
    throw new BlockyardError('ERR_INVALID_OPTION', 'removeAll takes a "prefix" or a "tag", but not both.');
  }
  if (tag === undefined) {
    const query = { prefix: checkPrefix(prefix), kind: 'block' } as const;
    return scheduler.sweep(query, signal, () => blocks.directory.removeAll(query, signal));
  }
  const query = { prefix: '', kind: 'block', tag: checkTag('tag', tag) } as const;
  return scheduler.sweepTag(tag, signal, () => blocks.directory.removeAll(query, signal));
}

export function open(context: CallContext, id: string | BlockId, options: WaitOptions) {
  const key = keyOf(id);
  const opened = context.blocks.open(key, signalOf('open', options), WITH_STATUS);
  return andThen(opened, (reader) => reader && new OpenBlock(context, key, reader));
}

function statusOf({ scheduler, blocks }: CallContext, key: BlockKey, signal: AbortSignal | undefined) {
  return scheduler.run(key, 'read', signal, () => blocks.directory.status(key, signal));
}

function checkPrefix(prefix: unknown): string {
  if (typeof prefix === 'string') return prefix;
  throw invalidOption('prefix', 'a string', prefix);
}
