// @module-tag slow
import { spawnSync } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { openStore } from '../../src/index.ts';
import {
  bytesFor,
  ENCRYPTION_KEY,
  expectCode,
  filesIn,
  KIB,
  MIB,
  range,
  SECRET,
  snapshot,
  tempDir,
} from '../helpers/index.ts';
import { connectTo, launch, openShared, ownedElsewhere, startMember } from './support.ts';

test('processes that start together on a new folder share one store, down to the last of them', async () => {
  const dir = `${tempDir()}/new`;
  const members = range(6).map(() => launch({ dir }));
  await Promise.all(members.map(({ ask }) => ask('open')));
  const statuses = await Promise.all(members.map(({ call }, i) => call('put', 'winner', i, { ifAbsent: true })));
  const winners = range(6).filter((i) => statuses[i].written);
  expect(winners).toHaveLength(1);
  while (members.length > 0) {
    for (const { call } of members) expect(await call('get', 'winner')).toBe(winners[0]);
    await members.shift().kill();
  }
});

test("the current owner's limits are the limits of all", async () => {
  const dir = tempDir();
  const owner = await startMember({ dir, memory: '4MB', disk: '4MB' });
  const store = await openShared({ dir, memory: '64MB', disk: '64MB' });
  await expectCode(store.put('large', bytesFor('large', 8 * MIB)), 'ERR_STORE_FULL');
  expect((await store.stats()).disk.maxBytes).toBe((await owner.call('stats')).disk.maxBytes);
  await owner.kill();
  await store.put('large', bytesFor('large', 8 * MIB));
});

test('live levels keep bytes, in the owner too', async () => {
  const store = await openShared({ dir: tempDir() });
  const value = { list: [1] };
  await store.put('value', value, { level: 'MEMORY_ONLY' });
  await store.putValues('records', [value], { level: 'MEMORY_AND_DISK' });
  value.list.push(2);
  expect([await store.get('value'), await store.get('records')]).toEqual([{ list: [1] }, [{ list: [1] }]]);
  expect((await store.stats()).memory.heap.usedBytes).toBe(0);
});

test('a stopped owner is waited for, and never replaced', async () => {
  const { dir, owner, store } = await ownedElsewhere({ timeout: 400 });
  await store.put('id', 'value');
  owner.signal('SIGSTOP');
  const calls = [store.get('id'), store.put('other', 1), store.remove('none'), openShared({ dir, timeout: 400 })];
  await Promise.all(calls.map((call) => expectCode(call, 'ERR_MASTER_UNAVAILABLE')));
  await expectCode(openStore({ dir }), 'ERR_STORE_LOCKED');
  owner.signal('SIGCONT');
  await owner.call('put', 'id', 'still the owner');
  await expect.poll(() => store.get('id').catch(() => {}), { timeout: 10_000 }).toBe('still the owner');
  expect(await store.put('other', 2)).toMatchObject({ copies: 1 });
});

test('a store that is not shared may own the folder, but is refused when another does', async () => {
  const dir = tempDir();
  const first = await openShared({ dir, shared: false });
  const store = await openShared({ dir });
  await first.put('id', 1);
  await first.close();
  expect(await store.get('id')).toBe(1);
  await expectCode(openStore({ dir }), 'ERR_STORE_LOCKED', 'shared: true');
});

test('closing during a takeover leaves the folder free', async () => {
  const dir = tempDir();
  for (const delayMs of range(12)) {
    const [owner, store] = [await openShared({ dir }), await openShared({ dir })];
    await owner.close();
    await new Promise((resolve) => setTimeout(resolve, delayMs * 2));
    await store.close();
    await (await openStore({ dir, memory: '4MB' })).close();
  }
});

test('the last process to close leaves no session for a later owner to wait for', async () => {
  const { dir, owner, store } = await ownedElsewhere();
  await store.put('id', 1);
  await owner.kill();
  await store.put('id', 2);
  await store.close();
  expect(filesIn(dir, /^sessions/)).toEqual([]);
});

test('an owner whose folder was deleted writes nothing into the store that has taken its place', async () => {
  const dir = tempDir();
  const options = { dir, disk: '8MB' };
  const [orphan, itsClient] = [await openShared(options), await openShared(options)];
  await orphan.put('id', 'old');
  rmSync(dir, { recursive: true });
  const successor = await openShared(options);
  await successor.put('id', 'new');
  await successor.close();
  const before = snapshot(dir);
  async function fillSegments() {
    for (const _ of range(100)) await itsClient.put('id', Buffer.alloc(60 * KIB));
  }
  await expectCode(fillSegments(), 'ERR_IO', 'deleted or moved');
  await expectCode(orphan.put('large', Buffer.alloc(MIB)), 'ERR_IO', 'deleted or moved');
  for (const store of [itsClient, orphan]) await store.close();
  expect(snapshot(dir)).toEqual(before);
  expect(await (await openShared(options)).get('id')).toBe('new');
});

test('only another encryptionKey is a conflict', async () => {
  const dir = tempDir();
  await openShared({ dir, encryptionKey: ENCRYPTION_KEY });
  for (const encryptionKey of [undefined, Buffer.alloc(32, 1)]) {
    await expectCode(openShared({ dir, encryptionKey }), 'ERR_ENCRYPTION_KEY');
  }
  await openShared({ dir, encryptionKey: ENCRYPTION_KEY.toString('base64'), memory: '2MB', fsync: true });
});

test('"shared" needs a folder, and is not for a cluster', async () => {
  await expectCode(openStore({ shared: true }), 'ERR_INVALID_OPTION', 'dir');
  await expectCode(openStore({ dir: tempDir(), shared: 'yes' }), 'ERR_INVALID_OPTION', 'shared');
  const node = { dir: tempDir(), shared: true, listen: '127.0.0.1:0', secret: SECRET };
  await expectCode(openStore(node), 'ERR_INVALID_OPTION', 'listen');
});

test('a process that has nothing left to do ends, owner or not', async () => {
  const dir = tempDir();
  const script = `import { openStore } from 'blockyard';
    const store = await openStore({ dir: process.argv[1], shared: true, memory: '4MB' });
    await store.put('id', (await store.get('id') ?? 0) + 1);`;
  const run = () => spawnSync(process.execPath, ['--input-type=module', '-e', script, dir], { timeout: 60_000 }).status;
  expect(run()).toBe(0);
  const owner = await startMember({ dir });
  expect(run()).toBe(0);
  expect(await owner.call('get', 'id')).toBe(2);
});

describe('connect({ dir })', () => {
  test('waits for an owner, and then for each next one, but never takes over', async () => {
    const dir = `${tempDir()}/not there yet`;
    const connecting = connectTo({ dir });
    const first = await startMember({ dir, shared: false });
    const client = await connecting;
    await client.put('id', 1);
    await first.kill();
    const reading = client.get('id');
    await startMember({ dir, shared: false });
    expect(await reading).toBe(1);
  });

  test('gives up after its timeout, and works again once there is an owner', async () => {
    const dir = tempDir();
    await expectCode(connectTo({ dir, timeout: 50 }), 'ERR_MASTER_UNAVAILABLE', dir);
    const owner = await openShared({ dir });
    const client = await connectTo({ dir, timeout: 1000 });
    await owner.close();
    await expectCode(client.put('id', 1), 'ERR_MASTER_UNAVAILABLE');
    await openShared({ dir });
    expect(await client.has('id')).toBe(false);
  });

  test('refuses another store in the same place', async () => {
    const dir = tempDir();
    const owner = await openShared({ dir });
    const client = await connectTo({ dir });
    await owner.close();
    rmSync(dir, { recursive: true });
    await openShared({ dir });
    await expectCode(client.has('id'), 'ERR_CLUSTER_MISMATCH');
  });

  test('keeps no plain text of an upload to an encrypted store', async () => {
    const [dir, spillDir] = [tempDir(), tempDir()];
    await openShared({ dir, encryptionKey: ENCRYPTION_KEY });
    const client = await connectTo({ dir, spillDirs: [spillDir] });
    async function* source() {
      for (const _ of range(64)) yield Buffer.alloc(100 * KIB, 'telling');
      const copies = filesIn(spillDir).map((path) => readFileSync(path));
      expect(Buffer.concat(copies).length).toBeGreaterThan(MIB);
      expect(Buffer.concat(copies).includes('telling')).toBe(false);
    }
    await client.putStream('id', source());
  });

  test('uploads more than its own disk has room to keep a copy of', async () => {
    const dir = tempDir();
    await openShared({ dir });
    const client = await connectTo({ dir, disk: '256KB' });
    const chunks = range(20).map((i) => bytesFor(`${i}`, 100 * KIB));
    expect(await client.putStream('id', chunks)).toMatchObject({ sizeBytes: 2000 * KIB });
  });
});

/** Its own temporary folder, network and process ids, as a container has. The folder's path is the same. */
function container(): string[] {
  const script = 'mount -t tmpfs none "$0" && export TMPDIR="$0" && exec "$@"';
  return ['unshare', '-rmnpf', '--kill-child', 'sh', '-c', script, tempDir()];
}
const mayUnshare = spawnSync('unshare', ['-rmnpf', 'true']).status === 0;

test.runIf(mayUnshare)('containers that share only the volume connect, share and take over', async () => {
  const dir = tempDir();
  const owner = await startMember({ dir }, container());
  const standby = await startMember({ dir }, container());
  const client = await startMember({ dir, door: 'connect' }, container());
  const content = bytesFor('id', 3 * MIB);
  await client.call('put', 'id', content);
  await owner.kill();
  for (const { call } of [client, standby]) expect(content.equals(await call('get', 'id'))).toBe(true);
});
