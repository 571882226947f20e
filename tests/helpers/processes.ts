import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { atEnd } from './scope.ts';

/** The built `blockyard` command. */
export const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/**
 * Runs a script, which gets `input` as JSON in its first argument and prints a line of JSON for each thing that it has
 * to say. It is killed when the test ends. `wrapper` is a command to run Node under.
 */
export function startScript(script: URL, input: unknown, { wrapper = [], nodeOptions = [] } = {}) {
  const node = [process.execPath, ...nodeOptions, fileURLToPath(script), JSON.stringify(input)];
  const [command, ...args] = [...wrapper, ...node];
  const child = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const kill = () => {
    child.kill('SIGKILL');
    return closed;
  };
  atEnd(kill);
  /** The next line, or `null` after the last. */
  const next = async () => JSON.parse((await lines.next()).value ?? 'null');
  return { child, closed, kill, next };
}

/** A wrapper that puts a file system of 4 MiB on `path`, which only the wrapped command can see. */
export function withSmallDisk(path: string): string[] {
  return ['unshare', '-rm', 'sh', '-c', 'mount -t tmpfs -o size=4m none "$0" && exec "$@"', path];
}

/** Whether this user may use `withSmallDisk`. */
export function mayMount(): boolean {
  const [command, ...args] = withSmallDisk(tmpdir());
  return spawnSync(command, [...args, 'true']).status === 0;
}
