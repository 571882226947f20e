import type { KeyObject } from 'node:crypto';
import { copyBytes } from '../core/bytes.ts';
import type { Seal } from './checksum.ts';

const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const NONCES_PER_DRAW = 256;
export const CIPHER_TRAILER_BYTES = NONCE_BYTES + TAG_BYTES;

/** A store without a key never pays for loading this. */
const crypto = () => process.getBuiltinModule('node:crypto');

let spareNonces: Buffer = Buffer.alloc(0);

function randomNonce(): Buffer {
  if (spareNonces.length === 0) spareNonces = crypto().randomBytes(NONCE_BYTES * NONCES_PER_DRAW);
  const nonce = spareNonces.subarray(0, NONCE_BYTES);
  spareNonces = spareNonces.subarray(NONCE_BYTES);
  return nonce;
}

/**
 * Hides and authenticates pieces with AES-256-GCM. Nonces are random rather than counted, so a position that is written
 * again, after a failed write or a restore from backup, repeats none. Each file has a key of its own, which keeps every
 * key far below the 2^32 messages that random nonces allow.
 */
export class CipherSeal implements Seal {
  readonly trailerBytes = CIPHER_TRAILER_BYTES;
  readonly #key: KeyObject;

  constructor(storeKey: Uint8Array, fileId: string) {
    const fileKey = crypto().hkdfSync('sha256', storeKey, fileId, 'blockyard file', KEY_BYTES);
    this.#key = crypto().createSecretKey(new Uint8Array(fileKey));
  }

  close(piece: Uint8Array, position: number, trailers: Buffer, trailerOffset: number): Uint8Array {
    const nonce = randomNonce();
    const cipher = crypto().createCipheriv(CIPHER, this.#key, nonce).setAAD(positionBytes(position));
    const stored = cipher.update(piece);
    cipher.final();
    trailers.set(nonce, trailerOffset);
    trailers.set(cipher.getAuthTag(), trailerOffset + NONCE_BYTES);
    return stored;
  }

  open(stored: Buffer, position: number, trailers: Buffer, trailerOffset: number): boolean {
    const tagOffset = trailerOffset + NONCE_BYTES;
    const decipher = crypto()
      .createDecipheriv(CIPHER, this.#key, trailers.subarray(trailerOffset, tagOffset), { authTagLength: TAG_BYTES })
      .setAAD(positionBytes(position))
      .setAuthTag(trailers.subarray(tagOffset, tagOffset + TAG_BYTES));
    const piece = decipher.update(stored);
    try {
      decipher.final();
    } catch {
      return false;
    }
    copyBytes(piece, stored, 0);
    return true;
  }
}

function positionBytes(position: number): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeDoubleLE(position);
  return bytes;
}
