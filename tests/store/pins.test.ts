import { expect } from 'vitest';
import { bytesFor, chunksOf, expectBytes, expectCode, KIB, MIB, range } from '../helpers/index.ts';
import { everywhere, withDisk } from './setups.ts';
import { churn, putAll } from './support.ts';

everywhere('a pin is the raw content, in one aligned piece', async ({ store, level }) => {
  const floats = new Float64Array([1.5, -0, Math.PI]);
  const streamed = bytesFor('stream', 300 * KIB + 1);
  await putAll(store, ['odd'], 13, { level });
  await store.put('empty', Buffer.alloc(0), { level });
  await store.put('floats', floats, { level });
  await store.putStream('stream', chunksOf(streamed, 10_001), { level });
  const contents = {
    odd: bytesFor('odd', 13),
    empty: Buffer.alloc(0),
    floats: Buffer.from(floats.buffer),
    stream: streamed,
  };
  for (const [id, content] of Object.entries(contents)) {
    using pin = await store.pin(id);
    expectBytes(pin.bytes, content);
    expect(pin.bytes.byteOffset % 8).toBe(0);
  }
  expect(await store.pin('absent')).toBeUndefined();
});

everywhere('pins of one block share one copy', async ({ store, level }) => {
  await putAll(store, ['id'], MIB, { level });
  const pins = await Promise.all(range(5).map(() => store.pin('id')));
  expect(new Set(pins.map(({ bytes }) => bytes.byteOffset)).size).toBe(1);
  expect(pins[0].bytes.buffer).toBeInstanceOf(SharedArrayBuffer);
  for (const pin of pins) pin.release();
});

everywhere('a pin is valid until released, whatever becomes of the block', async ({ store, level }) => {
  await putAll(store, ['before', 'id'], 200 * KIB, { level });
  const [pin, other] = [await store.pin('id'), await store.pin('id')];
  other.release();
  other.release();
  await store.remove('before');
  await store.put('id', 'replaced', { level });
  await churn(store, { level });
  expectBytes(pin.bytes, bytesFor('id', 200 * KIB));
  pin.release();
  await expectCode(() => pin.bytes, 'ERR_INVALID_STATE', 'released');
});

everywhere('only bytes can be pinned', async ({ store, level }) => {
  await store.put('value', { not: 'bytes' }, { level });
  await store.putValues('records', [1], { level });
  await expectCode(store.pin('value'), 'ERR_BLOCK_TYPE', 'get()');
  await expectCode(store.pin('records'), 'ERR_BLOCK_TYPE', 'values()');
});

everywhere(
  'a pin is loaded within the budget, or refused until others are released',
  async ({ store, level }) => {
    await putAll(store, ['first', 'second'], 1600 * KIB, { level });
    const first = await store.pin('first');
    await expectCode(store.pin('second'), 'ERR_OUT_OF_MEMORY', 'second');
    expectBytes(await store.get('second'), bytesFor('second', 1600 * KIB));
    first.release();
    using second = await store.pin('second');
    expectBytes(second.bytes, bytesFor('second', 1600 * KIB));
  },
  withDisk,
);
