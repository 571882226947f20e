import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { version } from '../../package.json';
import { freeAddress } from '../cluster/support.ts';
import { tempDir } from '../helpers/index.ts';
import { jsonLines, run, runJson, WITH_SECRET } from './support.ts';

const COMMANDS = [
  'serve',
  'secret',
  'status',
  'ls',
  'stat',
  'put',
  'get',
  'rm',
  'drain',
  'forget',
  'verify',
  'recover',
];

test('--help names every command and the exit codes, and each command has examples', async () => {
  const [overview, ...pages] = await Promise.all([[], ...COMMANDS].map((name) => run([name, '--help'].flat())));
  expect(overview).toMatchObject({ exitCode: 0, stderr: '', stdout: expect.stringContaining('3 not found') });
  for (const [index, name] of COMMANDS.entries()) {
    expect(overview.stdout).toMatch(new RegExp(`^  ${name} `, 'm'));
    expect(pages[index]).toMatchObject({ exitCode: 0, stderr: '' });
    expect(pages[index].stdout).toMatch(new RegExp(`--json[^]*Examples:\\n.*blockyard ${name}`));
  }
  expect((await run(['--version'])).stdout).toBe(`${version}\n`);
  expect(await run([])).toMatchObject({ exitCode: 2, stdout: '', stderr: expect.stringContaining('Usage:') });
});

test('wrong usage exits with 2, says why on stderr, and makes no folder', async () => {
  const [dir, address] = [join(tempDir(), 'new'), await freeAddress()];
  const cases: [args: string[], complaint: string][] = [
    [['stats'], 'Did you mean'],
    [['serve'], '--dir'],
    [['ls'], '--address'],
    [['ls', '--address', address], 'BLOCKYARD_SECRET'],
    [['ls', '--address', address, '--secret', 'x'], 'unknown option'],
    [['ls', '--address', address, '--secret-file', join(dir, 'secret')], 'ENOENT'],
    [['ls', '--address', address, '--dir', dir], 'cannot be used with'],
    [['ls', '--dir', dir, '--kind', 'table'], 'dataset'],
    [['rm', '--dir', dir], 'either'],
    [['rm', 'a', '--prefix', 'a', '--dir', dir], 'either'],
    [['rm', '--prefix', '', '--dir', dir], 'every block'],
    [['put', 'a', '--replicas', 'two', '--dir', dir], 'whole number'],
    [['serve', '--dir', dir, '--listen', address, '--memory', 'plenty'], 'memory'],
    [['serve', '--dir', dir, '--listen', 'nowhere'], 'listen'],
    [['serve', '--dir', dir, '--join', address], 'BLOCKYARD_SECRET'],
  ];
  const check = async ([args, complaint]) => {
    const stderr = expect.stringMatching(new RegExp(`^blockyard: [^]*${complaint}`));
    expect(await run(args), args.join(' ')).toMatchObject({ exitCode: 2, stdout: '', stderr });
  };
  await Promise.all(cases.map(check));
  expect(existsSync(dir)).toBe(false);
});

test('with --json an error is one line of JSON with a code', async () => {
  const address = await freeAddress();
  const cases: [args: string[], exitCode: number, code: string][] = [
    [['ls', '--nonsense'], 2, 'ERR_USAGE'],
    [['ls', '--address', address, '--timeout', '100ms'], 1, 'ERR_MASTER_UNAVAILABLE'],
    [['ls', '--dir', join(tempDir(), 'missing')], 1, 'ERR_STORE_FORMAT'],
  ];
  for (const [args, exitCode, code] of cases) {
    const result = await run([...args, '--json'], { env: WITH_SECRET });
    expect([result.exitCode, ...jsonLines(result.stderr)]).toMatchObject([exitCode, { error: { code } }]);
  }
});

test('secret prints a new one each time', async () => {
  const [{ stdout }, [{ secret }]] = await Promise.all([run(['secret']), runJson(['secret'])]);
  expect(stdout).toMatch(/^\S{32,}\n$/);
  expect(secret).toHaveLength(stdout.length - 1);
  expect(secret).not.toBe(stdout.trim());
});

test("a folder that is not a store's is left as it is by commands that only look", async () => {
  const [empty, occupied] = [tempDir(), tempDir()];
  writeFileSync(join(occupied, 'letter.txt'), 'Dear');
  for (const dir of [empty, occupied]) {
    const before = readdirSync(dir);
    for (const command of ['ls', 'verify']) expect((await run([command, '--dir', dir])).exitCode).toBe(1);
    expect(readdirSync(dir)).toEqual(before);
  }
});
