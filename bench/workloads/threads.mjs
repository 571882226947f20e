import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { openStore } from 'blockyard';
import { key, LARGE, MEM_1K } from '../harness/blocks.mjs';
import { block, checksums, RECORDS_CHECKSUM, recordBlocks } from '../harness/data.mjs';
import { check, measure, rate, since, timed } from '../harness/measure.mjs';

export const title = 'Threads';
export const description =
  'A worker reads and checks every block, and the clock stops when its answer is back. The peer posts it the values. ' +
  'In the plain rows the blocks are in the store already, as they are for every reader but the first; the ' +
  '`-with-put` rows include putting them. In `thread-put-4m` it is the worker that puts.';

/** Gives the store, and a function that gives a worker's result for one command. */
async function storeWithWorker() {
  const store = await openStore({ memory: '2GB' });
  const worker = new Worker(new URL('../fixtures/share-worker.mjs', import.meta.url), {
    workerData: store.handle(),
    resourceLimits: { maxYoungGenerationSizeMb: 192 },
  });
  async function ask(command) {
    worker.postMessage(command);
    return (await once(worker, 'message'))[0];
  }
  return { store, ask };
}

/** `sample(workload, seconds)` turns a time into a figure. */
async function share(workload, { count, put, command, expected, sample }) {
  const { store, ask } = await storeWithWorker();
  await measure(async () => {
    const putSeconds = await timed(count, 1, (i) => put(store, i));
    const start = performance.now();
    check((await ask({ count, ...command })) === expected, 'worker total');
    const seconds = since(start);
    await store.removeAll({ prefix: '' });
    return [sample(workload, seconds), sample(`${workload}-with-put`, putSeconds + seconds)];
  });
}

function shareBlocks(workload, { count, size }, width) {
  return share(workload, {
    count,
    put: (store, i) => store.put(key(i), block(i, size)),
    command: { name: 'pin', width },
    expected: checksums(count, size).reduce((a, b) => a + b, 0),
    sample: (name, seconds) => rate(name, count, size, seconds),
  });
}

function shareRecords() {
  const blocks = recordBlocks();
  return share('share-records', {
    count: blocks.length,
    put: (store, i) => store.putValues(key(i), blocks[i]),
    command: { name: 'scan', width: 1 },
    expected: RECORDS_CHECKSUM,
    sample: (name, seconds) => [name, 'records/s', (blocks.length * blocks[0].length) / seconds],
  });
}

async function putFromWorker() {
  const { store, ask } = await storeWithWorker();
  await measure(async () => {
    const start = performance.now();
    check((await ask({ name: 'put', count: LARGE.count, width: 1 })) === LARGE.count * LARGE.size, 'bytes put');
    const seconds = since(start);
    await store.removeAll({ prefix: '' });
    return [rate('thread-put-4m', LARGE.count, LARGE.size, seconds)];
  });
}

export const scenarios = [
  { workloads: ['share-1k', 'share-1k-with-put'], run: () => shareBlocks('share-1k', MEM_1K, 64) },
  { workloads: ['share-4m', 'share-4m-with-put'], run: () => shareBlocks('share-4m', LARGE, 4) },
  { workloads: ['share-records', 'share-records-with-put'], run: shareRecords },
  { workloads: ['thread-put-4m'], run: putFromWorker },
];

export const targets = {
  'share-4m': [{ peer: 'worker', atLeast: 4 }],
  'share-records': [{ peer: 'worker', atLeast: 10 }],
};
