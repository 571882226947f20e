// Runs the built `blockyard shuffle-service` as a real process.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { MAIN } from '../helpers/index.ts';

export async function spawnService(args: string[], env: Record<string, string> = {}) {
  const child = spawn(process.execPath, [MAIN, 'shuffle-service', '--metrics-port', '0', ...args], {
    env: { PATH: process.env.PATH, ...env },
  });
  let stderr = '';
  child.stderr.on('data', (text) => (stderr += text));
  const closed = once(child, 'close');
  const { value: line } = await createInterface(child.stdout)[Symbol.asyncIterator]().next();
  if (line === undefined) throw new Error(`The service exited with ${await closed}: ${stderr}`);
  const { address, metricsAddress } = JSON.parse(line);

  async function stop(signal: NodeJS.Signals = 'SIGTERM') {
    child.kill(signal);
    const [exitCode] = await closed;
    return { exitCode, stderr };
  }

  /** Every metric, by its name without the common prefix. */
  async function metrics(): Promise<Record<string, number>> {
    const page = await (await fetch(`http://${metricsAddress}/metrics`)).text();
    const samples = page.matchAll(/^blockyard_shuffle_(\w+) (\S+)$/gm);
    return Object.fromEntries(Array.from(samples, ([, name, value]) => [name, Number(value)]));
  }

  return { address, port: address.split(':')[1], metricsAddress, metrics, stop, [Symbol.asyncDispose]: stop };
}
