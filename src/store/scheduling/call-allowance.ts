// Keeps the calls that have not ended from filling the heap. The count is for all the stores of a thread, which share it.
import { BlockyardError } from '../../core/errors.ts';
import { GIB } from '../../core/units.ts';
import { heapLimitBytes, heapUsedBytes, isHeapTight } from '../../memory/heap-limit.ts';

/** Calls may always take this much of the heap, by estimate. The reserve is as large again. */
const ASSURED_FRACTION = 1 / 8;
/**
 * They may take more until this much is really in use, the callers' own promises included. The rest is for the calls that
 * follow: a loop that awaits nothing goes on making promises, whether or not it is refused.
 */
const USED_FRACTION = 1 / 3;
/** Keeps the number of calls well below what a Map can hold. */
const MAX_BYTES = 4 * GIB;

let chargedBytes = 0;
let limitBytes: number | undefined;
/** Lasts until a call ends, so that a burst is not let in again halfway because some garbage was collected. */
let isFull = false;
/** What calls may take while the reserve is open, and otherwise 0. */
let reserveEndBytes = 0;
let isAwaitingLoopEnd = false;
/** One for all refused calls, since an error is larger than a call. */
let tooManyCalls: BlockyardError | undefined;

const assuredBytes = (limit: number) => Math.min(limit * ASSURED_FRACTION, MAX_BYTES / 2);

/** Why no further call may wait, if that is so. */
export function refusalOfCalls(): BlockyardError | undefined {
  limitBytes ??= heapLimitBytes();
  if (chargedBytes > 0 && !isAwaitingLoopEnd) void openReserveAfterLoop(limitBytes);
  const assured = assuredBytes(limitBytes);
  // The reserve closes well below the limit, so that the last calls of a burst can still finish.
  if (chargedBytes < assured / 2) reserveEndBytes = 0;
  if (chargedBytes < assured || (chargedBytes < reserveEndBytes && !isHeapTight())) return undefined;
  isFull ||= chargedBytes >= MAX_BYTES || heapUsedBytes() >= limitBytes * USED_FRACTION;
  if (!isFull) return undefined;
  const message = "So many calls are waiting that they could fill this thread's heap. Await some before making more.";
  tooManyCalls ??= new BlockyardError('ERR_OUT_OF_MEMORY', message);
  return tooManyCalls;
}

export function chargeCall(sizeBytes: number): void {
  chargedBytes += sizeBytes;
}

export function refundCall(sizeBytes: number): void {
  chargedBytes -= sizeBytes;
  isFull = false;
}

/**
 * The calls that a burst has got in need calls of their own to finish: a build puts its value, and a task does its work.
 * Those get a reserve, which opens once the caller's loop has ended. This is begun early in the loop, so that it resumes
 * before they do.
 */
async function openReserveAfterLoop(limit: number): Promise<void> {
  isAwaitingLoopEnd = true;
  await undefined;
  isAwaitingLoopEnd = false;
  if (isFull && reserveEndBytes === 0) reserveEndBytes = chargedBytes + assuredBytes(limit);
}
