import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** What the running test has opened. Tests that use it cannot be `concurrent`. */
let current: { root: string; cleanUps: ((hasPassed: boolean) => unknown)[] } | undefined;

function scope() {
  if (current !== undefined) return current;
  const opened = { root: mkdtempSync(join(tmpdir(), 'yard-test-')), cleanUps: [] };
  onTestFinished(async ({ task }) => {
    current = undefined;
    const failures = [];
    for (const cleanUp of opened.cleanUps.reverse()) {
      await (async () => cleanUp(task.result?.state !== 'fail'))().catch((error) => failures.push(error));
    }
    rmSync(opened.root, { recursive: true, force: true });
    if (failures.length > 0) throw failures[0];
  });
  current = opened;
  return opened;
}

/** An empty folder, which is deleted after everything else that the test opened has closed. */
export function tempDir(): string {
  return mkdtempSync(join(scope().root, 'd'));
}

/** Runs `cleanUp` when the test ends: the latest first, and all before its folders are deleted. */
export function atEnd(cleanUp: (hasPassed: boolean) => unknown): void {
  scope().cleanUps.push(cleanUp);
}
