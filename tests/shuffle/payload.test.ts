import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { DAY_MS } from '../../src/core/units.ts';
import { Records } from '../../src/index.ts';
import { addMapReduce, mapReduceProcessor, putPayload } from '../../src/integrations/bullmq.ts';
import {
  bytesFor,
  chunksOf,
  connectAudited,
  expectCode,
  joinAudited,
  MIB,
  openAudited,
  openMaster,
  recordsFor,
  tempDir,
} from '../helpers/index.ts';

test('a value, a stream of bytes and a sequence of records are each stored as what they are', async () => {
  const store = await openAudited({ memory: '1MB' });
  const records = recordsFor('rows', 100);
  for (const value of [records, 'text', null, new Map([[1n, new Date(0)]]), Buffer.from('bytes')]) {
    expect(await store.get((await putPayload(store, value)).id)).toEqual(value);
  }
  for (const source of [records.values(), Records.from(records), Readable.from(records)]) {
    expect(await store.values((await putPayload(store, source)).id).toArray()).toEqual(records);
  }
  const bytes = bytesFor('video', 3 * MIB);
  for (const source of [Readable.from(chunksOf(bytes, 50_000), { objectMode: false }), new Blob([bytes]).stream()]) {
    const ref = JSON.parse(JSON.stringify(await putPayload(store, source)));
    expect(ref).toEqual({ id: expect.stringMatching(/^payload\//), sizeBytes: bytes.length });
    expect((await buffer(store.stream(ref.id))).equals(bytes)).toBe(true);
  }
});

test('a payload lives for a week, on two nodes once there are two that count', async () => {
  const master = await openMaster({ dir: tempDir() });
  const client = await connectAudited(master);
  const statusOf = async (options) => client.status((await putPayload(client, 'payload', options)).id);
  expect(((await statusOf()).expiresAt - Date.now()) / DAY_MS).toBeCloseTo(7, 1);
  await joinAudited(master);
  expect((await statusOf()).copies).toBe(1);
  expect((await statusOf({ level: 'MEMORY_ONLY_SER' })).copies).toBe(2);
  await joinAudited(master, { dir: tempDir() });
  expect((await statusOf()).copies).toBe(2);
  const chosen = await statusOf({ replicas: 1, ttl: '1d' });
  expect([chosen.copies, Math.round((chosen.expiresAt - Date.now()) / DAY_MS)]).toEqual([1, 1]);
  await expect(statusOf({ evictable: true })).rejects.toMatchObject({ code: 'ERR_INVALID_OPTION' });
});

test('a store that has not been awaited is refused at once', async () => {
  const opening = openAudited();
  const steps = { map: () => [], reduce: () => null };
  const options = { queueName: 'queue', inputs: [], partitions: 1 };
  await opening;
  await expectCode(putPayload(opening, 'payload'), 'ERR_INVALID_OPTION', 'await openStore()');
  await expectCode(addMapReduce(opening, { add() {} }, options), 'ERR_INVALID_OPTION', 'await openStore()');
  await expectCode(
    () => mapReduceProcessor(opening, { addBulk() {} }, steps),
    'ERR_INVALID_OPTION',
    'await openStore()',
  );
});
