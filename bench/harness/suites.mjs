// Finds the files of bench/workloads/, and judges figures against their targets. bench/README.md gives their form.
import { readdirSync } from 'node:fs';

export const OURS = 'blockyard';

export async function loadSuites() {
  const folder = new URL('../workloads/', import.meta.url);
  const files = readdirSync(folder).filter((file) => file.endsWith('.mjs'));
  return Promise.all(
    files.sort().map(async (file) => ({ targets: {}, ...(await import(new URL(file, folder))), file })),
  );
}

/** How many times better `ours` is than `theirs`. */
export const advantage = (ours, theirs) =>
  ours.unit.endsWith('/s') ? ours.value / theirs.value : theirs.value / ours.value;

/** Whether a target is met: `undefined` if a figure that it needs is missing from `results[workload][peer]`. */
export function judge(results, workload, target) {
  const isRatio = target.peer !== undefined || target.workload !== undefined;
  const base = isRatio ? results[target.workload ?? workload]?.[target.peer ?? OURS]?.value : 1;
  const actual = results[workload]?.[OURS]?.value / base;
  if (Number.isNaN(actual)) return { isRatio, actual, isMet: undefined };
  return { isRatio, actual, isMet: actual >= (target.atLeast ?? -Infinity) && actual <= (target.atMost ?? Infinity) };
}
