import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BlockIndex } from '../../src/storage/block-index.ts';

const byKey = (blocks) => [...blocks].sort((a, b) => a.key.localeCompare(b.key));

test('the index agrees with a Map through growth, replacement and removal', () => {
  const run = fc.tuple(fc.constantFrom('set', 'set', 'delete'), fc.nat(3000), fc.nat(600));
  const property = fc.property(fc.array(run, { minLength: 10, maxLength: 30 }), (runs) => {
    const [index, model] = [new BlockIndex(), new Map()];
    for (const [action, first, count] of runs) {
      for (let i = first; i < first + count; i++) {
        const block = { key: `id-${i}`, first };
        for (const table of [index, model]) table[action](block.key, block);
      }
    }
    const keys = Array.from({ length: 3600 }, (_, i) => `id-${i}`);
    expect(keys.filter((key) => index.get(key) !== model.get(key))).toEqual([]);
    expect(byKey(index.values())).toEqual(byKey(model.values()));
    expect(index.size).toBe(model.size);
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test('a scan beside changes ends, and meets each block that stays exactly once', () => {
  const index = new BlockIndex();
  const put = (key) => index.set(key, { key });
  for (let i = 0; i < 2000; i++) put(i % 2 ? `stays-${i}` : `goes-${i}`);
  const seen = [];
  for (const { key } of index.values()) {
    index.delete(`goes-${2 * seen.length}`);
    for (const other of [key, `new-${seen.length}`, `newer-${seen.length}`]) put(other);
    seen.push(key);
  }
  const stayed = seen.filter((key) => key.startsWith('stays'));
  expect([stayed.length, new Set(stayed).size]).toEqual([1000, 1000]);
});
