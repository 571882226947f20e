import { expect, test, vi } from 'vitest';
import { ignore } from '../../src/core/async.ts';
import { BlockIndex } from '../../src/storage/block-index.ts';
import { BlockInfo } from '../../src/storage/block-info.ts';
import { BlockInfoManager } from '../../src/storage/block-info-manager.ts';

// A third of it holds 360 entries of 260 bytes, or 260 of 360.
vi.mock('../../src/memory/heap-limit.ts', () => ({ heapLimitBytes: () => 3 * 260 * 360 }));

const blockOf = (number, extras?) => new BlockInfo(`${number}`.padStart(5), number, 0, 0, extras);

function countUntilFull(manager, extras?) {
  let count = 0;
  while (!manager.isFull) manager.set(blockOf(count++, extras), undefined);
  return count;
}

test.each([
  [undefined, 360],
  [{ expiresAt: 1 }, 260],
  [{ writtenAt: 1 }, 260],
])('with the extras %o, the index is full at %i blocks', (extras, count) => {
  expect(countUntilFull(new BlockInfoManager(new BlockIndex(), ignore), extras)).toBe(count);
});

test('a block that is replaced or deleted gives back what it was charged', () => {
  const manager = new BlockInfoManager(new BlockIndex(), ignore);
  for (let number = 0; number < 100; number++) {
    const [expiring, lasting] = [blockOf(number, { expiresAt: 1 }), blockOf(number)];
    manager.set(expiring, undefined);
    manager.set(lasting, expiring);
    manager.delete(lasting);
  }
  expect(countUntilFull(manager)).toBe(360);
});
