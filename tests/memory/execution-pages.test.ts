import { expect, test } from 'vitest';
import { ExecutionPages } from '../../src/memory/execution-pages.ts';
import { MemoryManager } from '../../src/memory/memory-manager.ts';

function setUp() {
  const memory = new MemoryManager({ offHeapBytes: 8000, heapBytes: 8000 });
  return { memory, pages: new ExecutionPages(memory) };
}

async function growFully(account) {
  const held = [];
  for (let page = await account.acquire(200, 'growth'); page; page = await account.acquire(200, 'growth')) {
    held.push(page);
  }
  return held;
}

test('a second task makes the first spill down to an equal share', async () => {
  const { pages } = setUp();
  const first = pages.openAccount((wantedBytes) => {
    for (const page of held.splice(0, Math.ceil(wantedBytes / 200))) page.release();
  });
  const held = await growFully(first);
  expect(held).toHaveLength(35);

  const second = pages.openAccount(() => {});
  expect(await second.acquire(200, 'growth')).toBeUndefined();
  expect(held).toHaveLength(17);
  expect(await growFully(second)).toHaveLength(17);
});

test('a minimum comes from the reserve, and then from tasks that spill', async () => {
  const { pages } = setUp();
  const first = pages.openAccount(() => held.pop().release());
  const held = await growFully(first);
  const second = pages.openAccount(() => {});
  expect((await second.acquire(1000, 'minimum')).bytes).toHaveLength(1000);
  expect(held).toHaveLength(35);
  expect((await second.acquire(400, 'minimum')).bytes).toHaveLength(400);
  expect(await second.acquire(8000, 'minimum')).toBeUndefined();
});

test('execution evicts only down to the protected half, and storage never takes from execution', async () => {
  const { memory, pages } = setUp();
  const storage = { use: 'storage', group: 0, spareHot: false };
  memory.evict = (pool, neededBytes) => {
    pool.refund('storage', neededBytes);
    return true;
  };
  expect(memory.reserve(memory.heap, 7000, storage)).toBe(true);
  const account = pages.openAccount(() => {});
  expect(await account.reserveHeap(3000)).toBe(true);
  expect(memory.heap.storageBytes).toBe(5000);
  expect(await account.reserveHeap(1500)).toBe(false);
  expect(memory.reserve(memory.heap, 5008, storage)).toBe(false);
  expect(memory.heap.storageBytes).toBe(5000);
});

test('closing an account frees all it holds, and later releases do nothing', async () => {
  const { memory, pages } = setUp();
  const account = pages.openAccount(() => {});
  const page = await account.acquire(100, 'growth');
  await account.reserveHeap(100);
  account.close();
  page.release();
  account.releaseHeap(100);
  expect(memory.stats().usedBytes).toBe(0);
  expect(memory.arena.freeBytes).toBe(8000);
});
