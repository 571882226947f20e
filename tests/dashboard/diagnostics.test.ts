import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { expect, test } from 'vitest';
import {
  atEnd,
  bytesFor,
  connectAudited,
  eventually,
  KIB,
  MIB,
  openAudited,
  openCluster,
  range,
  recordsFor,
} from '../helpers/index.ts';

function listenTo(name: string, react = (_message) => {}) {
  const messages = [];
  const listener = (message) => messages.push(message) && react(message);
  subscribe(`blockyard:${name}`, listener);
  atEnd(() => unsubscribe(`blockyard:${name}`, listener));
  return messages;
}

const bytesOf = (messages) => messages.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);

test('puts, reads and events name their block', async () => {
  const store = await openAudited();
  const [puts, reads, events] = ['put', 'read', 'event'].map((name) => listenTo(name));
  await store.put('hot', Buffer.alloc(10));
  await store.put('cold', Buffer.alloc(20), { level: 'DISK_ONLY' });
  for (const id of ['hot', 'cold', 'none']) await store.get(id);
  await store.remove('hot');
  const message = (id: string, sizeBytes: number, source?: string) => ({
    nodeId: store.id,
    id,
    kind: 'block',
    sizeBytes,
    source,
  });
  expect(puts).toEqual([message('hot', 10), message('cold', 20)]);
  expect(reads).toEqual([message('hot', 10, 'memory'), message('cold', 20, 'disk'), message('none', 0, 'miss')]);
  expect(events.map(({ name }) => name)).toEqual(['blockUpdated', 'blockUpdated', 'blockRemoved']);
  expect(events[2].details).toEqual({ id: 'hot', kind: 'block', cause: 'removed' });
});

test("spills of blocks and of operators' runs add up to the store's own figure", async () => {
  const store = await openAudited({ memory: '4MB' });
  const spills = listenTo('spill');
  let runBytes = 0;
  const onProgress = ({ spilledBytes }) => {
    runBytes = spilledBytes;
  };
  await store.sort(recordsFor('rows', 60_000), { key: ({ text }) => text, onProgress }).toArray();
  expect(runBytes).toBeGreaterThan(0);
  expect(bytesOf(spills)).toBe(runBytes);
  for (const index of range(30)) await store.put(`k${index}`, bytesFor('k', 200 * KIB));
  expect(bytesOf(spills)).toBeGreaterThan(runBytes + 2 * MIB);
  await eventually(async () => expect((await store.stats()).spilledBytes).toBe(bytesOf(spills)));
});

test('a remote read is published by both of its ends', async () => {
  const [master, member] = await openCluster(2);
  await member.put('k', bytesFor('k', 3 * MIB));
  const [reads, transfers] = [listenTo('read'), listenTo('transfer')];
  await master.get('k');
  const moved = (store, way) =>
    bytesOf(transfers.filter(({ nodeId, direction }) => nodeId === store.id && direction === way));
  expect([moved(member, 'sent'), moved(master, 'received'), bytesOf(transfers)]).toEqual([3 * MIB, 3 * MIB, 6 * MIB]);
  expect(reads).toMatchObject([
    { nodeId: member.id, source: 'memory' },
    { nodeId: master.id, source: 'remote', sizeBytes: 3 * MIB },
  ]);
});

test('an event is published once, by the master, however many stores of the process hear of it', async () => {
  const events = listenTo('event');
  const [master, member] = await openCluster(2);
  const client = await connectAudited(master);
  const heard = [];
  for (const store of [member, client]) store.on('blockRemoved', ({ id }) => heard.push(id));
  await member.put('k', 1);
  await client.remove('k');
  await eventually(() => expect(heard).toEqual(['k', 'k']));
  expect(events.filter(({ name }) => name === 'blockRemoved')).toHaveLength(1);
});

test("a member's puts and reads name the block, not its copy", async () => {
  const [, member] = await openCluster(2);
  const [puts, reads] = [listenTo('put'), listenTo('read')];
  await member.put('a@b', 1);
  await member.get('a@b');
  await member.get('c@d');
  expect([...puts, ...reads].map(({ id }) => id)).toEqual(['a@b', 'a@b', 'c@d']);
});

test('a subscriber may call the store, even on the block that it is told of', async () => {
  const store = await openAudited();
  await store.put('k', 'old');
  listenTo('read', ({ id }) => store.remove(id));
  expect(await store.get('k')).toBe('old');
  await eventually(async () => expect(await store.has('k')).toBe(false));
});
