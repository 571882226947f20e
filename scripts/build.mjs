// Builds the package, first installing the dependencies if this is a fresh clone.
//
// dist/ is what ships: the types, and the entry points bundled, since loading one file is several times quicker than
// loading a hundred. build/ has every module on its own, for tests that run one layer in a child process.
import { execSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
// Output goes to stderr, because `npm pack --json` runs this script and owns stdout.
const run = (command) => execSync(command, { stdio: ['ignore', 2, 2] });

if (!existsSync('node_modules/typescript')) run('npm ci --include=dev --ignore-scripts');
for (const folder of ['dist', 'build']) rmSync(folder, { recursive: true, force: true });
run('npx tsc --noCheck');

const { exports, bin } = JSON.parse(readFileSync('package.json', 'utf8'));
const entryNames = JSON.stringify([exports, bin]).match(/(?<=dist\/)[\w/-]+(?=\.js)/g);
const { build } = await import('rolldown');
await build({
  input: Object.fromEntries(entryNames.map((name) => [name, `build/${name}.js`])),
  platform: 'node',
  external: (id) => !id.startsWith('.') && !isAbsolute(id),
  output: {
    dir: 'dist',
    chunkFileNames: 'chunks/[name].js',
    minifyInternalExports: false,
    // All that importing the library loads is one file.
    codeSplitting: { groups: [{ name: 'library', test: /build[\\/]index\.js$/ }] },
  },
});
cpSync('src/dashboard/page', 'dist/dashboard/page', { recursive: true });
chmodSync(bin.blockyard, 0o755);
