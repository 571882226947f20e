import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Arena, NONE } from '../../src/memory/arena.ts';

const step = fc.record({
  action: fc.constantFrom('allocate', 'allocate', 'pieces', 'free', 'free', 'pin', 'shrink'),
  words: fc.integer({ min: 1, max: 300 }),
  pick: fc.nat(),
});

test('content survives any mix of allocating, moving and freeing, and pinned content stays in place', () => {
  const property = fc.property(fc.array(step, { maxLength: 300, size: 'max' }), (steps) => {
    const arena = new Arena(8192);
    const held = [];
    let marks = 0;
    const hold = (extent) => {
      const entry = { extent, mark: ++marks % 251, size: arena.sizeOf(extent) };
      arena.view(extent, 0, entry.size).fill(entry.mark);
      held.push(entry);
    };
    const free = (entry) => {
      if (entry.pinnedAt !== undefined) arena.unpin(entry.extent);
      arena.free(entry.extent);
    };

    for (const { action, words, pick } of steps) {
      const entry = held[pick % held.length];
      const fits = words * 8 <= arena.freeBytes;
      if (action === 'allocate') {
        const extent = arena.allocateByMoving(words * 8);
        if (extent !== NONE) hold(extent);
        else expect(fits && held.every((other) => other.pinnedAt === undefined)).toBe(false);
      } else if (action === 'pieces' && fits) {
        arena.allocatePieces(words * 8).forEach(hold);
      } else if (action === 'free' && entry) {
        free(held.splice(held.indexOf(entry), 1)[0]);
      } else if (action === 'pin' && entry && entry.pinnedAt === undefined) {
        arena.pin(entry.extent);
        entry.pinnedAt = arena.view(entry.extent, 0, 0).byteOffset;
      } else if (action === 'shrink' && entry) {
        entry.size = Math.min(entry.size, words * 8);
        arena.shrink(entry.extent, entry.size);
      }
    }

    expect(arena.freeBytes).toBe(8192 - held.reduce((sum, { size }) => sum + size, 0));
    for (const { extent, mark, size, pinnedAt } of held) {
      const view = arena.view(extent, 0, size);
      expect(view.equals(Buffer.alloc(size, mark))).toBe(true);
      expect(view.byteOffset).toBe(pinnedAt ?? view.byteOffset);
    }
    held.forEach(free);
    expect(arena.allocate(8192)).not.toBe(NONE);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('extents above 4 GiB can be written and read', () => {
  const arena = new Arena(5 * 2 ** 30);
  arena.allocate(4.5 * 2 ** 30);
  const extent = arena.allocate(8);
  arena.write(extent, 0, Buffer.from('far away'));
  expect(arena.view(extent, 0, 8).toString()).toBe('far away');
  expect(arena.view(extent, 0, 8).byteOffset).toBe(4.5 * 2 ** 30);
});
