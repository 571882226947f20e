// An operator gives one answer, whatever the budget is and whatever its callbacks and its source do with their objects.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { distinct, groupByKey, join, reduceByKey, sort } from '../../src/operators/index.ts';
import { assertExact, batches } from '../codec/support.ts';
import { openAudited } from '../helpers/index.ts';
import {
  expectSame,
  expectSameInAnyOrder,
  generate,
  openContext,
  plainGroups,
  progress,
  range,
  scatter,
} from './support.ts';

describe.each(['1MB', '256MB'])('within %s', (budget) => {
  test.each([
    ['many keys', (i) => scatter(i, 30_000)],
    ['one frequent key among many', (i) => (i % 2 === 0 ? -1 : i)],
    ['few keys', (i) => i % 7],
  ])('reduceByKey is a left fold, with %s', async (_name, key) => {
    const context = await openContext(budget);
    const value = (i) => i / 7;
    const reduce = (mean, x) => mean + (x - mean) / 3;
    const input = range(80_000);
    const expected = [...plainGroups(input, key)].map(([k, all]) => [k, all.map(value).reduce(reduce)]);
    expectSameInAnyOrder(await reduceByKey(context, input, { key, value, reduce }).toArray(), expected);
    await context.audit();
  });

  test('a source that refills one object gives each record as it was', async () => {
    const context = await openContext(budget);
    const COUNT = 20_000;
    function* refilled() {
      const record = { id: 0, tags: [0] };
      for (; record.id < COUNT; record.tags[0] = ++record.id) yield record;
    }
    const expected = range(COUNT, (id) => ({ id, tags: [id] }));
    const key = (record) => record.id;
    const results = [
      sort(context, refilled(), { key }),
      distinct(context, refilled(), { key }),
      reduceByKey(context, refilled(), { key, reduce: (a) => a }).map(([, record]) => record),
      groupByKey(context, refilled(), { key }).map(async ([, group]) => (await group.toArray())[0]),
      join(context, refilled(), range(COUNT), { leftKey: key, rightKey: (id) => id }).map(([record]) => record),
      join(context, range(COUNT), refilled(), { leftKey: (id) => id, rightKey: key }).map(([, record]) => record),
    ];
    for (const records of results) expectSameInAnyOrder(await records.toArray(), expected);
  });

  test('values of every kind come back exactly, once their shapes are compiled too', async () => {
    const context = await openContext(budget);
    const cyclic = { list: [] };
    cyclic.list.push(cyclic);
    const cyclicSet = new Set();
    cyclicSet.add(cyclicSet);
    const kinds = [
      ...[undefined, null, true, -0, 2 ** 31, -(2 ** 31), NaN, 2n ** 63n, -(2n ** 63n), new Date(5), Buffer.alloc(0)],
      ...['', 'é'.repeat(33), '\ud800', '語'.repeat(300), 'x'.repeat(255), Buffer.alloc(255, 1), Buffer.alloc(301, 2)],
      ...[
        [],
        range(300),
        Object.assign(new Array(3), { 1: 1 }),
        /(?<word>a)/.exec('a'),
        Uint16Array.of(1),
        new Set([{}]),
        new Map([[{ a: 1 }, new Set([Float64Array.of(0.5), new DataView(new ArrayBuffer(3))])]]),
        Object.assign(new Map([[1, 2]]), { added: 3 }),
        new ArrayBuffer(300),
        Object.assign(Object.create(null), JSON.parse('{ "__proto__": 1, "constructor": [2] }')),
        cyclicSet,
      ],
      ...[
        {},
        { '': 1, 'a"\n\\': 2, 7: 3 },
        JSON.parse('{ "__proto__": 1 }'),
        Object.create(null),
        cyclic,
        { a: 1, b: 2 },
        { b: 2, a: 1 },
      ],
    ];
    const make = (i) => (i % 5 === 0 ? { [`own${i}`]: i } : { part: kinds[i % kinds.length] });
    const output = await sort(context, generate(25_000, make), { key: () => 0 }).toArray();
    assert.deepEqual(output, range(25_000, make));
    expect(
      output.filter((record, i) => record.part?.b && `${Object.keys(record.part)}` !== `${Object.keys(make(i).part)}`),
    ).toEqual([]);
  });
});

test('rows hold whatever the codec does', async () => {
  const context = await openContext('16MB');
  const property = fc.asyncProperty(batches, async (records) => {
    assertExact(await sort(context, records, { key: () => 0 }).toArray(), records);
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test('with few keys, nothing spills however many records there are', async () => {
  const context = await openContext('4MB');
  const onProgress = progress();
  const key = (i) => scatter(i, 10_000);
  const counts = reduceByKey(context, generate(400_000, Number), {
    key,
    value: () => 1,
    reduce: (n) => n + 1,
    onProgress,
  });
  expect((await counts.toArray()).reduce((sum, [, count]) => sum + count, 0)).toBe(400_000);
  expect(onProgress.spilledBytes).toBe(0);
  expect(await distinct(context, generate(400_000, key), { onProgress }).toArray()).toHaveLength(10_000);
  expect(onProgress.spilledBytes).toBe(0);
});

test('reduce may change its arguments, and neither a cached dataset nor a joined record changes', async () => {
  const store = await openAudited();
  function reduce(a, b) {
    a.cents += b.cents;
    b.cents = Number.NaN;
    return a;
  }
  const sales = await store.persist(
    'sales',
    range(1000, () => ({ cents: 1 })),
    { level: 'MEMORY_AND_DISK' },
  );
  for (const _ of range(2)) {
    expect(await store.reduceByKey(sales.values(), { key: () => 0, reduce }).toArray()).toEqual([[0, { cents: 1000 }]]);
  }
  const pairs = store.join(range(40), [{ cents: 1 }], { leftKey: () => 0, rightKey: () => 0 });
  const total = store.reduceByKey(pairs, { key: () => 0, value: ([, product]) => product, reduce });
  expect(await total.toArray()).toEqual([[0, { cents: 40 }]]);
});

test('a long array may be overwritten with its own result', async () => {
  const context = await openContext('32MB');
  const records = range(40_000, (id) => ({ id }));
  let next = 0;
  for await (const record of sort(context, records, { key: ({ id }) => -id })) records[next++] = record;
  expectSame(
    records,
    range(40_000, (i) => ({ id: 39_999 - i })),
  );
});

test('numbers and bigints sort together, in either direction, and stay different keys', async () => {
  const context = await openContext('1MB');
  const ascending = [-(2n ** 60n), -5, 1, 1n, 2 ** 53, 2n ** 53n + 1n, 1e30];
  expect(await sort(context, ascending.toReversed()).toArray()).toEqual(ascending);
  expect(await sort(context, ascending, { descending: true }).toArray()).toEqual(ascending.toReversed());
  expect(await distinct(context, [1, 1n, 1]).toArray()).toHaveLength(2);
});

describe.each([
  ['streams', 1],
  ['is divided', 30_000],
])('a join whose left side %s', (_name, count) => {
  const joined = async (leftKey, rightKey, type = 'inner') =>
    join(await openContext('1MB'), range(3), range(count), { leftKey, rightKey, type }).toArray();

  test.each([
    [String, Number, /"leftKey" gave '0' and "rightKey" gave 0\./],
    [Number, BigInt, /"leftKey" gave 0 and "rightKey" gave 0n\./],
    [(n) => ['a', n], (n) => ['a', `${n}`], /at index 1.*\[ 'a', 0 \].*\[ 'a', '0' \]/],
  ])('refuses keys with no type in common: %#', async (leftKey, rightKey, message) => {
    for (const type of ['inner', 'left']) {
      const error = { code: 'ERR_INVALID_OPTION', message: expect.stringMatching(message) };
      await expect(joined(leftKey, rightKey, type)).rejects.toMatchObject(error);
    }
  });

  test('takes a side with no keys, and sides that share one of their types', async () => {
    expect(await joined(() => null, Number)).toEqual([]);
    expect(await joined((n) => (n === 0 ? n : `${n}`), Number)).toEqual([[0, 0]]);
  });
});

describe('the left side of a join, once its first records have proved flat', () => {
  const joinAfterFlat = async (last) => {
    const lefts = generate(1001, (id) => (id < 1000 ? { id, note: `note ${id}` } : last));
    return join(await openContext('16MB'), lefts, [0], { leftKey: () => 0, rightKey: () => 0 }).toArray();
  };

  test('is copied as it was, at every depth', async () => {
    const row = { id: 0, note: null };
    const notes = [];
    const refilled = generate(2000, (id) => {
      notes[0] = id;
      return Object.assign(row, { id, note: id < 1500 ? `a long enough note ${id}` : notes });
    });
    const pairs = await join(await openContext('16MB'), refilled, [0], {
      leftKey: () => 0,
      rightKey: () => 0,
    }).toArray();
    const expected = range(2000, (id) => [{ id, note: id < 1500 ? `a long enough note ${id}` : [id] }, 0]);
    expectSameInAnyOrder(pairs, expected);
  });

  test.each([
    ['a function', { id: 0, note: () => {} }],
    ['a symbol key', { id: 0, note: '', [Symbol('extra')]: 1 }],
    ['an instance', Object.assign(new (class Row {})(), { id: 0, note: '' })],
  ])('still refuses %s', async (_name, last) => {
    await expect(joinAfterFlat(last)).rejects.toMatchObject({ code: 'ERR_UNSUPPORTED_VALUE' });
  });
});
