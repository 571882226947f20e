import { abortable, ignore, type MaybePromise } from '../core/async.ts';
import type { Source } from '../core/records.ts';

/** Like `for await`, except that an abort ends it even while the source is silent. */
export async function consume<T>(
  source: Source<T>,
  signal: AbortSignal,
  use: (item: T) => MaybePromise<void>,
): Promise<void> {
  const iterator = Symbol.asyncIterator in source ? source[Symbol.asyncIterator]() : source[Symbol.iterator]();
  try {
    for (
      let step = await abortable(iterator.next(), signal);
      !step.done;
      step = await abortable(iterator.next(), signal)
    ) {
      await use(step.value);
      signal.throwIfAborted();
    }
  } catch (error) {
    // A generator that is in the middle of a step closes only after it, which may be never.
    const closing = (async () => iterator.return?.())().catch(ignore);
    if (!signal.aborted) await closing;
    throw error;
  }
}
