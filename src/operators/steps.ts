/** Long work on a page, which yields wherever the event loop may run. Its driver checks that the page is still held. */
export type Steps<T = void> = Generator<void, T, void>;

/** How many entries one step visits: about a millisecond's worth, if each misses the cache. */
export const STEP_ENTRIES = 16_384;

/** Calls `visit` on each slice of the range in turn. */
export function* inSteps(start: number, end: number, visit: (from: number, to: number) => void): Steps {
  for (let from = start; from < end; from += STEP_ENTRIES) {
    if (from > start) yield;
    visit(from, Math.min(from + STEP_ENTRIES, end));
  }
}
