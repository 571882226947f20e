import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { Compressor } from '../../src/codec/compression.ts';
import { BlockInfo } from '../../src/storage/block-info.ts';
import { DiskStore, MAX_INLINE_BYTES } from '../../src/storage/disk/disk-store.ts';
import { defineOwner } from './fixtures/owner.mjs';

export { bytesFor } from './fixtures/owner.mjs';

export const Owner = defineOwner({ DiskStore, MAX_INLINE_BYTES, BlockInfo, Compressor });
export const KEY = Buffer.alloc(32, 7);

export function tempDir() {
  const dir = mkdtempSync(join(tmpdir(), 'disk-test-'));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** An owner that is closed when the test ends. */
export async function open(options) {
  const owner = await Owner.open(options);
  onTestFinished(() => owner.disk.close());
  return owner;
}

export async function reopen(owner, options) {
  await owner.disk.close();
  return open(options);
}

/** The paths under `dir`, oldest segment first. */
export function filesIn(dir, pattern = /\.(segment|block)$/) {
  const names = readdirSync(dir, { recursive: true }).filter((name) => pattern.test(name));
  return names.sort().map((name) => join(dir, name));
}

export function bytesIn(dir, pattern) {
  return filesIn(dir, pattern).reduce((sum, path) => sum + statSync(path).size, 0);
}

/** The content of each ordinary file in `dir`. */
export function snapshot(dir) {
  const files = readdirSync(dir, { withFileTypes: true }).filter((entry) => entry.isFile());
  return new Map(files.map(({ name }) => [name, readFileSync(join(dir, name))]));
}

export function restore(dir, files) {
  for (const name of readdirSync(dir)) rmSync(join(dir, name));
  for (const [name, bytes] of files) writeFileSync(join(dir, name), bytes);
  return dir;
}

export function flip(path, position, mask = 1) {
  const bytes = readFileSync(path);
  bytes[position] ^= mask;
  writeFileSync(path, bytes, { flag: 'r+' });
}

/** Checks that the quota's account is what is really on disk. */
export async function audit(owner, dir) {
  await owner.disk.settle();
  expect(owner.disk.stats().usedBytes).toBe(bytesIn(dir));
}

/** Whole numbers below a bound, the same for the same seed. */
export function seeded(seed) {
  let state = seed;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}

export function range(count) {
  return Array.from({ length: count }, (_, i) => i);
}

export const fixture = (name) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));

/** Runs a fixture, which prints a line of JSON for each thing that it has to say. */
export function start(name, input, wrapper = []) {
  const [command, ...args] = [...wrapper, process.execPath, fixture(name), JSON.stringify(input)];
  const child = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const kill = () => {
    child.kill('SIGKILL');
    return closed;
  };
  onTestFinished(kill);
  const next = async () => JSON.parse((await lines.next()).value ?? 'null');
  return { child, closed, kill, next };
}
