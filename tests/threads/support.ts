import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { Piscina } from 'piscina';
import { expect, onTestFinished, vi } from 'vitest';
import { openStore } from '../../src/index.ts';

export const digest = (bytes: Uint8Array) => createHash('sha256').update(bytes).digest('hex');

export async function openOwner(options = {}) {
  const store = await openStore({ memory: '64MB', ...options });
  onTestFinished(() => store.close());
  return { store, handle: store.handle() };
}

export function startWorker(name: string, args: object): Worker {
  const worker = new Worker(new URL('./fixtures/worker.mjs', import.meta.url), { workerData: { name, args } });
  onTestFinished(async () => void (await worker.terminate()));
  return worker;
}

/** The task's result, once its thread has ended by itself. */
export async function runInWorker(name: string, args: object) {
  const worker = startWorker(name, args);
  const [[result]] = await Promise.all([once(worker, 'message'), once(worker, 'exit')]);
  return result;
}

/** Runs tasks on a piscina pool that has its default options. */
export function startPool() {
  const pool = new Piscina({ filename: new URL('./fixtures/tasks.mjs', import.meta.url).href });
  onTestFinished(() => pool.destroy());
  return (name: string, args: object) => pool.run(args, { name });
}

/** Waits until the store has no lock, no execution memory and no unfinished write. */
export function nothingHeld(store) {
  const check = async () =>
    expect(await store.stats()).toMatchObject({ locks: 0, memory: { executionBytes: 0, unrollBytes: 0 } });
  return vi.waitFor(check, { timeout: 10_000, interval: 5 });
}
