import { expect, test } from 'vitest';
import { startScript, tempDir } from '../helpers/index.ts';
import { fixture } from './support.ts';

/** What V8 takes for a string such as `id12345`. */
const ID_BYTES = 24;

test.each([
  ['in memory', false],
  ['in memory and on disk', true],
])('a block %s takes at most 250 bytes of index, plus its id', async (_, hasDir) => {
  const options = { memory: '16MB', dir: hasDir ? tempDir() : undefined };
  const input = { options, count: 30_000 };
  const bytesPerBlock = await startScript(fixture('index-size.mjs'), input, { nodeOptions: ['--expose-gc'] }).next();
  expect(bytesPerBlock).toBeLessThanOrEqual(250 + ID_BYTES);
});
