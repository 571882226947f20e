import { expect, test } from 'vitest';
import { BucketHealth } from '../../src/s3/health.ts';

const OUTAGE = { code: 'ERR_BUCKET_UNAVAILABLE', message: 'It answered 503.' } as const;
const REFUSAL = { code: 'ERR_BUCKET_REFUSED', message: 'It answered 403.' } as const;

test('a failure shows once it has lasted a second, with its first time and its latest cause', () => {
  const health = new BucketHealth();
  health.noteFailure('read', OUTAGE, 5000);
  expect(health.failure(5100)).toBeUndefined();
  health.noteFailure('read', REFUSAL, 5900);
  expect(health.failure(6000)).toEqual({ ...REFUSAL, since: 5000 });
  health.noteSuccess('read', 6100);
  expect(health.failure(6100)).toBeUndefined();
});

test.each([
  ['a recent outage', OUTAGE, 10_000, true],
  ['an old outage', OUTAGE, 30_000, false],
  ['a refusal', REFUSAL, 3_600_000, true],
])('whether %s of writes outlasts a read that succeeds', (_, failure, readAt, stands) => {
  const health = new BucketHealth();
  health.noteFailure('write', failure, 0);
  health.noteSuccess('read', readAt);
  expect(health.failure(readAt) !== undefined).toBe(stands);
});
