// @module-tag slow
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { damage, freeAddress, leave, untilHeldBy } from '../cluster/support.ts';
import {
  bytesFor,
  connectAudited,
  eventually,
  joinAudited,
  KIB,
  MIB,
  openMaster,
  SECRET,
  tempDir,
} from '../helpers/index.ts';
import { jsonLines, run, runJson, serve, start, WITH_SECRET } from './support.ts';

describe('serve', () => {
  test('prints one line when ready, logs to stderr, closes on SIGTERM and comes back as it was', async () => {
    const master = await serve({ args: ['--json'] });
    const node = await serve({ join: master.address, args: ['--rack', 'b', '--disk', '50MB'] });
    expect(node.address).toMatch(/^127\.0\.0\.1:\d+$/);
    await runJson(['put', 'a', '--replicas', '2'], { ...master.target, input: 'content' });
    const [{ nodes }] = await runJson(['status'], master.target);
    expect(nodes).toMatchObject([
      { node: { id: master.id }, isMaster: true, blocks: 1 },
      { node: { id: node.id, rack: 'b' }, stats: { memory: { maxBytes: 8 * MIB }, disk: { maxBytes: 50 * MIB } } },
    ]);
    const { stdout } = await run(['status', '--dir', node.dir]);
    expect(stdout).toMatch(
      new RegExp(`^NODE.*\\n${master.id} .*live, master.*\\n${node.id} +${node.address} +b +live +1 `),
    );

    expect(await node.stop()).toMatchObject({ exitCode: 0, stderr: expect.stringContaining('Closing') });
    await eventually(() => expect(master.stderr()).toContain('left'));
    const stopped = await master.stop('SIGINT');
    expect([stopped.exitCode, ...jsonLines(stopped.stdout)]).toEqual([0, { id: master.id, address: master.address }]);
    expect(jsonLines(stopped.stderr)[0].message).toContain(`${node.id} joined`);

    const again = await serve({ dir: master.dir });
    expect(again.id).toBe(master.id);
    expect((await run(['get', 'a'], again.target)).stdout).toBe('content');
    const second = await run(['serve', '--dir', master.dir, '--listen', await freeAddress()], again.target);
    expect(second).toMatchObject({ exitCode: 1, stdout: '' });
    await (await connectAudited({ address: again.address })).master.stop();
    expect((await again.ended).exitCode).toBe(0);
  });

  test('makes a private secret the first time, never prints it, and keeps it', async () => {
    const first = await serve({ env: {} });
    const secretFile = join(first.dir, 'secret');
    const secret = readFileSync(secretFile, 'utf8').trim();
    expect(statSync(secretFile).mode & 0o777).toBe(0o600);
    const { stdout, stderr } = await first.stop();
    expect(stderr).toContain(secretFile);
    expect(stdout + stderr).not.toContain(secret);

    const { address } = await serve({ dir: first.dir, env: {} });
    const resaved = join(tempDir(), 'secret.txt');
    writeFileSync(resaved, `\uFEFF${secret}\r\n\r\n`);
    // The file wins over the variable.
    await runJson(['ls', '--address', address, '--secret-file', resaved], { env: WITH_SECRET });
    const refused = await run(['ls', '--address', address, '--json'], { env: WITH_SECRET });
    expect([refused.exitCode, ...jsonLines(refused.stderr)]).toMatchObject([1, { error: { code: 'ERR_AUTH' } }]);
  });

  test('makes no new secret for a cluster whose nodes have another', async () => {
    const dir = tempDir();
    const master = await openMaster({ dir });
    const node = await joinAudited(master, { dir: tempDir() });
    await node.put('a', 1);
    for (const store of [master, node]) await store.close();
    const restarted = start(['serve', '--dir', dir, '--listen', await freeAddress()]);
    await eventually(() => expect(restarted.stderr()).toContain('BLOCKYARD_SECRET'));
    expect(await restarted.ended).toMatchObject({ exitCode: 2, stdout: '' });
    expect(existsSync(join(dir, 'secret'))).toBe(false);
  });

  test('closes cleanly on SIGTERM while it waits for its master', async () => {
    const dir = join(tempDir(), 'new');
    const node = start(['serve', '--dir', dir, '--join', await freeAddress(), '--timeout', '1h'], { env: WITH_SECRET });
    await eventually(() => expect(existsSync(dir)).toBe(true));
    expect(await node.stop()).toMatchObject({ exitCode: 0, stdout: '' });
  });
});

async function openPair() {
  const dirs = [tempDir(), tempDir()];
  const master = await openMaster({ dir: dirs[0] });
  const node = await joinAudited(master, { dir: dirs[1] });
  return { master, node, dirs, target: { env: { BLOCKYARD_SECRET: SECRET, BLOCKYARD_ADDRESS: master.address } } };
}

test('a node is drained by its address, and can be forgotten once it has stopped', async () => {
  const { master, node, target } = await openPair();
  await node.put('a', 1, { replicas: 2 });
  expect(await run(['drain', node.id], target)).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/keeps serv/),
  });
  await node.put('a', 2);
  expect(await runJson(['drain', node.address], target)).toEqual([{ drained: node.id }]);
  expect(await run(['forget', node.id], target)).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/is live/),
  });

  await leave(master, node);
  expect(await runJson(['forget', node.id], target)).toEqual([{ forgotten: node.id }]);
  for (const command of ['drain', 'forget']) expect((await run([command, node.id], target)).exitCode).toBe(3);
  expect(await master.get('a')).toBe(2);
});

test('verify passes a sound cluster, and names what is damaged or lost, on a stopped node too', async () => {
  const { master, node, dirs, target } = await openPair();
  const [mended, single] = [bytesFor('mended', KIB), bytesFor('single', MIB)];
  await node.put('mended', mended, { replicas: 2, level: 'DISK_ONLY' });
  await node.put('single', single, { level: 'DISK_ONLY' });
  expect(await runJson(['verify'], target)).toMatchObject([{ checked: 3, damaged: [], lost: [] }]);

  damage(dirs[0], mended);
  damage(dirs[1], single);
  const { exitCode, stdout } = await run(['verify'], target);
  expect(exitCode).toBe(1);
  for (const line of [`${master.id}: mended`, `${node.id}: single`]) expect(stdout).toContain(`damaged on ${line}\n`);
  await untilHeldBy(master, 'mended', [master, node]);

  await leave(master, node);
  const [live, stopped] = await Promise.all([
    run(['verify', '--json'], target),
    run(['verify', '--json', '--dir', dirs[1]]),
  ]);
  expect([live.exitCode, ...jsonLines(live.stdout)]).toMatchObject([1, { damaged: [], lost: ['single'] }]);
  expect([stopped.exitCode, ...jsonLines(stopped.stdout)]).toMatchObject([1, { damaged: [{ id: 'single' }] }]);
  expect(await run(['ls', '--dir', dirs[1]])).toMatchObject({ exitCode: 1, stdout: '' });
});
