// The server's side of SASL DIGEST-MD5 (RFC 2831), as Spark uses it. It proves the secret and protects no traffic.
import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';

const REALM = 'default';
const DIGEST_URI = `null/${REALM}`;
const NONCE_BYTES = 30;
const DIRECTIVE = /(?:^|,)\s*([\w-]+)=(?:"([^"]*)"|([^,]*))/g;

/** Spark passes the user and the secret through a base64 that breaks its lines. */
export function saslEncode(value: string): string {
  return Buffer.from(value)
    .toString('base64')
    .replace(/.{76}(?=.)/g, '$&\n');
}

function md5(...parts: (string | Buffer)[]): Buffer {
  return parts.reduce((hash, part) => hash.update(part), createHash('md5')).digest();
}

/** One connection's exchange: a challenge, then the check of the client's response. */
export class SaslServer {
  readonly #secret: string;
  readonly #nonce: string;

  constructor(secret: string, nonce = randomBytes(NONCE_BYTES).toString('base64')) {
    this.#secret = secret;
    this.#nonce = nonce;
  }

  challenge(): Buffer {
    return Buffer.from(`realm="${REALM}",nonce="${this.#nonce}",qop="auth",charset=utf-8,algorithm=md5-sess`);
  }

  /** The server's own proof, or `undefined` if the client does not know the secret. */
  verify(token: Buffer): Buffer | undefined {
    const directives = new Map<string, string>();
    for (const [, name, quoted, bare] of token.toString().matchAll(DIRECTIVE)) directives.set(name, quoted ?? bare);
    // Only the client's nonce is taken from the token. If it used other values for the rest, its digest will differ.
    const clientNonce = directives.get('cnonce') ?? '';
    const given = Buffer.from(directives.get('response') ?? '');
    const expected = Buffer.from(this.#digest(clientNonce, 'AUTHENTICATE'));
    if (given.length !== expected.length || !timingSafeEqual(given, expected)) return undefined;
    return Buffer.from(`rspauth=${this.#digest(clientNonce, '')}`);
  }

  #digest(clientNonce: string, method: string): string {
    const credentials = md5(`${saslEncode('sparkSaslUser')}:${REALM}:${saslEncode(this.#secret)}`);
    const a1 = md5(credentials, `:${this.#nonce}:${clientNonce}`).toString('hex');
    const a2 = md5(`${method}:${DIGEST_URI}`).toString('hex');
    return md5(`${a1}:${this.#nonce}:00000001:${clientNonce}:auth:${a2}`).toString('hex');
  }
}
