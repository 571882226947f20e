// What every ObjectStore does, so that the one in memory can stand in for the real ones.
import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { inLanes } from '../../src/core/async/lanes.ts';
import { honoursIfAbsent, type ObjectStore } from '../../src/s3/object-store.ts';
import { MIN_PART_BYTES } from '../helpers/memory-bucket.ts';

export async function flatten(pages) {
  const all = [];
  for await (const page of pages) all.push(...page);
  return all;
}

const keysIn = async (pages) => (await flatten(pages)).map(({ key }) => key);

export function testObjectStore(open: () => ObjectStore | Promise<ObjectStore>) {
  test('an object reads back whole, in ranges, into a buffer and as a stream', async () => {
    const store = await open();
    const bytes = randomBytes(300_000);
    const shared = Buffer.from(new SharedArrayBuffer(1000));
    bytes.copy(shared);
    expect(await store.put('a/b', [shared, bytes.subarray(1000)])).toBe(true);
    expect(bytes.equals(await store.get('a/b'))).toBe(true);
    expect(bytes.equals(await buffer(store.stream('a/b')))).toBe(true);
    for (const range of [
      { end: 1 },
      { start: 5, end: 9 },
      { start: 299_990, end: 400_000 },
      { start: 300_000 },
      { end: 0 },
    ]) {
      expect(await store.get('a/b', range)).toEqual(bytes.subarray(range.start, range.end));
      expect(await buffer(store.stream('a/b', range))).toEqual(bytes.subarray(range.start, range.end));
    }
    const into = Buffer.alloc(10);
    await store.get('a/b', { start: 7, into });
    expect(into).toEqual(bytes.subarray(7, 17));
    expect(await store.head('a/b')).toEqual({ key: 'a/b', sizeBytes: 300_000 });
  });

  test('an empty object is not a missing one', async () => {
    const store = await open();
    await store.put('empty', []);
    expect(await store.get('empty')).toEqual(Buffer.alloc(0));
    expect(await store.get('empty', { end: 5 })).toEqual(Buffer.alloc(0));
    await store.delete('empty');
    await store.delete('empty');
    expect(await store.get('empty')).toBeUndefined();
    expect(await store.head('empty')).toBeUndefined();
    await expect(buffer(store.stream('empty'))).rejects.toMatchObject({ code: 'ERR_BLOCK_LOST' });
  });

  test('of racing conditional puts, one wins', async () => {
    const store = await open();
    expect(await honoursIfAbsent(store, 'probe')).toBe(true);
    const names = ['a', 'b', 'c', 'd'];
    const won = await Promise.all(names.map((name) => store.put('key', Buffer.from(name), { ifAbsent: true })));
    expect(names.filter((_, i) => won[i])).toEqual([String(await store.get('key'))]);
    expect(await keysIn(store.list(''))).toEqual(['key']);
  });

  test('keys that need escaping are written, listed and deleted', async () => {
    const store = await open();
    const keys = ['a b+c', "d&<e>'(f)*", 'g%20=é'];
    for (const key of keys) await store.put(key, Buffer.from(key));
    expect(await keysIn(store.list(''))).toEqual(keys);
    expect(await keysIn(store.list('a b+'))).toEqual([keys[0]]);
    await store.deleteMany([...keys, 'missing']);
    expect(await keysIn(store.list(''))).toEqual([]);
  });

  test('lists and deletes go on past a thousand keys', async () => {
    const store = await open();
    const keys = Array.from({ length: 1005 }, (_, i) => `many/${String(i).padStart(4, '0')}`);
    await inLanes(8, [...keys, 'other'], async (key) => void (await store.put(key, [])));
    expect(await keysIn(store.list('many/'))).toEqual(keys);
    expect(await keysIn(store.list('many/', { startAfter: keys[1001] }))).toEqual(keys.slice(1002));
    await store.deleteMany(keys);
    expect(await keysIn(store.list(''))).toEqual(['other']);
  });

  test('an upload appears when it is completed, and is listed until it ends', async () => {
    const store = await open();
    const parts = [randomBytes(MIN_PART_BYTES), randomBytes(10)];
    const [kept, dropped] = [await store.createUpload('up/kept'), await store.createUpload('up/dropped')];
    const etags = await Promise.all(parts.map((part, i) => store.uploadPart(kept, i + 1, part)));
    expect((await keysIn(store.listUploads('up/'))).sort()).toEqual(['up/dropped', 'up/kept']);
    expect(await keysIn(store.listUploads('other/'))).toEqual([]);
    expect(await store.head('up/kept')).toBeUndefined();
    await store.completeUpload(kept, etags);
    const [listed] = await flatten(store.listUploads('up/d'));
    await store.abortUpload(listed);
    await store.abortUpload(dropped);
    expect(Buffer.concat(parts).equals(await store.get('up/kept'))).toBe(true);
    expect(await keysIn(store.listUploads(''))).toEqual([]);
  });

  test('an aborted signal, and closing, fail calls', async () => {
    const store = await open();
    await expect(store.get('key', { signal: AbortSignal.abort(new Error('stop')) })).rejects.toThrow('stop');
    store.close();
    await expect(store.get('key')).rejects.toMatchObject({ code: 'ERR_STORE_CLOSED' });
  });
}
