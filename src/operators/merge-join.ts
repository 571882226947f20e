import { KeyList } from '../codec/key.ts';
import { BatchBuilder } from '../core/batches.ts';
import type { Entries } from './entries.ts';
import type { GroupReader } from './group-reader.ts';
import type { Pair } from './hash-join.ts';
import type { Operation } from './operation.ts';
import { type Run, writeRun } from './runs.ts';

/** Joins two sides whose groups come in key order. Either side's group may be larger than memory. */
export async function* mergeJoin<L, R>(
  operation: Operation,
  lefts: GroupReader<L>,
  rights: GroupReader<R>,
  keepsUnmatched: boolean,
): AsyncGenerator<Pair<L, R>[]> {
  const pairs = new BatchBuilder<Pair<L, R>>();
  function* crossProduct(leftValues: readonly L[], rightValues: readonly (R | undefined)[]) {
    for (const left of leftValues) for (const right of rightValues) if (pairs.add([left, right])) yield pairs.take();
  }

  let hasRight = await rights.nextGroup();
  while (await lefts.nextGroup()) {
    while (hasRight && rights.compare(lefts) < 0) hasRight = await rights.nextGroup();
    const isMatched = hasRight && rights.compare(lefts) === 0;
    if (!isMatched && !keepsUnmatched) continue;
    const matches = isMatched ? await holdGroup(operation, rights) : [undefined];
    for (let values = await lefts.nextValues(); values !== undefined; values = await lefts.nextValues()) {
      if (Array.isArray(matches)) for (const batch of crossProduct(values, matches)) yield batch;
      else for await (const part of matches.read()) yield* crossProduct(values, part.values);
    }
    if (!Array.isArray(matches)) matches.release();
  }
  yield pairs.take();
}

/** The current group in a form that can be read many times: an array or, if it is more than a batch, a run. */
async function holdGroup<V>(operation: Operation, reader: GroupReader<V>): Promise<V[] | Run<V>> {
  const held = new BatchBuilder<V>();
  let isFull = false;
  while (!isFull) {
    const values = await reader.nextValues();
    if (values === undefined) return held.take();
    for (const value of values) isFull = held.add(value) || isFull;
  }
  async function* wholeGroup(): AsyncGenerator<Entries<V>> {
    const keys = KeyList.allocate();
    for (let values: V[] | undefined = held.take(); values !== undefined; values = await reader.nextValues()) {
      yield { keys, values };
    }
  }
  return writeRun(operation, wholeGroup());
}
