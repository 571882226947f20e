// The refusal of bursts, in a heap whose figures are made up. bursts.test.ts has real ones.
import { setImmediate } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { openAudited } from '../helpers/index.ts';

vi.mock('../../src/memory/heap-limit.ts', () => ({
  heapLimitBytes: () => 8_000_000,
  heapUsedBytes: () => 4_000_000,
  isHeapTight: () => false,
}));

const OUTER_CALLS = {
  builds: (store, id, work) => store.getOrCompute(`outer/${id}`, () => work(store)),
  tasks: (store, _id, work) => store.task(work),
};

test.each(['builds', 'tasks'])('the %s of a burst that get in can make calls of their own', async (kind) => {
  const store = await openAudited();
  const begun = [];
  const calls = Array.from({ length: 600 }, (_, index) =>
    OUTER_CALLS[kind](store, index, async (scope) => {
      begun.push(index);
      await setImmediate();
      return scope.getOrCompute(`inner/${index}`, () => index);
    }).catch((error) => error.code),
  );
  const outcomes = await Promise.all(calls);
  expect(outcomes).toContain('ERR_OUT_OF_MEMORY');
  expect(begun.length).toBeGreaterThan(100);
  expect(begun.map((index) => outcomes[index])).toEqual(begun);
  expect(await store.getOrCompute('afterwards', () => 1)).toBe(1);
});
