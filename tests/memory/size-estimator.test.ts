import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { estimateSize } from '../../src/memory/size-estimator.ts';

test('estimates are within 0.7x to 1.4x of real heap growth', () => {
  const fixture = fileURLToPath(new URL('./fixtures/heap-growth.mjs', import.meta.url));
  // Without background compilation, which keeps garbage alive at moments of its own choosing.
  const flags = ['--expose-gc', '--single-threaded'];
  const ratios: [string, number][] = JSON.parse(execFileSync(process.execPath, [...flags, fixture]).toString());
  expect(ratios.length).toBeGreaterThan(10);
  expect(ratios.filter(([, ratio]) => !(ratio >= 0.7 && ratio <= 1.4))).toEqual([]);
});

test.each([
  ['array', (items: object[]) => items],
  ['Set', (items: object[]) => new Set(items)],
  ['Map', (items: object[]) => new Map(items.entries())],
  ['array of arrays', (items: object[]) => Array.from({ length: 200 }, (_, i) => items.slice(i * 500, i * 500 + 500))],
])('only a sample of a long %s is read', (_, collect) => {
  let reads = 0;
  const counted = { enumerable: true, get: () => ++reads };
  const items = Array.from({ length: 100_000 }, () => Object.defineProperty({}, 'field', counted));
  expect(estimateSize(collect(items))).toBeGreaterThan(items.length * 32);
  expect(reads).toBeLessThan(5000);
});

test('an object that contains itself is counted once', () => {
  const looped: Record<string, unknown> = { self: null };
  const plainSize = estimateSize(looped);
  looped.self = looped;
  expect(estimateSize(looped)).toBe(plainSize);
});

test('deep nesting is counted to the bottom', () => {
  let nested: unknown[] = [];
  for (let depth = 0; depth < 100_000; depth++) nested = [nested];
  expect(estimateSize(nested)).toBeGreaterThan(100_000 * estimateSize([]));
});

test('any value has a whole, positive size', () => {
  const anything = fc.anything({
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withTypedArray: true,
    withSparseArray: true,
    withNullPrototype: true,
  });
  const isSize = (bytes: number) => Number.isSafeInteger(bytes) && bytes > 0;
  fc.assert(
    fc.property(anything, (value) => isSize(estimateSize(value))),
    { seed: 1, numRuns: 500 },
  );
});
