import { Encoding } from '../../core/encoding.ts';
import type { Feed } from '../../core/records/feed.ts';
import { StorageLevel } from '../../core/storage-level.ts';
import { MIB } from '../../core/units.ts';
import { orItself } from '../../operators/callbacks.ts';
import { Collection } from '../../operators/engine/collection.ts';
import { EarlyFold } from '../../operators/engine/early-fold.ts';
import { Fold } from '../../operators/engine/fold.ts';
import { FrameKind, FrameWriter } from '../../operators/engine/frames.ts';
import { groupsOf } from '../../operators/engine/grouping.ts';
import { KeyCompaction } from '../../operators/engine/key-compaction.ts';
import { BY_KEY } from '../../operators/engine/key-order.ts';
import { closeIfUnread, Operation } from '../../operators/operation.ts';
import { RowCodec } from '../../operators/rows/row-codec.ts';
import { type RowBuffer, sizeOf } from '../../operators/rows/rows.ts';
import { MAX_SIGNATURE_BYTES, ShapeTable } from '../../operators/rows/shapes.ts';
import type { DataContext } from '../context.ts';
import { StagedWrite } from '../staged-write.ts';
import { MAX_SEGMENTS, type MapNote, mapOutputKey, sealOf } from './map-output.ts';
import { SegmentIndex } from './segment-index.ts';
import type { Shuffle } from './shuffle.ts';
import type { WriteShuffleOptions } from './shuffle-manager.ts';

/** Beyond this many in one map, segments are too short to be worth fetching one by one. */
const MAX_SEGMENTS_IN_RUNS = 1024;
/** An index of this many segments takes the master little more than the rest of its entry for the block does. */
const MAX_SEGMENTS_IN_NOTE = 32;
/** Every segment repeats the shapes, which may come to this much in one run. */
const MAX_REPEATED_SHAPE_BYTES = 16 * MIB;

/**
 * Puts one map's rows in order of partition, into its block.
 *
 * Readers merge anyway, so what does not fit in memory goes straight into the block as a run of its own. Spills go to
 * files, to be merged here, if they are to be folded, or once the block has as many runs as it may.
 */
export class MapWriter {
  readonly #shuffle: Shuffle;
  readonly #operation: Operation;
  readonly #block: StagedWrite;
  readonly #frames: FrameWriter;
  readonly #shapes: ShapeTable;
  readonly #segments: [partition: number, sizeBytes: number][] = [];

  private constructor(context: DataContext, operation: Operation, shuffle: Shuffle, mapIndex: number) {
    const { id, level, replicas, inBucket, partitions } = shuffle;
    const policy = {
      level: StorageLevel[level],
      replicas,
      inBucket,
      evictable: false,
      ifAbsent: true,
      signal: operation.signal,
    };
    this.#shuffle = shuffle;
    this.#operation = operation;
    this.#block = new StagedWrite(context, mapOutputKey(id, mapIndex), Encoding.Buffer, policy);
    this.#frames = new FrameWriter(context, (frames) => this.#writeToBlock(frames), sealOf(id, mapIndex));
    this.#shapes = new ShapeTable(Math.min(MAX_SIGNATURE_BYTES, MAX_REPEATED_SHAPE_BYTES / partitions));
  }

  /** False if an earlier attempt stands instead. */
  static async write<T, V>(
    context: DataContext,
    shuffle: Shuffle,
    mapIndex: number,
    input: Feed<T>,
    options: WriteShuffleOptions<T, V>,
  ): Promise<boolean> {
    let operation: Operation | undefined;
    try {
      operation = new Operation(context, options);
      return await new MapWriter(context, operation, shuffle, mapIndex).#write(input, options);
    } catch (error) {
      operation?.signal.throwIfAborted();
      throw error;
    } finally {
      await operation?.end();
      await closeIfUnread(input);
    }
  }

  async #write<T, V>(input: Feed<T>, options: WriteShuffleOptions<T, V>): Promise<boolean> {
    try {
      await this.#writeRun(await this.#gather(input, options));
      return await this.#commit();
    } finally {
      this.#block.abort();
    }
  }

  /** The rows that are not in the block yet, in order. With `reduce`, each key has one. */
  async #gather<T, V>(input: Feed<T>, options: WriteShuffleOptions<T, V>): Promise<AsyncIterable<RowBuffer>> {
    const { key, reduce } = options;
    const value = orItself('value', options.value);
    const { context } = this.#operation;
    const { partitioner } = this.#shuffle;
    const codec = new RowCodec<V>(context, this.#shapes);
    const fold = reduce && new Fold(context, codec, reduce);
    const compaction = fold && new KeyCompaction((parts) => fold.rows(parts));
    const collection = new Collection(this.#operation, partitioner.order, compaction);
    if (fold === undefined) this.#divertSpills(collection);
    const needsHashes = fold !== undefined || partitioner.order !== BY_KEY;
    const early = reduce && new EarlyFold(context, codec, reduce);
    const writer = early ?? codec;
    await collection.addRecords(input, {
      write: (out, record) => writer.write(out, key(record), value(record)),
      finish: (out) => early?.finish(out),
      hash: needsHashes ? (rows, start) => partitioner.hash(rows, start) : undefined,
    });
    const runs = await collection.finish();
    return fold === undefined ? runs.chunks() : fold.rows(groupsOf(this.#operation, runs));
  }

  #divertSpills({ runs }: Collection): void {
    const { maps, partitions } = this.#shuffle;
    let runsLeft = Math.floor(Math.min(MAX_SEGMENTS_IN_RUNS, MAX_SEGMENTS / maps) / partitions) - 1;
    if (runsLeft <= 0) return;
    runs.divertSpill = async (chunks) => {
      await this.#writeRun(chunks);
      if (--runsLeft === 0) runs.divertSpill = undefined;
    };
  }

  async #writeRun(chunks: AsyncIterable<RowBuffer>): Promise<void> {
    const frames = this.#frames;
    let segment: [partition: number, sizeBytes: number] | undefined;
    let toldShapes = 0;
    for await (const rows of chunks) {
      for (const [partition, start, end] of this.#cut(rows)) {
        const before = frames.position;
        if (segment?.[0] !== partition) {
          segment = [partition, 0];
          this.#segments.push(segment);
          toldShapes = 0;
        }
        // Even within a segment, the results of a fold may have new shapes.
        if (toldShapes < this.#shapes.count) frames.add(FrameKind.Shapes, this.#shapes.toJson());
        toldShapes = this.#shapes.count;
        frames.addRows(rows, start, end);
        segment[1] += frames.position - before;
        if (frames.isFull) await frames.flush();
      }
    }
  }

  /** Each partition that has some of the rows, with where they start and end. */
  *#cut(rows: RowBuffer): Generator<[partition: number, start: number, end: number]> {
    const { partitioner } = this.#shuffle;
    const { view, sizeBytes } = rows;
    const lastPartition = partitioner.partitionOf(view, rows.lastRow());
    for (let start = 0, end = 0; start < sizeBytes; start = end) {
      const partition = partitioner.partitionOf(view, start);
      if (partition === lastPartition) end = sizeBytes;
      else while (partitioner.partitionOf(view, end) === partition) end += sizeOf(view, end);
      yield [partition, start, end];
    }
  }

  /** A spill for another task may still be writing when the map has failed, and may only now have staged the block. */
  async #writeToBlock(frames: Buffer): Promise<void> {
    const { signal } = this.#operation;
    signal.throwIfAborted();
    this.#operation.hasWritten = true;
    await this.#block.write(frames).finally(() => signal.aborted && this.#block.abort());
  }

  async #commit(): Promise<boolean> {
    const frames = this.#frames;
    const { position: dataBytes, maxFrameBytes } = frames;
    const segments = this.#segments.length;
    const indexBytes = SegmentIndex.encode(this.#segments);
    if (segments > MAX_SEGMENTS_IN_NOTE) frames.add(FrameKind.Index, indexBytes);
    const index = segments > MAX_SEGMENTS_IN_NOTE ? frames.position : indexBytes.toString('base64');
    await frames.finish();
    const note: MapNote = { dataBytes, maxFrameBytes, segments, index };
    return (await this.#block.commit(note))?.written === true;
  }
}
