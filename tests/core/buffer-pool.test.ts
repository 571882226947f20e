import { expect, test } from 'vitest';
import { BufferPool } from '../../src/core/buffer-pool.ts';

const newPool = () => new BufferPool({ minBytes: 1024, maxIdle: 0 });

test('memory that was given back is lent again, to one borrower', () => {
  const pool = newPool();
  const first = pool.borrow(5000);
  pool.giveBack(first);
  expect([pool.borrow(6000), pool.borrow(6000)].map(({ buffer }) => buffer === first.buffer)).toEqual([true, false]);
});

test("memory that is not the pool's is never lent", () => {
  const pool = newPool();
  const foreign = Buffer.alloc(8192);
  pool.giveBack(foreign);
  expect(pool.borrow(8192).buffer).not.toBe(foreign.buffer);
});

test('memory comes back only once its work has succeeded', async () => {
  const pool = newPool();
  const [failed, done] = [pool.borrow(2048), pool.borrow(2048)];
  await expect(pool.giveBackAfter(Promise.reject(new Error('aborted')), failed)).rejects.toThrow('aborted');
  const work = pool.giveBackAfter(Promise.resolve('result'), done);
  expect([failed.buffer, done.buffer].includes(pool.borrow(2048).buffer)).toBe(false);
  expect(await work).toBe('result');
  expect(pool.borrow(2048).buffer).toBe(done.buffer);
});
