import { type BlockKey, showKey } from '../core/block-id.ts';
import { Encoding } from '../core/encoding.ts';
import { BlockyardError } from '../core/errors.ts';

export function notFound(key: BlockKey): BlockyardError {
  return new BlockyardError('ERR_BLOCK_NOT_FOUND', `There is no block ${showKey(key)}. Check with has() first.`);
}

export function wrongType(key: BlockKey, encoding: Encoding, call: string): BlockyardError {
  const [content, reader] =
    encoding === Encoding.Records
      ? ['records', 'values()']
      : [encoding === Encoding.Value ? 'a value' : 'bytes', 'get()'];
  const message = `Block ${showKey(key)} holds ${content}, which ${call} cannot read. Use ${reader}.`;
  return new BlockyardError('ERR_BLOCK_TYPE', message);
}
