import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { openBucket } from '../../src/s3/open.ts';
import { parseBucket } from '../../src/s3/settings.ts';
import { startHttpProxy } from '../helpers/http-proxy.ts';
import { atEnd } from '../helpers/scope.ts';
import { testObjectStore } from '../s3/contract.ts';
import { S3_SERVERS, type S3Server, startS3 } from './s3.ts';

const failure = (code, message) => ({ code, message: expect.stringMatching(message) });

describe.each(S3_SERVERS)('%s', (kind) => {
  let server: S3Server;
  beforeAll(async () => {
    server = await startS3(kind);
  });
  afterAll(() => server?.stop());

  async function open(bucket = server.bucket(), patience = {}) {
    const store = await openBucket(parseBucket('bucket', bucket, {}), patience);
    atEnd(() => store.close());
    return store;
  }

  async function behindProxy(patience = {}) {
    const proxy = await startHttpProxy(server.endpoint);
    return { proxy, store: await open(server.bucket(proxy.endpoint), patience) };
  }

  testObjectStore(open);

  test('wrong credentials and a missing bucket fail at opening, with the cause and no secret', async () => {
    for (const accessKeyId of ['dummykey', 'unknown']) {
      const credentials = () => ({ accessKeyId, secretAccessKey: 'wrongsecret' });
      const error = await open({ ...server.bucket(), credentials }).catch((error) => error);
      expect(error).toMatchObject(failure('ERR_BUCKET_REFUSED', /credentials are wrong/));
      expect(inspect(error, { depth: null })).not.toMatch(/wrongsecret|Signature=/);
    }
    const missing = open({ ...server.bucket(), url: 's3://absent/prefix' });
    await expect(missing).rejects.toMatchObject(failure('ERR_BUCKET_REFUSED', /"absent" does not exist/));
  });

  test('a redirect is not followed, and names the region', async () => {
    const [proxy, elsewhere] = [await startHttpProxy(server.endpoint), await startHttpProxy(server.endpoint)];
    proxy.fault = () => ({
      status: 301,
      headers: { location: elsewhere.endpoint, 'x-amz-bucket-region': 'eu-west-1' },
    });
    const opening = open(server.bucket(proxy.endpoint));
    await expect(opening).rejects.toMatchObject(failure('ERR_BUCKET_REFUSED', /region eu-west-1, not us-east-1/));
    expect([proxy.requests.length, elsewhere.requests.length]).toEqual([1, 0]);
  });

  test('passing failures are retried', async () => {
    const { proxy, store } = await behindProxy();
    const bytes = randomBytes(200_000);
    const writeFaults = proxy.failNext(['slow-down', 'reset', { status: 409 }, 'damage-request']);
    await store.put('key', bytes);
    const readFaults = proxy.failNext(['cut-reply', 'lose-reply', { delayMs: 20 }]);
    expect(bytes.equals(await store.get('key'))).toBe(true);
    const streamFaults = proxy.failNext(['cut-reply', 'slow-down', 'cut-reply']);
    expect(bytes.subarray(3).equals(await buffer(store.stream('key', { start: 3 })))).toBe(true);
    expect([...writeFaults, ...readFaults, ...streamFaults]).toEqual([]);
  });

  test('a large object or part that is damaged on its way is sent again', async () => {
    const { proxy, store } = await behindProxy();
    const bytes = randomBytes(3_000_000);
    // The first teaches the client which checksum the server checks.
    for (const key of ['first', 'whole']) {
      proxy.failNext(['damage-request']);
      await store.put(key, [bytes.subarray(0, 7), bytes.subarray(7)]);
    }
    const upload = await store.createUpload('parts');
    proxy.failNext(['damage-request']);
    await store.completeUpload(upload, [await store.uploadPart(upload, 1, bytes)]);
    for (const key of ['first', 'whole', 'parts']) expect(bytes.equals(await store.get(key)), key).toBe(true);
  });

  test('a stream does not go on in an object that has replaced its own', async () => {
    const { proxy, store } = await behindProxy();
    await store.put('key', randomBytes(200_000));
    proxy.failNext(['cut-reply']);
    const stream = store.stream('key');
    await stream.next();
    await store.put('key', randomBytes(200_000));
    await expect(buffer(stream)).rejects.toMatchObject({ code: 'ERR_BLOCK_LOST' });
  });

  test('a conditional put whose reply is lost knows whether it won', async () => {
    const { proxy, store } = await behindProxy();
    for (const hasWon of [true, false]) {
      proxy.failNext(['lose-reply']);
      expect(await store.put('key', Buffer.from('same'), { ifAbsent: true })).toBe(hasWon);
    }
  });

  test('completing an upload survives an error in a 200, and a lost reply', async () => {
    const { proxy, store } = await behindProxy();
    const upload = await store.createUpload('key');
    const etags = [await store.uploadPart(upload, 1, Buffer.from('part'))];
    proxy.failNext([{ status: 200, body: ' <Error><Code>AccessDenied</Code></Error>' }]);
    await expect(store.completeUpload(upload, etags)).rejects.toMatchObject(
      failure('ERR_BUCKET_REFUSED', /AccessDenied/),
    );
    proxy.failNext([{ status: 200, body: '<Error><Code>InternalError</Code></Error>' }, 'lose-reply']);
    await store.completeUpload(upload, etags);
    expect(String(await store.get('key'))).toBe('part');
  });

  test('an outage fails a call after a bounded number of attempts, and a signal or closing ends it sooner', async () => {
    const { proxy, store } = await behindProxy({ attempts: 3 });
    proxy.requests.length = 0;
    proxy.fault = () => 'slow-down';
    await expect(store.get('key')).rejects.toMatchObject(failure('ERR_BUCKET_UNAVAILABLE', /503 SlowDown/));
    expect(proxy.requests).toHaveLength(3);

    proxy.fault = () => 'hang';
    const silent = open(server.bucket(proxy.endpoint), { attempts: 1, timeoutMs: 50 });
    await expect(silent).rejects.toMatchObject(failure('ERR_BUCKET_UNAVAILABLE', /silent for 50 ms/));
    const controller = new AbortController();
    const calls = [store.get('a', { signal: controller.signal }), store.get('b')].map((call) =>
      call.catch((error) => error),
    );
    await vi.waitUntil(() => proxy.requests.filter(({ url }) => /\/[ab]$/.test(url)).length === 2, 60_000);
    controller.abort('stop');
    expect(await calls[0]).toBe('stop');
    store.close();
    expect(await calls[1]).toMatchObject({ code: 'ERR_STORE_CLOSED' });
  });
});
