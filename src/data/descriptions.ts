// The small block that describes, and owns, a dataset, broadcast or shuffle. It is JSON, whatever the serializer.
import type { BlockKey } from '../core/block-id.ts';
import type { WritePolicy } from '../core/blocks.ts';
import { Encoding } from '../core/encoding.ts';
import type { DataContext } from './context.ts';
import { getValue } from './values.ts';

export async function putDescription(context: DataContext, key: BlockKey, description: object, policy: WritePolicy) {
  await context.blocks.put(key, Encoding.Buffer, Buffer.from(JSON.stringify(description)), policy);
}

export async function readDescription<T>(
  context: DataContext,
  key: BlockKey,
  signal?: AbortSignal,
): Promise<T | undefined> {
  const bytes = (await getValue(context, key, signal)) as Buffer | undefined;
  return bytes && JSON.parse(bytes.toString());
}
