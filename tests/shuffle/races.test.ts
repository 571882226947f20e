import { expect, test } from 'vitest';
import { BlockId } from '../../src/index.ts';
import { openAudited, range } from '../helpers/index.ts';
import { BY_FIRST, pairsFor, readPartitions, shuffled } from './support.ts';

test('a map that is written anew during a read fails that read, and its new output stays', async () => {
  const store = await openAudited({ memory: '1MB' });
  const maps = range(40).map((mapIndex) => pairsFor(mapIndex, 2000));
  const shuffle = await shuffled([store], maps, { partitions: 1 });
  const reading = store.readShuffle(shuffle, 0).batches();
  await reading.next();
  await store.master.removeBlock(BlockId.shuffleData(shuffle.id, 39));
  // The same pairs, so that every frame passes its check, and only the write's identity tells the two apart.
  await store.writeShuffle(shuffle, 39, maps[39], BY_FIRST);
  const readRest = async () => {
    while (!(await reading.next()).done);
  };
  await expect(readRest()).rejects.toMatchObject({ code: 'ERR_FETCH_FAILED', mapIndexes: [39] });
  expect(await store.missingMaps(shuffle)).toEqual([]);
});

test('maps that make one another spill keep equal keys in the order written', async () => {
  const store = await openAudited({ memory: '1MB' });
  const maps = range(5).map((mapIndex) => range(30_000).map((i) => [i % 7, mapIndex * 30_000 + i]));
  const shuffle = await store.createShuffle({ maps: 5, partitions: 2 });
  await Promise.all(maps.map((pairs, mapIndex) => store.writeShuffle(shuffle, mapIndex, pairs, BY_FIRST)));
  const read = (await readPartitions(store, shuffle, { sorted: true })).flat();
  const byKey = (pairs) => pairs.sort(([a], [b]) => a - b).join(' ');
  expect(byKey(read) === byKey(maps.flat())).toBe(true);
});
