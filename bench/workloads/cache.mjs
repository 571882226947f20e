import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { openStore } from 'blockyard';
import { key } from '../harness/blocks.mjs';
import { block, KIB, MIB } from '../harness/data.mjs';
import { check, measure, peakRssMiB, quick, rate, report, timed } from '../harness/measure.mjs';

export const title = 'A cache for pages and files';
export const description =
  'A `serve` row sends a block in memory over HTTP to another process, four requests at a time, through `open` and ' +
  '`stream`; its `-pin` row writes a pin and releases it once sent. `tag-put-1k` gives each block two tags and metadata. ' +
  '`growth-tag-remove` is the time to remove 1,000 blocks by their tag among 500,000, over that among 50,000. ' +
  '`build-burst-rss` is the peak RSS for 30,000 `getOrCompute` calls on as many ids at once, and `build-file-rss` that ' +
  'for forty callers of `openOrCompute` who read one file of 20 MiB, each under a budget of 32 MiB.';

const BUDGET_MIB = 32;
const SERVED = { '32k': 32 * KIB, '1m': MIB, '16m': 16 * MIB };

/** The two ways of sending take turns within a round, so that the machine's changes of pace fall on both. */
const TURNS = 8;

const senders = {
  async stream(store, response) {
    const opened = await store.open('file');
    response.setHeader('content-length', opened.status.sizeBytes);
    opened.stream().pipe(response);
    await opened.close();
  },
  async pin(store, response) {
    const pin = await store.pin('file');
    response.end(pin.bytes, () => pin.release());
  },
};

function serving(name, sizeBytes) {
  const rows = { stream: `serve-${name}`, pin: `serve-${name}-pin` };
  const count = Math.min(4000, ((quick ? 128 : 512) * MIB) / sizeBytes);
  async function run() {
    const store = await openStore({ memory: '256MB' });
    await store.put('file', block(0, sizeBytes));
    const server = createServer((request, response) => senders[request.url.slice(1)](store, response));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const client = fork(new URL('../fixtures/http-client.mjs', import.meta.url));
    await measure(async () => {
      const seconds = { stream: 0, pin: 0 };
      for (let turn = 0; turn < TURNS; turn++) {
        for (const path of Object.keys(rows)) {
          client.send({ port: server.address().port, path, count: count / TURNS, sizeBytes });
          seconds[path] += await timed(1, 1, () => once(client, 'message'));
        }
      }
      return Object.entries(rows).map(([path, row]) => rate(row, count, sizeBytes, seconds[path]));
    });
    client.kill();
  }
  return { workloads: Object.values(rows), run };
}

const putTagged = (store, i, sizeBytes) =>
  store.put(key(i), block(i, sizeBytes), { tags: [`page:${i}`, `shop:${i % 100}`], metadata: { type: 'text/html' } });

async function taggedPuts() {
  const count = 50_000;
  const store = await openStore({ memory: '256MB' });
  await measure(async () => [rate('tag-put-1k', count, KIB, await timed(count, 1, (i) => putTagged(store, i, KIB)))]);
}

async function tagRemoval() {
  const stores = [];
  for (const count of quick ? [50_000, 5000] : [500_000, 50_000]) {
    const store = await openStore({ memory: '256MB' });
    await timed(count, 1, (i) => putTagged(store, i, 32));
    stores.push(store);
  }
  async function seconds(store) {
    await timed(1000, 1, (i) => store.put(`sale/${i}`, i, { tags: ['sale'] }));
    return timed(1, 1, async () => check((await store.removeAll({ tag: 'sale' })) === 1000, 'removed count'));
  }
  await measure(async () => [['growth-tag-remove', 'times', (await seconds(stores[0])) / (await seconds(stores[1]))]]);
}

async function burstOfBuilds() {
  const store = await openStore({ memory: BUDGET_MIB * MIB });
  const build = (i) => new Promise((resolve) => setTimeout(resolve, 10, i));
  const values = await Promise.all(
    Array.from({ length: 30_000 }, (_, i) => store.getOrCompute(key(i), () => build(i))),
  );
  check(
    values.every((value, i) => value === i),
    'built values',
  );
  report('build-burst-rss', 'MiB', peakRssMiB());
}

async function oneFileForMany() {
  const store = await openStore({ memory: BUDGET_MIB * MIB });
  let builds = 0;
  function* download() {
    builds++;
    for (let i = 0; i < 320; i++) yield block(i, 64 * KIB);
  }
  await timed(40, 40, async () => {
    const file = await store.openOrCompute('file', download);
    let sizeBytes = 0;
    for await (const chunk of file.stream()) sizeBytes += chunk.length;
    await file.close();
    check(sizeBytes === 20 * MIB && builds === 1, 'one whole download');
  });
  report('build-file-rss', 'MiB', peakRssMiB());
}

export const scenarios = [
  ...Object.entries(SERVED).map(([name, sizeBytes]) => serving(name, sizeBytes)),
  { workloads: ['tag-put-1k'], run: taggedPuts },
  { workloads: ['growth-tag-remove'], run: tagRemoval },
  { workloads: ['build-burst-rss'], run: burstOfBuilds, nodeFlags: [] },
  { workloads: ['build-file-rss'], run: oneFileForMany, nodeFlags: [] },
];

export const targets = {
  ...Object.fromEntries(
    Object.keys(SERVED).map((name) => [`serve-${name}`, [{ workload: `serve-${name}-pin`, atLeast: 0.95 }]]),
  ),
  'growth-tag-remove': [{ atMost: 1.5 }],
  'build-burst-rss': [{ atMost: BUDGET_MIB + 128 }],
  'build-file-rss': [{ atMost: BUDGET_MIB + 128 }],
};
