import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { pathOf } from '../../src/spark/files/layout.ts';
import { ExternalShuffleService, type ShuffleServiceOptions } from '../../src/spark/shuffle-service.ts';
import { bytesFor } from '../helpers/index.ts';
import { Client } from './client.ts';

export function entries(values: number[]): Buffer {
  return Buffer.from(BigInt64Array.from(values, BigInt).buffer).swap64();
}

export function dial(address: string): Client {
  const client = new Client(address);
  onTestFinished(() => void client.socket.destroy());
  return client;
}

/** An executor's two local dirs, under a root that goes when the test ends. */
export function makeExecutor() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'blockyard-spark-')));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const root = join(folder, 'root');
  // Its path starts with the root's, which must not be taken for being inside it.
  const outside = join(folder, 'root-not');
  const localDirs = [join(root, 'a'), join(root, 'b')];
  for (const dir of [...localDirs, outside]) mkdirSync(dir, { recursive: true });

  const path = (name: string) => pathOf({ localDirs, subDirsPerLocalDir: 64 }, name);
  function write(name: string, content: Buffer): Buffer {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content);
    return content;
  }
  /** Writes one map of shuffle 0, and gives its partitions. */
  function writeMap(mapId: number | bigint, sizes: number[]): Buffer[] {
    const blocks = sizes.map((size, reduceId) => bytesFor(`shuffle_0_${mapId}_${reduceId}`, size));
    let end = 0;
    write(`shuffle_0_${mapId}_0.data`, Buffer.concat(blocks));
    write(`shuffle_0_${mapId}_0.index`, entries([0, ...sizes.map((size) => (end += size))]));
    return blocks;
  }
  return { root, outside, localDirs, path, write, writeMap };
}

export async function startService(root: string, options: Partial<ShuffleServiceOptions> = {}) {
  const logs: string[] = [];
  const service = await ExternalShuffleService.start({
    roots: [root],
    port: 0,
    log: (line) => logs.push(line),
    ...options,
  });
  onTestFinished(() => service.close());
  return { service, logs, connect: () => dial(service.address) };
}

/** A service, and a client that has registered an executor with it. */
export async function setUp(options: Partial<ShuffleServiceOptions> = {}) {
  const executor = makeExecutor();
  const started = await startService(executor.root, options);
  const client = started.connect();
  if (options.secret !== undefined) await client.sasl(options.secret);
  await client.register(executor.localDirs);
  return { ...executor, ...started, client };
}

/** For comparing large blocks, which `toEqual` would walk byte by byte. */
export function digests(blocks: (Buffer | Error)[]): string[] {
  return blocks.map((block) =>
    block instanceof Error ? block.message : createHash('sha1').update(block).digest('hex'),
  );
}
