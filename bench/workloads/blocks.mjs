import { closeSync, openSync, readSync, writeSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from '@node-rs/crc32';
import { DISK_4K, key, LARGE, MEM_1K, pinReader, putGet } from '../harness/blocks.mjs';
import { blockyard } from '../harness/blockyard.mjs';
import { BIG, block, checksums } from '../harness/data.mjs';
import { check, measure, peakRssMiB, rate, report, scratch, timed } from '../harness/measure.mjs';

export const title = 'Blocks in memory and on disk';
export const description =
  'A `get` row reads through `pin`, and its `-copy` row through `get`. `bare` is minimal Node code: ' +
  'a `Map` over one buffer, or one file with a checksum for each block, and no locks, budget or recovery. ' +
  '`touch-4m` is the check of each block alone, with no store.';

const SMALL_IN_FLIGHT = 64;

async function inMemory(label, shape) {
  const { blocks } = await blockyard({ memory: '2GB' }, { level: 'MEMORY_ONLY_SER' });
  await putGet(blocks, 'mem', label, shape);
}

async function onDisk(label, shape) {
  const { blocks } = await blockyard({ memory: '256MB', dir: scratch() }, { level: 'DISK_ONLY' });
  await putGet(blocks, 'disk', label, shape);
}

function bareMemory(label, shape) {
  const arena = Buffer.from(new SharedArrayBuffer(shape.count * shape.size));
  const store = () => {
    const offsets = new Map();
    return {
      async put(id, bytes) {
        const offset = offsets.size * shape.size;
        arena.fill(bytes, offset, offset + shape.size);
        offsets.set(id, offset);
      },
      async get(id) {
        const offset = offsets.get(id);
        return arena.subarray(offset, offset + shape.size);
      },
      close() {},
    };
  };
  return putGet(store, 'mem', label, shape);
}

function bareDisk(shape) {
  const path = join(scratch(), 'blocks');
  const buffers = Array.from({ length: shape.width }, () => Buffer.alloc(shape.size));
  const store = async () => {
    const file = await open(path, 'w+');
    const index = new Map();
    return {
      put(id, bytes) {
        const offset = index.size * shape.size;
        index.set(id, { offset, crc: crc32(bytes) });
        return file.write(bytes, 0, shape.size, offset);
      },
      async get(id) {
        const { offset, crc } = index.get(id);
        const buffer = buffers.pop();
        await file.read(buffer, 0, shape.size, offset);
        check(crc32(buffer) === crc, 'checksum');
        buffers.push(buffer); // The caller is done with it before another read can start.
        return buffer;
      },
      close: () => file.truncate().then(() => file.close()),
    };
  };
  return putGet(store, 'disk', '4m', shape);
}

/** Small blocks are quickest with blocking calls. One write takes as many blocks as Blockyard has in flight. */
function bareSmallDisk(shape) {
  const path = join(scratch(), 'blocks');
  const buffer = Buffer.alloc(shape.size);
  const batch = Buffer.alloc(SMALL_IN_FLIGHT * shape.size);
  const store = () => {
    const fd = openSync(path, 'w+');
    const index = new Map();
    return {
      async put(id, bytes) {
        const offset = index.size * shape.size;
        index.set(id, { offset, crc: crc32(bytes) });
        const start = offset % batch.length;
        const end = start + shape.size;
        batch.set(bytes, start);
        if (end === batch.length || index.size === shape.count) writeSync(fd, batch, 0, end, offset - start);
      },
      get(id) {
        const { offset, crc } = index.get(id);
        readSync(fd, buffer, 0, shape.size, offset);
        check(crc32(buffer) === crc, 'checksum');
        return buffer;
      },
      close: () => closeSync(fd),
    };
  };
  return putGet(store, 'disk', '4k', shape);
}

async function spillScan() {
  const [count, passes, width] = [512, 3, 4];
  const { store, blocks } = await blockyard({ memory: '512MB' });
  const read = pinReader(store, checksums(count, BIG), (step) => step % count);
  await measure(async () => {
    const put = await timed(count, width, (i) => store.put(key(i), block(i, BIG)));
    const get = await timed(passes * count, width, read);
    await blocks().close();
    return [
      rate('spill-scan', (1 + passes) * count, BIG, put + get),
      rate('spill-scan-put', count, BIG, put),
      rate('spill-scan-get', passes * count, BIG, get),
    ];
  });
  report('spill-scan-rss', 'MiB', peakRssMiB());
}

const rows = (tier, label) => [`${tier}-put-${label}`, `${tier}-get-${label}`];
const DISK_4M = { ...LARGE, width: 4 };

export const scenarios = [
  { workloads: rows('mem', '1k'), run: () => inMemory('1k', MEM_1K), peers: { bare: () => bareMemory('1k', MEM_1K) } },
  { workloads: rows('mem', '4m'), run: () => inMemory('4m', LARGE), peers: { bare: () => bareMemory('4m', LARGE) } },
  {
    workloads: rows('disk', '4k'),
    run: () => onDisk('4k', { ...DISK_4K, width: SMALL_IN_FLIGHT }),
    peers: { bare: () => bareSmallDisk(DISK_4K) },
  },
  { workloads: rows('disk', '4m'), run: () => onDisk('4m', DISK_4M), peers: { bare: () => bareDisk(DISK_4M) } },
  // Apart from the others, because the garbage that copies leave would slow the rounds after them.
  { workloads: ['mem-get-1k-copy'], run: () => inMemory('1k', { ...MEM_1K, copy: true }) },
  { workloads: ['mem-get-4m-copy'], run: () => inMemory('4m', { ...LARGE, copy: true }) },
  { workloads: ['disk-get-4k-copy'], run: () => onDisk('4k', { ...DISK_4K, width: SMALL_IN_FLIGHT, copy: true }) },
  { workloads: ['disk-get-4m-copy'], run: () => onDisk('4m', { ...DISK_4M, copy: true }) },
  { workloads: ['spill-scan', 'spill-scan-put', 'spill-scan-get', 'spill-scan-rss'], run: spillScan, nodeFlags: [] },
];

export const targets = {
  'mem-put-1k': [
    { peer: 'spark', atLeast: 15 },
    { peer: 'lru-cache', atLeast: 1 },
  ],
  'mem-get-1k': [{ peer: 'spark', atLeast: 1.2 }],
  'mem-put-4m': [{ peer: 'spark', atLeast: 1.5 }],
  'mem-get-4m': [{ peer: 'lru-cache', workload: 'touch-4m', atLeast: 0.95 }],
  'disk-put-4k': [
    { peer: 'spark', atLeast: 20 },
    { peer: 'lmdb', atLeast: 1.2 },
  ],
  'disk-get-4k': [
    { peer: 'spark', atLeast: 4 },
    { peer: 'lmdb', atLeast: 1 },
  ],
  'disk-put-4m': [{ peer: 'spark', atLeast: 1 }],
  'disk-get-4m': [{ peer: 'bare', atLeast: 0.9 }],
  'spill-scan': [{ peer: 'spark', atLeast: 1 }],
  'spill-scan-rss': [{ atMost: 512 + 128 }],
};
