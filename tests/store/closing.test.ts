import { expect } from 'vitest';
import { bytesFor, expectBytes, expectCode, KIB, MIB, range } from '../helpers/index.ts';
import { everywhere } from './setups.ts';
import { callsOf, deferred, idsFor, pausing, putAll, restOf } from './support.ts';

everywhere('a closed store refuses every call, and may be closed again', async ({ store, level }) => {
  const dataset = await store.persist('name', [], { level });
  await Promise.all([store.close(), store[Symbol.asyncDispose](), store.closing]);
  const calls = [...Object.values(callsOf(store)), () => store.stats(), () => store.on('blockRemoved', () => {})];
  for (const call of [...calls, () => dataset.values().toArray(), () => dataset.unpersist()]) {
    await expectCode(call, 'ERR_STORE_CLOSED');
  }
});

everywhere('closing waits for no user code, and ends what is under way', async ({ store, level }) => {
  await putAll(store, ['bytes'], 2 * MIB, { level });
  await store.putValues('records', range(10_000), { level });
  const readers = [store.stream('bytes'), store.values('records')].map((source) => source[Symbol.asyncIterator]());
  const [bytes, records] = [pausing([Buffer.alloc(200 * KIB)]), pausing(range(5000))];
  const building = deferred();
  const underWay = [
    store.putStream('stream', bytes.source, { level }),
    store.persist('dataset', records.source, { level }),
    store.getOrCompute('computed', () => building.resolve() ?? deferred().promise, { level }),
  ].map((call) => expectCode(call, 'ERR_STORE_CLOSED'));
  await Promise.all([bytes.paused, records.paused, building.promise, ...readers.map((reader) => reader.next())]);
  const pin = await store.pin('bytes');
  await store.close();
  await Promise.all(underWay);
  for (const reader of readers) await expectCode(restOf(reader), 'ERR_STORE_CLOSED');
  pin.release();
});

everywhere('a call that races with closing succeeds or gives a fitting error', async ({ store, level }) => {
  await putAll(store, ['old'], 300 * KIB, { level });
  const calls = idsFor('id', 12).flatMap((id, index) => [
    store.put(id, bytesFor(id, index % 2 ? 500 * KIB : 500), { level }),
    store.get('old').then((read) => read && expectBytes(read, bytesFor('old', 300 * KIB))),
    store.remove(id),
  ]);
  const outcomes = Promise.allSettled(calls);
  await store.close();
  const codes = (await outcomes).flatMap(({ reason }) => (reason ? [reason.code ?? reason] : []));
  const allowed = ['ERR_STORE_CLOSED', !level.useDisk && 'ERR_STORE_FULL', level.replicas > 1 && 'ERR_REPLICATION'];
  expect(codes.filter((code) => !allowed.includes(code))).toEqual([]);
});
