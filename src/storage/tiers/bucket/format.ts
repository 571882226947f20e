// A block in an object: chunks of 64 KiB, each followed by its seal's trailer. An object is one such block, or a *pack*
// of them end to end. Only the catalog knows which blocks those are.

import { ChecksumSeal, crc32, type Seal } from '../../../codec/checksum.ts';
import { CipherSeal } from '../../../codec/encryption.ts';
import { KIB, MIB } from '../../../core/units.ts';

export const CHUNK_BYTES = 64 * KIB;
/** A block up to this size shares its object with others. */
export const MAX_PACKED_BYTES = MIB;
/** How much content goes in one request: a pack, a part of an upload, or a range of a read. */
export const PART_BYTES = 8 * MIB;

/** The same prefix may hold a journal too, so every key is below this. */
export const ROOT = 'blocks/';
export const OBJECTS = `${ROOT}data/`;
export const WITNESSES = `${ROOT}witness/`;
/** Other keys below these are someone else's, such as those of a store whose prefix lies within this one. */
export const OBJECT_NAME = /^[0-9a-f]{12}-\d+$/;
export const WITNESS_NAME = /^[0-9a-f]{12}\.json$/;

/** A chunk is good only in this object, at its own offset. */
export function sealFor(name: string, encryptionKey: Uint8Array | undefined): Seal {
  return encryptionKey ? new CipherSeal(encryptionKey, `bucket ${name}`) : new ChecksumSeal(crc32(Buffer.from(name)));
}

/** An empty block has one chunk too, so that reading it proves something. */
const chunkCountOf = (sizeBytes: number): number => Math.max(1, Math.ceil(sizeBytes / CHUNK_BYTES));

export const storedBytesOf = (sizeBytes: number, { trailerBytes }: Pick<Seal, 'trailerBytes'>): number =>
  sizeBytes + chunkCountOf(sizeBytes) * trailerBytes;

/** What to store for `content` at `offset` of an object. Unless they are encrypted, the chunks are views of it. */
export function sealChunks(seal: Seal, content: Uint8Array, offset: number): Uint8Array[] {
  const { trailerBytes } = seal;
  const pieces: Uint8Array[] = [];
  for (let index = 0; index < chunkCountOf(content.length); index++) {
    const chunk = content.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES);
    const trailer = Buffer.allocUnsafe(trailerBytes);
    pieces.push(seal.close(chunk, offset + index * (CHUNK_BYTES + trailerBytes), trailer, 0), trailer);
  }
  return pieces;
}

/** The content of a block from what is stored at its place, or `undefined` if that is damaged or too short. */
export function openChunks(
  seal: Seal,
  stored: Buffer,
  offset: number,
  sizeBytes: number,
  allocate: (sizeBytes: number) => Buffer = Buffer.allocUnsafe,
): Buffer | undefined {
  if (stored.length < storedBytesOf(sizeBytes, seal)) return undefined;
  const content = allocate(sizeBytes);
  for (let index = 0; index < chunkCountOf(sizeBytes); index++) {
    const chunk = content.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES);
    const start = index * (CHUNK_BYTES + seal.trailerBytes);
    stored.copy(chunk, 0, start, start + chunk.length);
    if (!seal.open(chunk, offset + start, stored, start + chunk.length)) return undefined;
  }
  return content;
}
