import type { Readable } from 'node:stream';
import type { MaybePromise } from '../core/async.ts';
import { checkIterable } from '../core/batches.ts';
import { BLOCK_KINDS, BlockId, type BlockKind, keyOf, userKey } from '../core/block-id.ts';
import type { BlockStatus } from '../core/block-status.ts';
import { checkChoice, checkFunction, checkInteger, checkOptions } from '../core/checks.ts';
import { invalidOption } from '../core/errors.ts';
import { Records, type Source } from '../core/records.ts';
import { NO_OPTIONS, signalOf, type WaitOptions } from '../core/wait-options.ts';
import { pinBroadcast } from '../data/broadcast/broadcasts.ts';
import type { BroadcastRef } from '../data/broadcast/pieces.ts';
import { type Dataset, findDataset, persist } from '../data/dataset.ts';
import { getOrCompute } from '../data/get-or-compute.ts';
import { type Pin, pinReader } from '../data/pin.ts';
import { putRecords, readRecords } from '../data/record-blocks.ts';
import { checkReference } from '../data/references.ts';
import { putStream, streamBlock } from '../data/streams.ts';
import { getValue, putValue } from '../data/values.ts';
import type { CallContext } from './call-context.ts';
import {
  type ComputeOptions,
  type PersistOptions,
  type PutOptions,
  type PutStreamOptions,
  policyOf,
} from './put-options.ts';

/** The options of `stream`. */
export interface StreamOptions extends WaitOptions {
  /** The first byte. The default is 0. */
  readonly start?: number;
  /** The last byte, included, as in `fs.createReadStream`. The default is the end of the block. */
  readonly end?: number;
}

/** The options of `list`. */
export interface ListOptions extends WaitOptions {
  /** Only ids that start with this. */
  readonly prefix?: string;
  /** The default is `'block'`: those with an id that you chose. */
  readonly kind?: BlockKind;
}

/** The calls on blocks and datasets, which a store and a task both have. */
export class BlockCalls {
  protected readonly context: CallContext;
  /** Mirrors `context.closed`, which is too slow to ask on every call. */
  #isClosed = false;

  constructor(context: CallContext) {
    this.context = context;
    context.closed.addEventListener('abort', () => {
      this.#isClosed = true;
    });
  }

  /** Stores a value, in place of any block with this id. Leave a buffer alone until the call has settled. */
  async put(id: string, value: unknown, options: PutOptions = NO_OPTIONS): Promise<BlockStatus> {
    const status = putValue(this.usable(), userKey(id), value, policyOf('put', options));
    return (status instanceof Promise ? await status : status) as BlockStatus;
  }

  /** The value, as the type that went in, or `undefined`. A stream gives a Buffer, and records give an array. */
  async get<T = unknown>(id: string | BlockId, options: WaitOptions = NO_OPTIONS): Promise<T | undefined> {
    return getValue(this.usable(), keyOf(id), signalOf('get', options)) as MaybePromise<T | undefined>;
  }

  /**
   * The block's value, built first if there is none. One build runs at a time across all threads and nodes. A value that
   * finds no room is still returned, and `undefined` is never stored.
   */
  async getOrCompute<T>(
    id: string,
    build: (signal: AbortSignal) => MaybePromise<T>,
    options: ComputeOptions = NO_OPTIONS,
  ): Promise<T> {
    const policy = policyOf('getOrCompute', options);
    return (await getOrCompute(this.usable(), userKey(id), checkFunction('build', build), policy)) as T;
  }

  /** The bytes of a Buffer, typed-array or stream block with no copy, or `undefined`. Release the pin when done. */
  pin(id: string | BlockId, options?: WaitOptions): Promise<Pin | undefined>;
  /** The bytes of a broadcast, which all the threads of a node share. */
  pin(ref: BroadcastRef, options?: WaitOptions): Promise<Pin>;
  async pin(id: string | BlockId | BroadcastRef, options: WaitOptions = NO_OPTIONS): Promise<Pin | undefined> {
    const signal = signalOf('pin', options);
    if (typeof id === 'object' && id !== null && !(id instanceof BlockId)) {
      return pinBroadcast(this.usable(), checkReference(this.context, 'broadcast', id), signal);
    }
    const key = keyOf(id);
    const opened = this.usable().blocks.open(key, signal);
    const reader = opened instanceof Promise ? await opened : opened;
    return reader && pinReader(key, reader, signal);
  }

  /** Stores bytes of any length, in bounded memory. The block appears once the source has ended. */
  async putStream(
    id: string,
    source: Source<Uint8Array | string>,
    options: PutStreamOptions = NO_OPTIONS,
  ): Promise<BlockStatus> {
    checkIterable('source', source);
    const chunks = source instanceof Uint8Array ? [source] : source;
    return (await putStream(this.usable(), userKey(id), chunks, policyOf('putStream', options))) as BlockStatus;
  }

  /** A block's bytes, or a range of them. If there is no such block, the stream fails with `ERR_BLOCK_NOT_FOUND`. */
  stream(id: string | BlockId, options: StreamOptions = NO_OPTIONS): Readable {
    checkOptions('stream', options, ['start', 'end', 'signal']);
    const { start = 0, end = Infinity, signal } = options;
    checkInteger('start', start, 0);
    if (end !== Infinity) checkInteger('end', end, start);
    return streamBlock(this.context, keyOf(id), { start, end }, signal);
  }

  /** Stores any number of records as one block, in bounded memory. The source is read once. */
  async putValues(id: string, records: Source<unknown>, options: PutOptions = NO_OPTIONS): Promise<BlockStatus> {
    const policy = policyOf('putValues', options);
    return (await putRecords(this.usable(), userKey(id), Records.from(records), policy)) as BlockStatus;
  }

  /** The records that `putValues` stored. If there is no such block, reading them is `ERR_BLOCK_NOT_FOUND`. */
  values<T = unknown>(id: string | BlockId, options: WaitOptions = NO_OPTIONS): Records<T> {
    return Records.fromBatches(readRecords(this.context, keyOf(id), signalOf('values', options))) as Records<T>;
  }

  /** Whether there is a block with this id. It does not count as a use. */
  async has(id: string | BlockId, options: WaitOptions = NO_OPTIONS): Promise<boolean> {
    const status = this.usable().blocks.directory.status(keyOf(id), signalOf('has', options));
    return (status instanceof Promise ? await status : status) !== undefined;
  }

  /** The block's size, level and whereabouts, or `undefined`. */
  async status(id: string | BlockId, options: WaitOptions = NO_OPTIONS): Promise<BlockStatus | undefined> {
    return this.usable().blocks.directory.status(keyOf(id), signalOf('status', options));
  }

  /** Removes a block, and says whether there was one. Readers that are in it already finish. */
  async remove(id: string, options: WaitOptions = NO_OPTIONS): Promise<boolean> {
    return this.usable().blocks.directory.remove(userKey(id), signalOf('remove', options));
  }

  /** The status of every matching block, in no set order. One that is there throughout is listed exactly once. */
  list(options: ListOptions = NO_OPTIONS): Records<BlockStatus> {
    checkOptions('list', options, ['prefix', 'kind', 'signal']);
    const { prefix = '', kind = 'block', signal } = options;
    const query = { prefix: checkPrefix(prefix), kind: checkChoice('kind', kind, BLOCK_KINDS) };
    const { blocks, closed } = this.context;
    async function* pages() {
      closed.throwIfAborted();
      for await (const page of blocks.directory.list(query, signal)) {
        yield page;
        closed.throwIfAborted();
      }
    }
    return Records.fromBatches(pages());
  }

  /** Removes every block whose id starts with `prefix`, and gives their number. `''` takes all, but no dataset. */
  async removeAll(options: WaitOptions & { readonly prefix: string }): Promise<number> {
    checkOptions('removeAll', options, ['prefix', 'signal']);
    const query = { prefix: checkPrefix(options.prefix), kind: 'block' } as const;
    return this.usable().blocks.directory.removeAll(query, options.signal);
  }

  /** Stores records as a dataset, cut into partitions. It appears, or replaces its namesake, once it is complete. */
  async persist<T>(name: string, records: Source<T>, options: PersistOptions = NO_OPTIONS): Promise<Dataset<T>> {
    return persist(this.usable(), name, Records.from(records), policyOf('persist', options));
  }

  /** The dataset of this name, wherever it was persisted, or `undefined`. */
  async dataset<T = unknown>(name: string, options: WaitOptions = NO_OPTIONS): Promise<Dataset<T> | undefined> {
    return findDataset(this.usable(), name, signalOf('dataset', options));
  }

  /** The context, unless the store has closed or the task has ended. */
  protected usable(): CallContext {
    if (this.#isClosed) throw this.context.closed.reason;
    return this.context;
  }
}

function checkPrefix(prefix: unknown): string {
  if (typeof prefix === 'string') return prefix;
  throw invalidOption('prefix', 'a string', prefix);
}
