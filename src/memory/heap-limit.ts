import { getHeapStatistics } from 'node:v8';
import { resourceLimits } from 'node:worker_threads';
import { heapUse, oldGenerationBytes } from '../core/heap-use.ts';
import { MIB } from '../core/units.ts';

const OLD_SPACE_FLAG = /--max[-_]old[-_]space[-_]size=([1-9]\d*)/g;

/**
 * How much this thread's heap can keep. V8's own figure includes the young generation, which keeps nothing for long
 * and is most of a small heap, so a limit that was set for the old generation comes first.
 */
export function heapLimitBytes(): number {
  const flags = [process.env.NODE_OPTIONS, ...process.execArgv].join(' ');
  const oldSpaceMib = [...flags.matchAll(OLD_SPACE_FLAG)].at(-1)?.[1] ?? resourceLimits.maxOldGenerationSizeMb;
  return Math.min(getHeapStatistics().heap_size_limit, Number(oldSpaceMib ?? Infinity) * MIB);
}

const TIGHT_FRACTION = 3 / 4;
/** The young generation's survivors arrive all at once, and V8 gives up if the old one could not take them. */
const MIN_HEADROOM_BYTES = 32 * MIB;
let tightBytes: number | undefined;

/** What this thread's heap really holds. Garbage counts until it is collected. */
export function heapUsedBytes(): number {
  return heapUse().heapUsed;
}

/** Whether this thread should keep no more objects than it must. It takes less than a microsecond while it need not. */
export function isHeapTight(usedBytes = heapUsedBytes()): boolean {
  tightBytes ??= tightBytesFor(heapLimitBytes());
  return usedBytes > tightBytes && oldGenerationBytes() > tightBytes;
}

function tightBytesFor(limitBytes: number): number {
  return Math.max(Math.min(limitBytes * TIGHT_FRACTION, limitBytes - MIN_HEADROOM_BYTES), limitBytes / 2);
}
