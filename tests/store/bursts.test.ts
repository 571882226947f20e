import { existsSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { attach, type Store } from '../../src/index.ts';
import {
  bytesFor,
  ENCRYPTION_KEY,
  expectBytes,
  expectCode,
  KIB,
  MIB,
  openAudited,
  range,
  startScript,
  tempDir,
} from '../helpers/index.ts';
import { everywhere, withDisk } from './setups.ts';
import { callsOf, fixture } from './support.ts';

const textFor = (index: number, sizeBytes: number) => `<${index}>`.padEnd(sizeBytes, 'plain text ');

/** More than may be under way and wait in memory together, so the puts that follow wait on disk. */
function fillMemory(store: Store, options = {}): Promise<unknown>[] {
  return range(28).map((index) =>
    store.put(`filler/${index}`, textFor(index, MIB), { level: 'DISK_ONLY', ...options }),
  );
}

/** The backlog's files have no name, so they can be reached only through the process's descriptors. */
function backlogFiles(folder: string): string[] {
  const links = readdirSync('/proc/self/fd').map((name) => `/proc/self/fd/${name}`);
  return links.filter((link) => existsSync(link) && readlinkSync(link).startsWith(join(folder, '.blockyard-backlog')));
}

everywhere(
  'each put of a burst stores its value as it was at the call',
  async ({ store, level }) => {
    const sizeOf = (index: number) => (index % 50 === 0 ? 100 * KIB : index % 700);
    const fillers = fillMemory(store);
    const reused = { text: '' };
    const puts = range(500).map((index) => {
      reused.text = textFor(index, sizeOf(index));
      return store.put(`${index % 400}`, level.deserialized ? { ...reused } : reused, { level });
    });
    await Promise.all([...fillers, ...puts]);
    const values = await store.getMany(range(400).map(String));
    const lastOf = (id: number) => (id < 100 ? id + 400 : id);
    expect(values.findIndex(({ text }, id) => text !== textFor(lastOf(id), sizeOf(lastOf(id))))).toBe(-1);
  },
  withDisk,
);

test('puts get room in the order that they were called', async () => {
  const store = await openAudited({ dir: tempDir() });
  const statuses = await Promise.all(range(5000).map((index) => store.put(`${index}`, index)));
  expect(statuses.findIndex(({ writeId }, index) => writeId < statuses[index - 1]?.writeId)).toBe(-1);
});

test('short streams and records that are put at once are not staged one by one', async () => {
  const store = await openAudited();
  const ids = range(2000).map(String);
  await Promise.all(ids.flatMap((id) => [store.putStream(`s/${id}`, [id]), store.putValues(`v/${id}`, [id])]));
  expect((await store.getMany(ids.map((id) => `s/${id}`))).map(String)).toEqual(ids);
  expect((await store.getMany(ids.map((id) => `v/${id}`))).flat()).toEqual(ids);
  // Each would have reserved a piece of memory to grow into, and together they would have spilled.
  expect((await store.stats()).disk.usedBytes).toBe(0);
});

test.each(['putStream', 'putValues', 'persist'])('a burst of %s reads only some sources at a time', async (call) => {
  const store = await openAudited();
  const piece = Buffer.alloc(70 * KIB, 1);
  let [underWay, most] = [0, 0];
  function* source() {
    most = Math.max(most, ++underWay);
    yield piece;
  }
  await Promise.all(
    range(600).map((id) => store[call](`${id}`, source(), { level: 'DISK_ONLY' }).then(() => underWay--)),
  );
  expect(most).toBeLessThan(300);
});

test('sources that wait for each other hold up no later call', async () => {
  const store = await openAudited();
  const piece = Buffer.alloc(70 * KIB, 1);
  async function* source(index: number) {
    yield piece;
    await calls.at(index + 1);
  }
  const calls = [];
  for (const index of range(200)) calls.push(store.putStream(`${index}`, source(index)));
  expect((await calls[0]).sizeBytes).toBe(piece.length);
});

test('a source that is waiting for its turn can be aborted, and keeps the lines that arrive meanwhile', async () => {
  const store = await openAudited();
  const fillers = range(500).map((id) => store.putValues(`${id}`, [id]));
  const controller = new AbortController();
  const unread = Readable.from(['a']);
  const aborted = store.putStream('aborted', unread, { signal: controller.signal });
  const lines = store.putStream('lines', createInterface({ input: Readable.from(['a\nb\n']) }));
  controller.abort();
  await expect(aborted).rejects.toBe(controller.signal.reason);
  await Promise.all([...fillers, lines]);
  expect([unread.destroyed, await store.has('aborted'), String(await store.get('lines'))]).toEqual([true, false, 'ab']);
});

test('puts that have nowhere to wait are refused, and the earlier ones stand', async () => {
  const store = await openAudited({ disk: '8MB', memory: '128MB' });
  const thread = await attach(store.handle());
  const puts = range(48).map((index) => thread.put(`${index}`, textFor(index, MIB)));
  const lent = bytesFor('lent', MIB);
  const [outcomes] = await Promise.all([Promise.allSettled(puts), thread.put('lent', lent)]);
  const stored = outcomes.findIndex(({ status }) => status === 'rejected');
  expect(stored).toBeGreaterThan(24);
  for (const put of puts.slice(stored)) await expectCode(put, 'ERR_STORE_FULL', 'Await some');
  expect((await store.stats()).blocks).toBe(stored + 1);
  expectBytes(await store.get('lent'), lent);
  await Promise.all(
    puts.slice(stored, stored + 10).map((_, index) => thread.put(`again/${index}`, textFor(index, MIB))),
  );
});

describe.runIf(existsSync('/proc/self/fd'))("a backlog's file", () => {
  test.each([undefined, ENCRYPTION_KEY])(
    'is sealed if the store is, and is closed afterwards',
    async (encryptionKey) => {
      const folder = tempDir();
      const store = await openAudited({ spillDirs: [folder], encryptionKey });
      const puts = fillMemory(store);
      const content = Buffer.concat(backlogFiles(folder).map((file) => readFileSync(file)));
      expect(content.length).toBeGreaterThan(MIB);
      expect(content.includes('plain text')).toBe(encryptionKey === undefined);
      await Promise.all(puts);
      expect(backlogFiles(folder)).toEqual([]);
    },
  );

  test('is closed when its puts are aborted', async () => {
    const folder = tempDir();
    const store = await openAudited({ spillDirs: [folder] });
    const controller = new AbortController();
    const puts = Promise.allSettled(fillMemory(store, { signal: controller.signal }));
    controller.abort();
    await puts;
    expect(backlogFiles(folder)).toEqual([]);
  });

  test('that is damaged fails only the put that it touches', async () => {
    const folder = tempDir();
    const store = await openAudited({ spillDirs: [folder] });
    const puts = Promise.allSettled(fillMemory(store));
    writeFileSync(backlogFiles(folder)[0], 'damage', { flag: 'r+' });
    expect((await puts).flatMap(({ reason }) => reason?.code ?? [])).toEqual(['ERR_BLOCK_CORRUPT']);
  });
});

describe('in a process with a small heap', { tags: 'slow' }, () => {
  const burst = (input, script = 'burst.mjs') =>
    startScript(fixture(script), { dir: tempDir(), ...input }, { nodeOptions: ['--max-old-space-size=64'] }).next();

  test.each([
    ['owner', 'MEMORY_AND_DISK'],
    ['attach', 'MEMORY_AND_DISK_SER'],
    ['connect', 'DISK_ONLY'],
  ])('a burst far beyond the budget stays in bounded memory [%s, %s]', async (door, level) => {
    const { peakMib, ...outcome } = await burst({ door, level, count: 1600, valueBytes: 250 * KIB });
    expect(outcome).toEqual({ stored: 1600, isRight: true });
    expect(peakMib).toBeLessThan(300);
  });

  test('so does a burst of broadcasts', async () => {
    const { peakMib, ...outcome } = await burst({
      door: 'owner',
      call: 'broadcast',
      count: 1600,
      valueBytes: 250 * KIB,
    });
    expect(outcome).toEqual({ stored: 1600, isRight: true });
    expect(peakMib).toBeLessThan(300);
  });

  test('calls that would fill the heap are refused', async () => {
    const outcome = await burst({ door: 'owner', count: 80_000, valueBytes: 200 });
    expect(outcome).toMatchObject({ refusal: 'ERR_OUT_OF_MEMORY', isRight: true });
    expect(outcome.stored).toBeGreaterThan(15_000);
  });

  test.each([
    ['put', 'owner'],
    ['put', 'attach'],
    ['put', 'connect'],
    ['get', 'connect'],
    ['remove', 'attach'],
    ['getOrCompute', 'connect'],
    ['putStream', 'owner'],
    ['broadcast', 'owner'],
    ['task', 'attach'],
  ])('each of 100,000 calls with callbacks is done or refused [%s, %s]', async (call, door) => {
    const { done, ERR_OUT_OF_MEMORY: refused = 0 } = await burst({ call, door, count: 100_000 }, 'burst-of-calls.mjs');
    expect(done + refused).toBe(100_000);
    expect(done).toBeGreaterThan(1000);
  });
});

test('a loop of awaited calls lets the event loop run, whether they succeed or fail', async () => {
  const store = await openAudited({ disk: '64KB' });
  const reference = await store.broadcast({ shared: true });
  const tooLarge = Buffer.alloc(9 * MIB);
  const calls = {
    ...callsOf(store),
    stats: () => store.stats(),
    readBroadcast: () => store.readBroadcast(reference),
    refused: () => store.put('large', tooLarge, { level: 'MEMORY_ONLY_SER' }).catch(String),
    invalid: () => store.get(5).catch(String),
  };
  for (const [name, call] of Object.entries(calls)) {
    let turns = 0;
    const timer = setInterval(() => turns++, 1);
    const giveUpAt = Date.now() + 20_000;
    while (turns < 3 && Date.now() < giveUpAt) await call();
    clearInterval(timer);
    expect(turns, name).toBeGreaterThanOrEqual(3);
  }
});
