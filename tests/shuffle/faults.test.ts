// @module-tag slow
import { statSync, truncateSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { BlockId } from '../../src/index.ts';
import { DiskFile } from '../../src/storage/tiers/disk/files/disk-file.ts';
import { serve } from '../cli/support.ts';
import {
  connectAudited,
  eventually,
  filesIn,
  flip,
  joinAudited,
  openAudited,
  openCluster,
  range,
  SECRET,
  startScript,
  tempDir,
} from '../helpers/index.ts';
import { asText, BY_FIRST, pairsFor, readAsText, shuffled } from './support.ts';

const MAPS = range(3).map((mapIndex) => pairsFor(mapIndex, 30_000));
const ALL = asText(MAPS.flat());
const failed = (mapIndexes) => expect.objectContaining({ code: 'ERR_FETCH_FAILED', mapIndexes });

function damage(dir) {
  const [path] = filesIn(dir, /\.block$/);
  flip(path, statSync(path).size >> 1);
}

/** Flips a bit of a map's output in memory, where only the shuffle's own checksums can notice. */
async function flipInMemory(store, shuffle, mapIndex, at) {
  using pin = await store.pin(BlockId.shuffleData(shuffle.id, mapIndex));
  pin.bytes[at(pin.bytes.length)] ^= 0x10;
}

test.each([
  ["a frame's length", () => 2],
  ["a frame's length, by a little", () => 0],
  ['the middle', (length) => length >> 1],
  ['the last checksum', (length) => length - 1],
])('damage to %s fails the read, and writing the map again repairs it', async (_, at) => {
  const [master, node] = await openCluster(2, { memory: '32MB' });
  const shuffle = await shuffled([master, node], MAPS, { partitions: 1 });
  await flipInMemory(node, shuffle, 1, at);
  const written = new Set(MAPS.flat().map(String));
  const read = master.readShuffle(shuffle, 0).filter((pair) => !written.has(String(pair)) && expect.unreachable());
  await expect(read.toArray()).rejects.toEqual(failed([1]));
  expect(await node.missingMaps(shuffle)).toEqual([1]);
  expect(await node.writeShuffle(shuffle, 1, MAPS[1], BY_FIRST)).toBe(true);
  expect(await readAsText(master, shuffle)).toBe(ALL);
});

test('a damaged index makes its map missing', async () => {
  const store = await openAudited({ memory: '32MB' });
  const shuffle = await shuffled([store], MAPS, { partitions: 40 });
  await flipInMemory(store, shuffle, 1, (length) => length - 20);
  await expect(store.readShuffle(shuffle, 0).toArray()).rejects.toEqual(failed([1]));
  expect(await store.writeShuffle(shuffle, 1, MAPS[1], BY_FIRST)).toBe(true);
  expect(await readAsText(store, shuffle)).toBe(ALL);
});

test('bytes that were damaged only on their way are fetched again', async () => {
  const store = await openAudited({ memory: '64MB' });
  const shuffle = await shuffled([store], MAPS, { partitions: 1 });
  const middle = (length) => length >> 1;
  await flipInMemory(store, shuffle, 1, middle);
  const pairs = [];
  for await (const batch of store.readShuffle(shuffle, 0).batches()) {
    // The damaged bytes have been fetched ahead by now, and their holder is put right.
    if (pairs.length === 0) await flipInMemory(store, shuffle, 1, middle);
    pairs.push(...batch);
  }
  expect(asText(pairs)).toBe(ALL);
});

test.each([
  ['damaged', 'its own node', damage],
  ['damaged', 'another node', damage],
  ['cut short', 'another node', (dir) => truncateSync(filesIn(dir, /\.block$/)[0], 1000)],
])('a file that is %s, read from %s, makes its map missing', async (_, where, harm) => {
  const dir = tempDir();
  const [master, holder] = await openCluster(2, (index) => (index === 1 ? { dir } : {}));
  const store = where === 'its own node' ? holder : master;
  const shuffle = await shuffled([holder], [MAPS[0]], { partitions: 1, level: 'DISK_ONLY' });
  harm(dir);
  await expect(store.readShuffle(shuffle, 0, { sorted: true }).toArray()).rejects.toEqual(failed([0]));
  expect(await store.missingMaps(shuffle)).toEqual([0]);
  await store.writeShuffle(shuffle, 0, MAPS[0], BY_FIRST);
  expect(await readAsText(store, shuffle)).toBe(asText(MAPS[0]));
});

test.each(['DISK_ONLY', 'DISK_ONLY_2'])('%s: output that cannot be read for a while is kept', async (level) => {
  const [master, holder] = await openCluster(2);
  const shuffle = await shuffled([holder], [MAPS[0]], { partitions: 1, level });
  const noDescriptors = Object.assign(new Error('EMFILE: too many open files'), { code: 'EMFILE', syscall: 'open' });
  onTestFinished(() => vi.restoreAllMocks());
  vi.spyOn(DiskFile.prototype, 'read').mockRejectedValue(noDescriptors);
  vi.spyOn(DiskFile.prototype, 'readSync').mockImplementation(() => {
    throw noDescriptors;
  });
  for (const store of [holder, master]) {
    await expect(store.readShuffle(shuffle, 0).toArray()).rejects.toThrow('EMFILE');
  }
  vi.restoreAllMocks();
  expect(await master.missingMaps(shuffle)).toEqual([]);
  expect(await readAsText(master, shuffle)).toBe(asText(MAPS[0]));
});

test('a damaged file is passed over for its replica', async () => {
  const dirs = [tempDir(), tempDir()];
  const [, node] = await openCluster(2, (index) => ({ dir: dirs[index] }));
  const shuffle = await shuffled([node], [MAPS[0]], { partitions: 1, level: 'DISK_ONLY_2' });
  damage(dirs[1]);
  expect(await readAsText(node, shuffle)).toBe(asText(MAPS[0]));
});

test("the maps of a lost node are named and can be written again, though it was the shuffle's creator", async () => {
  const [master, lost, other] = await openCluster(3);
  const shuffle = await shuffled([lost, other], MAPS, { partitions: 3 });
  expect(await master.missingMaps(shuffle)).toEqual([]);
  await lost.close();
  await eventually(async () => expect(await master.missingMaps(shuffle)).toEqual([0, 2]));
  await expect(other.readShuffle(shuffle, 0).toArray()).rejects.toEqual(failed([0, 2]));
  for (const mapIndex of [0, 2])
    expect(await other.writeShuffle(shuffle, mapIndex, MAPS[mapIndex], BY_FIRST)).toBe(true);
  expect(await readAsText(master, shuffle)).toBe(ALL);
  expect(await master.removeShuffle(shuffle)).toBe(true);
});

test.each([1, 2])('a node that is lost during a read, with %i replicas', async (replicas) => {
  const [master, lost] = await openCluster(3, { memory: '1MB' });
  // Only ranges are merged as they are fetched.
  const shuffle = await shuffled([lost], MAPS, { partitions: 1, sample: [], replicas });
  const reading = master.readShuffle(shuffle, 0, { sorted: true }).batches();
  const pairs = (await reading.next()).value;
  await lost.close();
  const rest = (async () => {
    for await (const batch of reading) pairs.push(...batch);
    return asText(pairs);
  })();
  if (replicas === 1) await expect(rest).rejects.toEqual(failed([0, 1, 2]));
  else expect(await rest).toBe(ALL);
});

test('drain moves map output', async () => {
  const [master, leaving] = await openCluster(2);
  const shuffle = await shuffled([leaving], MAPS, { partitions: 2 });
  await joinAudited(master);
  await master.master.drain(leaving.id);
  await leaving.close();
  expect(await readAsText(master, shuffle)).toBe(ALL);
});

test('output that has been located stays readable while the master is away', async () => {
  const [master, writer, reader] = await openCluster(3);
  const shuffle = await shuffled([writer], MAPS, { partitions: 2 });
  await reader.readShuffle(shuffle, 0).toArray();
  await master.close();
  expect(await readAsText(reader, shuffle)).toBe(ALL);
});

test('blockyard serve serves output after the process that wrote it through connect has gone', async () => {
  const { address, dir } = await serve();
  const reader = await connectAudited({ dir });
  const shuffle = await reader.createShuffle({ maps: 2, partitions: 1 });
  const targets = [[address, { secret: SECRET }], [{ dir }]];
  for (const [mapIndex, target] of targets.entries()) {
    const writer = startScript(new URL('fixtures/write-map.mjs', import.meta.url), { target, shuffle, mapIndex });
    expect(await writer.next()).toBe(true);
    await writer.kill();
  }
  const sums = await reader.readShuffle(shuffle, 0, { reduce: (a, b) => a + b, sorted: true }).toArray();
  expect(sums).toEqual([
    [0, 60],
    [1, 50],
  ]);
});
