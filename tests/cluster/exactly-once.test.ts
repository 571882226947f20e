// The master makes a change, its answer is held back, and it goes. The caller has to find out what happened.
import { describe, expect, test } from 'vitest';
import { deferred } from '../../src/core/async/async.ts';
import { nodePlatform } from '../../src/platform/node/platform.ts';
import { PLATFORM } from '../../src/store/platform-option.ts';
import {
  bytesFor,
  connectAudited,
  eventually,
  expectBytes,
  expectCode,
  joinAudited,
  MIB,
  openMaster,
  range,
  tempDir,
} from '../helpers/index.ts';
import { pausing } from '../store/support.ts';
import { holdersOf, inOrder, lastingMaster, proxyTo } from './support.ts';

/** The client's lookups and changes go through the proxy, and its content straight to the node. */
async function setUp() {
  const options = await lastingMaster();
  const proxy = await proxyTo(options.listen);
  const master = await openMaster(options);
  const client = await connectAudited(proxy, { sameHostSocket: false });
  await client.put('id', 'first');
  const restart = async (more = {}) => {
    await master.close();
    proxy.reset();
    return openMaster({ ...options, ...more });
  };
  return { proxy, master, client, restart };
}

const untilSeen = (master, id, value) => eventually(async () => expect(await master.get(id)).toBe(value));

describe.each(['restart', 'broken connection'])('after a %s', (fault) => {
  async function withoutAnswers() {
    const setup = await setUp();
    setup.proxy.setCut(true, ['down']);
    return { ...setup, strike: fault === 'restart' ? setup.restart : setup.proxy.reset };
  }

  test('a put knows that it wrote, and does not come back over a later one', async () => {
    const { master, client, strike } = await withoutAnswers();
    const puts = Promise.all(['stands', 'replaced'].map((id) => client.put(id, 1, { ifAbsent: true })));
    await untilSeen(master, 'stands', 1);
    await untilSeen(master, 'replaced', 1);
    await master.put('replaced', 2);
    await strike();
    expect(await puts).toMatchObject([
      { written: true, copies: 1 },
      { written: true, copies: 0 },
    ]);
    expect(await client.get('replaced')).toBe(2);
  });

  test.each([
    ['remove', (client) => client.remove('id'), true],
    ['removeAll', (client) => client.removeAll({ prefix: 'i' }), 1],
  ])('%s gives its result, and spares a later put', async (_, remove, result) => {
    const { master, client, strike } = await withoutAnswers();
    const removing = remove(client);
    await untilSeen(master, 'id', undefined);
    await master.put('id', 'later');
    await strike();
    expect(await removing).toBe(result);
    expect(await client.get('id')).toBe('later');
  });

  test('master.removeBlock gives its result, and spares a later put', async () => {
    const { proxy, master, client, restart } = await setUp();
    // It first asks which block the id means, and that answer has to arrive.
    master.on('blockRemoved', () => proxy.setCut(true, ['down']));
    const removing = client.master.removeBlock('id');
    await untilSeen(master, 'id', undefined);
    await master.put('id', 'later');
    await (fault === 'restart' ? restart() : proxy.reset());
    expect(await removing).toBe(true);
    expect(await client.get('id')).toBe('later');
  });

  test('master.removeExecutor goes on, and discardCopiesInDoubt is not made again', async () => {
    const { master, client, strike } = await withoutAnswers();
    const gone = await joinAudited(master, { dir: tempDir() });
    await gone.put('held', 1);
    await gone.close();
    const discarding = expectCode(client.master.discardCopiesInDoubt(), 'ERR_MASTER_UNAVAILABLE', 'may or may not');
    const removing = client.master.removeExecutor(gone.id);
    await eventually(async () => expect(await master.master.getNodeStatus()).toHaveLength(1));
    await strike();
    await Promise.all([removing, discarding]);
    expect(await client.master.getNodeStatus()).toHaveLength(1);
  });
});

test('a removeAll that is cut short is finished, and counts each block once', async () => {
  const { proxy, master, client } = await setUp();
  await Promise.all(range(5000).map((index) => master.put(`many ${index}`, 0, { level: 'MEMORY_ONLY_SER' })));
  let removed = 0;
  master.on('blockRemoved', () => ++removed === 1 && proxy.reset());
  expect(await client.removeAll({ prefix: 'many' })).toBe(5000);
});

test("a build's claim outlasts a restart, so its value is stored and nobody else builds", async () => {
  const { client, restart } = await setUp();
  const [started, value] = [deferred(), deferred()];
  const building = client.getOrCompute('built', () => {
    started.resolve();
    return value.promise;
  });
  await started.promise;
  const waiting = (await restart()).getOrCompute('built', () => 'again');
  value.resolve('once');
  expect(await building).toBe('once');
  expect(await waiting).toBe('once');
});

test('once the machine has restarted, its record of answers is not believed, and the put is not repeated', async () => {
  const { proxy, master, client, restart } = await setUp();
  proxy.setCut(true, ['down']);
  const putting = expectCode(client.put('id', 'unanswered'), 'ERR_MASTER_UNAVAILABLE', 'may or may not');
  await untilSeen(master, 'id', 'unanswered');
  await master.put('id', 'later');
  await restart({ [PLATFORM]: { ...nodePlatform, clock: { ...nodePlatform.clock, bootedAt: () => 1 } } });
  await putting;
  expect(await client.get('id')).toBe('later');
});

describe('a stream is sent again', () => {
  const [head, tail] = [bytesFor('head', 3 * MIB), bytesFor('tail', 3 * MIB)];

  test("from the writer's own copy, when its only node was the master's", async () => {
    const { client, restart } = await setUp();
    const { source, paused, resume } = pausing([head], [tail]);
    const writing = client.putStream('id', source);
    await paused;
    await restart();
    resume();
    await writing;
    expectBytes(await client.get('id'), Buffer.concat([head, tail]));
  });

  test('from a copy that is left, when one of its nodes goes', async () => {
    const master = await openMaster(inOrder(0));
    const [writer, doomed] = [await joinAudited(master, inOrder(1)), await joinAudited(master, inOrder(2))];
    const { source, paused, resume } = pausing([head], [tail]);
    const writing = writer.putStream('id', source, { replicas: 2 });
    await paused;
    await doomed.close();
    resume();
    await writing;
    expect(await holdersOf(master, 'id')).toEqual([master.id, writer.id].sort());
    expectBytes(await master.get('id'), Buffer.concat([head, tail]));
  });
});
