import { expect, test } from 'vitest';
import { startScript, tempDir } from '../helpers/index.ts';
import { fixture } from './support.ts';

/** What V8 takes for a string such as `id12345`. */
const ID_BYTES = 24;

test.each([
  ['in memory', 250, false, undefined],
  ['in memory and on disk', 250, true, undefined],
  ['that expires', 350, true, '1h'],
])('a block %s takes at most %i bytes of index, plus its id', async (_, maxBytes, hasDir, ttl) => {
  const options = { memory: '16MB', dir: hasDir ? tempDir() : undefined };
  const input = { options, count: 30_000, ttl };
  const bytesPerBlock = await startScript(fixture('index-size.mjs'), input, { nodeOptions: ['--expose-gc'] }).next();
  expect(bytesPerBlock).toBeLessThanOrEqual(maxBytes + ID_BYTES);
});
