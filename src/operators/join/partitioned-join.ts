// Joins two sides that are in buckets. Each part of the right side becomes a table, which the left rows of the same
// buckets stream past. A part that is too large for a table comes sorted, and is joined with them by a merge.
import { type BucketOrder, END_BUCKET } from '../engine/bucket-order.ts';
import { Collection } from '../engine/collection.ts';
import { chunksBefore, lastKeyGoesOn, partsOf } from '../engine/grouping.ts';
import { KeyGroups } from '../engine/key-groups.ts';
import { BY_KEY } from '../engine/key-order.ts';
import type { RunSet } from '../engine/run-set.ts';
import type { Operation } from '../operation.ts';
import { compareRows, haveSameKey, RowBuffer, sizeOf } from '../rows/rows.ts';
import type { Matcher, Pair } from './matcher.ts';

export async function* joinPartitioned<L, R>(
  operation: Operation,
  lefts: RunSet<BucketOrder>,
  rights: RunSet<BucketOrder>,
  matcher: Matcher<L, R>,
): AsyncGenerator<Pair<L, R>[]> {
  const table = new KeyGroups();
  for await (const { endBucket, rows, sorted } of partsOf(operation, rights)) {
    if (rows !== undefined) {
      yield* matchAll(chunksBefore(lefts, endBucket), table.linkHashed(rows), matcher);
      continue;
    }
    const sortedLefts = new Collection(operation, BY_KEY);
    await sortedLefts.addAll(chunksBefore(lefts, endBucket));
    yield* joinSorted(operation, new SortedRows(await sortedLefts.finish()), sorted, matcher);
  }
  yield* matchAll(chunksBefore(lefts, END_BUCKET), noRows(), matcher);
}

/** Each chunk of the right side becomes a table, for the left rows up to its last key. */
async function* joinSorted<L, R>(
  operation: Operation,
  lefts: SortedRows,
  rights: RunSet,
  matcher: Matcher<L, R>,
): AsyncGenerator<Pair<L, R>[]> {
  const table = new KeyGroups();
  /** The left rows of a key that goes on from one chunk to the next, which have to meet both. */
  let carried: RunSet | undefined;
  for await (const rows of rights.chunks()) {
    const last = rows.lastRow();
    const toCarry = (await lastKeyGoesOn(rows, rights)) ? new Collection(operation, BY_KEY) : undefined;
    table.linkHashed(rows);
    for (const chunks of [carried?.chunks() ?? [], lefts.upTo(rows.view, last)]) {
      for await (const chunk of chunks) {
        yield* matcher.pairs(chunk, table);
        await toCarry?.addRows(chunk, firstWithKey(chunk, rows.view, last), chunk.sizeBytes);
      }
    }
    yield* matcher.finishTable(table);
    carried = await toCarry?.finish();
  }
  yield* matchAll(lefts.rest(), noRows(), matcher);
}

async function* matchAll<L, R>(lefts: AsyncIterable<RowBuffer>, table: KeyGroups, matcher: Matcher<L, R>) {
  for await (const chunk of lefts) yield* matcher.pairs(chunk, table);
  yield* matcher.finishTable(table);
}

function noRows(): KeyGroups {
  return new KeyGroups().linkHashed(new RowBuffer());
}

/** The first of the rows that has the key of `keyRow`, or their end. */
function firstWithKey({ view, sizeBytes }: RowBuffer, keyView: DataView, keyRow: number): number {
  let row = 0;
  while (row < sizeBytes && !haveSameKey(view, row, keyView, keyRow)) row += sizeOf(view, row);
  return row;
}

/** Rows in order of key, which are taken up to one key after another. */
class SortedRows {
  readonly #chunks: AsyncGenerator<RowBuffer>;
  readonly #taken = new RowBuffer();
  #chunk = new RowBuffer();
  #row = 0;

  constructor(runs: RunSet) {
    this.#chunks = runs.chunks();
  }

  /** The next rows whose keys are not after that of `keyRow`. */
  upTo(keyView: DataView, keyRow: number): AsyncGenerator<RowBuffer> {
    return this.#takeWhile((view, row) => compareRows(view, row, keyView, keyRow) <= 0);
  }

  rest(): AsyncGenerator<RowBuffer> {
    return this.#takeWhile(() => true);
  }

  async *#takeWhile(isWanted: (view: DataView, row: number) => boolean): AsyncGenerator<RowBuffer> {
    for (;;) {
      const chunk = this.#chunk;
      const taken = this.#taken.clear();
      for (
        ;
        this.#row < chunk.sizeBytes && isWanted(chunk.view, this.#row);
        this.#row += sizeOf(chunk.view, this.#row)
      ) {
        taken.appendRow(chunk, this.#row);
      }
      if (taken.count > 0) yield taken;
      if (this.#row < chunk.sizeBytes) return;
      const { done, value } = await this.#chunks.next();
      this.#chunk = done ? new RowBuffer() : value;
      this.#row = 0;
      if (done) return;
    }
  }
}
