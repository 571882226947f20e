import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Form } from '../../src/codec/values/format.ts';
import { assertExact, framesOf, times } from '../codec/support.ts';
import { COLUMNS, LAYOUTS, recordsOf } from '../helpers/columns.ts';
import { expectCode, openAudited } from '../helpers/index.ts';

const NAMES = Object.keys(COLUMNS);
const pick = (record, names) =>
  Object.fromEntries(names.filter((name) => Object.hasOwn(record, name)).map((name) => [name, record[name]]));

test('the columns of these tests take every form that the codec writes', () => {
  const FORM_AT = 6;
  for (const [name, [form, make]] of Object.entries(COLUMNS))
    expect(framesOf(times(120, make))[0][FORM_AT], name).toBe(form);
  expect(new Set(Object.values(COLUMNS).map(([form]) => form))).toEqual(new Set(Object.values(Form)));
});

test.each([
  ['MEMORY_AND_DISK_SER', {}],
  ['MEMORY_AND_DISK', {}],
  ['DISK_ONLY', { compression: 'lz4' }],
])('columns are the fields that plain JavaScript would pick, at %s', async (level, options) => {
  const store = await openAudited({ memory: '32MB', ...options });
  const holds = async (count, stored, wanted, layout) => {
    const records = recordsOf(count, stored, layout);
    const dataset = await store.persist('rows', records, { level });
    const columns = [...wanted.filter((name) => stored.includes(name)), stored.at(-1)];
    const expected = records.map((record) => pick(record, columns));
    const found = await dataset.values({ columns }).toArray();
    assertExact(found, expected);
    expect(found.map(({ urls }) => urls?.href)).toEqual(expected.map(({ urls }) => urls?.href));
    const present = [stored.at(-1)];
    const first = await dataset.partition(0, { columns: present }).toArray();
    assertExact(
      first,
      records.slice(0, first.length).map((record) => pick(record, present)),
    );
  };
  const property = fc.asyncProperty(
    fc.constantFrom(1, 7, 9, 100, 1030),
    fc.shuffledSubarray(NAMES, { minLength: 8 }),
    fc.shuffledSubarray(NAMES, { maxLength: 4 }),
    fc.constantFrom(...Object.keys(LAYOUTS)),
    holds,
  );
  await fc.assert(property, {
    seed: 1,
    numRuns: 40,
    examples: [
      [1030, NAMES, [], 'regular'],
      [1030, NAMES, NAMES, 'gappy'],
    ],
  });
});

test('other columns are not decoded, and lists of many chunks are passed over', async () => {
  class Secret {}
  const decode = () => expect.unreachable();
  const store = await openAudited({
    types: [{ name: 'Secret', test: (v) => v instanceof Secret, encode: () => 1, decode }],
  });
  const dataset = await store.persist(
    'rows',
    times(1024, (id) => ({ secret: new Secret(), list: times(20, () => id), id })),
  );
  expect(await dataset.values({ columns: ['id'] }).toArray()).toEqual(times(1024, (id) => ({ id })));
});

test('columns work through a serializer, and are refused for records that have no fields', async () => {
  const serializer = {
    name: 'json',
    serialize: (v) => Buffer.from(JSON.stringify(v)),
    deserialize: (b) => JSON.parse(`${Buffer.from(b)}`),
  };
  const store = await openAudited({ serializer });
  const dataset = await store.persist('rows', [{ a: 1, b: 2 }, { a: 3 }]);
  expect(await dataset.values({ columns: ['b'] }).toArray()).toStrictEqual([{ b: 2 }, {}]);
  for (const columns of ['a', [], [1]])
    await expectCode(() => dataset.values({ columns }), 'ERR_INVALID_OPTION', 'columns');
  const numbers = await store.persist('numbers', [1, 2]);
  await expectCode(numbers.values({ columns: ['a'] }).toArray(), 'ERR_UNSUPPORTED_VALUE', 'not an object');
});

test.each(['MEMORY_AND_DISK_SER', 'MEMORY_AND_DISK'])(
  'a column that no record has is refused before any record is given, at %s',
  async (level) => {
    const store = await openAudited({ memory: '1MB' });
    const RARE_AT = 20_000;
    const records = times(40_000, (id) => ({ id, noise: Math.sin(id), ...(id === RARE_AT && { rare: undefined }) }));
    const dataset = await store.persist('rows', records, { level });
    expect(dataset.partitions).toBeGreaterThan(2);
    for (const name of ['Id', 'constructor']) {
      const columns = ['id', name, 'rare'];
      for (const read of [dataset.values({ columns }), dataset.partition(1, { columns })])
        await expectCode(read.take(1).toArray(), 'ERR_INVALID_OPTION', `No record has the field '${name}'. Check`);
    }

    const columns = ['rare'];
    for (const index of [0, dataset.partitions - 1]) {
      const partition = (await store.dataset('rows')).partition(index, { columns });
      expect(await partition.take(1).toArray()).toStrictEqual([{}]);
    }
    expect((await dataset.values({ columns }).toArray()).findIndex((record) => 'rare' in record)).toBe(RARE_AT);
    expect(await (await store.persist('empty', [])).values({ columns }).toArray()).toEqual([]);
  },
);
