import { inspect } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Records } from '../../src/index.ts';
import { COLUMNS, LAYOUTS, recordsOf } from '../helpers/columns.ts';
import { expectCode, openAudited } from '../helpers/index.ts';
import { generate, plainCompare, progress, range, scatter } from './support.ts';

const ALL = Object.keys(COLUMNS);
const KEYS = ALL.filter((name) => !['nested', 'optional', 'urls'].includes(name));
const SUMMABLE = ['nullable', 'small', 'large', 'cents', 'floats', 'bigints'];
const COMPARABLE = [...SUMMABLE, 'flags', 'dates', 'text', 'wide', 'words'];

const add = (values) => values.reduce((a, b) => a + b);
const PLAIN = {
  sum: add,
  mean: (values) => Number(add(values)) / values.length,
  min: (values) => values.reduce((a, b) => (plainCompare(b, a) < 0 ? b : a)),
  max: (values) => values.reduce((a, b) => (plainCompare(b, a) > 0 ? b : a)),
};

function plainResult(group, formula) {
  if (formula === 'count') return group.length;
  const [[name, field]] = Object.entries(formula);
  const values = group.map((record) => record[field]).filter((value) => value !== null && value !== undefined);
  if (name === 'count') return values.length;
  return values.length === 0 ? null : PLAIN[name](values);
}

const textOf = (value) => inspect(value, { breakLength: Infinity });

function plainAggregate(records, { by = [], fields }) {
  const groups = new Map();
  for (const record of records) {
    const key = Object.fromEntries(by.map((name) => [name, record[name] ?? null]));
    const text = textOf(key);
    if (!groups.has(text)) groups.set(text, { key, members: [] });
    groups.get(text).members.push(record);
  }
  const results = (members) => Object.entries(fields).map(([name, formula]) => [name, plainResult(members, formula)]);
  return Array.from(groups.values(), ({ key, members }) => ({ ...key, ...Object.fromEntries(results(members)) }));
}

async function expectResults(results, expected) {
  expect((await results.toArray()).map(textOf).sort().join('\n')).toBe(expected.map(textOf).sort().join('\n'));
}

const formulaOf = (names, fields) =>
  fc.tuple(fc.constantFrom(...names), fc.constantFrom(...fields)).map(([name, field]) => ({ [name]: field }));
const formula = fc.oneof(
  fc.constant('count'),
  formulaOf(['count'], ALL),
  formulaOf(['sum', 'mean'], SUMMABLE),
  formulaOf(['min', 'max'], COMPARABLE),
);

test.each(Object.keys(LAYOUTS))('a %s dataset, and its records, give what plain JavaScript does', async (layout) => {
  const store = await openAudited({ memory: '32MB' });
  const records = recordsOf(2053, ALL, layout);
  const dataset = await store.persist('rows', records, { level: 'MEMORY_AND_DISK_SER' });
  const holds = async (by, formulas) => {
    const options = { by, fields: { ...formulas } };
    const expected = plainAggregate(records, options);
    await expectResults(store.aggregate(dataset, options), expected);
    await expectResults(store.aggregate(records.values(), options), expected);
  };
  const property = fc.asyncProperty(
    fc.shuffledSubarray(KEYS, { maxLength: 3 }),
    fc.array(formula, { minLength: 1 }),
    holds,
  );
  const examples = [...KEYS.map((name) => [[name], ['count']]), [['words', 'small'], [{ sum: 'cents' }]]];
  await fc.assert(property, { seed: 1, numRuns: examples.length + 15, examples });
});

test('keys that come again in later frames find their own groups, however alike their bytes are', async () => {
  const store = await openAudited({ memory: '32MB' });
  const KINDS = [
    (n) => `${n >> 4}`.padEnd(3 + (n % 16), '\0'),
    (n) => `${n >> 3}`.padEnd([6, 14, 15, 16][n % 4], 'é') + 'ab'[(n >> 2) % 2],
    (n) => n * 1000,
    (n) => (n === 1 ? Number.NaN : n * 500 + 0.5 * (n % 2)),
    (n) => new Date(n * 1000),
  ];
  const FRAME = 1024;
  const frames = range(4 * KINDS.length, (frame) =>
    range(FRAME, (i) => ({ key: KINDS[frame % KINDS.length](scatter(frame * FRAME + i, 1500)), i })),
  );
  const dataset = await store.persist('rows', Records.fromBatches(frames), { level: 'MEMORY_AND_DISK_SER' });
  const options = { by: ['key'], fields: { n: 'count', sum: { sum: 'i' } } };
  await expectResults(store.aggregate(dataset, options), plainAggregate(frames.flat(), options));
});

test('groups that outgrow the budget spill, and give the very same sums', { tags: 'slow' }, async () => {
  const store = await openAudited({ memory: '1MB' });
  const records = range(60_000, (i) => ({
    user: `user-${scatter(i, 15_000)}`,
    amount: i % 5 === 0 ? null : Math.sin(i) * 1e6,
    big: BigInt(i) << 50n,
    note: `note ${scatter(i + 1, 1e6)}`,
    at: new Date(scatter(i + 2, 1e8)),
  }));
  const fields = { n: 'count', sum: { sum: 'amount' }, big: { sum: 'big' }, note: { max: 'note' }, at: { min: 'at' } };
  const expected = plainAggregate(records, { by: ['user'], fields });
  for (const source of [await store.persist('rows', records), records]) {
    const onProgress = progress();
    await expectResults(store.aggregate(source, { by: ['user'], fields, onProgress }), expected);
    expect(onProgress.records).toBe(records.length);
    expect(onProgress.spilledBytes).toBeGreaterThan(0);
  }
});

test('as in SQL, no values give null, and no records give one result if there is no "by"', async () => {
  const store = await openAudited();
  const fields = { n: 'count', values: { count: 'a' }, sum: { sum: 'a' }, min: { min: 'a' }, mean: { mean: 'a' } };
  const nothing = { values: 0, sum: null, min: null, mean: null };
  await expectResults(store.aggregate([{ a: null }, {}], { fields }), [{ n: 2, ...nothing }]);
  await expectResults(store.aggregate(await store.persist('none', []), { fields }), [{ n: 0, ...nothing }]);
  await expectResults(store.aggregate([], { by: ['b'], fields }), []);
});

test('a source may refill its records, and what is inside them', async () => {
  const store = await openAudited();
  const record = { day: new Date(0) };
  const days = generate(4, (i) => {
    record.day.setTime(i % 2);
    return record;
  });
  const expected = range(2, (time) => ({ day: new Date(time), n: 2 }));
  await expectResults(store.aggregate(days, { by: ['day'], fields: { n: 'count' } }), expected);
});

test('a mistake is an error that names its field', async () => {
  const store = await openAudited();
  const records = range(100, (i) => ({ city: `c${i}`, size: i < 99 ? i : 99n, place: { i }, at: new Date(i) }));
  for (const source of [records, await store.persist('rows', records)]) {
    const run = (by, total) => async () => store.aggregate(source, { by, fields: { total } }).toArray();
    await expectCode(run(['City'], 'count'), 'ERR_INVALID_OPTION', "No record has the field 'City'");
    await expectCode(run([], { max: 'cost' }), 'ERR_INVALID_OPTION', "No record has the field 'cost'");
    await expectCode(run([], { sum: 'city' }), 'ERR_UNSUPPORTED_VALUE', "sum of the field 'city'");
    await expectCode(run([], { mean: 'at' }), 'ERR_UNSUPPORTED_VALUE', "mean of the field 'at'");
    await expectCode(run([], { sum: 'size' }), 'ERR_UNSUPPORTED_VALUE', '99n is not a number');
    await expectCode(run(['place'], 'count'), 'ERR_UNSUPPORTED_VALUE', "group by [ 'place' ]");
    await expectCode(run([], { avg: 'size' }), 'ERR_INVALID_OPTION', 'fields.total');
    await expectCode(run(['total'], 'count'), 'ERR_INVALID_OPTION', "both give 'total'");
  }
});

test('an abort stops a scan, and frees what it holds', async () => {
  const store = await openAudited();
  const dataset = await store.persist(
    'rows',
    generate(200_000, (id) => ({ id })),
  );
  const stop = new AbortController();
  const options = { by: ['id'], fields: {}, signal: stop.signal, onProgress: () => stop.abort(new Error('enough')) };
  await expect(store.aggregate(dataset, options).toArray()).rejects.toThrow('enough');
});
