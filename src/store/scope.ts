import type { Readable } from 'node:stream';
import type { Key } from '../codec/key.ts';
import { type MaybePromise, paced, pacedFailure } from '../core/async/async.ts';
import { NO_OPTIONS, signalOf, type WaitOptions } from '../core/async/wait-options.ts';
import { type BlockId, keyOf, userKey } from '../core/block-id.ts';
import type { BlockStatus } from '../core/block-status.ts';
import { checkFunction } from '../core/checks.ts';
import { hasCode } from '../core/errors.ts';
import type { FieldName } from '../core/records/field-names.ts';
import { withSource } from '../core/records/hold-errors.ts';
import type { Records, Source } from '../core/records/records.ts';
import type { StreamOptions } from '../data/block-stream.ts';
import type { BroadcastRef } from '../data/broadcast/pieces.ts';
import type { Build } from '../data/cache/builds.ts';
import { getOrCompute } from '../data/cache/get-or-compute.ts';
import { openOrCompute } from '../data/cache/open-or-compute.ts';
import { type Dataset, findDataset } from '../data/dataset.ts';
import type { OpenBlock } from '../data/open-block.ts';
import type { Pin } from '../data/pin.ts';
import { missingIndexes } from '../data/shuffle/map-output.ts';
import type { ReadShuffleOptions, WriteShuffleOptions } from '../data/shuffle/shuffle-manager.ts';
import type { ShuffleRef } from '../data/shuffle/shuffles.ts';
import type { ByteSource } from '../data/streams.ts';
import { getValue, putValue } from '../data/values.ts';
import * as operators from '../operators/index.ts';
import * as blockCalls from './block-calls.ts';
import type { CallContext } from './call-context.ts';
import * as exchange from './exchange-calls.ts';
import {
  type ComputeOptions,
  type PersistOptions,
  type PutOptions,
  type PutStreamOptions,
  policyOf,
} from './put-options.ts';
import { chargeCall, refundCall, refusalOfCalls } from './scheduling/call-allowance.ts';

/** The heap that a call typically takes until it ends, with its promises, as measured for `getOrCompute`. */
const CALL_BYTES = 2000;

/**
 * The calls on blocks, datasets, operators, broadcasts and shuffles. A `Store` is the scope that ends when it is closed,
 * and a `Task` one that ends with its work. Each method only hands its scope's context to the function that does the job.
 */
export abstract class Scope {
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
  put(id: string, value: unknown, options: PutOptions = NO_OPTIONS): Promise<BlockStatus> {
    // Not through `call`: the scheduler's promise is paced already, and a second one would add to each put of a burst.
    try {
      const status = putValue(this.usable(), userKey(id), value, policyOf('put', options));
      return (status instanceof Promise ? status : Promise.resolve(paced(status))) as Promise<BlockStatus>;
    } catch (error) {
      return pacedFailure(error);
    }
  }

  /** The value, as the type that went in, or `undefined`. A stream gives a Buffer, and records give an array. */
  get<T = unknown>(id: string | BlockId, options: WaitOptions = NO_OPTIONS): Promise<T | undefined> {
    // `#callScheduled`, written out, since its closure would add a tenth to a small read.
    try {
      return this.#answer(getValue(this.usable(), keyOf(id), signalOf('get', options))) as Promise<T | undefined>;
    } catch (error) {
      return this.#fail(error);
    }
  }

  /** `get` for each id: the values in order, with `undefined` where there is no block. */
  getMany<T = unknown>(
    ids: readonly (string | BlockId)[],
    options: WaitOptions = NO_OPTIONS,
  ): Promise<(T | undefined)[]> {
    return this.#callScheduled(
      (context) => blockCalls.getMany(context, ids, options) as MaybePromise<(T | undefined)[]>,
    );
  }

  /**
   * The block's value, built first if there is none. One build runs at a time across all threads and nodes. A value that
   * finds no room is still returned, and `undefined` is never stored.
   */
  getOrCompute<T>(id: string, build: Build<T>, options: ComputeOptions = NO_OPTIONS): Promise<T> {
    return this.call((context) => {
      const policy = policyOf('getOrCompute', options);
      return getOrCompute(context, userKey(id), checkFunction('build', build), policy) as Promise<T>;
    });
  }

  /** One version of a block, with its status and metadata, or `undefined`. Close it when done. */
  open(id: string | BlockId, options: WaitOptions = NO_OPTIONS): Promise<OpenBlock | undefined> {
    return this.#callScheduled((context) => blockCalls.open(context, id, options));
  }

  /** `getOrCompute` for bytes of any length, in bounded memory. The build gives any source that `putStream` takes. */
  openOrCompute(id: string, build: Build<ByteSource>, options?: ComputeOptions): Promise<OpenBlock>;
  /** A build that gives `undefined` stores nothing, and its callers get that. */
  openOrCompute(
    id: string,
    build: Build<ByteSource | undefined>,
    options?: ComputeOptions,
  ): Promise<OpenBlock | undefined>;
  openOrCompute(
    id: string,
    build: Build<unknown>,
    options: ComputeOptions = NO_OPTIONS,
  ): Promise<OpenBlock | undefined> {
    return this.call((context) => {
      const policy = policyOf('openOrCompute', options);
      return openOrCompute(context, userKey(id), checkFunction('build', build), policy);
    });
  }

  /**
   * Lends the bytes of a Buffer, typed-array or stream block, with no copy, or gives `undefined`. They may become another
   * block's once the pin is released, so they are for computing. To send a block anywhere, use `stream`.
   */
  pin(id: string | BlockId, options?: WaitOptions): Promise<Pin | undefined>;
  /** The bytes of a broadcast, which all the threads of a node share. */
  pin(ref: BroadcastRef, options?: WaitOptions): Promise<Pin>;
  pin(id: string | BlockId | BroadcastRef, options: WaitOptions = NO_OPTIONS): Promise<Pin | undefined> {
    try {
      return this.#answer(blockCalls.pin(this.usable(), id, signalOf('pin', options)));
    } catch (error) {
      return this.#fail(error);
    }
  }

  /** Stores bytes of any length, in bounded memory. The block appears once the source has ended. */
  putStream(id: string, source: ByteSource, options: PutStreamOptions = NO_OPTIONS): Promise<BlockStatus> {
    return this.#callWithSource(source, (context) => blockCalls.putStream(context, id, source, options));
  }

  /** A block's bytes, or a range of them. If there is no such block, the stream fails with `ERR_BLOCK_NOT_FOUND`. */
  stream(id: string | BlockId, options: StreamOptions = NO_OPTIONS): Readable {
    return blockCalls.stream(this.context, id, options);
  }

  /** Stores any number of records as one block, in bounded memory. The source is read once. */
  putValues(id: string, records: Source<unknown>, options: PutOptions = NO_OPTIONS): Promise<BlockStatus> {
    return this.#callWithSource(records, (context) => blockCalls.putValues(context, id, records, options));
  }

  /** The records that `putValues` stored. If there is no such block, reading them is `ERR_BLOCK_NOT_FOUND`. */
  values<T = unknown>(id: string | BlockId, options: WaitOptions = NO_OPTIONS): Records<T> {
    return blockCalls.values(this.context, id, options) as Records<T>;
  }

  /** Whether there is a block with this id. It does not count as a use. */
  has(id: string | BlockId, options: WaitOptions = NO_OPTIONS): Promise<boolean> {
    return this.#callScheduled((context) => blockCalls.has(context, id, options));
  }

  /** The block's size, level and whereabouts, or `undefined`. */
  status(id: string | BlockId, options: WaitOptions = NO_OPTIONS): Promise<BlockStatus | undefined> {
    return this.#callScheduled((context) => blockCalls.status(context, id, options));
  }

  /** Removes a block, and says whether there was one. Readers that are in it already finish. */
  remove(id: string, options: WaitOptions = NO_OPTIONS): Promise<boolean> {
    return this.#callScheduled((context) => blockCalls.remove(context, id, options));
  }

  /** The status of every matching block, in no set order. One that is there throughout is listed exactly once. */
  list(options: blockCalls.ListOptions = NO_OPTIONS): Records<BlockStatus> {
    return blockCalls.list(this.context, options);
  }

  /** Removes every block whose id starts with `prefix`, or that has `tag`, and gives their number. */
  removeAll(options: blockCalls.RemoveAllOptions): Promise<number> {
    return this.call((context) => blockCalls.removeAll(context, options));
  }

  /** Stores records as a dataset, cut into partitions. It appears, or replaces its namesake, once it is complete. */
  persist<T>(name: string, records: Source<T>, options: PersistOptions = NO_OPTIONS): Promise<Dataset<T>> {
    return this.#callWithSource(records, (context) => blockCalls.persist(context, name, records, options));
  }

  /** The dataset of this name, wherever it was persisted, or `undefined`. */
  dataset<T = unknown>(name: string, options: WaitOptions = NO_OPTIONS): Promise<Dataset<T> | undefined> {
    return this.call((context) => findDataset<T>(context, name, signalOf('dataset', options)));
  }

  /** The records in order of their keys. The sort is stable. */
  sort<T>(records: Source<T>, options?: operators.SortOptions<T>): Records<T> {
    return withSource(records, () => operators.sort(this.context, records, options));
  }

  /** One `[key, result]` for each key. Its values are folded from the first to the last. */
  reduceByKey<T, K extends operators.Key, V = T>(
    records: Source<T>,
    options: operators.ReduceByKeyOptions<T, K, V>,
  ): Records<[K, V]> {
    return withSource(records, () => operators.reduceByKey(this.context, records, options));
  }

  /** One flat object for each group: the fields of `by`, and the counts, sums, extremes and means of `fields`. */
  aggregate<T, const Fields extends operators.Formulas<T>, By extends FieldName<T> = never>(
    records: Dataset<T> | Source<T>,
    options: operators.AggregateOptions<By, Fields>,
  ): Records<operators.Aggregated<T, By, Fields>> {
    return withSource(records, () => operators.aggregate<T, By, Fields>(this.context, records, options));
  }

  /** One `[key, group]` for each key. A group may exceed memory, and is valid until the outer loop advances. */
  groupByKey<T, K extends operators.Key>(
    records: Source<T>,
    options: operators.GroupByKeyOptions<T, K>,
  ): Records<[K, Records<T>]> {
    return withSource(records, () => operators.groupByKey(this.context, records, options));
  }

  /** The first record of each key. */
  distinct<T>(records: Source<T>, options?: operators.DistinctOptions<T>): Records<T> {
    return withSource(records, () => operators.distinct(this.context, records, options));
  }

  /** Every `[left, right]` whose keys are equal. A null key matches nothing. */
  join<L, R, J extends operators.JoinType = 'inner'>(
    left: Source<L>,
    right: Source<R>,
    options: operators.JoinOptions<L, R, J>,
  ): Records<operators.Joined<L, R, J>> {
    return withSource(left, () => withSource(right, () => operators.join(this.context, left, right, options)));
  }

  /** Stores a value for every node to read. Leave a buffer alone until the call has settled. */
  broadcast<T>(value: T, options: exchange.BroadcastOptions = NO_OPTIONS): Promise<BroadcastRef<T>> {
    return this.call((context) => exchange.broadcast(context, value, options));
  }

  /** A broadcast's value. Bytes are your own copy. Any other value is decoded once for each thread: do not change it. */
  readBroadcast<T>(ref: BroadcastRef<T>, options: WaitOptions = NO_OPTIONS): Promise<T> {
    return this.call((context) => exchange.readBroadcast(context, ref, options) as Promise<T>);
  }

  /** Removes a broadcast, and says whether there was one. Reads and pins that have begun are not disturbed. */
  removeBroadcast(ref: BroadcastRef, options: exchange.RemoveBroadcastOptions = NO_OPTIONS): Promise<boolean> {
    return this.call((context) => exchange.removeBroadcast(context, ref, options));
  }

  /** Starts a shuffle, which any thread or process of the cluster can then write and read by its reference. */
  createShuffle(options: exchange.ShuffleOptions): Promise<ShuffleRef> {
    return this.#callWithSource(options?.sample, (context) => exchange.createShuffle(context, options));
  }

  /** Writes one map's output, spilling as the budget requires. False if an earlier attempt stands instead. */
  writeShuffle<T, V = T>(
    shuffle: ShuffleRef,
    mapIndex: number,
    records: Source<T>,
    options: WriteShuffleOptions<T, V>,
  ): Promise<boolean> {
    return this.#callWithSource(records, (context) =>
      exchange.writeShuffle(context, shuffle, mapIndex, records, options),
    );
  }

  /** The `[key, value]` pairs of one partition. A map that is unwritten, lost or damaged is `ERR_FETCH_FAILED`. */
  readShuffle<K extends Key = Key, V = unknown>(
    shuffle: ShuffleRef,
    partition: number,
    options: ReadShuffleOptions<V> = NO_OPTIONS,
  ): Records<[K, V]> {
    return exchange.readShuffle(this.context, shuffle, partition, options) as Records<[K, V]>;
  }

  /** The indexes of the maps that have to be written, or written again, before the shuffle can be read. */
  async missingMaps(shuffle: ShuffleRef, options: WaitOptions = NO_OPTIONS): Promise<number[]> {
    return missingIndexes(await this.mapOutputSizes(shuffle, { signal: signalOf('missingMaps', options) }));
  }

  /** For each map, the exact bytes that it wrote to a range of partitions, or `undefined` if it is missing. */
  mapOutputSizes(shuffle: ShuffleRef, options: exchange.PartitionRange = NO_OPTIONS): Promise<(number | undefined)[]> {
    return this.call((context) => exchange.mapOutputSizes(context, shuffle, options));
  }

  /** Removes a shuffle and its output, and says whether there was one. Reads that have begun finish. */
  removeShuffle(shuffle: ShuffleRef, options: WaitOptions = NO_OPTIONS): Promise<boolean> {
    return this.call((context) => exchange.removeShuffle(context, shuffle, options));
  }

  /**
   * Makes one call, which rejects rather than throws. An async method would do that too, but would keep its arguments
   * alive while it waits. It is refused if too many have not ended.
   */
  protected call<T>(work: (context: CallContext) => MaybePromise<T>): Promise<T> {
    try {
      const context = this.usable();
      const refusal = refusalOfCalls();
      if (refusal !== undefined) throw refusal;
      const outcome = work(context);
      if (!(outcome instanceof Promise)) return this.#answer(outcome);
      chargeCall(CALL_BYTES);
      return outcome.then(refundAndPace, this.#refundAndFail);
    } catch (error) {
      return this.#fail(error);
    }
  }

  /** The same for a small call that waits only in the scheduler, which counts and refuses it. */
  #callScheduled<T>(work: (context: CallContext) => MaybePromise<T>): Promise<T> {
    try {
      return this.#answer(work(this.usable()));
    } catch (error) {
      return this.#fail(error);
    }
  }

  #callWithSource<T>(source: unknown, work: (context: CallContext) => MaybePromise<T>): Promise<T> {
    return withSource(source, () => this.call(work));
  }

  #answer<T>(outcome: MaybePromise<T>): Promise<T> {
    return outcome instanceof Promise ? outcome.then(paced, this.#fail) : Promise.resolve(paced(outcome));
  }

  /** Closing cuts the connections, for which the holders of a block are not to blame. */
  readonly #fail = (error: unknown): Promise<never> =>
    pacedFailure(this.#isClosed && hasCode(error, 'ERR_FETCH_FAILED') ? this.context.closed.reason : error);

  readonly #refundAndFail = (error: unknown): Promise<never> => {
    refundCall(CALL_BYTES);
    return this.#fail(error);
  };

  /** The context, unless the store has closed or the task has ended. */
  protected usable(): CallContext {
    if (this.#isClosed) throw this.context.closed.reason;
    return this.context;
  }
}

function refundAndPace<T>(result: T): MaybePromise<T> {
  refundCall(CALL_BYTES);
  return paced(result);
}
