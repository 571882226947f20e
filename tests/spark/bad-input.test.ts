import { execFileSync } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { existsSync, mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { MIB } from '../../src/core/units.ts';
import { sealKey } from '../../src/spark/auth/auth-engine.ts';
import { MAX_PENDING_BLOCKS } from '../../src/spark/chunk-streams.ts';
import { pathOf } from '../../src/spark/files/layout.ts';
import { encodeFrame } from '../../src/spark/protocol/frames.ts';
import { authMessages, blockMessages } from '../../src/spark/protocol/messages.ts';
import { eventually } from '../helpers/index.ts';
import { EXECUTOR } from './client.ts';
import { digests, entries, makeExecutor, setUp, startService } from './support.ts';

const SECRET = 'a secret of more than fifty-seven bytes, which SASL breaks into lines: é';
const FETCH = { type: 'FetchShuffleBlocks', shuffleId: 0, batchFetchEnabled: false };
const rpcFrame = (body: Buffer) => ({ type: 'RpcRequest', requestId: 1n, body });
const openFrame = rpcFrame(blockMessages.encode({ type: 'OpenBlocks', ...EXECUTOR, blockIds: ['shuffle_0_0_0'] }));
const expectClosed = (client) => expect(client.receive()).rejects.toThrow('closed');

describe('the roots', () => {
  test('a folder outside them cannot be registered, by any spelling', async () => {
    const { client, root, outside, localDirs } = await setUp();
    symlinkSync(outside, join(root, 'link'));
    for (const dir of [outside, `${root}/../root-not`, `${root}/link`, `${root}/none`, '.', '', `${root}/a\0`]) {
      await expect(client.register([localDirs[0], dir])).rejects.toThrow(/RpcFailure: .* is not a folder under/);
    }
  });

  test('a root may itself be a link', async () => {
    const { root, outside, writeMap } = makeExecutor();
    const link = join(outside, 'link');
    symlinkSync(root, link);
    const client = (await startService(link)).connect();
    await client.register([join(link, 'a'), join(link, 'b')]);
    const blocks = writeMap(0, [10]);
    expect(await client.fetch(['shuffle_0_0_0'])).toEqual(blocks);
  });

  test('a link made after registration leads to nothing being read or deleted outside', async () => {
    const { client, outside, path, write } = await setUp();
    write('rdd_1_1', Buffer.from('private'));
    renameSync(dirname(path('rdd_1_1')), join(outside, 'moved'));
    symlinkSync(join(outside, 'moved'), dirname(path('rdd_1_1')));
    mkdirSync(dirname(path('rdd_1_2')));
    writeFileSync(join(outside, 'file'), 'private');
    symlinkSync(join(outside, 'file'), path('rdd_1_2'));

    expect(digests(await client.fetch(['rdd_1_1', 'rdd_1_2']))).toEqual([
      expect.stringContaining("outside the shuffle service's roots"),
      expect.stringContaining('ELOOP'),
    ]);
    await client.call({ type: 'RemoveBlocks', blockIds: ['rdd_1_1', 'rdd_1_2'] });
    expect([join(outside, 'moved', 'rdd_1_1'), join(outside, 'file')].map(existsSync)).toEqual([true, true]);
  });

  test("an index that one application pairs with another's data is not used for the other", async () => {
    const { client, root, path, writeMap } = await setUp();
    const blocks = writeMap(0, [10, 20]);
    const forger = { appId: 'app-2', localDirs: [join(root, 'forger')], subDirsPerLocalDir: 64 };
    const [data, index] = ['data', 'index'].map((kind) => pathOf(forger, `shuffle_0_0_0.${kind}`));
    mkdirSync(dirname(index), { recursive: true });
    writeFileSync(index, entries([0, 1, 2]));
    symlinkSync(dirname(path('shuffle_0_0_0.data')), dirname(data));
    await client.register(forger.localDirs, forger);
    const forged = await client.call({ type: 'OpenBlocks', appId: forger.appId, blockIds: ['shuffle_0_0_0'] });
    expect(await client.chunks(forged)).toEqual([blocks[0].subarray(0, 1)]);
    expect(await client.fetch(['shuffle_0_0_0', 'shuffle_0_0_1'])).toEqual(blocks);
  });

  test('a named pipe or a folder with the name of a block is refused', async () => {
    const { client, path } = await setUp();
    mkdirSync(path('rdd_1_1'), { recursive: true });
    mkdirSync(dirname(path('rdd_1_2')));
    execFileSync('mkfifo', [path('rdd_1_2')]);
    const refusal = expect.stringContaining('not a regular file');
    expect(digests(await client.fetch(['rdd_1_1', 'rdd_1_2']))).toEqual([refusal, refusal]);
  });

  test('an ill-formed name refuses its whole request', async () => {
    const { client, path, write } = await setUp();
    write('rdd_1_1', Buffer.from('kept'));
    for (const name of ['../rdd_1_1', 'rdd_1_1/..', 'rdd_1_1\n', 'broadcast_0', 'shuffle_0_0_0.data.tmp', '']) {
      for (const type of ['OpenBlocks', 'RemoveBlocks']) {
        await expect(client.call({ type, blockIds: ['rdd_1_1', name] })).rejects.toThrow('Unexpected block id format');
      }
    }
    expect(existsSync(path('rdd_1_1'))).toBe(true);
  });
});

describe('a request that cannot be met leaves its connection usable', () => {
  const sending = (frame) => (client) => {
    client.send(frame);
    return client.receive();
  };
  const tooMany = new Array(MAX_PENDING_BLOCKS + 1).fill(0);
  const merged = { requestId: 1n, appId: 'app-1', shuffleId: 0, shuffleMergeId: 0, reduceId: 0 };

  test.each([
    ['an empty message', (c) => c.rpc(Buffer.alloc(0)), /ends in the middle/],
    ['an unknown message', (c) => c.rpc(Buffer.of(99)), /Unknown message type: 99/],
    ['a false count', (c) => c.rpc(Buffer.of(0, 0x7f, 0xff, 0xff, 0xff)), /count of 2147483647/],
    ['a reply', (c) => c.call({ type: 'BlocksRemoved', numRemovedBlocks: 1 }), /Unexpected message/],
    ['no folders', (c) => c.register([]), /number of localDirs/],
    ['no subfolders', (c) => c.register(['.'], { subDirsPerLocalDir: 0 }), /subDirsPerLocalDir/],
    ['a long id', (c) => c.register(['.'], { execId: 'x'.repeat(600) }), /bytes in appId and execId/],
    ['a stranger', (c) => c.call({ type: 'OpenBlocks', execId: '9', blockIds: [] }), /not registered/],
    ['uneven lists', (c) => c.call({ ...FETCH, mapIds: [0n], reduceIds: [] }), /one list of reduce ids/],
    ['half a range', (c) => c.call({ ...FETCH, mapIds: [0n], reduceIds: [[0]], batchFetchEnabled: true }), /an end/],
    ['too many blocks', (c) => c.call({ ...FETCH, mapIds: [0n], reduceIds: [tooMany] }), /at most 500000 blocks/],
    ['an unknown stream', sending({ type: 'ChunkFetchRequest', streamId: 9n, chunkIndex: 0 }), /9 is closed/],
    ['a path as a stream', sending({ type: 'StreamRequest', streamId: '/jars/x.jar' }), /was not found/],
    ['a push RPC', (c) => c.rpc(Buffer.of(13)), /push-based shuffle/],
    ['merged blocks', sending({ type: 'MergedBlockMetaRequest', ...merged }), /push-based shuffle/],
    [
      'a pushed block',
      (c) => {
        c.send({ type: 'UploadStream', requestId: 1n, meta: Buffer.of(12), byteCount: 200_000n });
        c.socket.write(Buffer.alloc(200_000));
        return c.receive();
      },
      /push-based shuffle/,
    ],
  ])('%s', async (_, act, message) => {
    const { client, service, writeMap } = await setUp();
    const blocks = writeMap(0, [10]);
    await expect(act(client)).rejects.toThrow(message);
    expect(await client.fetch(['shuffle_0_0_0'])).toEqual(blocks);
    expect(service.stats()).toMatchObject({ failedRequests: 1, droppedConnections: 0 });
  });

  test('a chunk is served once, in order, and only to the connection that asked', async () => {
    const { client, connect, writeMap } = await setUp();
    const blocks = writeMap(0, [10, 20]);
    const { streamId } = await client.call({ ...FETCH, mapIds: [0n], reduceIds: [[0, 1]] });
    const chunk = (chunkIndex: number) => sending({ type: 'ChunkFetchRequest', streamId, chunkIndex });
    await expect(chunk(0)(connect())).rejects.toThrow('is closed');
    await expect(chunk(1)(client)).rejects.toThrow('out-of-order');
    expect(await client.chunks({ streamId, numChunks: 2 })).toEqual(blocks);
    await expect(chunk(1)(client)).rejects.toThrow('is closed');
  });
});

describe('bad bytes cost only their connection', () => {
  test.each([
    ['HTTP', Buffer.from('GET / HTTP/1.1\r\n\r\n')],
    ['a negative length', Buffer.alloc(8, 0xff)],
    ['an empty frame', Buffer.from('0000000000000008', 'hex')],
    ['an oversized frame', Buffer.from('0000000000800001', 'hex')],
    ['an unknown frame', Buffer.from('000000000000000963', 'hex')],
    ['an answer', encodeFrame({ type: 'RpcFailure', requestId: 1n, error: '' })],
    ['a negative upload', encodeFrame({ type: 'UploadStream', requestId: 1n, meta: Buffer.of(), byteCount: -1n })],
  ])('%s', async (_, bytes) => {
    const { client, connect, service, writeMap } = await setUp();
    const blocks = writeMap(0, [10]);
    const stranger = connect();
    stranger.socket.write(bytes);
    await expectClosed(stranger);
    expect(await client.fetch(['shuffle_0_0_0'])).toEqual(blocks);
    expect(service.stats().droppedConnections).toBe(1);
  });

  test('mutations of a real fetch', async () => {
    const { client, connect, service, writeMap } = await setUp();
    const blocks = writeMap(0, [10]);
    const fetch = blockMessages.encode({ ...FETCH, ...EXECUTOR, mapIds: [0n], reduceIds: [[0]] });
    const frames = [rpcFrame(fetch), { type: 'ChunkFetchRequest', streamId: 1n, chunkIndex: 0 }];
    const property = fc.asyncProperty(fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 2 }), async (edits) => {
      const bytes = Buffer.concat(frames.map((frame) => encodeFrame(frame)));
      for (const [at, value] of edits) bytes[at % bytes.length] = value;
      const stranger = connect();
      stranger.socket.end(bytes);
      await expect(stranger.read(Infinity)).rejects.toThrow('closed');
    });
    await fc.assert(property, { seed: 4, numRuns: 300 });
    expect(await client.fetch(['shuffle_0_0_0'])).toEqual(blocks);
    const { servedBlocks, failedRequests, droppedConnections } = service.stats();
    expect(Math.min(servedBlocks, failedRequests, droppedConnections)).toBeGreaterThan(10);
  });

  test('a connection beyond the limit is closed', async () => {
    const { client, connect, localDirs } = await setUp({ limits: { maxConnections: 1 } });
    await expectClosed(connect());
    await client.register(localDirs);
  });

  test('at the limit, the oldest connection that has not authenticated gives up its place', async () => {
    const { client, connect, service, localDirs } = await setUp({ secret: SECRET, limits: { maxConnections: 2 } });
    const stranger = connect();
    await eventually(() => expect(service.stats().openConnections).toBe(2));
    await connect().sasl(SECRET);
    await expectClosed(stranger);
    await expectClosed(connect());
    await client.register(localDirs);
  });

  test('when requests fill their memory, the connection that holds most goes, whoever asked last', async () => {
    const { client, connect, logs, writeMap } = await setUp({ limits: { maxRequestBytes: MIB } });
    const blocks = writeMap(0, [10]);
    const ask = (asker, count: number) => asker.call({ ...FETCH, mapIds: [0n], reduceIds: [new Array(count).fill(0)] });
    const greedy = connect();
    await ask(greedy, 7000);
    const handle = await ask(client, 2000);
    await expectClosed(greedy);
    expect(logs.at(-1)).toContain('Requests hold over 1 MiB');
    expect((await client.chunks(handle)).at(-1)).toEqual(blocks[0]);
  });

  test('an unfinished frame counts as a request, and what is fetched or abandoned no longer does', async () => {
    const { client, connect, service, writeMap } = await setUp({ limits: { maxRequestBytes: MIB } });
    writeMap(0, [1]);
    const request = { ...FETCH, mapIds: [0n], reduceIds: [new Array(5000).fill(0)] };
    await client.chunks(await client.call(request));
    const leaver = connect();
    await leaver.call(request);
    leaver.socket.end();
    await eventually(() => expect(service.stats().openConnections).toBe(1));
    await connect().call({ ...request, reduceIds: [new Array(6000).fill(0)] });
    expect(service.stats().droppedConnections).toBe(0);

    client.socket.write(encodeFrame(rpcFrame(Buffer.alloc(4 * MIB))).subarray(0, -1));
    await expectClosed(client);
  });

  test.each([
    ['idle', { limits: { idleTimeoutMs: 20 } }],
    ['slow to authenticate', { secret: SECRET, limits: { handshakeTimeoutMs: 20 } }],
  ])('a connection that is %s is closed', async (_, options) => {
    const client = (await startService(makeExecutor().root, options)).connect();
    client.socket.write(Buffer.alloc(3));
    await expectClosed(client);
  });
});

describe('authentication', () => {
  const HANDSHAKES = [
    ['SASL', (client, secret) => client.sasl(secret)],
    ['AuthEngine version 1', (client, secret) => client.authEngine(secret, 1)],
    ['AuthEngine version 2', (client, secret) => client.authEngine(secret, 2)],
  ];
  const challenge = () =>
    rpcFrame(authMessages.encode(sealKey(SECRET, 'app-1', generateKeyPairSync('x25519').publicKey, Buffer.of())));

  test.each(HANDSHAKES)('%s admits a client to its own application only', async (_, shakeHands) => {
    const { connect, localDirs, writeMap } = await setUp({ secret: SECRET });
    const blocks = writeMap(0, [10, 600_000]);
    const client = connect();
    await shakeHands(client, SECRET);
    expect(digests(await client.fetch(['shuffle_0_0_0', 'shuffle_0_0_1']))).toEqual(digests(blocks));
    await expect(client.register(localDirs, { appId: 'app-2' })).rejects.toThrow('not authorized');
    await expect(client.call({ type: 'OpenBlocks', appId: 'app-2', blockIds: [] })).rejects.toThrow('not authorized');
    await expect(client.sasl(SECRET)).rejects.toThrow('authenticated already');
  });

  test.each(HANDSHAKES)('%s gives a wrong secret one try', async (_, shakeHands) => {
    const client = (await setUp({ secret: SECRET })).connect();
    await expect(shakeHands(client, 'wrong')).rejects.toThrow('Authentication failed');
    await expectClosed(client);
  });

  test('a client and a service that disagree on whether to authenticate are told so', async () => {
    const guarded = await setUp({ secret: SECRET });
    await expect(guarded.connect().register(guarded.localDirs)).rejects.toThrow('Set spark.authenticate');
    await expect((await setUp()).connect().sasl(SECRET)).rejects.toThrow('has no secret');
  });

  test.each([
    ['a fetch', () => encodeFrame({ type: 'ChunkFetchRequest', streamId: 1n, chunkIndex: 0 }), /before authenticating/],
    ['a large frame', () => Buffer.from('0000000000100000', 'hex'), /limit is 8 KiB/],
    [
      'a plain request behind a challenge',
      () => Buffer.concat([challenge(), openFrame].map((f) => encodeFrame(f))),
      /plain/,
    ],
  ])('%s gets no answer before the handshake ends', async (_, bytes, reason) => {
    const { connect, logs } = await setUp({ secret: SECRET });
    const client = connect();
    client.socket.write(bytes());
    await expectClosed(client);
    expect(logs.at(-1)).toMatch(reason);
  });

  test('a challenge without its key holds no place at the limit of connections', async () => {
    const { connect } = await setUp({ secret: SECRET, limits: { maxConnections: 2 } });
    const replayer = connect();
    await replayer.rpc(challenge().body);
    await connect().sasl(SECRET);
    await expectClosed(replayer);
  });

  test('a challenge without its key opens nothing', async () => {
    const { connect, logs } = await setUp({ secret: SECRET });
    const client = connect();
    await client.rpc(challenge().body);
    client.send(openFrame);
    await expectClosed(client);
    expect(logs.at(-1)).toContain('AES/CTR/NoPadding');
  });
});
