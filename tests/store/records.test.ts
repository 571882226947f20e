import assert from 'node:assert/strict';
import { expect } from 'vitest';
import { Records } from '../../src/index.ts';
import { bytesFor, expectCode, KIB, range, recordsFor } from '../helpers/index.ts';
import { everywhere, withDisk, withoutDisk } from './setups.ts';
import { churn, expectNoRoom, restOf } from './support.ts';

const RECORDS = recordsFor('records', 600);
/** More than a node's memory in either form, and they do not compress. */
const HEAVY = range(50).map((index) => ({ index, text: bytesFor(`${index}`, 64 * KIB).toString('base64') }));

everywhere('records come back in order from any kind of source', async ({ store, master, level }) => {
  async function* slowly() {
    yield* RECORDS;
  }
  const batches = Records.fromBatches([RECORDS.slice(0, 7), [], RECORDS.slice(7)]);
  for (const source of [RECORDS, RECORDS.values(), slowly(), batches]) {
    await store.putValues('id', source, { level });
    assert.deepEqual(await store.values('id').toArray(), RECORDS);
  }
  await store.putValues('id', store.values('id'), { level });
  assert.deepEqual(await master.get('id'), RECORDS);
});

everywhere('a record may be any value, and there may be none', async ({ store, level }) => {
  for (const records of [[], [undefined], [null, 1, 'two', [3], { four: 4n }, Buffer.from('5'), undefined]]) {
    await store.putValues('id', records, { level });
    assert.deepEqual(await store.values('id').toArray(), records);
  }
});

everywhere("the arrays of batches stay the caller's, going in and coming out", async ({ store, level }) => {
  function* reusing() {
    const batch = [];
    for (const index of range(3)) yield Object.assign(batch, [index, -index - 1]);
  }
  await store.putValues('id', Records.fromBatches(reusing()), { level });
  for await (const batch of store.values('id').batches()) batch.fill('overwritten');
  expect(await store.values('id').toArray()).toEqual([0, -1, 1, -2, 2, -3]);
});

everywhere('a read gives every record of the version that it began on', async ({ store, level }) => {
  const records = HEAVY.slice(0, 4);
  await store.putValues('id', Records.fromBatches(records.map((record) => [record])), { level });
  const reading = store.values('id')[Symbol.asyncIterator]();
  const first = await reading.next();
  await store.putValues('id', ['new'], { level });
  await churn(store, { level });
  assert.deepEqual([first.value, ...(await restOf(reading))], records);
});

everywhere('leaving a loop early frees the block', async ({ store, level }) => {
  await store.putValues('id', range(10_000), { level });
  expect(await store.values('id').take(2).toArray()).toEqual([0, 1]);
  for await (const _ of store.values('id')) break;
  const failing = store.values('id').map(() => assert.fail('in the callback'));
  await expect(failing.toArray()).rejects.toThrow('in the callback');
});

everywhere('the records of a missing block or of a value are an error', async ({ store, level }) => {
  await store.put('array', [1, 2], { level });
  await expectCode(store.values('absent').toArray(), 'ERR_BLOCK_NOT_FOUND', 'absent');
  await expectCode(store.values('array').toArray(), 'ERR_BLOCK_TYPE', 'get()');
});

everywhere(
  'records beyond memory go on to disk, and the source is read once',
  async ({ store, level }) => {
    const status = await store.putValues('id', HEAVY.values(), { level });
    expect(status.memoryBytes).toBe(0);
    assert.deepEqual(await store.values('id').toArray(), HEAVY);
  },
  withDisk,
);

everywhere(
  'without disk, records beyond memory are refused',
  async ({ store, level }) => {
    await expectNoRoom(store.putValues('id', HEAVY.values(), { level }));
    expect(await store.has('id')).toBe(false);
  },
  withoutDisk,
);

everywhere('an operator reads from one block and writes to another', async ({ store, level }) => {
  await store.putValues('id', RECORDS, { level });
  const sorted = store.sort(store.values('id'), { key: ({ index }) => index, descending: true });
  await store.putValues('sorted', sorted, { level });
  assert.deepEqual(await store.get('sorted'), RECORDS.toReversed());
});
