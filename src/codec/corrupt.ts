import { BlockyardError } from '../core/errors.ts';

export function corrupt(reason: string, cause?: unknown): BlockyardError {
  const message = `Stored bytes cannot be decoded: ${reason}. Remove the block or write it again.`;
  return new BlockyardError('ERR_BLOCK_CORRUPT', message, { cause });
}
