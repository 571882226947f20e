import { objectMaker, type Table, type TableSink } from '../codec/values/table.ts';
import { TableReader } from '../codec/values/table-reader.ts';
import { UnseenFields } from '../codec/values/unseen-fields.ts';
import { closedIfAbandoned } from '../core/async/abandoned.ts';
import { withEither, yieldIfBusy } from '../core/async/async.ts';
import { NO_OPTIONS, signalOf, type WaitOptions } from '../core/async/wait-options.ts';
import { type BlockKey, datasetKey, showKey } from '../core/block-id.ts';
import type { BlockReader, WritePolicy } from '../core/blocks.ts';
import { checkInteger, checkOptions } from '../core/checks.ts';
import { BlockyardError, show } from '../core/errors.ts';
import { checkFieldNames, type FieldName, type Fields } from '../core/records/field-names.ts';
import { feedOf, ownRecords, type Records } from '../core/records/records.ts';
import type { DataContext } from './context.ts';
import { type Manifest, PartitionWriter, partitionKey } from './partition-writer.ts';
import { batchesOf, scanBlock, tablesOf } from './record-blocks.ts';
import { writeRecords } from './record-writer.ts';
import { putOwner } from './staged-write.ts';

/** The options of a read that wants only some fields. */
export interface ColumnOptions<C extends string> extends WaitOptions {
  /** The fields to give, in this order. A record that lacks one is given without it, but some record must have it. */
  readonly columns: readonly C[];
}

/** Records cut into partition blocks: Spark's cached RDD. The object names one version, and never a later namesake. */
export class Dataset<T> {
  /** The name that it was persisted under. */
  readonly name: string;
  /** Names this version. Its partitions are the blocks `rdd_<rddId>_<n>`. */
  readonly rddId: number;
  /** How many records it has. */
  readonly count: number;
  /** How many partitions it has. */
  readonly partitions: number;
  readonly #context: DataContext;
  /** Fields that had to be searched for, and that some record has. */
  readonly #foundFields = new Set<string>();

  constructor(context: DataContext, name: string, { rddId, count, partitions }: Manifest) {
    this.#context = context;
    this.name = name;
    this.rddId = rddId;
    this.count = count;
    this.partitions = partitions;
  }

  /** Those fields of every record, in order. The others are not decoded. */
  values<C extends FieldName<T>>(options: ColumnOptions<C>): Records<Fields<T, C>>;
  /** Every record, in order. A read that has begun finishes even if the dataset is replaced or removed. */
  values(options?: WaitOptions): Records<T>;
  values(options: Partial<ColumnOptions<string>> = NO_OPTIONS): Records<unknown> {
    return this.#records('values', range(0, this.partitions), options);
  }

  /** Those fields of the records of one partition. */
  partition<C extends FieldName<T>>(index: number, options: ColumnOptions<C>): Records<Fields<T, C>>;
  /** The records of one partition, counted from 0. */
  partition(index: number, options?: WaitOptions): Records<T>;
  partition(index: number, options: Partial<ColumnOptions<string>> = NO_OPTIONS): Records<unknown> {
    checkInteger('index', index, 0, this.partitions - 1);
    return this.#records('partition', [index], options);
  }

  /** Removes the dataset. False if it had been removed or replaced already. */
  async unpersist(options: WaitOptions = NO_OPTIONS): Promise<boolean> {
    const signal = signalOf('unpersist', options);
    this.#context.closed.throwIfAborted();
    return this.#context.blocks.directory.removeOwner(this.rddId, signal);
  }

  /** @internal Gives `sink` some fields of every record, and yields at each pause. */
  scanTables(names: readonly string[], sink: TableSink, signal: AbortSignal): AsyncGenerator<void> {
    return this.#tables(range(0, this.partitions), names, sink, signal);
  }

  #records(call: string, indexes: number[], options: Partial<ColumnOptions<string>>): Records<unknown> {
    checkOptions(call, options, ['columns', 'signal']);
    const { columns, signal } = options;
    const batches =
      columns === undefined
        ? this.#scan(indexes, signal, (block) => batchesOf(this.#context, block))
        : this.#project(indexes, checkFieldNames('columns', columns), signal);
    return ownRecords(closedIfAbandoned(batches));
  }

  /** Objects with only these fields. A misspelt name fails before the first is given, since the reader may stop early. */
  async *#project(indexes: number[], names: readonly string[], signal?: AbortSignal): AsyncGenerator<unknown[]> {
    const makeObjects = objectMaker(names);
    const unseen = new UnseenFields(names);
    let batch: unknown[] = [];
    const add = (table: Table) => {
      unseen.note(table);
      batch = makeObjects(table);
      return true;
    };
    let isChecked = false;
    for await (const _ of this.#tables(indexes, names, add, signal)) {
      if (!isChecked) await this.#checkFieldsExist(unseen.names, indexes[0], signal);
      isChecked = true;
      yield batch;
    }
  }

  /** Reads on, in any partition, until it has met each of these fields. */
  async #checkFieldsExist(names: readonly string[], firstIndex: number, signal?: AbortSignal): Promise<void> {
    const doubted = names.filter((name) => !this.#foundFields.has(name));
    if (doubted.length === 0) return;
    const unseen = new UnseenFields(doubted);
    const note = (table: Table) => {
      unseen.note(table);
      return unseen.names.length === 0;
    };
    for await (const _ of this.#tables(searchOrder(firstIndex, this.partitions), doubted, note, signal)) {
      if (unseen.names.length === 0) break;
      await yieldIfBusy();
    }
    unseen.throwIfAny();
    for (const name of doubted) this.#foundFields.add(name);
  }

  #tables(indexes: Iterable<number>, names: readonly string[], sink: TableSink, signal?: AbortSignal) {
    const reader = new TableReader(names);
    return this.#scan(indexes, signal, (block) => tablesOf(this.#context, block, reader, sink));
  }

  async *#scan<U>(
    indexes: Iterable<number>,
    signal: AbortSignal | undefined,
    scan: (block: BlockReader) => AsyncGenerator<U>,
  ): AsyncGenerator<U> {
    const missing = (key: BlockKey) => {
      const message = `Dataset ${show(this.name)} no longer has partition ${showKey(key)}`;
      return new BlockyardError('ERR_BLOCK_NOT_FOUND', `${message}: it was removed, replaced, evicted or has expired.`);
    };
    this.#context.closed.throwIfAborted();
    const hold = this.#context.blocks.directory.holdGroup(this.rddId);
    try {
      for (const index of indexes) {
        yield* scanBlock(this.#context, partitionKey(this.rddId, index), signal, missing, scan);
      }
    } finally {
      hold.release();
    }
  }
}

/** The integers from `start` up to `end`. */
const range = (start: number, end: number) => Array.from({ length: end - start }, (_, i) => start + i);

/** The order in which to look for a field. One that was added or dropped while records were made is at one end. */
function searchOrder(first: number, partitions: number): Set<number> {
  return new Set([first, partitions - 1, ...range(0, partitions)]);
}

export async function findDataset<T>(
  context: DataContext,
  name: string,
  signal?: AbortSignal,
): Promise<Dataset<T> | undefined> {
  const manifest = (await context.blocks.directory.ownerNote(datasetKey(name), signal)) as Manifest | undefined;
  return manifest && new Dataset(context, name, manifest);
}

/** The partitions belong to this call until the manifest commits, so a failure or a crash leaves none behind. */
export function persist<T>(
  context: DataContext,
  name: string,
  records: Records<T>,
  policy: WritePolicy,
): Promise<Dataset<T>> {
  const key = datasetKey(name);
  return withEither(context.closed, policy.signal, async (signal) => {
    const writer = new PartitionWriter(context, { ...policy, ttlMs: undefined, signal });
    try {
      const manifest = await writer.finish(await writeRecords(context.serializers, feedOf(records), writer, signal));
      await putOwner(context, key, manifest, { ...policy, ownsGroup: manifest.rddId, signal });
      return new Dataset<T>(context, name, manifest);
    } finally {
      writer.close();
    }
  });
}
