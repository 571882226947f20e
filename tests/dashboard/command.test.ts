import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { expect, test } from 'vitest';
import { atEnd, MAIN, openMaster, SECRET, tempDir } from '../helpers/index.ts';
import { ask, openDashboard, TOKEN } from './support.ts';

const serveArgs = (dashboard: string) => [
  MAIN,
  'serve',
  '--dir',
  tempDir(),
  '--listen',
  '127.0.0.1:0',
  '--dashboard',
  dashboard,
];

test('serve --dashboard gives its address in the ready line, takes its token, and closes with the node', async () => {
  const env = { BLOCKYARD_SECRET: SECRET, BLOCKYARD_HTTP_TOKEN: TOKEN };
  const child = spawn(process.execPath, serveArgs('127.0.0.1:0'), { env });
  const closed = once(child, 'close');
  atEnd(() => child.kill('SIGKILL') && closed);
  const { id, dashboardAddress: address } = JSON.parse((await once(createInterface(child.stdout), 'line'))[0]);
  expect((await ask({ address }, '/', { auth: `anyone:${SECRET}` })).status).toBe(401);
  expect((await ask({ address }, '/', { auth: `anyone:${TOKEN}` })).body).toContain('<title>Blockyard</title>');
  expect((await ask({ address }, '/metrics', { auth: `anyone:${TOKEN}` })).body).toContain(`{node="${id}"}`);
  child.kill('SIGTERM');
  expect(await closed).toEqual([0, null]);
});

test('a node whose process has stalled does not hold up the figures of the others', async () => {
  const master = await openMaster();
  const args = [MAIN, 'serve', '--dir', tempDir(), '--join', master.address];
  const child = spawn(process.execPath, args, { env: { BLOCKYARD_SECRET: SECRET } });
  await once(createInterface(child.stdout), 'line');
  const dashboard = await openDashboard(master);
  atEnd(() => child.kill('SIGKILL') && once(child, 'close'));
  child.kill('SIGSTOP');
  expect((await ask(dashboard, '/metrics')).body).toMatch(/^blockyard_master_up 1$/m);
});

test.each([
  ['0.0.0.0:0', {}, /needs a token.*BLOCKYARD_HTTP_TOKEN/],
  ['127.0.0.1:0', { BLOCKYARD_HTTP_TOKEN: SECRET }, /the same as the secret/],
  ['4040', {}, /"--dashboard" must be a host and port/],
])('serve --dashboard %s with %j is a usage error', (dashboard, env, message) => {
  const options = { env: { BLOCKYARD_SECRET: SECRET, ...env }, encoding: 'utf8', timeout: 60_000 } as const;
  expect(spawnSync(process.execPath, serveArgs(dashboard), options)).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(message),
  });
});
