import { expect, test } from 'vitest';
import { TailWatch } from '../../src/journal/tail-watch.ts';

// A number is a read that finds the journal's end there.
test.each([
  [[1, 2, 2], true],
  [[1, 'failure', 1, 2, 2], true],
  [[1, 'pause', 2, 3], true],
  [[2, 2], false],
  [[1, 'failure', 2, 2], false],
  [[1, 'pause', 2, 2], false],
  [[1, 2, 'failure', 2, 2], false],
  [[1, 2, 'pause', 2, 2], false],
  [[1, 2, 'failure'], false],
  [[1, 2, 'pause'], false],
])('after %j, whether a standby has seen the end is %s', async (steps, hasSeenEnd) => {
  let now = 0;
  const log = { failures: 0, platform: { clock: { now: () => now, monotonic: () => now } } };
  const watch = new TailWatch(log);
  for (const step of steps) {
    now += step === 'pause' ? 3000 : 300;
    if (step === 'failure') log.failures++;
    else if (step !== 'pause') await watch.follow(async () => step);
  }
  expect(watch.hasSeenEnd).toBe(hasSeenEnd);
});
