import { openStore } from 'blockyard';
import { key, LARGE, pinReader } from '../harness/blocks.mjs';
import { secret, startNode } from '../harness/cluster.mjs';
import { block, checksums, KIB } from '../harness/data.mjs';
import { measure, median, rate, since, timed } from '../harness/measure.mjs';

export const title = 'Between processes';
export const description =
  'Two nodes on one machine. The plain rows use the same-host socket, and the `-tls` rows TCP with TLS. ' +
  "Spark's and Valkey's traffic is not encrypted.";

const SMALL = { count: 10_000, size: KIB };
const LISTEN = '127.0.0.1:0';

/** This process joins a master in another. */
async function joinMaster(options) {
  const master = await startNode({ ...options, listen: LISTEN });
  return { master, store: await openStore({ ...options, join: master.address }) };
}

/** A step that reads one of the blocks that the master's node holds. */
async function remoteReader(options, shape) {
  const { master, store } = await joinMaster(options);
  await master.ask('fill', shape);
  return pinReader(store, checksums(shape.count, shape.size));
}

async function putWithRemoteMaster(workload, options) {
  const { store } = await joinMaster(options);
  const { count, size } = SMALL;
  await measure(async () => {
    const seconds = await timed(count, 64, (i) => store.put(key(i), block(i, size), { level: 'MEMORY_ONLY_SER' }));
    await store.removeAll({ prefix: '' });
    return [rate(workload, count, size, seconds)];
  });
}

async function getLatency(workload, options) {
  const read = await remoteReader(options, SMALL);
  await measure(async () => {
    const micros = [];
    for (let step = 0; step < 2000; step++) {
      const start = performance.now();
      await read(step);
      micros.push(since(start) * 1e6);
    }
    return [[workload, 'us', median(micros)]];
  });
}

async function getRate(workload, options, { count, size }, width) {
  const read = await remoteReader(options, { count, size });
  await measure(async () => [rate(workload, count, size, await timed(count, width, read))]);
}

async function replicate(workload, options) {
  const store = await openStore({ ...options, listen: LISTEN });
  const member = await startNode({ ...options, join: store.address });
  const { count, size } = LARGE;
  await measure(async () => {
    const seconds = await timed(count, 1, (i) => store.put(key(i), block(i, size), { level: 'MEMORY_ONLY_SER_2' }));
    await member.ask('verify', LARGE);
    await store.removeAll({ prefix: '' });
    return [rate(workload, count, size, seconds)];
  });
}

const RUNS = {
  'mem-put-1k-remote-master': putWithRemoteMaster,
  'remote-get-1k': getLatency,
  'remote-get-1k-x64': (workload, options) => getRate(workload, options, SMALL, 64),
  'remote-get-4m': (workload, options) => getRate(workload, options, LARGE, 1),
  'replicate-4m': replicate,
};

export const scenarios = Object.entries(RUNS).flatMap(([name, run]) =>
  [true, false].map((sameHostSocket) => {
    const workload = sameHostSocket ? name : `${name}-tls`;
    return { workloads: [workload], run: () => run(workload, { memory: '2GB', secret, sameHostSocket }) };
  }),
);

export const targets = {
  'mem-put-1k-remote-master': [{ peer: 'spark', atLeast: 20 }],
  'mem-put-1k-remote-master-tls': [{ peer: 'spark', workload: 'mem-put-1k-remote-master', atLeast: 10 }],
  'remote-get-1k': [{ peer: 'spark', atMost: 0.2 }],
  'remote-get-1k-tls': [{ peer: 'spark', workload: 'remote-get-1k', atMost: 0.4 }],
  'remote-get-1k-x64': [
    { peer: 'spark', atLeast: 20 },
    { peer: 'valkey', atLeast: 1.5 },
  ],
  'remote-get-1k-x64-tls': [
    { peer: 'spark', workload: 'remote-get-1k-x64', atLeast: 10 },
    { peer: 'valkey', workload: 'remote-get-1k-x64', atLeast: 0.75 },
  ],
  'remote-get-4m': [{ peer: 'spark', atLeast: 2 }],
  'remote-get-4m-tls': [{ peer: 'spark', workload: 'remote-get-4m', atLeast: 1 }],
  'replicate-4m': [{ peer: 'spark', atLeast: 2 }],
  'replicate-4m-tls': [{ peer: 'spark', workload: 'replicate-4m', atLeast: 1 }],
};
