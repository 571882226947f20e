import { expect, test } from 'vitest';
import { attach, BlockyardError, Records, type ShuffleManager, type Store } from '../../src/index.ts';
import { connectAudited, openAudited, openMaster, range } from '../helpers/index.ts';
import { asText, BY_FIRST, concat, pairsFor, readAsText, readPartitions, shuffled } from './support.ts';

/** Keeps each map's output as one ordinary value, an array of pairs for each partition. */
function bucketManager(store: Store): ShuffleManager {
  const idOf = ({ id }, mapIndex) => `buckets/${id}/${mapIndex}`;
  const outputsOf = (shuffle) => Promise.all(range(shuffle.maps).map((mapIndex) => store.get(idOf(shuffle, mapIndex))));
  async function* buckets(shuffle, partition) {
    for (const [mapIndex, output] of (await outputsOf(shuffle)).entries()) {
      if (!output) throw new BlockyardError('ERR_FETCH_FAILED', 'A map is missing.', { mapIndexes: [mapIndex] });
      yield output[partition];
    }
  }
  return {
    name: 'buckets',
    async write(shuffle, mapIndex, records, { key, value }) {
      const output = range(shuffle.partitions).map(() => []);
      for await (const record of records) output[shuffle.partitionOf(key(record))].push([key(record), value(record)]);
      return (await store.put(idOf(shuffle, mapIndex), output, { level: shuffle.level, ifAbsent: true })).written;
    },
    read(shuffle, partition, { reduce, sorted }) {
      const pairs = Records.fromBatches(buckets(shuffle, partition));
      const folded = reduce ? store.reduceByKey(pairs, { ...BY_FIRST, reduce }) : pairs;
      return sorted ? store.sort(folded, { key: BY_FIRST.key }) : folded;
    },
    async sizes(shuffle, start, end) {
      return (await outputsOf(shuffle)).map((output) => output && JSON.stringify(output.slice(start, end)).length);
    },
    registerShuffle: ({ id, maps }) => store.put(`buckets/${id}/maps`, maps),
    unregisterShuffle: (id) => store.removeAll({ prefix: `buckets/${id}/` }),
  };
}

const WITH_BUCKETS = { shuffleManager: bucketManager };

test.each([undefined, ['key-3', 'key-6', 'key-8']])(
  'another manager gives the same partitions as the default',
  async (sample) => {
    const node = await openMaster(WITH_BUCKETS);
    const stores = [node, await attach(node.handle(), WITH_BUCKETS), await connectAudited(node, WITH_BUCKETS)];
    const maps = range(3).map((mapIndex) => pairsFor(mapIndex, 200, 50));
    const shuffle = await shuffled(stores, maps, { partitions: 3, sample });
    const usual = await openAudited();
    const options = { sorted: true, reduce: concat };
    const expected = await readPartitions(usual, await shuffled([usual], maps, { partitions: 3, sample }), options);
    expect(await readPartitions(stores[2], shuffle, options)).toEqual(expected);
    expect(await node.task((task) => readAsText(task, shuffle))).toBe(asText(maps.flat()));

    expect(await node.list({ prefix: 'buckets/' }).toArray()).toHaveLength(4);
    await node.removeShuffle(shuffle);
    expect(await node.list({ prefix: 'buckets/' }).toArray()).toEqual([]);
  },
);

test('missing maps come from the manager, and a store with another manager is refused', async () => {
  const store = await openAudited(WITH_BUCKETS);
  const shuffle = await store.createShuffle({ maps: 2, partitions: 1 });
  await store.writeShuffle(shuffle, 1, [['a', 1]], BY_FIRST);
  expect(await store.missingMaps(shuffle)).toEqual([0]);
  await expect((await attach(store.handle())).missingMaps(shuffle)).rejects.toThrow(/'buckets'.*'sort'/);
});

test('what is not a manager is refused', async () => {
  await expect(openAudited({ shuffleManager: {} })).rejects.toThrow('"shuffleManager" must be a function');
  const store = await openAudited({ shuffleManager: () => ({ name: 'idle' }) });
  await expect(store.createShuffle({ maps: 1, partitions: 1 })).rejects.toThrow('"shuffleManager().write" must be');
});
