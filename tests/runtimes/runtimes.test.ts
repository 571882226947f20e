import { spawnSync } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { tempDir } from '../helpers/index.ts';
import { installed } from '../servers/programs.ts';

const CHECKS = join(import.meta.dirname, 'fixtures/checks.mjs');
const ON_ONE_MACHINE = [
  'memory',
  'spills',
  'default spills',
  'dir',
  'a killed owner',
  "a killed owner's spills",
  'connecting to a folder',
  'a file that was cut short',
  'a takeover',
  'threads',
];

const find = (path: string) => installed(path, 'install-runtimes.sh');

function expectToPass([command, ...args]: string[], env: object) {
  // Under Wine, Node cannot write to a pipe that Linux made.
  const outputPath = join(tempDir(), 'output');
  const output = openSync(outputPath, 'w');
  const { status, error } = spawnSync(command, args, {
    env: { ...process.env, NO_COLOR: '1', ...env },
    stdio: ['ignore', output, output],
    timeout: 100_000,
  });
  closeSync(output);
  expect({ status, error, output: readFileSync(outputPath, 'utf8').trim() }).toEqual({ status: 0, output: 'passed' });
}

describe('Node for Windows, under Wine', () => {
  const onWindows = (path: string) => `Z:${path.replaceAll('/', '\\')}`;
  test.each([...ON_ONE_MACHINE, 'cluster', 'command', 'no Spark service'])('%s', (check) => {
    // The addons that are installed here are those for Linux.
    const node = ['wine', find('node-for-windows/node.exe'), '--no-addons'];
    expectToPass([...node, onWindows(CHECKS), check, onWindows(tempDir())], {
      WINEPREFIX: find('wine'),
      WINEDEBUG: '-all',
    });
  });
});

describe.each([
  ['Bun', 'bun/node_modules/@oven/bun-linux-x64/bin/bun', ['--no-install'], { DO_NOT_TRACK: '1' }],
  ['Deno', 'deno/bin/deno', ['run', '--allow-all'], { DENO_NO_UPDATE_CHECK: '1' }],
])('%s', (_name, program, args, env) => {
  test.each([...ON_ONE_MACHINE, 'no cluster'])('%s', (check) => {
    expectToPass([find(program), ...args, CHECKS, check, tempDir()], env);
  });
});
