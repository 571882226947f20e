import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { expect, test } from 'vitest';
import { attach } from '../../src/index.ts';
import { bytesFor, chunksOf, eventually, expectBytes, expectCode, KIB, MIB, openAudited } from '../helpers/index.ts';
import { everywhere, withDisk } from './setups.ts';
import { buffer, churn, pausing, restOf } from './support.ts';

const BYTES = bytesFor('stream', 1200 * KIB + 3);

everywhere('a stream reads back whole, whatever its size hint said', async ({ store, level }) => {
  for (const sizeBytes of [undefined, BYTES.length, 10, '1TB']) {
    const status = await store.putStream('id', Readable.from(chunksOf(BYTES, 70_001)), { level, sizeBytes });
    expect(status.sizeBytes).toBe(BYTES.length);
    expectBytes(await buffer(store.stream('id')), BYTES);
  }
  expectBytes(await store.get('id'), BYTES);
});

everywhere('a source may be text, one buffer, a web stream or empty', async ({ store, level }) => {
  const sources = [
    [[], ''],
    [['hé', '', Buffer.from('llo')], 'héllo'],
    [Buffer.from('whole'), 'whole'],
    [new Blob(['web']).stream(), 'web'],
  ];
  for (const [source, text] of sources) {
    await store.putStream('id', source, { level });
    expect(`${await buffer(store.stream('id'))}`).toBe(text);
  }
});

everywhere('a source may reuse its buffer for each chunk', async ({ store, level }) => {
  function* reusing(chunkBytes) {
    const reused = Buffer.alloc(chunkBytes);
    for (const chunk of chunksOf(BYTES, chunkBytes)) yield reused.subarray(0, chunk.copy(reused));
  }
  for (const chunkBytes of [9000, 512 * KIB]) {
    await store.putStream('id', reusing(chunkBytes), { level });
    expectBytes(await store.get('id'), BYTES);
  }
});

everywhere('a range includes both ends, and stops at the end of the block', async ({ store, level }) => {
  await store.put('id', BYTES, { level });
  const last = BYTES.length - 1;
  const ranges = [[0, 0], [64 * KIB - 1, 64 * KIB], [500 * KIB, 1100 * KIB], [last], [last, last + 9], [last + 9]];
  for (const [start, end] of ranges) {
    expectBytes(await buffer(store.stream('id', { start, end })), BYTES.subarray(start, (end ?? last) + 1));
  }
});

everywhere('a block appears only once its source has ended', async ({ store, level }) => {
  await store.put('id', 'old', { level });
  const { source, paused, resume } = pausing([BYTES], [Buffer.from('!')]);
  const writing = store.putStream('id', source, { level });
  await paused;
  expect(await store.get('id')).toBe('old');
  resume();
  expect(await writing).toMatchObject({ sizeBytes: BYTES.length + 1 });
});

everywhere('a reader finishes on its version through replacement, removal and eviction', async ({ store, level }) => {
  const bytes = bytesFor('old', 2 * MIB);
  await store.put('id', bytes, { level });
  const chunks = store.stream('id')[Symbol.asyncIterator]();
  const first = await chunks.next();
  await store.put('id', 'new', { level });
  await churn(store, { level });
  await store.remove('id');
  expectBytes(Buffer.concat([first.value, ...(await restOf(chunks))]), bytes);
});

everywhere('a stream that is left early, or never read, holds nothing', async ({ store, level }) => {
  await store.put('id', bytesFor('id', 2 * MIB), { level });
  store.stream('id');
  for await (const chunk of store.stream('id')) {
    expect(chunk.length).toBeLessThan(2 * MIB);
    break;
  }
  store.stream('id').resume().destroy();
});

everywhere('a stream of a missing block or of a value fails', async ({ store, level }) => {
  await store.put('value', { not: 'bytes' }, { level });
  await expectCode(buffer(store.stream('absent')), 'ERR_BLOCK_NOT_FOUND', 'absent');
  await expectCode(buffer(store.stream('value')), 'ERR_BLOCK_TYPE', 'get()');
});

everywhere(
  'a stream larger than memory goes on to disk midway',
  async ({ store, level }) => {
    const bytes = bytesFor('id', 5 * MIB);
    const status = await store.putStream('id', chunksOf(bytes, 100_000), { level });
    expect(status).toMatchObject({ memoryBytes: 0, diskBytes: level.replicas * bytes.length });
    expectBytes(await buffer(store.stream('id')), bytes);
  },
  withDisk,
);

test.each([
  ['MEMORY_ONLY_SER', false],
  ['DISK_ONLY', true],
])(
  'a thread streams a %s block that is too large to pin, and gives back any page that it came through',
  async (level, needsPage) => {
    const owner = await openAudited({ memory: '32MB' });
    const content = bytesFor('large', 9 * MIB + 1);
    await owner.put('id', content, { level });
    await using thread = await attach(owner.handle());
    let mostBytes = 0;
    const chunks = [];
    for await (const chunk of thread.stream('id', { start: 7 })) {
      chunks.push(chunk);
      mostBytes = Math.max(mostBytes, (await owner.stats()).memory.executionBytes);
    }
    expectBytes(Buffer.concat(chunks), content.subarray(7));
    expect(mostBytes > 0).toBe(needsPage);
    await eventually(async () => expect((await owner.stats()).memory.executionBytes).toBe(0));
  },
);

test('streams that read at once get small chunks, and the right bytes', async () => {
  const store = await openAudited();
  await store.put('id', BYTES);
  async function read(start) {
    const chunks = [];
    await finished(store.stream('id', { start }).on('data', (chunk) => chunks.push(chunk)));
    expectBytes(Buffer.concat(chunks), BYTES.subarray(start));
    return chunks[0].length;
  }
  const firstSizes = await Promise.all(Array.from({ length: 40 }, (_, start) => read(start)));
  expect(Math.min(...firstSizes)).toBeLessThanOrEqual(64 * KIB);
});

test("a stream's chunks share their memory with nothing, so a web stream of bytes may take them", async () => {
  const store = await openAudited();
  await store.put('id', bytesFor('id', 6000));
  const [chunk] = await store.stream('id').toArray();
  expect(chunk.buffer.byteLength).toBe(6000);
});
