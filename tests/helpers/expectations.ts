import { expect } from 'vitest';
import { BlockyardError, type ErrorCode } from '../../src/index.ts';

/** Like `toEqual`, which takes seconds over a few megabytes. */
export function expectBytes(actual: unknown, expected: Uint8Array): void {
  expect(actual).toBeInstanceOf(expected.constructor);
  expect((actual as Uint8Array).length, 'the length').toBe(expected.length);
  expect(Buffer.compare(actual as Uint8Array, expected), 'the bytes differ').toBe(0);
}

/** The work must throw or reject with this code, and a message that has `words` in it. */
export async function expectCode(work: Promise<unknown> | (() => unknown), code: ErrorCode, words = ''): Promise<void> {
  const outcome = typeof work === 'function' ? (async () => work())() : work;
  const error = await outcome.then(
    () => 'no failure',
    (reason) => reason,
  );
  expect(error).toMatchObject({ code, message: expect.stringContaining(words) });
  expect(error).toBeInstanceOf(BlockyardError);
}
