import { ignore, type MaybePromise } from '../../core/async/async.ts';
import type { BlockKey } from '../../core/block-id.ts';
import type { BlockStatus } from '../../core/block-status.ts';
import { OR_STALE, type WritePolicy } from '../../core/blocks.ts';
import { MemoryBuffer } from '../../core/managed-buffer.ts';
import type { DataContext } from '../context.ts';
import { putValue, takeValue } from '../values.ts';
import type { Build, Built, Delivery, Product } from './builds.ts';
import { withEntry } from './entry.ts';
import { UnstoredReader, unlessFull, wasWritten } from './unstored.ts';

const VALUE: Product<unknown> = {
  mode: OR_STALE,
  take: takeValue,
  store: storeValue,
  discardResult: ignore,
  discardContent: ignore,
};

export function getOrCompute(
  context: DataContext,
  key: BlockKey,
  build: Build<unknown>,
  policy: WritePolicy,
): MaybePromise<unknown> {
  const resident = context.blocks.getResident?.(key, context.serializers);
  return resident !== undefined ? resident : context.builds.obtain({ context, key, build, policy, product: VALUE });
}

function storeValue({ context, key, content: value, entry, policy: claimed }: Built): MaybePromise<Delivery<unknown>> {
  const policy = withEntry(claimed, entry);
  let status: MaybePromise<BlockStatus | undefined>;
  try {
    status = putValue(context, key, value, policy);
  } catch (error) {
    status = Promise.reject(error);
  }
  function openUnstored() {
    const encoding = context.serializers.encodingOf(value);
    // A copy, since the builder's caller may change the value while the others read.
    const bytes = Buffer.from(context.serializers.encode(value, encoding));
    return new UnstoredReader(key, encoding, new MemoryBuffer(bytes), policy);
  }
  const deliver = (outcome: BlockStatus | undefined) =>
    wasWritten(outcome) ? { result: value } : { result: value, openUnstored };
  return status instanceof Promise ? status.catch(unlessFull).then(deliver) : deliver(status);
}
