import { corrupt } from '../../codec/corrupt.ts';
import { FRAME_HEADER_BYTES, FrameReader } from '../../codec/frames.ts';
import { type Key, KeyList } from '../../codec/key.ts';
import { decodeKey } from '../../codec/key-decoder.ts';
import { hasCode } from '../../core/errors.ts';
import { toPair } from '../../operators/aggregate.ts';
import { type Entries, foldEqualKeys } from '../../operators/entries.ts';
import { decodeFrame } from '../../operators/entry-frames.ts';
import { ExternalCollection } from '../../operators/external-collection.ts';
import type { Operation } from '../../operators/operation.ts';
import type { Run } from '../../operators/runs.ts';
import { SortBuffer } from '../../operators/sort-buffer.ts';
import type { DataContext } from '../context.ts';
import {
  fetchFailed,
  findMapOutputs,
  frameBytesFor,
  type MapOutput,
  missingIndexes,
  SEGMENT_MERGE,
  type Segment,
  sealOf,
  segmentsOf,
} from './map-output.ts';
import { ReadAhead } from './read-ahead.ts';
import { SegmentSource } from './segment-source.ts';
import type { Shuffle } from './shuffle.ts';
import type { ReadShuffleOptions } from './shuffle-manager.ts';

/** Reads one partition of every map. Each segment is a sorted run, so order and folding take only a merge. */
export class PartitionReader<V> {
  readonly #context: DataContext;
  readonly #operation: Operation;
  readonly #shuffle: Shuffle;
  readonly #readAhead: ReadAhead;
  readonly #windowBytes: number;

  constructor(context: DataContext, operation: Operation, shuffle: Shuffle) {
    this.#context = context;
    this.#operation = operation;
    this.#shuffle = shuffle;
    this.#readAhead = new ReadAhead(context.pages);
    this.#windowBytes = frameBytesFor(context.pages);
    // A read that has begun finishes even if the shuffle is removed.
    operation.defer(context.blocks.directory.holdGroup(shuffle.id).release);
  }

  async *read(partition: number, { reduce, sorted }: ReadShuffleOptions<V>): AsyncGenerator<[Key, V][]> {
    try {
      const runs = await this.#openRuns(partition);
      const source = reduce || sorted ? await this.#merge(runs) : concatenate(runs);
      if (reduce !== undefined) return yield* foldEqualKeys(source, reduce, toPair<Key, V>);
      for await (const entries of source) yield pairsOf(entries);
    } finally {
      this.#readAhead.close();
    }
  }

  async #openRuns(partition: number): Promise<Run<V>[]> {
    const { signal } = this.#operation;
    const outputs = await findMapOutputs(this.#context, this.#shuffle, signal);
    const missing = missingIndexes(outputs);
    if (missing.length > 0) throw fetchFailed(this.#shuffle.id, missing);
    signal.throwIfAborted();
    const segments = (outputs as MapOutput[]).flatMap((output) => segmentsOf(output, partition));
    const sources = segments.map((segment) => this.#openSource(segment));
    // Deferred last and so run first, or each source that closed would set the next ones fetching.
    this.#operation.defer(() => this.#readAhead.close());
    const largestBytes = segments.reduce((most, { start, end }) => Math.max(most, end - start), 0);
    await this.#readAhead.start(
      sources.map(({ source }) => source),
      largestBytes,
    );
    return segments.map((segment, index) => ({
      readerBytes: segment.output.maxFrameBytes + Math.min(this.#windowBytes, segment.end - segment.start),
      read: () => this.#readSegment(segment, sources[index]),
      release: sources[index].close,
    }));
  }

  #openSource(segment: Segment): OpenSource {
    const source = new SegmentSource(this.#context.blocks, segment, this.#readAhead, this.#operation.signal);
    return { source, close: this.#operation.defer(() => source.close()) };
  }

  async #merge(runs: readonly Run<V>[]): Promise<AsyncIterable<Entries<V>>> {
    const collection = await ExternalCollection.open(this.#operation, () => new SortBuffer<V>());
    for (const run of runs) collection.addRun(run);
    return collection.drain({ isSorted: true, withKeys: true, merge: SEGMENT_MERGE });
  }

  async *#readSegment(segment: Segment, first: OpenSource): AsyncGenerator<Entries<V>> {
    const keys = KeyList.allocate();
    for await (const body of this.#checkedFrames(segment, first)) {
      const entries = decodeFrame<V>(this.#context.serializers, body, keys);
      this.#operation.report(entries.values.length, 0);
      yield entries;
    }
  }

  /** The body of each frame, once it has passed its check. What fails is fetched once more, from the block opened anew. */
  async *#checkedFrames({ output, start, end }: Segment, first: OpenSource): AsyncGenerator<Buffer> {
    const seal = sealOf(this.#shuffle.id, output.mapIndex);
    let failedAt: number | undefined;
    for (let position = start, { source, close } = first; position < end; ) {
      const frames = new FrameReader(source, position, end, this.#windowBytes);
      try {
        while (!frames.isDone) {
          this.#operation.signal.throwIfAborted();
          const frame = frames.next();
          if (frame === undefined) {
            await frames.fill();
            continue;
          }
          const trailerStart = frame.length - seal.trailerBytes;
          if (!seal.open(frame.subarray(0, trailerStart), position, frame, trailerStart)) {
            throw corrupt(`the frame at byte ${position} fails its checksum`);
          }
          yield frame.subarray(FRAME_HEADER_BYTES, trailerStart);
          position += frame.length;
        }
      } catch (error) {
        this.#operation.signal.throwIfAborted();
        if (!hasCode(error, 'ERR_BLOCK_CORRUPT', 'ERR_BLOCK_LOST', 'ERR_FETCH_FAILED', 'ERR_IO')) throw error;
        if (position === failedAt) throw await this.#giveUp(output, error);
        failedAt = position;
      } finally {
        close();
      }
      if (position < end) ({ source, close } = this.#openSource({ output, start: position, end }));
    }
  }

  /** Damaged output is removed, so that its map counts as missing and can be written again. */
  async #giveUp({ key, writeId, mapIndex }: MapOutput, cause: unknown): Promise<unknown> {
    // A failed system call says nothing of the bytes, and its cause may pass.
    if (hasCode(cause, 'ERR_IO')) return cause;
    const { signal } = this.#operation;
    if (hasCode(cause, 'ERR_BLOCK_CORRUPT')) await this.#context.blocks.directory.removeWrite(key, writeId, signal);
    const outputs = await findMapOutputs(this.#context, this.#shuffle, signal);
    return fetchFailed(this.#shuffle.id, missingIndexes(outputs.with(mapIndex, undefined)), cause);
  }
}

interface OpenSource {
  readonly source: SegmentSource;
  /** Called by the end of the operation, if not before. */
  close(): void;
}

function pairsOf<V>({ keys, values }: Entries<V>): [Key, V][] {
  const pairs = new Array<[Key, V]>(values.length);
  for (let i = 0; i < values.length; i++) pairs[i] = [decodeKey(keys, i), values[i]];
  return pairs;
}

async function* concatenate<V>(runs: readonly Run<V>[]): AsyncGenerator<Entries<V>> {
  for (const run of runs) yield* run.read();
}
