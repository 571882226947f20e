// A client's small block goes with its commit, if the master's own node is to hold it.
import { afterEach, expect, test, vi } from 'vitest';
import { Placement } from '../../src/cluster/client/placement.ts';
import { NodeCopies } from '../../src/cluster/copies/node-copies.ts';
import { BlockSession } from '../../src/cluster/master/block-session.ts';
import { deferred } from '../../src/core/async/async.ts';
import { BlockyardError } from '../../src/core/errors.ts';
import { connectAudited, eventually, joinAudited, openMaster } from '../helpers/index.ts';
import { holdersOf, untilCopies } from './support.ts';

afterEach(() => vi.restoreAllMocks());

/** As if the client's list of nodes had just named the master's first. */
const favourMaster = () => vi.spyOn(Placement.prototype, 'favoursMaster', 'get').mockReturnValue(true);

test('a single server is sent a small block in one message, with all its options', async () => {
  const master = await openMaster();
  const client = await connectAudited(master);
  const put = vi.spyOn(BlockSession.prototype, 'put');
  const options = { ttl: '1h', tags: ['t'], metadata: { m: 1 } };
  const status = await eventually(async () => {
    const written = await client.put('id', 'value', options);
    expect(put).toHaveBeenCalled();
    return written;
  });
  expect(status).toMatchObject({ copies: 1, tags: ['t'], metadata: { m: 1 }, expiresAt: expect.any(Number) });
  expect(status).toEqual(await master.status('id'));
  expect(await master.get('id')).toBe('value');
});

test('a put that keeps the block that is there leaves no copy behind', async () => {
  const master = await openMaster();
  const client = await connectAudited(master);
  favourMaster();
  await client.put('id', 1);
  expect(await client.put('id', 2, { ifAbsent: true })).toMatchObject({ written: false });
  await untilCopies(master, 1);
  expect(await client.get('id')).toBe(1);
});

test("a block that the master's node refuses goes to another", async () => {
  const master = await openMaster({ holdsBlocks: false });
  const other = await joinAudited(master);
  const client = await connectAudited(master);
  favourMaster();
  await client.put('id', 1);
  expect(await holdersOf(master, 'id')).toEqual([other.id]);
  await untilCopies(other, 1);
});

test("so does one that the master's disk fails to take", async () => {
  const master = await openMaster();
  const other = await joinAudited(master);
  const client = await connectAudited(master);
  favourMaster();
  const stage = NodeCopies.prototype.put;
  vi.spyOn(NodeCopies.prototype, 'put').mockImplementation(function (...args) {
    if (this.nodeId === master.id) throw new BlockyardError('ERR_IO', 'The disk has failed.');
    return stage.apply(this, args);
  });
  await client.put('id', 1);
  expect(await holdersOf(master, 'id')).toEqual([other.id]);
});

test('a put that was aborted while it waited for room does not come back over a later one', async () => {
  const master = await openMaster();
  const client = await connectAudited(master);
  favourMaster();
  const [waiting, room] = [deferred(), deferred()];
  const stage = NodeCopies.prototype.put;
  vi.spyOn(NodeCopies.prototype, 'put').mockImplementationOnce(async function (...args) {
    waiting.resolve();
    await room.promise;
    return stage.apply(this, args);
  });
  const put = vi.spyOn(BlockSession.prototype, 'put');
  const controller = new AbortController();
  const aborted = client.put('id', 'earlier', { signal: controller.signal });
  await waiting.promise;
  controller.abort();
  await expect(aborted).rejects.toThrow(/abort/i);
  await client.put('id', 'later');
  room.resolve();
  await expect(put.mock.results[0].value).rejects.toThrow(/aborted/);
  expect(await client.get('id')).toBe('later');
  await untilCopies(master, 1);
});
