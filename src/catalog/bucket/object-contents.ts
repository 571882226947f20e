// Reading the blocks of whole objects, which the master does to repack them and to verify them.

import { yieldIfBusy } from '../../core/async/async.ts';
import { transitBuffers } from '../../core/buffer-pool.ts';
import { NO_ROW } from '../../storage/table/layout.ts';
import type { BucketTier } from '../../storage/tiers/bucket/bucket-tier.ts';
import { OBJECTS, openChunks, storedBytesOf } from '../../storage/tiers/bucket/format.ts';
import type { BucketPlace } from '../../storage/version.ts';
import type { UsedObject } from '../state/bucket-index.ts';
import type { Entry } from '../state/entry.ts';
import type { CatalogState } from '../state/state.ts';

/** How many blocks one pass over the table looks for. */
const BLOCKS_PER_PASS = 64 * 1024;
const ROWS_PER_TURN = 64 * 1024;

export interface PlacedEntry {
  readonly entry: Entry;
  readonly place: BucketPlace;
}

/** The entries in each of these objects, one object at a time. */
export async function* entriesByObject(state: CatalogState, objects: readonly UsedObject[]) {
  const { table, bucket } = state;
  for (let next = 0; next < objects.length; ) {
    const rowsByNumber = new Map<number, number[]>();
    for (let count = 0; next < objects.length && count < BLOCKS_PER_PASS; count += objects[next++].blockCount) {
      rowsByNumber.set(objects[next].number, []);
    }
    for (let row = NO_ROW + 1; row < table.endRow; row++) {
      if (row % ROWS_PER_TURN === 0) await yieldIfBusy();
      rowsByNumber.get(bucket.objectNumberOf(row))?.push(row);
    }
    for (const [number, rows] of rowsByNumber) {
      const entries = rows
        .filter((row) => bucket.objectNumberOf(row) === number)
        .map((row): PlacedEntry => ({ entry: state.entryAt(row), place: bucket.placeOf(row) as BucketPlace }));
      if (entries.length > 0) yield entries;
    }
  }
}

/**
 * The content of blocks that share a pack, from one request. It is `undefined` for each that is damaged or missing, and
 * otherwise borrowed from `transitBuffers`.
 */
export async function readPack({ prefix }: BucketTier, blocks: readonly PlacedEntry[]) {
  const [name] = blocks[0].place;
  const seal = prefix.sealOf(name);
  const ends = blocks.map(({ place: [, offset, sizeBytes] }) => offset + storedBytesOf(sizeBytes, seal));
  const read = async () => {
    const into = transitBuffers.borrow(ends.reduce((a, b) => Math.max(a, b)));
    const pack = await prefix.objects.get(OBJECTS + name, { into });
    prefix.downloadedBytes += pack?.length ?? 0;
    const contents = blocks.map(
      ({ place: [, offset, sizeBytes] }) =>
        pack && openChunks(seal, pack.subarray(offset), offset, sizeBytes, transitBuffers.borrow),
    );
    transitBuffers.giveBack(into);
    return contents;
  };
  const contents = await read();
  // The damage may have been done in transit, so it is read once more.
  return contents.includes(undefined) ? read() : contents;
}
