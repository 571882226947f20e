import { KeyList } from '../../codec/key.ts';
import { breathe } from '../../core/async.ts';
import { Encoding } from '../../core/encoding.ts';
import type { Records } from '../../core/records.ts';
import { StorageLevel } from '../../core/storage-level.ts';
import { CombineBuffer } from '../../operators/combine-buffer.ts';
import { type Entries, foldEqualKeys, itself, toEntries } from '../../operators/entries.ts';
import type { EntryBuffer } from '../../operators/entry-buffer.ts';
import { FrameEncoder } from '../../operators/entry-frames.ts';
import { ExternalCollection } from '../../operators/external-collection.ts';
import { Operation } from '../../operators/operation.ts';
import { runSizesFor, WRITE_BYTES } from '../../operators/runs.ts';
import { SortBuffer } from '../../operators/sort-buffer.ts';
import type { DataContext } from '../context.ts';
import { StagedWrite } from '../staged-write.ts';
import { type MapIndex, mapOutputKey, sealOf } from './map-output.ts';
import type { Shuffle } from './shuffle.ts';
import type { WriteShuffleOptions } from './shuffle-manager.ts';

/** Sorts a map's records by partition and key, and commits them unless an earlier attempt stands. */
export async function writeMapOutput<T, V>(
  context: DataContext,
  shuffle: Shuffle,
  mapIndex: number,
  records: Records<T>,
  options: WriteShuffleOptions<T, V>,
): Promise<boolean> {
  const operation = new Operation(context, options);
  const { signal } = operation;
  const level = StorageLevel[shuffle.level];
  const policy = { level, replicas: shuffle.replicas, evictable: false, ifAbsent: true, signal };
  const block = new StagedWrite(context, mapOutputKey(shuffle.id, mapIndex), Encoding.Buffer, policy);
  const encoder = new FrameEncoder(
    context.serializers,
    runSizesFor(context.pages).frameBytes,
    sealOf(shuffle.id, mapIndex),
  );
  const sizes = new Array<number>(shuffle.partitions).fill(0);
  try {
    for await (const tagged of await sortByPartition(operation, shuffle, records, options)) {
      for (const [partition, entries] of shuffle.partitioner.cut(tagged)) {
        const start = encoder.position;
        encoder.add(entries);
        sizes[partition] += encoder.position - start;
      }
      await (encoder.sizeBytes >= WRITE_BYTES ? block.write(encoder.take()) : breathe());
    }
    await block.write(encoder.take());
    const index: MapIndex = { sizes, maxFrameBytes: encoder.maxFrameBytes };
    return (await block.commit(index))?.written === true;
  } catch (error) {
    signal.throwIfAborted();
    throw error;
  } finally {
    block.abort();
    operation.close();
  }
}

/** The map's entries in order, tagged by the partitioner. With `reduce`, each key comes once. */
async function sortByPartition<T, V>(
  operation: Operation,
  { partitioner }: Shuffle,
  records: Records<T>,
  { key, value = itself as (record: T) => V, reduce }: WriteShuffleOptions<T, V>,
): Promise<AsyncIterable<Entries<V>>> {
  const createBuffer = (): EntryBuffer<V> => (reduce ? new CombineBuffer(reduce) : new SortBuffer());
  const collection = await ExternalCollection.open(operation, createBuffer);
  for await (const entries of toEntries(operation, records.batches(), { key, value })) {
    await collection.add(partitioner.tag(entries));
  }
  const sorted = collection.drain({ isSorted: true, withKeys: true });
  return reduce && collection.hasSpilled ? foldAcrossRuns(sorted, reduce) : sorted;
}

async function* foldAcrossRuns<V>(
  sorted: AsyncIterable<Entries<V>>,
  reduce: (earlier: V, later: V) => V,
): AsyncGenerator<Entries<V>> {
  for await (const results of foldEqualKeys(sorted, reduce, (keys, index, value) => ({ keys, index, value }))) {
    const keys = KeyList.allocate(results.length);
    for (const result of results) keys.append(result.keys, result.index);
    yield { keys, values: results.map(({ value }) => value) };
  }
}
