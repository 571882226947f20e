import { once } from 'node:events';
import { connect, openStore } from 'blockyard';
import { dial, listen, send, startBareNode } from '../fixtures/bare-socket.mjs';
import { key, LARGE, pinReader, reader } from '../harness/blocks.mjs';
import { secret, serve, startNode } from '../harness/cluster.mjs';
import { block, checksums, KIB, readOrder, touch } from '../harness/data.mjs';
import { check, measure, median, rate, since, timed } from '../harness/measure.mjs';

export const title = 'Between processes';
export const description =
  'Two processes on one machine. In the `remote-get` rows a client uses `connect` and `get` on `blockyard serve`. The plain rows use the same-host socket, and the `-tls` rows TCP with TLS. ' +
  "Spark's and Valkey's traffic is not encrypted. `bare` is the least that Node can do: blocks by number, " +
  'over one socket of the same kind, with no master, frames or budget. `bare-copy` reads each into a new Buffer, as `get` does.';

const SMALL = { count: 10_000, size: KIB };
const LISTEN = '127.0.0.1:0';

/** This process joins a master in another. */
async function joinMaster(options) {
  const master = await startNode({ ...options, listen: LISTEN });
  return { master, store: await openStore({ ...options, join: master.address }) };
}

/** A step that reads one of the blocks that `blockyard serve` has in memory. */
async function remoteReader({ memory, sameHostSocket }, { count, size }, stepOf = reader) {
  const store = await connect(await serve('--memory', memory), { secret, sameHostSocket });
  await timed(count, 4, (i) => store.put(key(i), block(i, size), { level: 'MEMORY_ONLY_SER' }));
  return stepOf(store, checksums(count, size));
}

const bareSecret = ({ sameHostSocket }) => (sameHostSocket ? undefined : secret);

/** The same step with nothing but a socket. Reads are asked for, and arrive, `batch` at a time. */
async function bareReader(options, { count, size, copies = false }, batch = 1) {
  const sums = checksums(count, size);
  let landing = Buffer.alloc(batch * size);
  const reads = [];
  function onBatch() {
    for (const [at, { i, resolve }] of reads.splice(0, batch).entries()) {
      check(touch(landing.subarray(at * size, (at + 1) * size)) === sums[i], 'block');
      resolve();
    }
    if (copies) landing = Buffer.allocUnsafe(landing.length);
  }
  const address = await startBareNode('holder', { count, size, secret: bareSecret(options) });
  const socket = dial(address, () => landing, onBatch);
  return (step) =>
    new Promise((resolve) => {
      if (reads.push({ i: readOrder(step, count), resolve }) % batch > 0) return;
      socket.write(new Uint8Array(Uint32Array.from(reads.slice(-batch), ({ i }) => i).buffer));
    });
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

async function getLatency(workload, read) {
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

async function getRate(workload, { count, size }, width, read) {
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

async function bareReplicate(workload, options) {
  const { count, size } = LARGE;
  const { address, accepted } = await listen(bareSecret(options));
  await startBareNode('replica', { count, size, address });
  const socket = await accepted;
  const arena = Buffer.alloc(count * size);
  async function put(i) {
    const done = Promise.all([once(socket, 'data'), send(socket, block(i, size))]);
    arena.set(block(i, size), i * size);
    await done;
  }
  await measure(async () => [rate(workload, count, size, await timed(count, 1, put))]);
}

/** Blockyard's side, and those of `bare` and `bare-copy` if it has them. */
const RUNS = {
  'mem-put-1k-remote-master': [putWithRemoteMaster],
  'remote-get-1k': [
    async (workload, options) => getLatency(workload, await remoteReader(options, SMALL)),
    async (workload, options) => getLatency(workload, await bareReader(options, SMALL)),
  ],
  'remote-get-1k-x64': [
    async (workload, options) => getRate(workload, SMALL, 64, await remoteReader(options, SMALL)),
    async (workload, options) => getRate(workload, SMALL, 64, await bareReader(options, SMALL, 16)),
  ],
  'remote-get-4m': [
    async (workload, options) => getRate(workload, LARGE, 1, await remoteReader(options, LARGE)),
    async (workload, options) => getRate(workload, LARGE, 1, await bareReader(options, LARGE)),
    async (workload, options) => getRate(workload, LARGE, 1, await bareReader(options, { ...LARGE, copies: true })),
  ],
  'remote-get-4m-pin': [
    async (workload, options) => getRate(workload, LARGE, 1, await remoteReader(options, LARGE, pinReader)),
  ],
  'replicate-4m': [replicate, bareReplicate],
};

export const scenarios = Object.entries(RUNS).flatMap(([name, [ours, bare, bareCopy]]) =>
  [true, false].map((sameHostSocket) => {
    const workload = sameHostSocket ? name : `${name}-tls`;
    const options = { memory: '2GB', secret, sameHostSocket };
    return {
      workloads: [workload],
      run: () => ours(workload, options),
      peers: bare && {
        bare: () => bare(workload, options),
        ...(bareCopy && { 'bare-copy': () => bareCopy(workload, options) }),
      },
      isUntuned: true,
    };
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
  'remote-get-4m-pin': [{ peer: 'spark', workload: 'remote-get-4m', atLeast: 2 }],
  'remote-get-4m-tls': [{ peer: 'spark', workload: 'remote-get-4m', atLeast: 1 }],
  'replicate-4m': [{ peer: 'spark', atLeast: 2 }],
  'replicate-4m-tls': [{ peer: 'spark', workload: 'replicate-4m', atLeast: 1 }],
};
