import { expect, test } from 'vitest';
import { attach, BlockId } from '../../src/index.ts';
import { assertExact, times } from '../codec/support.ts';
import { COLUMNS, recordsOf } from '../helpers/columns.ts';
import { atEnd, connectAudited, openMaster, tempDir } from '../helpers/index.ts';

const NAMES = Object.keys(COLUMNS);
/** A smaller block comes whole, with the reply that opens it. */
const MAX_INLINE_BYTES = 64 * 1024;
const level = 'MEMORY_AND_DISK_SER';
const pick = (record, names) =>
  Object.fromEntries(names.filter((name) => name in record).map((name) => [name, record[name]]));

async function expectColumns(dataset, records, columns) {
  assertExact(
    await dataset.values({ columns }).toArray(),
    records.map((record) => pick(record, columns)),
  );
}

test('a node sends a client, a sharer of its folder or a thread only the columns that it reads', async () => {
  const dir = tempDir();
  const master = await openMaster({ dir, memory: '32MB' });
  const records = times(5000, (id) => ({ id, noise: Math.sin(id), side: id % 2, more: Math.cos(id) }));
  await master.persist('rows', records, { level: 'DISK_ONLY' });
  const thread = await attach(master.handle());
  atEnd(() => thread.close());
  const sentBytes = async () => (await master.stats()).sentBytes;
  for (const store of [await connectAudited(master), await connectAudited({ dir }), thread]) {
    const dataset = await store.dataset('rows');
    const before = await sentBytes();
    await expectColumns(dataset, records, ['side']);
    expect(await store.aggregate(dataset, { fields: { n: 'count' } }).toArray()).toEqual([{ n: records.length }]);
    expect((await sentBytes()) - before).toBeLessThan(5 * records.length);
  }
});

test.each(['regular', 'gappy', 'irregular'])('columns of every form reach a client from %s records', async (layout) => {
  const master = await openMaster({ memory: '32MB' });
  const records = recordsOf(1030, NAMES, layout);
  await master.persist('rows', records, { level });
  const dataset = await (await connectAudited(master)).dataset('rows');
  expect((await master.status(BlockId.rdd(dataset.rddId, 0))).sizeBytes).toBeGreaterThan(MAX_INLINE_BYTES);
  for (const turn of [0, 1, 2]) await expectColumns(dataset, records, NAMES.filter((_, i) => i % 3 === turn).reverse());
});

test('frames go whole if they are very large, or have a type that the node does not know', async () => {
  class Point {}
  const types = [
    { name: 'Point', test: (value) => value instanceof Point, encode: () => 1, decode: () => new Point() },
  ];
  const client = await connectAudited(await openMaster({ memory: '64MB' }), { types });
  const records = times(9000, (id) => ({ odd: id === 5 ? new Point() : null, noise: Math.sin(id), id }));
  records[8500].odd = 'x'.repeat(2_000_000);
  await expectColumns(await client.persist('rows', records, { level }), records, ['id']);
});
