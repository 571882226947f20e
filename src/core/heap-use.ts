// What this thread's heap really holds. Garbage counts until it is collected.
import { getHeapSpaceStatistics, getHeapStatistics } from 'node:v8';

/** Bun has no V8, and walks all of its heap to imitate V8's statistics: milliseconds, where Node takes a microsecond. */
const HAS_V8 = process.versions.bun === undefined;

/** The bytes on the heap, and those outside it that its objects keep. */
export function heapUse(): { heapUsed: number; external: number } {
  if (!HAS_V8) return process.memoryUsage();
  const { used_heap_size, external_memory } = getHeapStatistics();
  return { heapUsed: used_heap_size, external: external_memory };
}

/** The bytes on the heap, less the young generation where that can be told apart. */
export function oldGenerationBytes(): number {
  if (!HAS_V8) return heapUse().heapUsed;
  const oldSpaces = getHeapSpaceStatistics().filter((space) => !space.space_name.startsWith('new_'));
  return oldSpaces.reduce((sum, space) => sum + space.space_used_size, 0);
}
