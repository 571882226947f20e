// Runs are entries in temporary files. Their buffers are private, since a page could be freed under a pending read.
import { FrameReader } from '../codec/frames.ts';
import { breathe } from '../core/async.ts';
import type { Pages } from '../core/pages.ts';
import type { Source } from '../core/records.ts';
import { KIB } from '../core/units.ts';
import type { Entries } from './entries.ts';
import { FrameEncoder, readFrames } from './entry-frames.ts';
import { mergeEntries } from './merge.ts';
import type { Operation } from './operation.ts';

/** The most runs that are read at once. */
export const MAX_MERGE_RUNS = 64;
/** The part of the heap pool that one merge may take. */
const MERGE_FRACTION = 1 / 4;
const MIN_WINDOW_BYTES = 8 * KIB;
const MAX_WINDOW_BYTES = 512 * KIB;
export const WRITE_BYTES = 256 * KIB;

export interface MergeLimits {
  readonly maxRuns: number;
  readonly heapFraction: number;
}

/** Those of a merge of spills. */
export const SPILL_MERGE: MergeLimits = { maxRuns: MAX_MERGE_RUNS, heapFraction: MERGE_FRACTION };

export interface Run<V> {
  /** The memory that a reader takes. */
  readonly readerBytes: number;
  read(): AsyncGenerator<Entries<V>>;
  /** Deletes the file, as the end of the operation otherwise does. */
  release(): void;
}

/** How much of a run to read at once, and how much to put in a frame, so that the widest merge fits its memory. */
export function runSizesFor({ maxHeapBytes }: Pages): { windowBytes: number; frameBytes: number } {
  // A power of two, so that reads fall on the disk's own chunks.
  const shareBytes = 2 ** Math.floor(Math.log2((maxHeapBytes * MERGE_FRACTION) / MAX_MERGE_RUNS));
  const windowBytes = Math.min(Math.max(shareBytes, MIN_WINDOW_BYTES), MAX_WINDOW_BYTES);
  return { windowBytes, frameBytes: Math.max(windowBytes / 2, MIN_WINDOW_BYTES) };
}

export async function writeRun<V>(operation: Operation, batches: Source<Entries<V>>): Promise<Run<V>> {
  const { spill, serializers, pages } = operation.context;
  const { windowBytes, frameBytes } = runSizesFor(pages);
  const encoder = new FrameEncoder(serializers, frameBytes);
  operation.signal.throwIfAborted();
  const writer = spill.createRun();
  try {
    for await (const entries of batches) {
      encoder.add(entries);
      await (encoder.sizeBytes >= WRITE_BYTES ? writer.write(encoder.take()) : breathe());
      operation.signal.throwIfAborted();
    }
    if (encoder.sizeBytes > 0) await writer.write(encoder.take());
    const file = await writer.finish();
    const release = operation.defer(() => file.release());
    if (operation.signal.aborted) release();
    operation.signal.throwIfAborted();
    operation.report(0, file.sizeBytes);
    return {
      readerBytes: encoder.maxFrameBytes + windowBytes,
      read: () => readFrames(serializers, new FrameReader(file, 0, file.sizeBytes, windowBytes)),
      release,
    };
  } finally {
    writer.abort();
  }
}

/**
 * Merges sorted runs and deletes them. If reading all at once would take more memory than `reserve` says there is, it
 * takes passes. It asks before each, since other tasks may have spilled in the meantime.
 */
export async function* mergeRuns<V>(
  operation: Operation,
  allRuns: readonly Run<V>[],
  maxRuns: number,
  reserve: () => Promise<number>,
): AsyncGenerator<Entries<V>> {
  const runs = [...allRuns];
  // The run that a pass makes may take more memory to read than any that it replaces.
  const mergedReaderBytes = 3 * runSizesFor(operation.context.pages).windowBytes;
  // Only neighbours are merged, so that equal keys stay in order, and no more of them than it takes.
  for (let start = 0; ; start++) {
    const memoryBytes = await reserve();
    if (countMergeable(runs, 0, maxRuns, memoryBytes) === runs.length) break;
    const surplus = runs.length - countMergeable(runs, 0, maxRuns, memoryBytes - mergedReaderBytes);
    if (start >= runs.length - 1) start = 0;
    const count = Math.min(countMergeable(runs, start, maxRuns, memoryBytes), surplus + 1);
    const merged = await writeRun(operation, mergeOnce(runs.slice(start, start + count)));
    runs.splice(start, count, merged);
  }
  yield* mergeOnce(runs);
}

async function* mergeOnce<V>(runs: readonly Run<V>[]): AsyncGenerator<Entries<V>> {
  yield* mergeEntries(runs.map((run) => run.read()));
  for (const run of runs) run.release();
}

/** How many runs from `start` on can be read at once. Two always can, or a merge could not finish. */
function countMergeable(runs: readonly Run<unknown>[], start: number, maxRuns: number, memoryBytes: number): number {
  const maxCount = Math.min(runs.length - start, maxRuns);
  let neededBytes = 0;
  for (let count = 0; count < maxCount; count++) {
    neededBytes += runs[start + count].readerBytes;
    if (count >= 2 && neededBytes > memoryBytes) return count;
  }
  return maxCount;
}
