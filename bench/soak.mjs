// Usage: node bench/soak.mjs [MINUTES]. Three node processes run a mixed load on ten times their budgets, and report
// their memory, disk, open files and latency in ten equal periods. It fails if any of those has grown by half.
import { fork } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { on, once } from 'node:events';
import { rmSync } from 'node:fs';
import { median, scratch } from './harness/measure.mjs';

const PERIODS = 10;
const MAX_GROWTH = 1.5;
const periodMs = (Number(process.argv[2] ?? 10) * 60_000) / PERIODS;
const secret = randomBytes(32).toString('hex');
const root = scratch();
const nodes = [];

async function startNode(number, role) {
  const child = fork(new URL('./fixtures/soak-node.mjs', import.meta.url));
  const messages = on(child, 'message', { close: ['exit'] });
  const next = async () => {
    const { done, value } = await messages.next();
    if (done) throw new Error(`node ${number} has died`);
    return value[0];
  };
  nodes.push({ child, next });
  child.send({ number, options: { ...role, secret, dir: `${root}/${number}` } });
  return next();
}

async function askAll(message) {
  for (const { child } of nodes) child.send(message);
  return Promise.all(nodes.map(({ next }) => next()));
}

try {
  const join = await startNode(0, { listen: '127.0.0.1:0' });
  for (const number of [1, 2]) await startNode(number, { join });
  await askAll({ fill: true });

  const rows = [];
  for (let period = 0; period < PERIODS; period++) {
    const samples = await askAll({ periodMs });
    const worst = (name) => Math.max(...samples.map((sample) => sample[name]));
    rows.push(Object.fromEntries(Object.keys(samples[0]).map((name) => [name, worst(name)])));
    console.error(JSON.stringify(rows.at(-1)));
  }
  console.table(rows);

  for (const name of ['rssMiB', 'diskMiB', 'openFiles', 'p99Ms']) {
    const [early, late] = [rows.slice(1, 4), rows.slice(-3)].map((part) => median(part.map((row) => row[name])));
    console.log(`${name}: ${early} early, ${late} late`);
    if (late > MAX_GROWTH * early) process.exitCode = 1;
  }
} finally {
  await Promise.all(nodes.map(({ child }) => child.kill() && once(child, 'exit')));
  rmSync(root, { recursive: true });
}
