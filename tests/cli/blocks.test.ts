import { spawnSync } from 'node:child_process';
import { chmodSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { damage, expectBytes, freeAddress, proxyTo, spawnPeer } from '../cluster/support.ts';
import {
  auditIdle,
  bytesFor,
  connectAudited,
  eventually,
  joinAudited,
  KIB,
  MAIN,
  MIB,
  openAudited,
  openMaster,
  range,
  tempDir,
} from '../helpers/index.ts';
import { run, runJson, start, WITH_SECRET } from './support.ts';

const TARGETS = {
  async '--address'() {
    return ['--address', (await openMaster()).address];
  },
  async "--dir, through the folder's running owner"() {
    const dir = tempDir();
    await openAudited({ dir });
    return ['--dir', dir];
  },
  '--dir, with no owner': async () => ['--dir', join(tempDir(), 'new')],
};

test.each(Object.keys(TARGETS))('blocks are put, listed, read and removed with %s', { tags: 'slow' }, async (name) => {
  const target = await TARGETS[name]();
  const text = (args, input?) => run([...args, ...target], { env: WITH_SECRET, input });
  const json = (args, input?) => runJson([...args, ...target], { env: WITH_SECRET, input });
  const [source, copy] = [join(tempDir(), 'source'), join(tempDir(), 'copy')];
  const content = bytesFor('a', 3 * MIB);
  writeFileSync(source, content);

  expect(await text(['put', 'v/file', source])).toMatchObject({
    exitCode: 0,
    stdout: expect.stringContaining('v/file'),
  });
  const [piped] = await json(['put', 'v/piped', '-', '--ttl', '1h'], content);
  expect(piped).toMatchObject({ id: 'v/piped', sizeBytes: 3 * MIB, expiresAt: expect.any(Number) });
  expect(await json(['put', 'empty'], '')).toMatchObject([{ sizeBytes: 0 }]);

  expect((await json(['ls', 'v/'])).map(({ id }) => id).sort()).toEqual(['v/file', 'v/piped']);
  expect((await text(['ls', 'v/f'])).stdout).toMatch(/^ +3.* MiB +1\/1 +MEMORY_AND_DISK_SER +v\/file\n$/);
  expect(await json(['stat', 'v/piped'])).toMatchObject([{ writeId: piped.writeId, locations: [{}] }]);
  expectBytes((await text(['get', 'v/file'])).bytes, content);
  expect(await json(['get', 'v/piped', copy])).toEqual([{ id: 'v/piped', file: copy, sizeBytes: 3 * MIB }]);
  expectBytes(readFileSync(copy), content);

  expect(await json(['rm', '--prefix', 'v/'])).toEqual([{ removed: 2 }]);
  const partly = { exitCode: 3, stdout: 'Removed 1 block.\n', stderr: expect.stringContaining("'v/file'") };
  expect(await text(['rm', 'empty', 'v/file'])).toMatchObject(partly);
  for (const command of ['stat', 'get'])
    expect(await text([command, 'empty'])).toMatchObject({ exitCode: 3, stdout: '' });
});

async function openTarget() {
  const dir = tempDir();
  return { store: await openAudited({ dir }), dir, target: ['--dir', dir] };
}

test('ls --kind shows datasets, and get says that values are for the library', async () => {
  const { store, target } = await openTarget();
  await store.persist('rows', range(10));
  await store.put('object', { a: 1 });
  expect(await runJson(['ls', '--kind', 'dataset', ...target])).toMatchObject([{ id: 'rows', kind: 'dataset' }]);
  expect(await run(['get', 'object', ...target])).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/library/),
  });
});

test('ls --tag lists only the blocks that have the tag', async () => {
  const { store, target } = await openTarget();
  await store.put('a/red', 1, { tags: ['red', 'round'] });
  await store.put('a/blue', 2, { tags: ['blue'] });
  await store.put('b/red', 3, { tags: ['red'] });
  expect(await runJson(['ls', 'a/', '--tag', 'red', ...target])).toMatchObject([{ id: 'a/red' }]);
});

test('control characters in ids, racks and file names stay text', async () => {
  const hostile = 'a\n\r\x1b[2J\x9b\u202e\u2028b';
  const master = await openMaster({ rack: hostile });
  const options = { env: { ...WITH_SECRET, BLOCKYARD_ADDRESS: master.address }, input: 'x' };
  const outputs = [await run(['put', hostile], options)];
  const missing = join(tempDir(), 'missing', hostile);
  const commands = [['ls'], ['stat', hostile], ['status'], ['get', hostile, join(tempDir(), hostile)]];
  const failing = [
    ['rm', `${hostile}?`],
    ['put', 'a', missing],
    ['get', hostile, missing],
    ['drain', hostile],
    [hostile],
  ];
  outputs.push(...(await Promise.all([...commands, ...failing].map((args) => run(args, options)))));
  for (const { stdout, stderr } of outputs) {
    expect(stdout + stderr).toContain('[2J');
    expect(stdout + stderr).not.toMatch(/a\n|(?!\n)[\p{Cc}\u202e\u2028]/u);
  }
  expect(await runJson(['ls'], options)).toMatchObject([{ id: hostile }]);
});

test('a reader that has had enough ends get without a complaint', async () => {
  const { store, target } = await openTarget();
  await store.put('a', bytesFor('a', 5 * MIB));
  const get = start(['get', 'a', ...target]);
  get.child.stdout.once('data', () => get.child.stdout.destroy());
  expect(await get.ended).toMatchObject({ stderr: '' });
});

describe('put', () => {
  test('that fails or is interrupted leaves the old block', async () => {
    const { store, target } = await openTarget();
    await store.put('a', 'old');
    for (const args of [[join(tempDir(), 'missing')], [tempDir()], ['--replicas', '2']]) {
      expect((await run(['put', 'a', ...args, ...target], { input: 'new' })).exitCode).toBe(1);
    }
    const { receivedBytes } = await store.stats();
    const put = start(['put', 'a', ...target]);
    put.child.stdin.write(bytesFor('a', MIB));
    await eventually(async () => expect((await store.stats()).receivedBytes).toBeGreaterThan(receivedBytes));
    expect(await put.stop('SIGINT')).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('SIGINT') });
    await auditIdle(store);
    expect(await store.get('a')).toBe('old');
  });

  test('--replicas is met', async () => {
    const master = await openMaster();
    await joinAudited(master);
    const args = ['put', 'a', '--replicas', '2', '--address', master.address];
    expect(await runJson(args, { env: WITH_SECRET, input: 'x' })).toMatchObject([{ copies: 2 }]);
  });

  const hasScript = spawnSync('script', ['--version'], { encoding: 'utf8' }).stdout?.includes('util-linux');

  test.runIf(hasScript)('shows a progress bar in a terminal, if it is slow, and nowhere else', async () => {
    const master = await spawnPeer({ dir: tempDir(), listen: await freeAddress() });
    const client = await connectAudited(master);
    const [source, dir] = [join(tempDir(), 'source'), tempDir()];
    writeFileSync(source, bytesFor('a', 4 * MIB));
    // The command reaches the folder's owner at once, and that waits for the master.
    await joinAudited(master, { dir });
    const env = { NODE: process.execPath, MAIN, SOURCE: source, DIR: dir };
    const line = '"$NODE" "$MAIN" put a "$SOURCE" --dir "$DIR"';
    master.child.kill('SIGSTOP');
    const piped = start([line], { env, program: ['sh', '-c'] });
    const inTerminal = start([line, '/dev/null'], { env, program: ['script', '--quiet', '--return', '--command'] });
    await eventually(() => expect(inTerminal.stdout()).toMatch(/\d+% .* of 4.* MiB/));
    master.child.kill('SIGCONT');

    expect(await inTerminal.ended).toMatchObject({ exitCode: 0, stdout: expect.stringMatching(/Stored a .*\r\n$/) });
    expect(await piped.ended).toMatchObject({ exitCode: 0, stderr: '' });
    expect((await client.status('a')).sizeBytes).toBe(4 * MIB);
  });
});

describe('get leaves no partial file', () => {
  function existingFile() {
    const folder = tempDir();
    const file = join(folder, 'file');
    writeFileSync(file, 'before');
    const expectUntouched = () =>
      expect([readdirSync(folder), readFileSync(file, 'utf8')]).toEqual([['file'], 'before']);
    return { folder, file, expectUntouched };
  }

  test('when the block is missing, or damaged near its end', async () => {
    const { store, dir, target } = await openTarget();
    const { folder, file, expectUntouched } = existingFile();
    const content = bytesFor('a', 4 * MIB);
    await store.put('a', content, { level: 'DISK_ONLY' });
    damage(dir, content, content.length - KIB);
    expect((await run(['get', 'missing', file, ...target])).exitCode).toBe(3);
    for (const path of [file, join(folder, 'new')]) expect((await run(['get', 'a', path, ...target])).exitCode).toBe(1);
    expectUntouched();
  });

  test.each(['SIGINT', 'SIGTERM', 'SIGHUP'] as const)(
    'on %s, while its holder has stopped answering',
    async (signal) => {
      const listen = await freeAddress();
      const proxy = await proxyTo(listen);
      const master = await openMaster();
      // Without a Unix socket of its own, the node can be reached only through the proxy.
      const node = await joinAudited(master, { listen, advertise: proxy.address, sameHostSocket: false });
      await node.put('a', bytesFor('a', 4 * MIB));
      const { folder, file, expectUntouched } = existingFile();
      proxy.cutAfter(2 * MIB);
      const get = start(['get', 'a', file, '--address', master.address, '--timeout', '1h'], { env: WITH_SECRET });
      const partialBytes = () => Math.max(...readdirSync(folder).map((name) => statSync(join(folder, name)).size));
      await eventually(() => expect([proxy.heldBytes > 0, partialBytes() > KIB]).toEqual([true, true]));

      expect(await get.stop(signal)).toMatchObject({ exitCode: 1, stderr: expect.stringContaining(signal) });
      expectUntouched();
      proxy.reset();
    },
  );

  test('and replaces a file behind a link, keeping its permissions', async () => {
    const { store, target } = await openTarget();
    await store.put('a', Buffer.from('after'));
    const { folder, file } = existingFile();
    chmodSync(file, 0o660);
    symlinkSync(file, join(folder, 'link'));
    await runJson(['get', 'a', join(folder, 'link'), ...target]);
    expect([readFileSync(file, 'utf8'), statSync(file).mode & 0o777]).toEqual(['after', 0o660]);
    expect(readdirSync(folder)).toEqual(['file', 'link']);
  });
});
