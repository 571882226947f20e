// Spark's AuthEngine: each side sends a fresh X25519 key sealed with the secret, and all later traffic is AES-CTR.
import {
  type Cipher,
  createCipheriv,
  createDecipheriv,
  createPublicKey,
  type Decipher,
  diffieHellman,
  generateKeyPairSync,
  hkdfSync,
  type KeyObject,
  randomBytes,
} from 'node:crypto';
import { protocolError } from '../protocol/fields.ts';
import { type AuthMessage, authMessages } from '../protocol/messages.ts';

const KEY_BYTES = 16;
const SALT_BYTES = 16;
const GCM_IV_BYTES = 12;
const GCM_TAG_BYTES = 16;
const X25519_KEY_BYTES = 32;
/** The top half of every frame's length. */
const FRAME_START = Buffer.alloc(4);
const NOTHING: Buffer = Buffer.alloc(0);

function hkdf(material: string | Buffer, salt: Buffer, info: string | Buffer): Buffer {
  return Buffer.from(hkdfSync('sha256', material, salt, info, KEY_BYTES));
}

/** What a sealed key is bound to. `prior` is the message being answered, or empty. */
function sealingOf(secret: string, appId: string, salt: Buffer, prior: Buffer): { key: Buffer; context: Buffer } {
  const context = Buffer.concat([Buffer.from(appId), salt, prior]);
  return { key: hkdf(secret, salt, context), context };
}

export function sealKey(secret: string, appId: string, publicKey: KeyObject, prior: Buffer): AuthMessage {
  const salt = randomBytes(SALT_BYTES);
  const iv = randomBytes(GCM_IV_BYTES);
  const { key, context } = sealingOf(secret, appId, salt, prior);
  const cipher = createCipheriv('aes-128-gcm', key, iv).setAAD(context);
  const rawKey = publicKey.export({ type: 'spki', format: 'der' }).subarray(-X25519_KEY_BYTES);
  const ciphertext = Buffer.concat([iv, cipher.update(rawKey), cipher.final(), cipher.getAuthTag()]);
  return { type: 'AuthMessage', appId, salt, ciphertext };
}

/** Throws unless the key was sealed with this secret. */
export function unsealKey(secret: string, { appId, salt, ciphertext }: AuthMessage, prior: Buffer): KeyObject {
  const { key, context } = sealingOf(secret, appId, salt, prior);
  const iv = ciphertext.subarray(0, GCM_IV_BYTES);
  const decipher = createDecipheriv('aes-128-gcm', key, iv, { authTagLength: GCM_TAG_BYTES });
  decipher.setAAD(context).setAuthTag(ciphertext.subarray(-GCM_TAG_BYTES));
  const rawKey = Buffer.concat([decipher.update(ciphertext.subarray(GCM_IV_BYTES, -GCM_TAG_BYTES)), decipher.final()]);
  return createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'X25519', x: rawKey.toString('base64url') } });
}

export interface SessionKeys {
  /** The traffic keys of `spark.network.crypto.authEngineVersion` 1 and 2. */
  readonly keys: readonly Buffer[];
  readonly toClientIv: Buffer;
  readonly toServerIv: Buffer;
}

/** `transcript` is the client's message followed by the server's. */
export function deriveKeys(privateKey: KeyObject, publicKey: KeyObject, transcript: Buffer): SessionKeys {
  const shared = diffieHellman({ privateKey, publicKey });
  return {
    keys: [shared, hkdf(shared, transcript, 'derivedKey')],
    toClientIv: hkdf(shared, transcript, 'inputIv'),
    toServerIv: hkdf(shared, transcript, 'outputIv'),
  };
}

/**
 * The server's two cipher streams. The handshake does not say which version the client uses, but the client speaks
 * first, and only the right key turns its first bytes into the start of a frame. So one port serves both versions.
 */
export class TrafficCipher {
  readonly #session: SessionKeys;
  #firstBytes = NOTHING;
  #streams: { toServer: Decipher; toClient: Cipher } | undefined;

  constructor(session: SessionKeys) {
    this.#session = session;
  }

  /** Whether the client has shown that it holds the key, which a replayed challenge does not. */
  get isProven(): boolean {
    return this.#streams !== undefined;
  }

  decrypt(received: Buffer): Buffer {
    if (this.#streams !== undefined) return this.#streams.toServer.update(received);
    const firstBytes = Buffer.concat([this.#firstBytes, received]);
    if (firstBytes.length >= FRAME_START.length) return this.#start(firstBytes);
    this.#firstBytes = firstBytes;
    return NOTHING;
  }

  encrypt(plain: Buffer): Buffer {
    if (this.#streams === undefined) throw protocolError('The client must be the first to send encrypted bytes.');
    return this.#streams.toClient.update(plain);
  }

  #start(firstBytes: Buffer): Buffer {
    const { keys, toClientIv, toServerIv } = this.#session;
    for (const key of keys) {
      const algorithm = `aes-${key.length * 8}-ctr`;
      const toServer = createDecipheriv(algorithm, key, toServerIv);
      const plain = toServer.update(firstBytes);
      if (!FRAME_START.equals(plain.subarray(0, FRAME_START.length))) continue;
      this.#streams = { toServer, toClient: createCipheriv(algorithm, key, toClientIv) };
      return plain;
    }
    throw protocolError('The traffic cannot be decrypted. Set spark.network.crypto.cipher to AES/CTR/NoPadding.');
  }
}

/** The server's answer and the cipher for what follows it, or `undefined` if the client does not know the secret. */
export function answerChallenge(
  secret: string,
  challenge: AuthMessage,
): { reply: Buffer; cipher: TrafficCipher } | undefined {
  let clientKey: KeyObject;
  try {
    clientKey = unsealKey(secret, challenge, NOTHING);
  } catch {
    return undefined;
  }
  const request = authMessages.encode(challenge);
  const { publicKey, privateKey } = generateKeyPairSync('x25519');
  const reply = authMessages.encode(sealKey(secret, challenge.appId, publicKey, request));
  return { reply, cipher: new TrafficCipher(deriveKeys(privateKey, clientKey, Buffer.concat([request, reply]))) };
}
