import { getEventListeners } from 'node:events';
import { Readable } from 'node:stream';
import { expect } from 'vitest';
import { Records } from '../../src/index.ts';
import { bytesFor, expectBytes, KIB, MIB, range } from '../helpers/index.ts';
import { everywhere } from './setups.ts';
import { buffer, callsOf, deferred, idsIn, pausing, putAll, restOf } from './support.ts';

const REASON = new Error('no longer wanted');

everywhere('a signal that has aborted stops every call before it acts', async ({ store, level }) => {
  await store.put('id', 'kept', { level });
  for (const [name, call] of Object.entries(callsOf(store, { signal: AbortSignal.abort(REASON) }))) {
    await expect(call(), name).rejects.toBe(REASON);
  }
  expect(await store.get('id')).toBe('kept');
});

everywhere('a signal that never aborts is left with no listener', async ({ store }) => {
  const { signal } = new AbortController();
  for (const call of Object.values(callsOf(store, { signal }))) await call();
  await expect.poll(() => getEventListeners(signal, 'abort'), { interval: 2 }).toEqual([]);
});

everywhere('an abort ends a write whose source is silent, and changes nothing', async ({ store, level }) => {
  await store.put('id', 'kept', { level });
  const chunk = bytesFor('chunk', 300 * KIB);
  const writes = [
    (source, options) => store.putStream('id', source, options),
    (source, options) => store.putValues('id', Records.fromBatches(source), options),
    (source, options) => store.persist('id', Records.fromBatches(source), options),
  ];
  for (const write of writes) {
    const controller = new AbortController();
    const { source, paused } = pausing([write === writes[0] ? chunk : [chunk]]);
    paused.then(() => controller.abort(REASON));
    await expect(write(source, { level, signal: controller.signal })).rejects.toBe(REASON);
  }
  expect(await store.get('id')).toBe('kept');
  expect(await idsIn(store, { kind: 'dataset' })).toEqual([]);
});

everywhere('an abort destroys the Readable that was being stored', async ({ store, level }) => {
  const controller = new AbortController();
  const source = new Readable({ read: () => controller.abort(REASON) });
  await expect(store.putStream('id', source, { level, signal: controller.signal })).rejects.toBe(REASON);
  expect(source.destroyed).toBe(true);
});

everywhere('an abort ends a read midway with an error', async ({ store, level }) => {
  await putAll(store, ['bytes'], 2 * MIB, { level });
  await store.putValues('records', range(10_000), { level });
  const controller = new AbortController();
  const { signal } = controller;
  const [chunks, records] = [store.stream('bytes', { signal }), store.values('records', { signal })].map((source) =>
    source[Symbol.asyncIterator](),
  );
  await Promise.all([chunks.next(), records.next()]);
  controller.abort(REASON);
  await expect(restOf(chunks)).rejects.toMatchObject({ name: 'AbortError', cause: REASON });
  await expect(restOf(records)).rejects.toBe(REASON);
});

everywhere('an abort frees a waiter, and leaves the builder alone', async ({ store, master, level }) => {
  const [started, value] = [deferred(), deferred()];
  const building = master.getOrCompute('id', () => started.resolve() ?? value.promise, { level });
  await started.promise;
  const waiting = store.getOrCompute('id', () => 'waiter', { level, signal: AbortSignal.timeout(5) });
  await expect(waiting).rejects.toMatchObject({ name: 'TimeoutError' });
  value.resolve('built');
  expect([await building, await store.get('id')]).toEqual(['built', 'built']);
});

everywhere('an abort at any moment leaves the old block or the new, and nothing held', async ({ store, level }) => {
  const versions = [bytesFor('old', 100 * KIB), bytesFor('new', 150 * KIB)];
  for (const turns of range(8)) {
    await store.put('id', versions[0], { level });
    const controller = new AbortController();
    const { signal } = controller;
    const calls = Promise.allSettled([
      store.put('id', versions[1], { level, signal }),
      store.get('id', { signal }),
      store.pin('id', { signal }).then((pin) => pin.release()),
    ]);
    for (const _ of range(turns)) await new Promise(setImmediate);
    controller.abort(REASON);
    for (const outcome of await calls) if (outcome.status === 'rejected') expect(outcome.reason).toBe(REASON);
    const read = await buffer(store.stream('id'));
    expectBytes(read, versions[read.length === versions[0].length ? 0 : 1]);
    await store.remove('id');
  }
});
