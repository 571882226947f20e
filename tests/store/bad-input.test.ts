import { Readable } from 'node:stream';
import { expect } from 'vitest';
import { bytesFor, expectCode, KIB, range } from '../helpers/index.ts';
import { everywhere } from './setups.ts';
import { callsOf, idsIn } from './support.ts';

class Point {
  x = 1;
}

const nested = (depth) => range(depth).reduce((inner) => ({ inner }), {});

everywhere('a misspelt or impossible option is named', async ({ store }) => {
  await store.put('id', 'kept');
  for (const call of Object.values(callsOf(store, { singal: 1 })))
    await expectCode(call, 'ERR_INVALID_OPTION', 'singal');
  const impossible = {
    level: ['NONE', 'memory_only', 3, null],
    replicas: [0, 1.5, '2', 1000],
    ttl: [0, -1, 'soon', Number.NaN],
    ifAbsent: ['yes'],
    evictable: [1],
    signal: [{}, null],
    sizeBytes: [-1, 'big'],
  };
  for (const [name, values] of Object.entries(impossible)) {
    for (const value of values) {
      await expectCode(store.putStream('id', ['new'], { [name]: value }), 'ERR_INVALID_OPTION', name);
    }
  }
  const calls = {
    options: () => store.put('id', 1, null),
    replicas: () => store.put('id', 1, { level: 'DISK_ONLY_2', replicas: 3 }),
    start: () => store.stream('id', { start: -1 }),
    end: () => store.stream('id', { start: 5, end: 4 }),
    prefix: () => store.removeAll({}),
    kind: () => store.list({ kind: 'blocks' }),
    source: () => store.putValues('id', 5),
    build: () => store.getOrCompute('id', 'value'),
    work: () => store.task(),
    event: () => store.on('blockRemove', () => {}),
  };
  for (const [name, call] of Object.entries(calls)) await expectCode(call, 'ERR_INVALID_OPTION', name);
  await expectCode(store.put('id', 1, { replicas: 4 }), 'ERR_REPLICATION');
  expect(await store.get('id')).toBe('kept');
});

everywhere('an id that is overlong, malformed or not text is refused', async ({ store, level }) => {
  for (const id of ['x'.repeat(1025), 'é'.repeat(513), '\ud800', 7, undefined, {}]) {
    const calls = [store.put(id, 1, { level }), store.get(id), store.remove(id), store.persist(id, [1], { level })];
    await Promise.all(calls.map((call) => expectCode(call, 'ERR_INVALID_OPTION')));
  }
  expect(await idsIn(store)).toEqual([]);
});

everywhere('a value that cannot be kept is refused, not flattened', async ({ store, level }) => {
  await store.put('id', 'kept', { level });
  for (const value of [() => 1, Symbol('s'), new Point(), { deep: [new Map([[1, new Point()]])] }, nested(20_000)]) {
    await expectCode(store.put('id', value, { level }), 'ERR_UNSUPPORTED_VALUE');
    await expectCode(store.putValues('id', [...range(5000), value], { level }), 'ERR_UNSUPPORTED_VALUE');
    await expectCode(store.persist('id', [value], { level }), 'ERR_UNSUPPORTED_VALUE');
    await expectCode(
      store.getOrCompute('built', () => value, { level }),
      'ERR_UNSUPPORTED_VALUE',
    );
  }
  await expectCode(store.putStream('id', ['text', { a: 'record' }], { level }), 'ERR_UNSUPPORTED_VALUE', 'putValues');
  expect(await store.get('id')).toBe('kept');
  expect(await idsIn(store)).toEqual(['id']);
});

everywhere('a source that throws midway gives its own error, and changes nothing', async ({ store, level }) => {
  await store.put('id', 'kept', { level });
  const failure = new Error('the source broke');
  function* failing(count, item) {
    for (const _ of range(count)) yield item;
    throw failure;
  }
  for (const count of [0, 1, 9]) {
    const source = Readable.from(failing(count, bytesFor('chunk', 50 * KIB)));
    await expect(store.putStream('id', source, { level })).rejects.toBe(failure);
    await expect(store.putValues('id', failing(count * 1000, 7), { level })).rejects.toBe(failure);
  }
  expect(await store.get('id')).toBe('kept');
});

everywhere('a common slip is told its remedy', async ({ store, level }) => {
  function* rows() {
    yield 1;
  }
  const dataset = await store.persist('rows', rows(), { level });
  const put = (value) => store.put('id', value, { level });
  await expectCode(put({ total: Promise.resolve(1) }), 'ERR_UNSUPPORTED_VALUE', 'Await it');
  await expectCode(put(Readable.from(['bytes'])), 'ERR_UNSUPPORTED_VALUE', 'putStream()');
  await expectCode(put(rows()), 'ERR_UNSUPPORTED_VALUE', 'is a generator');
  await expectCode(put(dataset.values()), 'ERR_UNSUPPORTED_VALUE', 'putValues()');
  await expectCode(store.putValues('id', Promise.resolve([1])), 'ERR_INVALID_OPTION', 'Await it');
  await expectCode(store.putValues('id', rows), 'ERR_INVALID_OPTION', 'Call it');
  await expectCode(() => store.sort(dataset).toArray(), 'ERR_INVALID_OPTION', 'Give its values()');
  await expectCode(() => store.sort([1], (a, b) => a - b).toArray(), 'ERR_INVALID_OPTION', 'key');
  await expectCode(store.put('id', 1, 60_000), 'ERR_INVALID_OPTION', 'ttl');
  await expectCode(store.values('rows').toArray(), 'ERR_BLOCK_NOT_FOUND', 'dataset()');
});
