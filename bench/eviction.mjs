// Usage: node bench/eviction.mjs [--capacity BLOCKS]... TRACE...
//
// Replays access traces through a store, putting a block on each miss, and prints its hit rate beside those of other
// policies. A trace has one key on each line, and may be gzipped.
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { openStore } from 'blockyard';
import { program } from 'commander';
import { lru, optimum, s3Fifo } from './harness/policies.mjs';

const BLOCK = Buffer.alloc(16 * 1024);
const MEMORY_ONLY = { level: 'MEMORY_ONLY_SER' };

/** Also gives the most blocks that the store held, which is the capacity that the other policies then get. */
async function replay(trace, capacity) {
  const store = await openStore({ memory: { offHeap: capacity * BLOCK.length, heap: '1MB' } });
  let hits = 0;
  let held = 0;
  for (const id of trace) {
    const pin = await store.pin(id);
    if (pin === undefined) {
      await store.put(id, BLOCK, MEMORY_ONLY);
      held = Math.max(held, (await store.stats()).blocks);
    } else {
      hits++;
      pin.release();
    }
  }
  await store.close();
  return { hits, held };
}

function readTrace(path) {
  const bytes = readFileSync(path);
  const trace = (path.endsWith('.gz') ? gunzipSync(bytes) : bytes).toString().match(/\S+/g);
  return trace ?? program.error(`${path} has no keys.`);
}

program
  .argument('<trace...>', 'files with one key on each line')
  .option('--capacity <blocks>', 'may be repeated (default: 500 and 2000)', (text, all = []) => [...all, Number(text)])
  .parse();

const rows = [];
for (const path of program.args) {
  const trace = readTrace(path);
  for (const capacity of program.opts().capacity ?? [500, 2000]) {
    const { hits, held } = await replay(trace, capacity);
    const counts = [hits, ...[lru, s3Fifo, optimum].map((policy) => policy(trace, held))];
    rows.push({
      label: `${basename(path).split('.')[0]} | ${held}`,
      rates: counts.map((count) => (100 * count) / trace.length),
    });
  }
}
const means = rows[0].rates.map((_, column) => rows.reduce((sum, { rates }) => sum + rates[column], 0) / rows.length);

console.log('| Trace | Blocks | Blockyard | LRU | S3-FIFO | Offline optimum |\n| --- | --- | --- | --- | --- | --- |');
for (const { label, rates } of [...rows, { label: 'Mean |', rates: means }]) {
  console.log(`| ${label} | ${rates.map((rate) => rate.toFixed(1)).join(' | ')} |`);
}
