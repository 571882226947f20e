import { range } from '../helpers/index.ts';
import { scatter } from '../operators/support.ts';

export const BY_FIRST = { key: ([key]) => key, value: ([, value]) => value };
/** Associative but not commutative, so that any other order of folding shows. */
export const concat = (earlier, later) => `${earlier},${later}`;

/** The pairs of one map. Each value says where it came from. */
export const pairsFor = (mapIndex, count, keys = 1000) =>
  range(count).map((i) => [`key-${scatter(mapIndex * count + i, keys)}`, `${mapIndex}.${i}`]);

/** Creates a shuffle, and writes each map through the next of `writers`. */
export async function shuffled(writers, maps, options, writeOptions = {}) {
  const shuffle = await writers[0].createShuffle({ maps: maps.length, ...options });
  for (const [mapIndex, pairs] of maps.entries()) {
    await writers[mapIndex % writers.length].writeShuffle(shuffle, mapIndex, pairs, { ...BY_FIRST, ...writeOptions });
  }
  return shuffle;
}

export async function readPartitions(store, shuffle, options = {}) {
  const partitions = [];
  for (const index of range(shuffle.partitions))
    partitions.push(await store.readShuffle(shuffle, index, options).toArray());
  return partitions;
}

export const asText = (pairs) => pairs.map(String).sort().join('\n');

/** Every pair of the shuffle, to compare with `asText`. */
export const readAsText = async (store, shuffle) => asText((await readPartitions(store, shuffle)).flat());
