// @module-tag slow
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { deferred } from '../../src/core/async/async.ts';
import { attach } from '../../src/index.ts';
import { atEnd, bytesFor, ENCRYPTION_KEY, eventually, openAudited, shareAudited, tempDir } from '../helpers/index.ts';
import { bucketOutage, MemoryBucket } from '../helpers/memory-bucket.ts';
import { countOf, dataKeys, expectEach, idsInBucket, idsOf, inPieces, KIB, MIB, putEach, using } from './support.ts';

describe.each([
  ['a folder', () => ({ dir: tempDir() })],
  ['an encrypted folder', () => ({ dir: tempDir(), encryptionKey: ENCRYPTION_KEY })],
  ['a scratch store', () => ({})],
])('%s with a bucket', (_name, optionsOf) => {
  test.each([2 * KIB, 300 * KIB])('takes four disks of %i-byte blocks at once, within its quota', async (sizeBytes) => {
    const bucket = new MemoryBucket();
    const store = await openAudited({ ...using(bucket), ...optionsOf() });
    const ids = idsOf(Math.floor((8 * MIB) / sizeBytes));
    await Promise.all(ids.map((id) => store.put(id, bytesFor(id, sizeBytes))));
    const { disk } = await store.stats();
    expect(disk.usedBytes).toBeLessThanOrEqual(disk.maxBytes);
    expect((await idsInBucket(store)).length).toBeGreaterThan(ids.length / 3);
    await expectEach(store, ids, sizeBytes);
  });

  test('takes a block and a stream that are larger than its disk, and reads ranges of them', async () => {
    const bucket = new MemoryBucket();
    const store = await openAudited({ ...using(bucket), ...optionsOf() });
    const bytes = bytesFor('large', 17 * MIB + 5);
    expect(await store.put('whole', bytes)).toMatchObject({ inBucket: true, copies: 0, sizeBytes: bytes.length });
    await store.putStream('streamed', inPieces(bytes));
    expect(countOf(bucket, 'uploadPart')).toBe(6);
    expect(bytes.equals(await store.get('whole'))).toBe(true);
    const gets = countOf(bucket, 'get');
    expect(bytes.equals(await buffer(store.stream('streamed')))).toBe(true);
    expect(countOf(bucket, 'get') - gets).toBeLessThan(10);

    const before = (await store.stats()).bucket.downloadedBytes;
    const range = { start: 8 * MIB - 7, end: 8 * MIB + 70_000 };
    expect(await buffer(store.stream('streamed', range))).toEqual(bytes.subarray(range.start, range.end + 1));
    expect((await store.stats()).bucket.downloadedBytes - before).toBeLessThan(MIB);
  });
});

test('blocks in the bucket survive a restart with their tags, and one that was replaced or removed stays so', async () => {
  const options = { ...using(new MemoryBucket()), dir: tempDir() };
  const first = await openAudited(options);
  const ids = idsOf(200);
  await putEach(first, ids, 20 * KIB, { tags: ['kept'], metadata: { type: 'image/png' } });
  const [replaced, removed, moved] = await idsInBucket(first);
  await first.put(replaced, 'new');
  await first.remove(removed);
  await first.close();

  const second = await openAudited(options);
  expect(await second.getMany([replaced, removed])).toEqual(['new', undefined]);
  expect(await second.status(moved)).toMatchObject({ inBucket: true, tags: ['kept'], metadata: { type: 'image/png' } });
  const others = ids.filter((id) => id !== replaced && id !== removed);
  await expectEach(second, others, 20 * KIB);
  expect(await second.master.verify()).toMatchObject({ damaged: [], lost: [], underReplicated: 0 });
  expect(await second.removeAll({ tag: 'kept' })).toBe(others.length);
});

test('more streams than it has buffers for finish, though one source feeds them all in step', async () => {
  const store = await openAudited({ ...using(new MemoryBucket()), dir: tempDir() });
  const ids = idsOf(5);
  const sources = ids.map(() => new PassThrough());
  const puts = ids.map((id, index) => store.putStream(id, sources[index], { sizeBytes: 2 * MIB }));
  const contents = ids.map((id) => bytesFor(id, 2 * MIB));
  for (let start = 0; start < 2 * MIB; start += 128 * KIB) {
    for (const [index, source] of sources.entries())
      await new Promise((resolve) => source.write(contents[index].subarray(start, start + 128 * KIB), resolve));
  }
  for (const source of sources) source.end();
  await Promise.all(puts);
  await expectEach(store, ids, 2 * MIB);
});

test('evictable blocks are dropped, and never uploaded', async () => {
  const bucket = new MemoryBucket();
  const store = await openAudited({ ...using(bucket), dir: tempDir() });
  await putEach(store, idsOf(200), 20 * KIB, { evictable: true });
  expect(await store.get('block-0')).toBeUndefined();
  expect(dataKeys(bucket)).toEqual([]);
});

test('a block that is often read stays on the node', async () => {
  const store = await openAudited({ ...using(new MemoryBucket()), dir: tempDir() });
  await putEach(store, ['hot'], 20 * KIB, { level: 'DISK_ONLY' });
  for (const id of idsOf(300)) {
    await store.put(id, bytesFor(id, 20 * KIB), { level: 'DISK_ONLY' });
    await store.get('hot');
  }
  expect(await idsInBucket(store)).toContain('block-0');
  expect(await idsInBucket(store)).not.toContain('hot');
});

test('a block that is read again comes back to the node, and leaves again with no second upload', async () => {
  const bucket = new MemoryBucket();
  const store = await openAudited({ ...using(bucket), dir: tempDir() });
  await putEach(store, idsOf(200), 20 * KIB);
  const [id] = await idsInBucket(store);
  await expectEach(store, Array(5).fill(id), 20 * KIB);
  expect(countOf(bucket, 'get')).toBe(2);
  expect(await store.status(id)).toMatchObject({ copies: 1, inBucket: true });

  await putEach(store, idsOf(400, 'later'), 20 * KIB);
  expect(await store.status(id)).toMatchObject({ copies: 0, inBucket: true });
  expect((await store.stats()).bucket.uploadedBytes).toBe((await idsInBucket(store)).length * (20 * KIB + 4));
});

test('small blocks that are read together share requests', async () => {
  const bucket = new MemoryBucket();
  const store = await openAudited({ ...using(bucket), dir: tempDir() });
  await putEach(store, idsOf(150), 20 * KIB);
  const ids = await idsInBucket(store);
  const values = await store.getMany(ids);
  expect(ids.every((id, index) => bytesFor(id, 20 * KIB).equals(values[index]))).toBe(true);
  expect(countOf(bucket, 'get')).toBeLessThan(ids.length / 2);
});

test('a damaged copy of a block that the bucket has too is replaced from there', async () => {
  const dir = tempDir();
  const store = await openAudited({ ...using(new MemoryBucket()), dir });
  await putEach(store, idsOf(12), 200 * KIB, { level: 'DISK_ONLY' });
  const [id] = await idsInBucket(store);
  await expectEach(store, [id, id], 200 * KIB);
  const start = bytesFor(id, 200 * KIB).subarray(0, 64);
  const files = readdirSync(dir, { withFileTypes: true }).filter((file) => file.isFile());
  const path = files.map(({ name }) => join(dir, name)).find((file) => readFileSync(file).includes(start));
  writeFileSync(path, 'damage', { flag: 'r+' });
  await expectEach(store, [id], 200 * KIB);
  await eventually(async () => expect(await store.status(id)).toMatchObject({ copies: 0, inBucket: true }));
});

test('datasets, broadcasts and shuffles overflow too', async () => {
  const store = await openAudited({ ...using(new MemoryBucket()), memory: '8MB', dir: tempDir() });
  const records = idsOf(3000).map((id) => ({ id, bytes: bytesFor(id, KIB) }));
  const dataset = await store.persist('records', records);
  const broadcast = await store.broadcast(bytesFor('broadcast', 900 * KIB));
  const shuffle = await store.createShuffle({ maps: 1, partitions: 2 });
  await store.writeShuffle(shuffle, 0, records.slice(0, 500), { key: ({ id }) => id });
  await putEach(store, idsOf(300), 20 * KIB);
  for (const kind of ['rdd', 'broadcast', 'shuffle'] as const)
    expect(
      (await store.list({ kind }).toArray()).some(({ inBucket }) => inBucket),
      kind,
    ).toBe(true);

  expect((await dataset.values().toArray()).map(({ id }) => id)).toEqual(idsOf(3000));
  expect(bytesFor('broadcast', 900 * KIB).equals(await store.readBroadcast(broadcast))).toBe(true);
  const partitions = await Promise.all([0, 1].map((index) => store.readShuffle(shuffle, index).toArray()));
  expect(partitions.flat()).toHaveLength(500);
});

test('an outage fails the calls that need the bucket, and loses nothing', async () => {
  const bucket = new MemoryBucket();
  const store = await openAudited({ ...using(bucket), dir: tempDir() });
  store.on('error', () => {});
  const ids = idsOf(200);
  await putEach(store, ids, 20 * KIB);
  bucket.after = bucketOutage;
  const unavailable = { code: 'ERR_BUCKET_UNAVAILABLE' };
  await expect(putEach(store, idsOf(200, 'refused'), 20 * KIB)).rejects.toMatchObject(unavailable);
  await expect(store.get('block-0')).rejects.toMatchObject(unavailable);
  await expect(store.put('block-1', Buffer.alloc(3 * MIB))).rejects.toMatchObject(unavailable);
  expect(await store.remove('block-2')).toBe(true);

  bucket.after = () => {};
  await putEach(store, idsOf(100, 'later'), 20 * KIB);
  await expectEach(store, ids.toSpliced(2, 1), 20 * KIB);
  await eventually(async () =>
    expect((await store.master.getClusterStatus()).bucket.objects).toBe(dataKeys(bucket).length),
  );
});

const WRITERS = {
  owner: (owner) => owner,
  async thread(owner) {
    const store = await attach(owner.handle());
    atEnd(() => store.close());
    return store;
  },
  sharer: (_owner, options) => shareAudited(options),
};

test.each([
  ['owner', 'put', 20 * KIB],
  ['owner', 'put', 300 * KIB],
  ['owner', 'put', 3 * MIB],
  ['owner', 'putStream', 300 * KIB],
  ['owner', 'putStream', 3 * MIB],
  ['owner', 'putStream', 30 * MIB],
  ...['thread', 'sharer'].flatMap((writer) => [
    [writer, 'put', 20 * KIB],
    [writer, 'put', 300 * KIB],
    [writer, 'put', 3 * MIB],
    [writer, 'putStream', 3 * MIB],
    [writer, 'putStream', 30 * MIB],
  ]),
])(
  "the %s's %s of %d bytes can be aborted while it waits for the bucket, and its buffer reused",
  async (writer, call, sizeBytes) => {
    const bucket = new MemoryBucket();
    const options = { ...using(bucket), dir: tempDir() };
    const store = await WRITERS[writer](await openAudited(options), options);
    const [abort, outage] = [new AbortController(), deferred()];
    bucket.before = (_, key) => {
      if (!key.includes('/data/') || key.endsWith('/')) return;
      abort.abort('enough');
      return outage.promise;
    };
    const bytes = Buffer.alloc(sizeBytes, 1);
    let count = 0;
    async function putUntilAborted() {
      for (; ; count++)
        await store[call](`id-${count}`, call === 'put' ? bytes : inPieces(bytes), { signal: abort.signal });
    }
    await expect(putUntilAborted()).rejects.toBe('enough');
    bytes.fill(2);
    outage.resolve();
    await store.put('later', 1);
    const last = await store.get(`id-${count}`);
    expect(last === undefined || last.equals(Buffer.alloc(sizeBytes, 1))).toBe(true);
    // The aborted write may yet take effect.
    await eventually(async () => {
      await store.removeAll({ prefix: '' });
      expect([...dataKeys(bucket), ...bucket.uploads.keys()]).toEqual([]);
    });
  },
);

test.each([
  ['changed', 'ERR_BLOCK_CORRUPT', (bucket, key) => (bucket.objects.get(key).bytes[100_000] ^= 1)],
  ['cut short', 'ERR_BLOCK_CORRUPT', (bucket, key) => (bucket.objects.get(key).bytes = Buffer.alloc(10))],
  ['swapped', 'ERR_BLOCK_CORRUPT', (bucket, key, other) => bucket.objects.set(key, bucket.objects.get(other))],
  ['deleted', 'ERR_BLOCK_LOST', (bucket, key) => bucket.objects.delete(key)],
])('an object that was %s is %s, and verify names its block', async (_how, code, harm) => {
  const bucket = new MemoryBucket();
  const store = await openAudited({ ...using(bucket), dir: tempDir() });
  await putEach(store, ['harmed', 'whole'], 2 * MIB);
  harm(bucket, ...dataKeys(bucket));
  await expect(store.get('harmed')).rejects.toMatchObject({ code });
  await expectEach(store, ['whole'], 2 * MIB);
  expect(await store.master.verify()).toMatchObject({ checked: 2, damaged: [{ id: 'harmed', node: 'bucket' }] });
});

test('with a key, the bucket holds no plain content', async () => {
  const bucket = new MemoryBucket();
  const store = await openAudited({ ...using(bucket), dir: tempDir(), encryptionKey: ENCRYPTION_KEY });
  for (const id of idsOf(200)) await store.put(id, Buffer.alloc(20 * KIB, 'a secret'));
  await store.put('large', Buffer.alloc(3 * MIB, 'a secret'));
  expect(dataKeys(bucket).length).toBeGreaterThan(1);
  for (const { bytes } of bucket.objects.values()) expect(bytes.includes('a secret')).toBe(false);
});

test('the next owner of a shared folder reads what the last one put in the bucket', async () => {
  const options = { ...using(new MemoryBucket()), dir: tempDir(), shared: true };
  const owner = await shareAudited(options);
  const other = await shareAudited(options);
  const ids = idsOf(200);
  await putEach(other, ids, 20 * KIB);
  await putEach(other, ['large'], 3 * MIB);
  await owner.close();
  await expectEach(other, ids, 20 * KIB);
  await expectEach(other, ['large'], 3 * MIB);
});
