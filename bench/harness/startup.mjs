// Usage: startup.mjs COMMAND...
//
// COMMAND puts and gets one block, prints "ready PID" and waits for its input to close.
// Reports the time to that line, and the memory of PID and its descendants a second later.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { KIB } from './data.mjs';
import { quick, report } from './measure.mjs';

function childrenOf(pid, thread) {
  try {
    return readFileSync(`/proc/${pid}/task/${thread}/children`, 'utf8').match(/\d+/g) ?? [];
  } catch (error) {
    if (error.code === 'ENOENT') return []; // The thread has ended since it was listed.
    throw error;
  }
}

function tree(pid) {
  const children = readdirSync(`/proc/${pid}/task`).flatMap((thread) => childrenOf(pid, thread));
  return [pid, ...children.flatMap(tree)];
}

function memoryMiB(pids, field) {
  const line = new RegExp(`^${field}:\\s+(\\d+)`, 'm');
  return (
    pids.reduce((sum, pid) => sum + Number(line.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))[1]), 0) / KIB
  );
}

async function launch([command, ...args], idleMs) {
  const start = performance.now();
  const child = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  for await (const line of createInterface({ input: child.stdout })) {
    if (!line.startsWith('ready ')) continue;
    const elapsedMs = performance.now() - start;
    await sleep(idleMs);
    const pids = tree(line.split(' ')[1]);
    const sample = { elapsedMs, rss: memoryMiB(pids, 'Rss'), pss: memoryMiB(pids, 'Pss') };
    child.stdin.end();
    await once(child, 'exit');
    return sample;
  }
  throw new Error('the process ended before it was ready');
}

const command = process.argv.slice(2);
await launch(command, 0);
const samples = [];
while (samples.length < 5) samples.push(await launch(command, quick ? 100 : 1000));
report('startup', 'ms', ...samples.map(({ elapsedMs }) => elapsedMs));
report('idle-rss', 'MiB', ...samples.map(({ rss }) => rss));
report('idle-pss', 'MiB', ...samples.map(({ pss }) => pss));
