// The calls that move content by handle. Arguments on the hot paths are tuples, whose JSON is half as costly.

import type { BlockKey } from '../core/block-id.ts';
import type { ReadMode, WritePolicy } from '../core/blocks.ts';
import type { Encoding } from '../core/encoding.ts';
import type { PackedStatus } from './status.ts';

/** Names something that one end holds for the other, until it is released or the connection closes. */
export type Handle = number;

/** In place of a handle: the whole content is the reply's payload, and nothing is held. */
export const INLINE: Handle = 0;

export type BlockOffer = [handle: Handle, sizeBytes: number, writeId: number, encoding: Encoding];

/** A block to open. Most reads have no mode, and are just a key. */
export type ReadRequest = BlockKey | readonly [key: BlockKey, mode: ReadMode];

export const readRequestOf = (key: BlockKey, mode: ReadMode | undefined): ReadRequest =>
  mode === undefined ? key : [key, mode];
export const keyOfRead = (request: ReadRequest): BlockKey => (typeof request === 'string' ? request : request[0]);
export const modeOfRead = (request: ReadRequest): ReadMode | undefined =>
  typeof request === 'string' ? undefined : request[1];

export type TransferApi = {
  /** Replies with the bytes. `isWhole` says that this is one part of a read of the whole buffer. */
  'buffer.read'(args: [handle: Handle, position: number, length: number, isWhole: boolean]): undefined;
  /** Replies with frames of records from `position` on, less the fields that are not named, and with where they end. */
  'buffer.readExcerpt'(args: [handle: Handle, position: number, names: readonly string[]]): number;
  'buffer.release'(handle: Handle): undefined;
  /** Takes the bytes as its payload. */
  'writer.write'(handle: Handle): undefined;
  'writer.finish'(args: { handle: Handle; args: unknown }): unknown;
  'writer.abort'(handle: Handle): undefined;
};

/** A `WritePolicy` with its level as a code, and without its signal. */
export type WirePolicy = Omit<WritePolicy, 'level' | 'signal'> & { readonly level: number; readonly signal: undefined };

export type WriteRequest = [key: BlockKey, encoding: Encoding, policy: WirePolicy];

export type BlockWriteApi = {
  /** Takes the content as its payload. */
  'block.put'(request: WriteRequest): PackedStatus | undefined;
  /** Gives a writer, which is finished with the note and gives the status. */
  'block.stage'(request: WriteRequest): Handle;
};
