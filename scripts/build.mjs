// Compiles src/ into dist/, first installing the dependencies if this is a fresh clone.
import { execSync } from 'node:child_process';
import { chmodSync, existsSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
// Output goes to stderr, because `npm pack --json` runs this script and owns stdout.
const run = (command) => execSync(command, { stdio: ['ignore', 2, 2] });

if (!existsSync('node_modules/typescript')) run('npm ci --include=dev --ignore-scripts');
rmSync('dist', { recursive: true, force: true });
run('npx tsc --noCheck');
if (existsSync('dist/cli/main.js')) chmodSync('dist/cli/main.js', 0o755);
