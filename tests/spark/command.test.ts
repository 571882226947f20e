import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { MAIN } from '../helpers/index.ts';
import { spawnService } from './command.ts';
import { dial, makeExecutor } from './support.ts';

function run(args: string[], env = {}) {
  return spawnSync(process.execPath, [MAIN, ...args], { env, encoding: 'utf8', timeout: 60_000 });
}

describe('blockyard shuffle-service', () => {
  test('keeps a registration through kill -9, counts what it serves, and closes on SIGTERM', async () => {
    const { root, outside, localDirs, writeMap } = makeExecutor();
    const blocks = writeMap(0, [10, 20]);
    const args = ['--json', '--port', '0', '--root', outside, root];
    await using first = await spawnService(args);
    expect(first.address).toMatch(/^127\.0\.0\.1:\d+$/);
    await dial(first.address).register(localDirs);
    await first.stop('SIGKILL');

    await using second = await spawnService(args);
    expect(await dial(second.address).fetch(['shuffle_0_0_0', 'shuffle_0_0_1'])).toEqual(blocks);
    const metrics = { served_blocks_total: 2, served_bytes_total: 30, registered_executors: 1, open_connections: 1 };
    expect(await second.metrics()).toMatchObject(metrics);
    const { exitCode, stderr } = await second.stop();
    expect(exitCode).toBe(0);
    expect(JSON.parse(stderr).message).toBe('Closing on SIGTERM.');
  });

  test('takes the secret from a file as an editor saves it, before the environment', async () => {
    const { root, outside, localDirs } = makeExecutor();
    const file = join(outside, 'secret');
    writeFileSync(file, '\uFEFFtwo words\r\n\r\n');
    await using service = await spawnService(['--port', '0', '--root', root, '--secret-file', file], {
      BLOCKYARD_SECRET: 'other',
    });
    const client = dial(service.address);
    await client.sasl('two words');
    await client.register(localDirs);
    expect(await service.metrics()).toMatchObject({ registered_executors: 1 });
  });

  test.each([
    [['--host', '0.0.0.0'], {}, /not loopback, needs a secret/],
    [['--metrics-port', '0', '--metrics-host', '0.0.0.0'], { BLOCKYARD_SECRET: 's' }, /needs a token/],
    [['--metrics-host', '127.0.0.1'], {}, /needs --metrics-port/],
    [[], { BLOCKYARD_SECRET: '' }, /BLOCKYARD_SECRET is empty/],
    [['--secret-file', 'no-such-file'], {}, /Cannot read the secret file/],
    [['--secret', 'visible'], {}, /unknown option '--secret'/],
    [['--root', 'no-such-folder'], {}, /a folder that exists/],
    [['--port', '7e3'], {}, /whole number/],
    [['--port', '70000'], {}, /from 0 to 65535/],
    [['--memory', 'lots'], {}, /"memory" must be/],
  ])('%j with %j is a usage error', (args, env, message) => {
    const { status, stdout, stderr } = run(
      ['shuffle-service', '--port', '0', '--root', makeExecutor().root, ...args],
      env,
    );
    expect({ status, stdout }).toEqual({ status: 2, stdout: '' });
    expect(stderr).toMatch(message);
  });

  test('a port or a folder that is in use is a failure, in JSON if asked', async () => {
    const { root, outside } = makeExecutor();
    await using service = await spawnService(['--port', '0', '--root', root]);
    for (const [args, code] of [
      [['--port', service.port, '--root', outside], 'ERR_CONNECTION'],
      [['--port', '0', '--root', root], 'ERR_STORE_LOCKED'],
    ]) {
      const { status, stderr } = run(['shuffle-service', '--json', ...args]);
      expect([status, JSON.parse(stderr).error.code]).toEqual([1, code]);
    }
  });

  test('--help succeeds with examples, and no command at all is a usage error', () => {
    expect(run(['shuffle-service', '--help'])).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('Examples'),
    });
    expect(run([])).toMatchObject({ status: 2, stderr: expect.stringContaining('shuffle-service') });
  });
});
