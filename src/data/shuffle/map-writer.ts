import { KeyList } from '../../codec/key.ts';
import { breathe } from '../../core/async.ts';
import { Encoding } from '../../core/encoding.ts';
import type { Records, Source } from '../../core/records.ts';
import { StorageLevel } from '../../core/storage-level.ts';
import { CombineBuffer } from '../../operators/combine-buffer.ts';
import { type Entries, foldEqualKeys, itself, toEntries } from '../../operators/entries.ts';
import type { EntryBuffer } from '../../operators/entry-buffer.ts';
import { FrameEncoder } from '../../operators/entry-frames.ts';
import { ExternalCollection } from '../../operators/external-collection.ts';
import { Operation } from '../../operators/operation.ts';
import { WRITE_BYTES } from '../../operators/runs.ts';
import { SortBuffer } from '../../operators/sort-buffer.ts';
import type { DataContext } from '../context.ts';
import { StagedWrite } from '../staged-write.ts';
import { frameBytesFor, MAX_SEGMENTS, type MapIndex, mapOutputKey, sealOf } from './map-output.ts';
import type { Shuffle } from './shuffle.ts';
import type { WriteShuffleOptions } from './shuffle-manager.ts';
import { isPackable, ValuePacker } from './value-packer.ts';

/** Beyond this many in one map, segments are too short to be worth fetching one by one. */
const MAX_SEGMENTS_IN_RUNS = 1024;

/**
 * Sorts one map's records by partition and key into its block.
 *
 * Readers merge anyway, so what does not fit in memory goes straight into the block as a run of its own, and is encoded
 * only once. Spills go to files, to be merged here, if that folds them, or once the block has as many runs as it may.
 */
export class MapWriter {
  readonly #shuffle: Shuffle;
  readonly #operation: Operation;
  readonly #block: StagedWrite;
  readonly #encoder: FrameEncoder;
  readonly #runs: number[][] = [];
  /** Set if the map's first value is worth packing, and nothing is folded. */
  #packer: ValuePacker | undefined;

  private constructor(context: DataContext, operation: Operation, shuffle: Shuffle, mapIndex: number) {
    const { id, level, replicas } = shuffle;
    const policy = { level: StorageLevel[level], replicas, evictable: false, ifAbsent: true, signal: operation.signal };
    this.#shuffle = shuffle;
    this.#operation = operation;
    this.#block = new StagedWrite(context, mapOutputKey(id, mapIndex), Encoding.Buffer, policy);
    this.#encoder = new FrameEncoder(context.serializers, frameBytesFor(context.pages), sealOf(id, mapIndex));
  }

  /** False if an earlier attempt stands instead. */
  static async write<T, V>(
    context: DataContext,
    shuffle: Shuffle,
    mapIndex: number,
    records: Records<T>,
    options: WriteShuffleOptions<T, V>,
  ): Promise<boolean> {
    const operation = new Operation(context, options);
    const writer = new MapWriter(context, operation, shuffle, mapIndex);
    try {
      await writer.#writeRun(await writer.#sort(records, options));
      return await writer.#commit();
    } catch (error) {
      operation.signal.throwIfAborted();
      throw error;
    } finally {
      operation.close();
      writer.#block.abort();
    }
  }

  /** The entries that are not in the block yet, in order and tagged. With `reduce`, each key comes once. */
  async #sort<T, V>(
    records: Records<T>,
    { key, value = itself as (record: T) => V, reduce }: WriteShuffleOptions<T, V>,
  ): Promise<AsyncIterable<Entries<unknown>>> {
    const { maps, partitions, partitioner } = this.#shuffle;
    const maxRuns = reduce ? 1 : Math.floor(Math.min(MAX_SEGMENTS_IN_RUNS, MAX_SEGMENTS / maps) / partitions);
    const createBuffer = (): EntryBuffer<V> => (reduce ? new CombineBuffer(reduce) : new SortBuffer());
    const collection = await ExternalCollection.open(this.#operation, createBuffer);
    if (maxRuns > 1) {
      collection.divertSpill = async (sorted) => {
        await this.#writeRun(sorted);
        if (this.#runs.length === maxRuns - 1) collection.divertSpill = undefined;
      };
    }
    let isFirst = true;
    for await (const entries of toEntries(this.#operation, records.batches(), { key, value })) {
      if (isFirst && !reduce && isPackable(entries.values[0])) this.#packer = new ValuePacker();
      isFirst = false;
      const tagged = partitioner.tag(entries);
      await collection.add((this.#packer?.pack(tagged) as Entries<V>) ?? tagged);
    }
    collection.divertSpill = undefined;
    const sorted = collection.drain({ isSorted: true, withKeys: true });
    return reduce && collection.hasSpilled ? foldAcrossSpills(sorted, reduce) : sorted;
  }

  async #writeRun(sorted: Source<Entries<unknown>>): Promise<void> {
    const encoder = this.#encoder;
    const sizes = new Array<number>(this.#shuffle.partitions).fill(0);
    for await (const batch of sorted) {
      const tagged = this.#packer?.unpack(batch) ?? batch;
      for (const [partition, entries] of this.#shuffle.partitioner.cut(tagged)) {
        const start = encoder.position;
        encoder.add(entries);
        sizes[partition] += encoder.position - start;
      }
      await (encoder.sizeBytes >= WRITE_BYTES ? this.#flush() : breathe());
    }
    this.#runs.push(sizes);
  }

  /** A spill for another task may still be writing when the map has failed, and may only now have staged the block. */
  async #flush(): Promise<void> {
    const { signal } = this.#operation;
    signal.throwIfAborted();
    await this.#block.write(this.#encoder.take()).finally(() => signal.aborted && this.#block.abort());
  }

  async #commit(): Promise<boolean> {
    await this.#flush();
    const index: MapIndex = { runs: this.#runs, maxFrameBytes: this.#encoder.maxFrameBytes };
    return (await this.#block.commit(index))?.written === true;
  }
}

async function* foldAcrossSpills<V>(
  sorted: AsyncIterable<Entries<V>>,
  reduce: (earlier: V, later: V) => V,
): AsyncGenerator<Entries<V>> {
  const keys = KeyList.allocate();
  for await (const results of foldEqualKeys(sorted, reduce, (keys, index, value) => ({ keys, index, value }))) {
    keys.clear(results.length);
    for (const result of results) keys.append(result.keys, result.index);
    yield { keys, values: results.map(({ value }) => value) };
  }
}
