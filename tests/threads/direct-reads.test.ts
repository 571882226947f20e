// A thread reads what is in the owner's memory by itself, while the owner goes on changing it.
import { once } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { describe, expect, test } from 'vitest';
import { SharedOffsets } from '../../src/memory/shared-offsets.ts';
import { TableReader } from '../../src/storage/table/table-reader.ts';
import { atEnd, auditIdle, bytesFor, KIB, MIB, openAudited, range, seeded, tempDir } from '../helpers/index.ts';
import { expectAll, HOUR_MS, idsFor, putAll } from '../store/support.ts';

const IN_MEMORY = { level: 'MEMORY_ONLY_SER' } as const;
/** How long an owner stands still for a call that needs it, and for one that does not. */
const [BRIEF_MS, PATIENT_MS] = [200, 30_000];

async function startTask(name: string, store, ids = []) {
  const state = new Int32Array(new SharedArrayBuffer(4 * (ids.length + 1)));
  const workerData = { name, handle: store.handle(), state, ids };
  const worker = new Worker(new URL('fixtures/direct-reads.mjs', import.meta.url), { workerData });
  atEnd(() => worker.terminate());
  await once(worker, 'message');
  return { worker, state };
}

/** Gives a function that has a thread make a call while the owner is blocked, and so can answer no message. */
async function startCaller(store) {
  const { worker, state } = await startTask('serve', store);
  return async (call, blockedMs = PATIENT_MS) => {
    Atomics.store(state, 0, 0);
    worker.postMessage(call);
    Atomics.store(state, 0, 1);
    Atomics.notify(state, 0);
    const neededOwner = Atomics.wait(state, 0, 1, blockedMs) === 'timed-out';
    const [value] = await once(worker, 'message');
    return { value, neededOwner };
  };
}

const get = (id: string) => ({ method: 'get', args: [id] });
const has = (id: string) => ({ method: 'has', args: [id] });

test('get, getMany and has need no message for blocks in memory, and are counted', async () => {
  const store = await openAudited({ dir: tempDir() });
  const call = await startCaller(store);
  const values = { text: 'héllo', object: { at: new Date(0) }, '\0é🌍': new Float64Array([1.5]), null: null };
  // The table grows after the thread has first seen it.
  await Promise.all(idsFor('other', 10_000).map((id) => store.put(id, 1, IN_MEMORY)));
  for (const [id, value] of Object.entries(values)) await store.put(id, value);
  await store.put('on disk', 1, { level: 'DISK_ONLY' });

  expect(await call(get('text'))).toEqual({ value: 'héllo', neededOwner: false });
  const getMany = { method: 'getMany', args: [Object.keys(values)] };
  expect(await call(getMany)).toEqual({ value: Object.values(values), neededOwner: false });
  expect(await call(has('text'))).toEqual({ value: true, neededOwner: false });
  expect(await call(has('on disk'), BRIEF_MS)).toEqual({ value: true, neededOwner: true });
  expect(await call(get('on disk'), BRIEF_MS)).toEqual({ value: 1, neededOwner: true });
  expect(await store.stats()).toMatchObject({ memoryHits: 5, diskHits: 1 });
});

test('a thread leaves a block that has expired, or been removed, to the owner, and reads nothing once that has closed', async () => {
  const store = await openAudited();
  const call = await startCaller(store);
  for (const id of ['kept', 'removed']) await store.put(id, id, { ttl: '1h' });
  await store.remove('removed');
  expect(await call(get('kept'))).toEqual({ value: 'kept', neededOwner: false });
  expect(await call(has('removed'), BRIEF_MS)).toEqual({ value: false, neededOwner: true });
  expect(await call({ ...has('kept'), aheadMs: HOUR_MS }, BRIEF_MS)).toMatchObject({ neededOwner: true });
  expect(await call({ ...get('kept'), aheadMs: HOUR_MS }, BRIEF_MS)).toMatchObject({ neededOwner: true });
  expect(await call(get('removed'), BRIEF_MS)).toEqual({ value: undefined, neededOwner: true });
  await store.close();
  expect(await call(get('kept'), 0)).toMatchObject({ value: 'ERR_STORE_CLOSED' });
});

test('part of a block is read only from the write that was opened', async () => {
  const store = await openAudited();
  const { writeId } = await store.put('id', Buffer.from('first'), IN_MEMORY);
  const { index, arena } = store.handle();
  const reader = new TableReader(index, arena, { now: Date.now });
  const part = Buffer.alloc(3);
  expect(reader.readPart('id', writeId, 2, part)).toBe(true);
  expect(part.toString()).toBe('rst');
  await store.put('id', Buffer.from('other'), IN_MEMORY);
  expect(reader.readPart('id', writeId, 2, part)).toBe(false);
});

describe('a read is not trusted if, in the middle of it,', () => {
  /** Reading a block that has a ttl asks the clock, after it has found the row and before it copies. */
  async function readWhile(interfere) {
    const store = await openAudited();
    await store.put('id', Buffer.from('first'), { ...IN_MEMORY, ttl: '1h' });
    const { index, arena } = store.handle();
    let isFirst = true;
    const now = () => {
      if (isFirst) interfere(store, index);
      isFirst = false;
      return Date.now();
    };
    return new TableReader(index, arena, { now }).read('id')?.bytes.toString();
  }

  test('its row and its memory go to another block', async () => {
    const reuse = (store) => Promise.all([store.remove('id'), store.put('other', Buffer.from('other'), IN_MEMORY)]);
    expect(await readWhile(reuse)).toBeUndefined();
  });

  test('the block is replaced', async () => {
    expect(await readWhile((store) => store.put('id', Buffer.from('second'), IN_MEMORY))).toBe('second');
  });

  test('the arena begins to move its blocks', async () => {
    expect(await readWhile((_, index) => new SharedOffsets(index.offsets).noteMove())).toBeUndefined();
  });
});

test('no value is torn or stale while the owner replaces, removes, evicts, moves blocks and grows the table', async () => {
  const store = await openAudited({ memory: '4MB' });
  const ids = idsFor('id', 16);
  const below = seeded(1);
  const { worker, state } = await startTask('check', store, ids);
  for (const step of range(6000)) {
    const index = below(ids.length);
    const stamp = step * ids.length + index;
    if (below(50) === 0) await store.remove(ids[index]);
    else await store.put(ids[index], new Int32Array(1 + below(48 * KIB)).fill(stamp), IN_MEMORY);
    Atomics.store(state, index, stamp);
    for (const more of range(3)) await store.put(`small${step}/${more}`, more, IN_MEMORY);
    if (step % 20 === 0) {
      await store.put('large', Buffer.alloc(MIB + below(MIB)), IN_MEMORY);
      (await store.pin('large'))?.release();
      await store.remove('large');
    }
    await nextTurn();
  }
  Atomics.store(state, ids.length, 1);
  const [{ faults, hits }] = await once(worker, 'message');
  expect(faults).toEqual([]);
  expect(hits).toBeGreaterThan(100);
  expect((await store.stats()).evictions).toBeGreaterThan(0);
  expect(new SharedOffsets(store.handle().index.offsets).moves).toBeGreaterThan(0);
});

test('a thread that is killed in the middle of a read holds nothing back', async () => {
  const store = await openAudited({ memory: '4MB' });
  const ids = idsFor('id', 3);
  await putAll(store, ids, 900 * KIB, IN_MEMORY);
  const { worker } = await startTask('readForEver', store, ids);
  while ((await store.stats()).memoryHits < 10) await nextTurn();
  await worker.terminate();
  await auditIdle(store);
  await store.put('nearly all', bytesFor('nearly all', 2900 * KIB), IN_MEMORY);
  await expectAll(store, ['nearly all'], 2900 * KIB);
});
