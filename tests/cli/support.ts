// Runs the built command as real processes.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect } from 'vitest';
import { freeAddress } from '../cluster/support.ts';
import { atEnd, eventually, MAIN, SECRET, tempDir } from '../helpers/index.ts';

export const WITH_SECRET = { BLOCKYARD_SECRET: SECRET };

interface Options {
  readonly env?: Record<string, string>;
  /** The program to run, in place of the command. */
  readonly program?: readonly string[];
}

/** Starts the command, with none of the variables that the user may have set. It is killed when the test ends. */
export function start(args: readonly string[], { env = {}, program = [process.execPath, MAIN] }: Options = {}) {
  const child = spawn(program[0], [...program.slice(1), ...args], { env: { PATH: process.env.PATH, ...env } });
  const chunks = { stdout: [], stderr: [] };
  for (const name of ['stdout', 'stderr']) child[name].on('data', (chunk) => chunks[name].push(chunk));
  child.stdin.on('error', () => {});
  const stdout = () => Buffer.concat(chunks.stdout).toString();
  const stderr = () => Buffer.concat(chunks.stderr).toString();
  const ended = once(child, 'close').then(([exitCode]) => ({
    exitCode,
    stdout: stdout(),
    stderr: stderr(),
    bytes: Buffer.concat(chunks.stdout),
  }));
  const stop = (signal: NodeJS.Signals = 'SIGTERM') => {
    child.kill(signal);
    return ended;
  };
  atEnd(() => stop('SIGKILL'));
  return { child, stdout, stderr, ended, stop };
}

export function run(args: readonly string[], { input, ...options }: Options & { input?: string | Buffer } = {}) {
  const { child, ended } = start(args, options);
  child.stdin.end(input);
  return ended;
}

export function jsonLines(text: string) {
  return text.split('\n').flatMap((line) => (line === '' ? [] : [JSON.parse(line)]));
}

/** The results of a command that must succeed, and print nothing else. */
export async function runJson(args: readonly string[], options?: Parameters<typeof run>[1]) {
  const { exitCode, stdout, stderr } = await run([...args, '--json'], options);
  expect({ exitCode, stderr }).toEqual({ exitCode: 0, stderr: '' });
  return jsonLines(stdout);
}

/** A node that is ready. Without `join` it runs the master. */
export async function serve({ dir = tempDir(), listen, join, args = [], env = WITH_SECRET } = {}) {
  const place = join === undefined ? ['--listen', listen ?? (await freeAddress())] : ['--join', join];
  const node = start(['serve', '--dir', dir, '--memory', '8MB', ...place, ...args], { env });
  await eventually(() => expect(node.stdout(), node.stderr()).toContain('\n'));
  const { id, address } = JSON.parse(node.stdout());
  return { ...node, id, address, dir, target: { env: { ...env, BLOCKYARD_ADDRESS: address } } };
}
