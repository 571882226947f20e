// What operators hold: data that outgrows the budget in awkward ways, and pressure from other tasks.
import { expect, test, vi } from 'vitest';
import { Records } from '../../src/core/records/records.ts';
import { KIB } from '../../src/core/units.ts';
import { distinct, groupByKey, join, reduceByKey, sort } from '../../src/operators/index.ts';
import { expectSame, expectSameInAnyOrder, generate, openContext, progress, range, rows, scatter } from './support.ts';

const key = (record) => record.key;

/** Has another task take the whole off-heap pool, for which the operators must give up every page. */
async function squeeze({ pages }) {
  const account = pages.openAccount(() => {});
  expect(await account.acquire(pages.maxOffHeapBytes, 'minimum')).toBeDefined();
  account.close();
}

test.each([
  ['sort', (context, input, options) => sort(context, input, { key, ...options })],
  ['distinct', (context, input, options) => distinct(context, input, { key, ...options })],
  ['reduceByKey', (context, input, options) => reduceByKey(context, input, { key, reduce: (a) => a, ...options })],
  [
    'groupByKey',
    (context, input, options) => groupByKey(context, input, { key, ...options }).map(([, group]) => group.toArray()),
  ],
  ['join', (context, input, options) => join(context, input, input, { leftKey: key, rightKey: key, ...options })],
  [
    'a join in the middle of one left record',
    (context, input, options) =>
      join(context, [0, 1, 0], input, { leftKey: (n) => n, rightKey: (r) => r.id % 2, ...options }),
  ],
])('%s, while suspended, gives up its pages and then goes on', async (_name, run) => {
  const context = await openContext('16MB');
  const input = rows(60_000, 45_000);
  const onProgress = progress();
  const batches = run(context, input, { onProgress }).batches();
  const output = (await batches.next()).value;
  expect(onProgress.spilledBytes).toBe(0);
  await squeeze(context);
  expect(onProgress.spilledBytes).toBeGreaterThan(0);
  for await (const batch of batches) output.push(...batch);
  expectSameInAnyOrder(output, await run(context, input).toArray());
  await context.audit();
});

test('an operator that is waiting for its source can be spilled', async () => {
  const context = await openContext('32MB');
  async function* source() {
    yield range(60_000, (i) => 2 * i + 1);
    await squeeze(context);
    yield range(60_000, (i) => 2 * i);
  }
  expectSame(await sort(context, Records.fromBatches(source())).toArray(), range(120_000));
  await context.audit();
});

test.each([
  ['an array', (i) => [`item ${i}`], (a, b) => (a.push(...b) ? a : b), (all) => all.length],
  ['a Set', (i) => new Set([i]), (a, b) => [...b].reduce((set, i) => set.add(i), a), (all) => all.size],
  ['a string', (i) => `${i}`.padStart(20), (a, b) => a + b, (all) => all.length / 20],
])('%s that grows under one key among many comes out whole', async (_name, value, reduce, sizeOf) => {
  const context = await openContext('1MB');
  const options = { key: (i) => (i < 1000 ? i : 777), value, reduce };
  const results = new Map(await reduceByKey(context, range(60_000), options).toArray());
  expect([results.size, sizeOf(results.get(777))]).toEqual([1000, 59_001]);
  await context.audit();
});

test('thousands of small chains at once need no memory, and start a few at a time', async () => {
  const context = await openContext('1MB');
  const allocate = vi.spyOn(context.memory, 'allocate');
  let startedInTurn = 0;
  let mostInTurn = 0;
  let mostOpen = 0;
  let open = 0;
  const openAccount = context.pages.openAccount.bind(context.pages);
  context.pages.openAccount = (onPressure) => {
    const account = openAccount(onPressure);
    const close = account.close.bind(account);
    mostOpen = Math.max(mostOpen, ++open);
    return Object.assign(account, { close: () => open-- && close() });
  };
  let immediate = setImmediate(function count() {
    mostInTurn = Math.max(mostInTurn, startedInTurn);
    startedInTurn = 0;
    immediate = setImmediate(count);
  });
  function* source(i) {
    startedInTurn++;
    yield* [i + 1, i, i + 1];
  }
  const sorted = await Promise.all(range(2000, (i) => sort(context, distinct(context, source(i))).toArray()));
  clearImmediate(immediate);
  expectSame(
    sorted,
    range(2000, (i) => [i, i + 1]),
  );
  expect(allocate).not.toHaveBeenCalled();
  expect(mostInTurn).toBeLessThan(200);
  expect(mostOpen).toBeLessThan(1000);
  await context.audit();
});

test('more joins than have room do not wait for each other', async () => {
  const context = await openContext('1MB');
  const joins = range(300, (id) => join(context, [{ key: id }], [{ key: id }], { leftKey: key, rightKey: key }));
  const pairs = await Promise.all(joins.map((records) => records.toArray()));
  expect(pairs).toEqual(range(300, (id) => [[{ key: id }, { key: id }]]));
  await context.audit();
});

test('skipping a long group that is in memory lets the event loop run', async () => {
  const context = await openContext('32MB');
  const groups = groupByKey(context, range(300_000), { key: () => 0 })[Symbol.asyncIterator]();
  await groups.next();
  let turns = 0;
  let immediate = setImmediate(function count() {
    turns++;
    immediate = setImmediate(count);
  });
  // Every turn seems to have been long.
  const now = vi.spyOn(process, 'uptime').mockReturnValue(Number.NaN);
  await groups.next();
  now.mockRestore();
  clearImmediate(immediate);
  expect(turns).toBeGreaterThan(10);
});

test('results that do not grow never spill, however much is folded into them', async () => {
  const context = await openContext('1MB');
  const onProgress = progress();
  const reduce = (a, b) => ({ count: a.count + b.count });
  const options = { key: (i) => i % 10, value: () => ({ count: 1 }), reduce, onProgress };
  const results = await reduceByKey(context, range(100_000), options).toArray();
  expectSameInAnyOrder(
    results,
    range(10, (i) => [i, { count: 10_000 }]),
  );
  expect(onProgress.spilledBytes).toBe(0);
});

test('rare heavy records are accounted for', async () => {
  const context = await openContext('3MB');
  const onProgress = progress();
  const input = range(4000, (id) => ({ id, text: id % 1000 === 501 ? 'x'.repeat(700 * KIB) : '' }));
  expectSame(await sort(context, input, { key: (r) => -r.id, onProgress }).toArray(), input.toReversed());
  expect(onProgress.spilledBytes).toBeGreaterThan(2000 * KIB);
});

test.each([
  ['ascending', (i) => i],
  ['descending', (i) => -i],
])('a limit holds no more than its own records, on %s input', async (_name, make) => {
  const context = await openContext('1MB');
  const onProgress = progress();
  const first = await sort(context, generate(200_000, make), { limit: 5, onProgress }).toArray();
  expect(first).toEqual(range(5, (i) => Math.min(make(0), make(199_999)) + i));
  expect(onProgress.spilledBytes).toBe(0);
});

test('keys that are much longer than a page work in the smallest budget', async () => {
  const context = await openContext('1MB');
  const keys = range(60, (i) => (i % 3 === 0 ? `${scatter(i, 9)}` : `${'k'.repeat(100 * KIB)}${scatter(i, 9)}`));
  expectSame(await sort(context, keys).toArray(), keys.toSorted());
  expectSameInAnyOrder(await distinct(context, keys).toArray(), [...new Set(keys)]);
  await context.audit();
});

test('a group that is many times the budget streams in order, and can be left half read', async () => {
  const context = await openContext('1MB');
  const input = generate(120_000, (id) => ({ id, key: id % 2, text: 'some weight' }));
  const seen = [];
  for await (const [parity, group] of groupByKey(context, input, { key })) {
    const ids = await (seen.length === 0 ? group.take(5000) : group).map((record) => record.id).toArray();
    seen.push(ids.length);
    expectSame(
      ids,
      range(ids.length, (i) => 2 * i + parity),
    );
  }
  expect(seen).toEqual([5000, 60_000]);
  await context.audit();
});

test.each([
  [3, 40_000],
  [40_000, 3],
  [120, 5000],
])('one join key with %i left and %i right records works in the smallest budget', async (leftCount, rightCount) => {
  const context = await openContext('1MB');
  const side = (hotCount, text) => [...range(hotCount, (id) => ({ id, key: 'hot', text })), ...rows(3000, 1e9)];
  const left = side(leftCount, leftCount === 120 ? 'x'.repeat(12 * KIB) : '');
  const seen = new Uint8Array(leftCount * rightCount);
  let others = 0;
  for await (const batch of join(context, left, side(rightCount), { leftKey: key, rightKey: key }).batches()) {
    for (const [l, r] of batch) {
      if (l.key === 'hot') seen[l.id * rightCount + r.id]++;
      else others++;
    }
  }
  expect([seen.every((times) => times === 1), others]).toEqual([true, 3000]);
  await context.audit();
});

test('many runs are merged in passes, a bounded number at a time', async () => {
  const context = await openContext('1MB');
  let written = 0;
  let mostAtOnce = 0;
  const reading = new Set();
  const createRun = context.spill.createRun.bind(context.spill);
  function watch(file) {
    written++;
    const read = file.read.bind(file);
    file.read = (position, target) => {
      mostAtOnce = Math.max(mostAtOnce, reading.add(file).size);
      if (position + target.length === file.sizeBytes) reading.delete(file);
      return read(position, target);
    };
    return file;
  }
  context.spill.createRun = () => {
    const writer = createRun();
    const finish = writer.finish.bind(writer);
    return Object.assign(writer, { finish: () => finish().then(watch) });
  };
  const row = (id) => ({ id, key: id % 100, text: 'x'.repeat(4 * KIB) });
  const input = Records.fromBatches(generate(70, (batch) => range(60, (i) => row(60 * batch + i))));
  const ids = await sort(context, input, { key })
    .map((record) => record.id)
    .toArray();
  expectSame(
    ids,
    range(4200, (i) => (i % 42) * 100 + Math.floor(i / 42)),
  );
  expect(written).toBeGreaterThan(20);
  expect(mostAtOnce).toBeLessThanOrEqual(12);
  await context.audit();
});

test('a burst of large sorts runs a few at a time, so that none has to spill', async () => {
  const context = await openContext('16MB');
  const onProgress = vi.fn();
  const first = (i) =>
    sort(
      context,
      generate(10_000, (n) => i - n),
      { onProgress },
    )
      .take(1)
      .toArray();
  expect(await Promise.all(range(60, first))).toEqual(range(60, (i) => [i - 9999]));
  expect(onProgress.mock.calls.filter(([{ spilledBytes }]) => spilledBytes > 0)).toEqual([]);
  await context.audit();
});

test('large sorts that are left open hold up no others', async () => {
  const context = await openContext('16MB');
  const readers = range(30, () =>
    sort(
      context,
      generate(5000, (n) => -n),
    ).batches(),
  );
  for (const reader of readers) expect((await reader.next()).value[0]).toBe(-4999);
  for (const reader of readers) await reader.return();
  await context.audit();
});
