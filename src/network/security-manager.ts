import type { ConnectionOptions, TlsOptions } from 'node:tls';
import { BlockyardError } from '../core/errors.ts';

/** Whoever records a handshake can try guesses offline, so the secret has to be beyond guessing. */
const MIN_SECRET_LENGTH = 32;
const KEY_BYTES = 32;
const IDENTITY = 'blockyard';
/** OpenSSL ties an external pre-shared key to SHA-256, and this is the quickest suite with that hash. */
const TLS_SETTINGS = { minVersion: 'TLSv1.3', ciphers: 'TLS_AES_128_GCM_SHA256' } as const;

/** Holds the cluster's secret, and turns it into the settings of TLS 1.3 with a pre-shared key. */
export class SecurityManager {
  readonly #secret: string;

  /** A secret that is missing or short is `ERR_INVALID_OPTION`. White space around it is ignored. */
  constructor(secret: unknown) {
    this.#secret = typeof secret === 'string' ? secret.trim() : '';
    if (this.#secret.length >= MIN_SECRET_LENGTH) return;
    // The message never shows the value, which may be a real secret.
    const fault = typeof secret === 'string' ? `has ${this.#secret.length}` : secret ? 'is not a string' : 'is missing';
    const message = `"secret" must be a string of at least ${MIN_SECRET_LENGTH} characters, but ${fault}.`;
    throw new BlockyardError('ERR_INVALID_OPTION', `${message} Make one with \`blockyard secret\`.`);
  }

  /** A new secret of 256 random bits. */
  static generateSecret(): string {
    return crypto.getRandomValues(Buffer.alloc(KEY_BYTES)).toString('hex');
  }

  /** The server has no certificate, so only a client with the key can finish a handshake. */
  async serverOptions(): Promise<TlsOptions> {
    const key = await this.#deriveKey();
    return { ...TLS_SETTINGS, pskCallback: (_socket, identity) => (identity === IDENTITY ? key : null) };
  }

  /** No certificate is trusted. The caller must still check `isSessionReused()`, which shows that the key was used. */
  async clientOptions(): Promise<ConnectionOptions> {
    const psk = await this.#deriveKey();
    const pskCallback = () => ({ psk, identity: IDENTITY });
    return { ...TLS_SETTINGS, pskCallback, ca: [], checkServerIdentity: () => undefined };
  }

  async #deriveKey(): Promise<Buffer> {
    const { hkdfSync } = await import('node:crypto');
    return Buffer.from(hkdfSync('sha256', this.#secret, '', 'blockyard tls psk', KEY_BYTES));
  }
}
