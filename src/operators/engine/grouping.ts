// Brings the rows of each key together, a part at a time.
//
// A part is a few buckets, loaded into one buffer and grouped there by a small hash table. A bucket that is too large
// for that, through one frequent key or sheer size, is sorted by key instead, which streams whatever the keys are.
import { yieldIfBusy } from '../../core/async/async.ts';
import { KIB, MIB } from '../../core/units.ts';
import type { Operation } from '../operation.ts';
import { CHUNK_BYTES } from '../rows/row-codec.ts';
import { haveSameKey, RowBuffer, type RowCursor } from '../rows/rows.ts';
import { Allowance } from './allowance.ts';
import { BucketOrder } from './bucket-order.ts';
import { Collection } from './collection.ts';
import { GROUPED_SIZE_RATIO, KeyGroups } from './key-groups.ts';
import { BY_KEY } from './key-order.ts';
import { chunksFrom, type RunSet } from './run-set.ts';

/** A part ends with the bucket that takes it to this size, so that with its table it stays in the processor's cache. */
const TARGET_PART_BYTES = 128 * KIB;
/** A part of this size takes nothing from the budget. */
const FREE_PART_BYTES = 512 * KIB;
/** A larger part would hold up the event loop. */
const MAX_PART_BYTES = 8 * MIB;
const PART_FRACTION = 1 / 3;

/** The rows of the buckets before `endBucket` that no earlier part had: all in `rows`, or else all in `sorted`. */
export type Part = { readonly endBucket: number } & (
  | { readonly rows: RowBuffer; readonly sorted?: undefined }
  | { readonly rows?: undefined; readonly sorted: RunSet }
);

/** Empties the collection, and gives its rows by key. Each result is good until the next is asked for. */
export async function* takeGroups(collection: Collection, groups = new KeyGroups()): AsyncGenerator<KeyGroups> {
  if (!collection.isAllStaged || !(collection.order instanceof BucketOrder)) {
    return yield* groupsOf(collection.operation, await collection.takeRuns(), groups);
  }
  const staged = collection.takeStaged();
  yield groups.linkHashed(staged);
  staged.recycle();
}

/** `takeGroups`, for the last time. */
export async function* finishGroups(collection: Collection): AsyncGenerator<KeyGroups> {
  if (collection.isAllStaged) return yield* takeGroups(collection);
  yield* groupsOf(collection.operation, await collection.finish());
}

/** Reads the set, and gives its rows by key. The keys keep the set's order. */
export async function* groupsOf(
  operation: Operation,
  runs: RunSet,
  groups = new KeyGroups(),
): AsyncGenerator<KeyGroups> {
  if (!(runs.order instanceof BucketOrder)) {
    for await (const rows of runs.chunks()) yield groups.linkSorted(rows, await lastKeyGoesOn(rows, runs));
    return;
  }
  for await (const { rows, sorted } of partsOf(operation, runs as RunSet<BucketOrder>)) {
    if (rows !== undefined) yield groups.linkHashed(rows);
    else yield* groupsOf(operation, sorted, groups);
  }
}

/** Reads the set a part at a time, and then frees it. The rows keep the order of their buckets. */
export async function* partsOf(operation: Operation, runs: RunSet<BucketOrder>): AsyncGenerator<Part> {
  const allowance = new Allowance(operation, GROUPED_SIZE_RATIO * FREE_PART_BYTES, PART_FRACTION);
  const rows = RowBuffer.acquire();
  for (; ; await yieldIfBusy()) {
    await runs.read(rows.clear(), TARGET_PART_BYTES);
    if (rows.count === 0) break;
    const lastBucket = runs.order.bucketOf(rows.view, rows.lastRow());
    const endBucket = lastBucket + 1;
    if (await finishBucket(runs, rows, endBucket, allowance)) {
      yield { endBucket, rows };
      continue;
    }
    // The last bucket is too large. Its rows move out to be sorted, and the buckets before it are a part of their own.
    const collection = new Collection(operation, BY_KEY);
    const { sizeBytes } = rows;
    rows.truncate(runs.order.countBefore(rows, lastBucket));
    await collection.addRows(rows, rows.sizeBytes, sizeBytes);
    await collection.addAll(chunksBefore(runs, endBucket));
    if (rows.count > 0) yield { endBucket: lastBucket, rows };
    yield { endBucket, sorted: await collection.finish() };
  }
  rows.recycle();
  allowance.release();
  runs.free();
}

/** The rows that are left of the buckets before `endBucket`. Those of one key are in the order that they came. */
export function chunksBefore(runs: RunSet<BucketOrder>, endBucket: number): AsyncGenerator<RowBuffer> {
  return chunksFrom(async (out) => !(await gather(runs, out, CHUNK_BYTES, endBucket)));
}

/** Whether the set's next row has the key that the last of `rows` has. */
export function lastKeyGoesOn(rows: RowBuffer, runs: RunSet): Promise<boolean> {
  const last = rows.lastRow();
  return runs.withCursors((cursors) =>
    cursors.some(({ view, position }) => haveSameKey(view, position, rows.view, last)),
  );
}

/** Appends the rest of the bucket before `endBucket`. False if there is no room for all of it. */
async function finishBucket(runs: RunSet<BucketOrder>, rows: RowBuffer, endBucket: number, allowance: Allowance) {
  while (!(await gather(runs, rows, Math.floor(allowance.sizeBytes / GROUPED_SIZE_RATIO), endBucket))) {
    if (!(await allowance.raise(Math.min(2 * allowance.sizeBytes, GROUPED_SIZE_RATIO * MAX_PART_BYTES)))) return false;
  }
  return true;
}

/** Appends the rows of the buckets before `endBucket`. False if `out` reached `limitBytes` first. */
async function gather(runs: RunSet<BucketOrder>, out: RowBuffer, limitBytes: number, endBucket: number) {
  const step = (cursors: readonly RowCursor[]) => runs.order.gather(cursors, out, limitBytes, endBucket);
  while (out.sizeBytes < limitBytes) if (await runs.withCursors(step)) return true;
  return false;
}
