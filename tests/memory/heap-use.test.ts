// Bun is only pretended here. tests/runtimes runs the real one.
import { getHeapStatistics } from 'node:v8';
import { afterAll, expect, test, vi } from 'vitest';
import { Records } from '../../src/index.ts';
import { openAudited, range } from '../helpers/index.ts';

vi.hoisted(() => Object.assign(process.versions, { bun: '1.5.0' }));
vi.mock('node:v8', { spy: true });
afterAll(() => void Reflect.deleteProperty(process.versions, 'bun'));

class Point {}

test.each([
  [
    'a fold of objects',
    (store) => store.reduceByKey(range(3000), { key: () => 1, value: (n) => ({ n }), reduce: (a) => a }).toArray(),
  ],
  [
    'live puts',
    async (store) => {
      for (const i of range(200)) await store.put(`${i}`, range(1000), { level: 'MEMORY_ONLY' });
    },
  ],
  [
    'batches of instances',
    () =>
      Records.from(range(200))
        .map(() => new Point())
        .toArray(),
  ],
])("on Bun, which walks its heap for V8's statistics, they are not polled during %s", async (_name, work) => {
  const store = await openAudited({ memory: '16MB' });
  vi.mocked(getHeapStatistics).mockClear();
  await work(store);
  expect(vi.mocked(getHeapStatistics).mock.calls.length).toBeLessThan(10);
});
