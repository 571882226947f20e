import assert from 'node:assert/strict';
import { expect } from 'vitest';
import { BlockId } from '../../src/index.ts';
import { bytesFor, expectBytes, KIB, MIB, range, recordsFor } from '../helpers/index.ts';
import { everywhere, withDisk, withoutDisk } from './setups.ts';
import { expectAll, expectNoRoom, idsFor, idsIn, putAll } from './support.ts';

const VALUES = [
  ...[undefined, null, true, 0, -0, Number.NaN, 1.5, 2n ** 70n, '', 'héllo 🌍', 'lone \ud800'],
  ...[new Date(1e12), /a+/giu, new Map([[{ key: 1 }, new Set([1n, 'two'])]]), [1, [2, undefined]]],
  { missing: undefined, nested: { bytes: Buffer.from('abc'), floats: new Float32Array([1.5]) } },
  JSON.parse('{"__proto__": {"polluted": true}}'),
  ...[Buffer.alloc(0), Buffer.from('bytes'), new Uint8Array([1, 2]), new BigInt64Array([-1n])],
  new Float64Array([0, -0, Math.PI, 4]).subarray(1, 3),
  recordsFor('array', 1500),
];

everywhere('a value comes back as the type that went in', async ({ store, master, level }) => {
  await Promise.all(VALUES.map((value, index) => store.put(`${index}`, value, { level })));
  for (const reader of [store, master]) {
    assert.deepEqual(await Promise.all(VALUES.map((_, index) => reader.get(`${index}`))), VALUES);
  }
  expect(await store.get('absent')).toBeUndefined();
});

everywhere('a put reports the block as status does', async ({ store, level }) => {
  for (const sizeBytes of [0, 1, 64 * KIB, 64 * KIB + 1, MIB + 7]) {
    const status = await store.put('id', bytesFor('id', sizeBytes), { level });
    const { name, replicas } = level;
    expect(status).toMatchObject({ id: 'id', kind: 'block', level: name, replicas, sizeBytes, evictable: false });
    expect(status).toMatchObject({ copies: replicas, memoryBytes: level.useMemory ? replicas * sizeBytes : 0 });
    expect(await store.status('id')).toEqual(status);
    await expectAll(store, ['id'], sizeBytes);
  }
});

everywhere('the caller may reuse its buffer, and owns what it reads', async ({ store, level }) => {
  for (const sizeBytes of [100, 200 * KIB]) {
    const bytes = bytesFor('id', sizeBytes);
    await store.put('id', bytes, { level });
    bytes.fill(0);
    (await store.get<Buffer>('id')).fill(0);
    const read = await store.get('id');
    await store.put('id', bytes, { level });
    await store.put('neighbour', bytes, { level });
    expectBytes(read, bytesFor('id', sizeBytes));
  }
});

everywhere(
  'bytes inside a serialized value are no view of the store',
  async ({ store, level }) => {
    const make = () => ({ bytes: bytesFor('id', 9000), set: new Set([new Uint32Array(500).fill(7)]) });
    await store.put('id', make(), { level });
    const read = await store.get<ReturnType<typeof make>>('id');
    read.bytes.fill(0);
    for (const numbers of read.set) numbers.fill(0);
    assert.deepEqual(await store.get('id'), make());
  },
  (level) => !level.deserialized,
);

everywhere('an id is any text, never a path nor a typed id', async ({ store, level }) => {
  const dataset = await store.persist('name', [1], { level });
  const partition = BlockId.rdd(dataset.rddId, 0);
  const ids = ['', '.', '../../up', 'a/b\\c', 'CON', 'con', '__proto__', '\n', 'é'.repeat(512), 'e\u0301', 'é', '\0'];
  ids.push('name', 'dataset_name', '\0dataset_name', partition.name, `\0${partition.name}`);
  await putAll(store, ids, 50, { level });
  await expectAll(store, ids, 50);
  expect(await idsIn(store)).toEqual(ids.toSorted());
  expect(await store.get(partition)).toEqual([1]);
  expect(await store.removeAll({ prefix: '' })).toBe(ids.length);
  expect(await dataset.values().toArray()).toEqual([1]);
});

everywhere('a put replaces a block in one step', async ({ store, level }) => {
  const versions = range(6).map((version) => bytesFor(`v${version}`, version % 2 ? 90 * KIB : 3000));
  const writeIds = [(await store.put('id', versions[0], { level })).writeId];
  let isWriting = true;
  const reading = (async () => {
    for (; isWriting; await new Promise(setImmediate)) {
      const read = await store.get<Buffer>('id');
      expect(versions.some((version) => read.equals(version))).toBe(true);
    }
  })();
  for (const version of versions.slice(1)) writeIds.push((await store.put('id', version, { level })).writeId);
  isWriting = false;
  await reading;
  expect(new Set(writeIds).size).toBe(versions.length);
  expectBytes(await store.get('id'), versions.at(-1));
});

everywhere('with ifAbsent exactly one writer wins', async ({ store, master, level }) => {
  const statuses = await Promise.all(
    range(6).map((writer) => (writer % 2 ? store : master).put('id', { writer }, { level, ifAbsent: true })),
  );
  expect(statuses.filter(({ written }) => written)).toHaveLength(1);
  expect(new Set(statuses.map(({ writeId }) => writeId)).size).toBe(1);
  expect(await store.get('id')).toEqual({ writer: statuses.findIndex(({ written }) => written) });
  expect(await store.putStream('id', ['late'], { level, ifAbsent: true })).toMatchObject({ written: false });
  expect(await store.putValues('id', ['late'], { level, ifAbsent: true })).toMatchObject({ written: false });
});

everywhere(
  'blocks beyond the memory budget read back unchanged',
  async ({ store, level }) => {
    const [small, large, objects] = [idsFor('small', 60), idsFor('large', 16), idsFor('object', 6)];
    const objectFor = (id) => ({ text: id.repeat(40_000) });
    await Promise.all([putAll(store, small, 5000, { level }), putAll(store, large, 300 * KIB, { level })]);
    for (const id of objects) await store.put(id, objectFor(id), { level });
    await putAll(store, ['larger than memory'], 4 * MIB, { level });
    await expectAll(store, small, 5000);
    await expectAll(store, large, 300 * KIB);
    await expectAll(store, ['larger than memory'], 4 * MIB);
    for (const id of objects) assert.deepEqual(await store.get(id), objectFor(id));
  },
  withDisk,
);

everywhere(
  'without disk, old blocks make way, and one that can never fit is refused',
  async ({ store, level }) => {
    const ids = idsFor('id', 16);
    await putAll(store, ids, 300 * KIB, { level });
    let kept = 0;
    for (const id of ids) {
      const read = await store.get(id);
      if (read !== undefined) expectBytes(read, bytesFor(id, 300 * KIB));
      kept += read === undefined ? 0 : 1;
    }
    expect(kept).toBeGreaterThan(5);
    expect(kept).toBeLessThan(ids.length);
    await putAll(store, ['kept'], 100, { level });
    await expectNoRoom(store.put('kept', Buffer.alloc(4 * MIB), { level }));
    await expectAll(store, ['kept'], 100);
  },
  withoutDisk,
);
