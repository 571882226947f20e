import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { describe, expect, test, vi } from 'vitest';
import { deferred } from '../../src/core/async/async.ts';
import { ObjectLeases } from '../../src/storage/tiers/bucket/leases.ts';
import { MemoryJournal, openCandidate, openCandidates } from '../failover/support.ts';
import {
  bytesFor,
  connectAudited,
  eventually,
  joinAudited,
  openAudited,
  openCluster,
  openMaster,
  tempDir,
} from '../helpers/index.ts';
import { bucketOutage, MemoryBucket } from '../helpers/memory-bucket.ts';
import { countOf, dataKeys, expectEach, idsOf, inPieces, KIB, MIB, putEach, untilEmpty, using } from './support.ts';

const IN_BUCKET = { inBucket: true };

describe('a cluster with a bucket', () => {
  test('overflows on every node, and is read by nodes and clients that have no bucket', { tags: 'slow' }, async () => {
    const bucket = new MemoryBucket();
    const [master, member] = await openCluster(2, () => ({ ...using(bucket), dir: tempDir() }));
    const ids = idsOf(300);
    await putEach(member, ids.slice(0, 150), 20 * KIB);
    await putEach(master, ids.slice(150), 20 * KIB, { replicas: 2 });
    const client = await connectAudited(master);
    await client.putStream('large', inPieces(bytesFor('large', 9 * MIB)));
    for (const reader of [client, member, await joinAudited(master, { dir: tempDir() })]) {
      await expectEach(reader, ids, 20 * KIB);
      expect(bytesFor('large', 9 * MIB).equals(await buffer(reader.stream('large')))).toBe(true);
    }
    expect(await master.master.verify()).toMatchObject({ damaged: [], lost: [], underReplicated: 0 });
    await client.removeAll({ prefix: '' });
    await untilEmpty(bucket);
  });

  test('drains to the bucket what no node can take', async () => {
    const bucket = new MemoryBucket();
    const [master, member] = await openCluster(2, () => ({ ...using(bucket), dir: tempDir() }));
    const ids = idsOf(20);
    await putEach(member, ids, 20 * KIB, { replicas: 2 });
    await member.put('live', { kept: true }, { level: 'MEMORY_AND_DISK_2' });
    await master.master.drain(member.id);
    await member.close();
    expect(await master.master.getStorageSummary()).toMatchObject({ lost: 0, underReplicated: 0 });
    await master.master.drain(master.id);
    const client = await connectAudited(master);
    await expectEach(client, ids, 20 * KIB);
    expect(await client.get('live')).toEqual({ kept: true });
  });

  test('refuses a node with another bucket', async () => {
    const master = await openMaster(using(new MemoryBucket()));
    await expect(joinAudited(master, using(new MemoryBucket()))).rejects.toMatchObject({
      code: 'ERR_CLUSTER_MISMATCH',
    });
  });
});

describe('inBucket', () => {
  test('needs a bucket and a journal, and a block that may not be dropped', async () => {
    const refusal = (word) => ({ code: 'ERR_INVALID_OPTION', message: expect.stringContaining(word) });
    const lone = await openAudited(using(new MemoryBucket()));
    await expect(lone.put('a', 1, IN_BUCKET)).rejects.toMatchObject(refusal('"journal"'));
    await expect(lone.put('a', 1, { ...IN_BUCKET, evictable: true })).rejects.toMatchObject(refusal('"evictable"'));
    await expect(lone.put('a', 1, { ...IN_BUCKET, level: 'MEMORY_ONLY' })).rejects.toMatchObject(
      refusal('MEMORY_ONLY'),
    );
    const client = await connectAudited(await openCandidate(new MemoryJournal()));
    await expect(client.put('a', 1, IN_BUCKET)).rejects.toMatchObject(refusal('"bucket"'));
    await expect(client.putValues('a', [1], IN_BUCKET)).rejects.toMatchObject(refusal('"bucket"'));
  });

  test('blocks of every kind are read by a cluster that has lost every disk', async () => {
    const [bucket, journal] = [new MemoryBucket(), new MemoryJournal()];
    const options = { ...using(bucket), memory: '8MB' };
    const nodes = await openCandidates(journal, 2, options);
    const client = await connectAudited(nodes[0]);
    const large = bytesFor('large', 9 * MIB);
    expect(await client.put('value', { a: 1 }, { ...IN_BUCKET, replicas: 2 })).toMatchObject({
      inBucket: true,
      copies: 2,
    });
    expect(countOf(bucket, 'put')).toBe(1);
    await client.put('empty', Buffer.alloc(0), IN_BUCKET);
    await nodes[1].put('live', { b: 2 }, { ...IN_BUCKET, level: 'MEMORY_AND_DISK' });
    await client.put('large', large, IN_BUCKET);
    await nodes[1].putStream('stream', inPieces(large), IN_BUCKET);
    await client.putValues('values', [1, 2, 3], IN_BUCKET);
    await client.getOrCompute('built', () => 'once', IN_BUCKET);
    await client.persist('dataset', [4, 5], IN_BUCKET);
    const broadcast = await client.broadcast('to all', IN_BUCKET);
    const shuffle = await client.createShuffle({ maps: 1, partitions: 1, ...IN_BUCKET });
    await client.writeShuffle(shuffle, 0, [['key', 6]], { key: ([key]) => key });
    await client.put('local', 'only on a disk');
    for (const store of [client, ...nodes.toReversed()]) await store.close();

    const store = await openCandidate(journal, { ...options, heartbeatTimeout: '300ms' });
    expect(await store.getMany(['value', 'empty', 'live', 'built'])).toEqual([
      { a: 1 },
      Buffer.alloc(0),
      { b: 2 },
      'once',
    ]);
    for (const id of ['large', 'stream']) expect(large.equals(await store.get(id))).toBe(true);
    expect(await store.values('values').toArray()).toEqual([1, 2, 3]);
    expect(await (await store.dataset('dataset')).values().toArray()).toEqual([4, 5]);
    expect(await store.readBroadcast(broadcast)).toBe('to all');
    expect(await store.readShuffle(shuffle, 0).toArray()).toHaveLength(1);
    await expect(store.get('local')).rejects.toMatchObject({ code: 'ERR_BLOCK_LOST' });
  });

  test('a block that a client reads again is kept on a node', async () => {
    const bucket = new MemoryBucket();
    const client = await connectAudited(await openCandidate(new MemoryJournal(), { ...using(bucket), disk: '16MB' }));
    await putEach(client, ['large'], 2 * MIB, IN_BUCKET);
    await expectEach(client, ['large', 'large'], 2 * MIB);
    bucket.before = (method, key) => method === 'get' && key.includes('/data/') && bucketOutage();
    await expectEach(client, ['large'], 2 * MIB);
  });

  test('trimming spares the copy that was kept for readers, though the block needs none', async () => {
    const nodes = await openCandidates(new MemoryJournal(), 2, { ...using(new MemoryBucket()), disk: '16MB' });
    const copiesOf = async (id) => (await nodes[0].status(id)).copies;
    await putEach(nodes[1], ['large'], 2 * MIB, IN_BUCKET);
    expect(await copiesOf('large')).toBe(0);
    await expectEach(nodes[1], ['large', 'large'], 2 * MIB);
    // A later extra copy of a plain block shows when trimming has run.
    await nodes[0].put('plain', 1);
    await nodes[1].context.keepCopy('plain');
    await eventually(async () => expect(await copiesOf('plain')).toBe(1));
    expect(await copiesOf('large')).toBe(1);
  });

  test('a put fails during an outage, and the old block stands', async () => {
    const bucket = new MemoryBucket();
    const node = await openCandidate(new MemoryJournal(), using(bucket));
    node.on('error', () => {});
    const client = await connectAudited(node);
    await client.put('a', 'old', IN_BUCKET);
    bucket.before = bucketOutage;
    await expect(client.put('a', 'new', IN_BUCKET)).rejects.toMatchObject({ code: 'ERR_BUCKET_UNAVAILABLE' });
    bucket.before = () => {};
    expect(await client.get('a')).toBe('old');
  });

  /** An upload sets off `abort`, and then waits for the end of `outage`. */
  async function abortingAtUpload() {
    const bucket = new MemoryBucket();
    const store = await openCandidate(new MemoryJournal(), using(bucket));
    const [abort, outage] = [new AbortController(), deferred()];
    bucket.before = (method, key) => {
      if (method !== 'put' || !key.includes('/data/')) return;
      abort.abort();
      return outage.promise;
    };
    return { bucket, store, abort, outage };
  }

  test('a put that waits for the bucket can be aborted', async () => {
    const { bucket, store, abort, outage } = await abortingAtUpload();
    await expect(store.put('a', 1, { ...IN_BUCKET, signal: abort.signal })).rejects.toMatchObject({
      name: 'AbortError',
    });
    outage.resolve();
    await eventually(() => expect(countOf(bucket, 'deleteMany')).toBe(1));
    expect(await store.get('a')).toBeUndefined();
  });

  test('the buffer of an aborted put can be given away, with no harm to the rest of its pack', async () => {
    const { bucket, store, abort, outage } = await abortingAtUpload();
    const bytes = new Uint8Array(40 * KIB).fill(1);
    const aborted = store.put('a', bytes, { ...IN_BUCKET, signal: abort.signal });
    const neighbour = store.put('b', 'value', IN_BUCKET);
    await expect(aborted).rejects.toMatchObject({ name: 'AbortError' });
    structuredClone(bytes, { transfer: [bytes.buffer] });
    const sizes = [];
    bucket.after = (method, key) => method === 'put' && sizes.push(bucket.objects.get(key).bytes.length);
    outage.resolve();
    await neighbour;
    await eventually(() => expect(Math.max(...sizes)).toBeGreaterThan(40 * KIB));
  });

  test('a store that moves to a journal keeps its blocks in the bucket, and goes on reclaiming', async () => {
    const bucket = new MemoryBucket();
    const options = { ...using(bucket), dir: tempDir() };
    const lone = await openAudited(options);
    const ids = idsOf(150);
    await putEach(lone, ids, 20 * KIB);
    await lone.close();
    const store = await openCandidate(new MemoryJournal(), options);
    await putEach(store, ['later'], KIB, IN_BUCKET);
    await expectEach(store, ids, 20 * KIB);
    await store.removeAll({ prefix: '' });
    await untilEmpty(bucket);
  });

  test('the upload of a node that was out of reach is reclaimed, and its put does not point at it', async () => {
    const bucket = new MemoryBucket();
    const master = await openMaster({ ...using(bucket), dir: tempDir() });
    const member = await joinAudited(master, { ...using(bucket), dir: tempDir() });
    const held = deferred();
    bucket.after = (method, key) => method === 'put' && key.includes('/data/') && held.promise;
    const put = putEach(member, ['large'], 2 * MIB);
    await eventually(() => expect(dataKeys(bucket)).toHaveLength(1));
    // The master cannot tell this from a node that it has not asked.
    const inUse = vi.spyOn(ObjectLeases.prototype, 'inUse').mockResolvedValue({ writing: [], reading: [] });
    await untilEmpty(bucket).finally(() => inUse.mockRestore());
    held.resolve();
    await put;
    await expectEach(master, ['large'], 2 * MIB);
  });

  test('an upload goes on through a change of leader', async () => {
    const bucket = new MemoryBucket();
    const [leader, standby] = await openCandidates(new MemoryJournal(), 2, using(bucket));
    const source = new PassThrough();
    const put = standby.putStream('large', source, IN_BUCKET);
    source.write(bytesFor('large', 10 * MIB));
    await eventually(() => expect(bucket.uploads.size).toBe(1));
    await leader.close();
    await putEach(standby, ['removed'], 2 * MIB, IN_BUCKET);
    await standby.remove('removed');
    source.end();
    await put;
    await expectEach(standby, ['large'], 10 * MIB);
  });

  test('a burst shares few objects, and objects of one block are merged', async () => {
    const bucket = new MemoryBucket();
    const store = await openCandidate(new MemoryJournal(), { ...using(bucket), disk: '16MB' });
    const burst = idsOf(1000, 'burst');
    await Promise.all(burst.map((id) => store.put(id, bytesFor(id, KIB), IN_BUCKET)));
    expect(countOf(bucket, 'put')).toBeLessThan(100);
    const singles = idsOf(260);
    await putEach(store, singles, KIB, IN_BUCKET);
    await eventually(() => expect(dataKeys(bucket).length).toBeLessThan(150));
    expect(await store.master.verify()).toMatchObject({ checked: 2 * 1260, damaged: [] });
  });
});
