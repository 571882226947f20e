import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** The paths under `dir`, oldest segment first. By default, the files that the quota counts. */
export function filesIn(dir: string, pattern = /\.(segment|block)$/): string[] {
  const names = readdirSync(dir, { recursive: true, encoding: 'utf8' }).filter((name) => pattern.test(name));
  return names.sort().map((name) => join(dir, name));
}

export function bytesIn(dir: string, pattern?: RegExp): number {
  return filesIn(dir, pattern).reduce((sum, path) => sum + statSync(path).size, 0);
}

/** The content of each ordinary file in `dir`. */
export function snapshot(dir: string): Map<string, Buffer> {
  const files = readdirSync(dir, { withFileTypes: true }).filter((entry) => entry.isFile());
  return new Map(files.map(({ name }) => [name, readFileSync(join(dir, name))]));
}

export function flip(path: string, position: number, mask = 1): void {
  const bytes = readFileSync(path);
  bytes[position] ^= mask;
  writeFileSync(path, bytes, { flag: 'r+' });
}
