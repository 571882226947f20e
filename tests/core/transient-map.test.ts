import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { TransientMap } from '../../src/core/transient-map.ts';

test('it holds what a Map would, in the same order', () => {
  const steps = fc.array(fc.tuple(fc.boolean(), fc.nat(5)), { size: 'large' });
  fc.assert(
    fc.property(steps, (changes) => {
      const [map, model] = [new TransientMap(), new Map()];
      for (const [step, [isDeletion, key]] of changes.entries()) {
        if (isDeletion) expect(map.delete(key)).toBe(model.delete(key));
        else for (const each of [map, model]) each.set(key, step);
      }
      expect([map.size, ...map.keys(), ...map.values()]).toEqual([model.size, ...model.keys(), ...model.values()]);
    }),
    { seed: 1 },
  );
});

test('an iteration passes over what is deleted while it runs', () => {
  const map = new TransientMap();
  for (let key = 0; key < 100; key++) map.set(key, key);
  const seen = [];
  for (const key of map.keys()) {
    seen.push(key);
    map.delete(key);
    map.delete(key + 1);
  }
  expect(seen).toEqual(Array.from({ length: 50 }, (_, index) => 2 * index));
});

test('what passes through it does not reach the old generation', () => {
  const program = `
    import { GCProfiler } from 'node:v8';
    import { TransientMap } from '${new URL('../../build/core/transient-map.js', import.meta.url)}';
    const map = new TransientMap();
    gc();
    gc();
    const profiler = new GCProfiler();
    profiler.start();
    for (let key = 0; key < 200_000; key++) {
      map.set(key, new Array(100).fill(key));
      map.delete(key - 16);
    }
    console.log(Math.max(...profiler.stop().statistics.map((each) => each.afterGC.heapStatistics.usedHeapSize)));`;
  const peakBytes = Number(execFileSync(process.execPath, ['--expose-gc', '--input-type=module', '-e', program]));
  expect(peakBytes).toBeLessThan(12e6);
});
