import { type BlockKey, showKey } from '../core/block-id.ts';
import { Encoding } from '../core/encoding.ts';
import { BlockyardError } from '../core/errors.ts';

export function notFound(key: BlockKey): BlockyardError {
  return new BlockyardError('ERR_BLOCK_NOT_FOUND', `There is no block ${showKey(key)}. Check with has() first.`);
}

/** A dataset has a `values()` too, so the likeliest cause is that its name was given. */
export function noRecords(key: BlockKey): BlockyardError {
  return new BlockyardError(
    'ERR_BLOCK_NOT_FOUND',
    `${notFound(key).message} What persist() stored is read with dataset().`,
  );
}

export function wrongType(key: BlockKey, encoding: Encoding, call: string): BlockyardError {
  const [content, reader] =
    encoding === Encoding.Records
      ? ['records', 'values()']
      : [encoding === Encoding.Value ? 'a value' : 'bytes', 'get()'];
  const message = `Block ${showKey(key)} holds ${content}, which ${call} cannot read. Use ${reader}.`;
  return new BlockyardError('ERR_BLOCK_TYPE', message);
}
