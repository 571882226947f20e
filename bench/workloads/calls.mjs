import v8 from 'node:v8';
import { openStore } from 'blockyard';
import { key } from '../harness/blocks.mjs';
import { block, hash, KIB, MIB, readOrder, record } from '../harness/data.mjs';
import { check, measure, rate, scratch, timed } from '../harness/measure.mjs';
import { aesGcm, plainFiles, plainMap } from '../harness/plain.mjs';

export const title = 'Each call of an embedded store';
export const description =
  '`node` is the plain code for the same job: a `Map` of `v8.serialize` copies, or a file for each block. It has no ' +
  'budget, locks or checksums. Beside the live levels it is a bare `Map`, which does not weigh or check values, ' +
  'so those rows have no target. `churn` replaces and reads blocks of 64 bytes to 1 MiB under a budget that holds a ' +
  'quarter of them.';

const V8 = { encode: v8.serialize, decode: v8.deserialize };
const ENCRYPTION_KEY = Buffer.alloc(32, 'benchmark');
const durable = (options) => () => openStore({ memory: '256MB', dir: scratch(), ...options });
const volatile = (options) => () => openStore({ memory: '1GB', ...options });
const DISK_ONLY = { level: 'DISK_ONLY' };

/** `prepare` builds the input, and gives a round that runs unchanged on Blockyard and on the plain code. */
function compare(workloads, prepare, ours, plain) {
  const run = async (open) => {
    const [store, round] = [await open(), prepare()];
    await measure(() => round(store));
  };
  return { workloads, run: () => run(ours), peers: { node: () => run(plain) } };
}

/** Puts, gets and removes `count` values. `sizeOf` checks each, and `size` is its bytes if it is large. */
function putGet(name, { count, make, sizeOf = (value) => value.length, size = 0, width = 1, options }, ours, plain) {
  const workloads = [`call-put-${name}`, `call-get-${name}`];
  const prepare = () => {
    const values = Array.from({ length: count }, (_, i) => make(i));
    return async (store) => {
      const put = await timed(count, width, (i) => store.put(key(i), values[i], options));
      const get = await timed(count, width, async (step) => {
        const i = readOrder(step, count);
        check(sizeOf(await store.get(key(i))) === sizeOf(values[i]), 'value');
      });
      await timed(count, width, (i) => store.remove(key(i)));
      return [rate(workloads[0], count, size, put), rate(workloads[1], count, size, get)];
    };
  };
  return compare(workloads, prepare, ours, plain);
}

const OBJECTS = { count: 50_000, make: record, sizeOf: ({ id }) => id };
const rowsOf = (i, length) => Array.from({ length }, (_, row) => record(i * length + row));
const TEXTS = { count: 50_000, make: (i) => JSON.stringify(record(i)) };
const ARRAYS = { count: 200, make: (i) => rowsOf(i, 1000) };
const SMALL_FILES = { count: 5000, make: (i) => block(i, 4 * KIB), width: 64, options: DISK_ONLY };
const LARGE_FILES = { count: 128, make: (i) => block(i, MIB), size: MIB, width: 4, options: DISK_ONLY };
const JSON_FILES = { ...LARGE_FILES, count: 64, make: (i) => Buffer.alloc(MIB, JSON.stringify(rowsOf(i, 10_000))) };
const LIVE = { options: { level: 'MEMORY_ONLY' } };

async function plainCompressed(name) {
  const { compressSync, uncompressSync } = await import(name);
  return plainFiles({ encode: (bytes) => compressSync(bytes), decode: (bytes) => uncompressSync(bytes) });
}

const INDEX_CALLS = ['get-or-compute-miss', 'get-or-compute-hit', 'has', 'list', 'remove', 'remove-all'].map(
  (call) => `call-${call}`,
);

async function indexCalls(store) {
  const count = 50_000;
  const compute = () => timed(count, 1, (i) => store.getOrCompute(key(i), () => record(i)));
  const seconds = [
    await compute(),
    await compute(),
    await timed(count, 1, async (i) => check(await store.has(key(i)), 'has')),
    await timed(1, 1, async () => check((await store.list({ prefix: 'rdd_' }).toArray()).length === count, 'list')),
    2 * (await timed(count / 2, 1, (i) => store.remove(key(i)))),
    2 * (await timed(1, 1, () => store.removeAll({ prefix: 'rdd_' }))),
  ];
  return INDEX_CALLS.map((workload, i) => [workload, 'blocks/s', count / seconds[i]]);
}

async function streamCalls(store) {
  const [chunkBytes, chunkCount, ranges] = [64 * KIB, 4096, 1000];
  const sizeBytes = chunkBytes * chunkCount;
  const chunks = Array.from({ length: chunkCount }, (_, i) => block(i, chunkBytes));
  async function read(start, length) {
    let readBytes = 0;
    for await (const chunk of store.stream('video', { start, end: start + length - 1 })) readBytes += chunk.length;
    check(readBytes === length, 'stream length');
  }
  const put = await timed(1, 1, () => store.putStream('video', chunks, DISK_ONLY));
  const whole = await timed(1, 1, () => read(0, sizeBytes));
  const range = await timed(ranges, 1, (i) => read(hash(i, 0) % (sizeBytes - 16 * KIB), 16 * KIB));
  await store.remove('video');
  return [
    rate('call-put-stream', 1, sizeBytes, put),
    rate('call-stream', 1, sizeBytes, whole),
    rate('call-stream-range', ranges, 16 * KIB, range),
  ];
}

/** One put to three gets, on ids of which the low ones are the popular ones. The blocks total about 256 MiB. */
function churn() {
  const [ids, steps] = [2400, 20_000];
  const put = (store, id, version) =>
    store.put(key(id), block(id, Math.round(64 * 2 ** ((hash(version, 1) / 2 ** 32) * 14))));
  let version = 0;
  return async (store) => {
    if (version === 0) await timed(ids, 4, (id) => put(store, id, version++));
    const seconds = await timed(steps, 4, async (step) => {
      const id = Math.floor(ids * (hash(step, 0) / 2 ** 32) ** 3);
      if (step % 4 === 0) await put(store, id, version++);
      else check((await store.get(key(id))).readInt32LE(60) === block(id, 64).readInt32LE(60), 'block');
    });
    return [['call-churn', 'ops/s', steps / seconds]];
  };
}

const live = [
  putGet('live-object', { ...OBJECTS, ...LIVE }, volatile(), plainMap),
  putGet('live-array', { ...ARRAYS, ...LIVE }, volatile(), plainMap),
];
const encrypted = [durable({ encryptionKey: ENCRYPTION_KEY }), () => plainFiles(aesGcm(ENCRYPTION_KEY))];
const likeForLike = [
  putGet('object', OBJECTS, volatile(), () => plainMap(V8)),
  putGet('text', TEXTS, volatile(), () => plainMap(V8)),
  putGet('array', ARRAYS, volatile(), () => plainMap(V8)),
  putGet('object-dir', { ...OBJECTS, count: 5000 }, durable(), () => plainFiles(V8)),
  putGet('lz4', JSON_FILES, durable({ compression: 'lz4' }), () => plainCompressed('lz4-napi')),
  putGet('snappy', JSON_FILES, durable({ compression: 'snappy' }), () => plainCompressed('snappy')),
  putGet('encrypted-4k', SMALL_FILES, ...encrypted),
  putGet('encrypted-1m', LARGE_FILES, ...encrypted),
  putGet('fsync-4k', { ...SMALL_FILES, count: 1000 }, durable({ fsync: true }), () =>
    plainFiles(undefined, { flush: true }),
  ),
  compare(
    INDEX_CALLS,
    () => indexCalls,
    volatile(),
    () => plainMap(V8),
  ),
  compare(['call-put-stream', 'call-stream', 'call-stream-range'], () => streamCalls, durable(), plainFiles),
  compare(['call-churn'], churn, durable({ memory: '64MB' }), plainFiles),
];

export const scenarios = [...likeForLike, ...live];

export const targets = Object.fromEntries(
  likeForLike.flatMap(({ workloads }) => workloads).map((workload) => [workload, [{ peer: 'node', atLeast: 1 }]]),
);
