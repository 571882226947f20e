import { expect, test } from 'vitest';
import { openMaster, SECRET, startScript, tempDir } from '../helpers/index.ts';
import { fixture } from './support.ts';

/** What V8 takes for a string such as `id12345`. */
const ID_BYTES = 24;

const measure = (options, ttl) =>
  startScript(fixture('index-size.mjs'), { options, count: 30_000, ttl }, { nodeOptions: ['--expose-gc'] }).next();

test.each([
  ['in memory', 250, false, undefined],
  ['in memory and on disk', 250, true, undefined],
  ['that expires', 350, true, '1h'],
])('a block %s takes at most %i bytes of index, plus its id', async (_, maxBytes, hasDir, ttl) => {
  const options = { memory: '16MB', dir: hasDir ? tempDir() : undefined };
  expect(await measure(options, ttl)).toBeLessThanOrEqual(maxBytes + ID_BYTES);
});

test('a copy that expires, on a joined node with a dir, takes at most 350 bytes of index, plus its id', async () => {
  const master = await openMaster();
  const options = { memory: '16MB', dir: tempDir(), join: master.address, secret: SECRET };
  expect(await measure(options, '1h')).toBeLessThanOrEqual(350 + ID_BYTES);
});
