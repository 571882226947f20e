// What one map wrote is one block, of one or more runs. A run is the segment of each partition in turn, and a segment is
// sealed frames of entries in the order of their keys. The index is the block's note, so both are committed in one step.
import { ChecksumSeal, mix, type Seal } from '../../codec/checksum.ts';
import { BlockId, type BlockKey, keyOf } from '../../core/block-id.ts';
import { BlockyardError } from '../../core/errors.ts';
import type { Pages } from '../../core/pages.ts';
import { type MergeLimits, runSizesFor } from '../../operators/runs.ts';
import type { DataContext } from '../context.ts';
import { indexOf } from '../index-cache.ts';
import type { Shuffle } from './shuffle.ts';

/** The master keeps the length of each segment of a shuffle, and sends them to a reader in one message. */
export const MAX_SEGMENTS = 2 ** 22;
/** Wider than that of spills, since the runs of every map meet in it, and each that does not fit is encoded again. */
export const SEGMENT_MERGE: MergeLimits = { maxRuns: 256, heapFraction: 2 / 5 };
const MAX_NAMED_MAPS = 20;

export interface MapIndex {
  /** For each run, the length of each partition's segment. */
  readonly runs: readonly (readonly number[])[];
  /** The memory that reading the bulkiest frame takes. */
  readonly maxFrameBytes: number;
}

export interface MapOutput extends MapIndex {
  readonly mapIndex: number;
  readonly key: BlockKey;
  readonly writeId: number;
}

/** A stretch of a map's output. */
export interface Segment {
  readonly output: MapOutput;
  readonly start: number;
  readonly end: number;
}

/** Finer than those of a spill, since a reader merges the runs of every map, and its bytes have been fetched ahead. */
export function frameBytesFor(pages: Pages): number {
  return runSizesFor(pages).frameBytes / 2;
}

export const mapOutputKey = (shuffleId: number, mapIndex: number): BlockKey =>
  keyOf(BlockId.shuffleData(shuffleId, mapIndex));

/** A frame passes only at its own place, in its own map's output. */
export const sealOf = (shuffleId: number, mapIndex: number): Seal => new ChecksumSeal(mix(mix(0, shuffleId), mapIndex));

/** The output of each map, or `undefined` for one that is unwritten or that no live node holds. */
export async function findMapOutputs(
  context: DataContext,
  shuffle: Shuffle,
  signal: AbortSignal | undefined,
): Promise<(MapOutput | undefined)[]> {
  const { members } = await indexOf(context, shuffle.reference, signal);
  return Array.from({ length: shuffle.maps }, (_, mapIndex) => {
    const member = members.get(mapOutputKey(shuffle.id, mapIndex));
    return member && { ...(member.note as MapIndex), mapIndex, key: member.key, writeId: member.writeId };
  });
}

/** The bytes of the partitions from `start` up to `end`. */
export function sizeOfRange({ runs }: MapIndex, start: number, end: number): number {
  return runs.reduce((sizeBytes, sizes) => sizeBytes + sum(sizes, start, end), 0);
}

/** Where a partition's entries are, in the order that they were written. */
export function segmentsOf(output: MapOutput, partition: number): Segment[] {
  let runStart = 0;
  return output.runs.flatMap((sizes) => {
    const start = runStart + sum(sizes, 0, partition);
    runStart += sum(sizes, 0, sizes.length);
    return sizes[partition] === 0 ? [] : [{ output, start, end: start + sizes[partition] }];
  });
}

function sum(sizes: readonly number[], start: number, end: number): number {
  let sizeBytes = 0;
  for (let partition = start; partition < end; partition++) sizeBytes += sizes[partition];
  return sizeBytes;
}

export function missingIndexes(ofEachMap: readonly unknown[]): number[] {
  return [...ofEachMap.keys()].filter((mapIndex) => ofEachMap[mapIndex] === undefined);
}

export function fetchFailed(shuffleId: number, mapIndexes: readonly number[], cause?: unknown): BlockyardError {
  const more = mapIndexes.length > MAX_NAMED_MAPS ? ` and ${mapIndexes.length - MAX_NAMED_MAPS} more` : '';
  const reason = cause instanceof Error ? `cannot be read (${cause.message})` : 'is unwritten or lost';
  const message =
    `Shuffle ${shuffleId} needs the output of map ${mapIndexes.slice(0, MAX_NAMED_MAPS).join(', ')}${more}, which ` +
    `${reason}. Write the maps in error.mapIndexes again, and read the partition from its start.`;
  return new BlockyardError('ERR_FETCH_FAILED', message, { mapIndexes, cause });
}
