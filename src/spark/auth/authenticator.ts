import { BlockyardError, show } from '../../core/errors.ts';
import { authMessages } from '../protocol/messages.ts';
import { answerChallenge, type TrafficCipher } from './auth-engine.ts';
import { SaslServer } from './sasl.ts';

export function authError(message: string): BlockyardError {
  return new BlockyardError('ERR_AUTH', message);
}

function wrongSecret(): BlockyardError {
  return authError("Authentication failed. spark.authenticate.secret must be the shuffle service's secret.");
}

/** Takes one connection through either of Spark's handshakes, and then ties it to the application that it named. */
export class Authenticator {
  readonly #secret: string | undefined;
  #sasl: SaslServer | undefined;
  #appId: string | undefined;

  /** Without a secret there is no handshake, and the connection may speak for any application. */
  constructor(secret: string | undefined) {
    this.#secret = secret;
  }

  get isComplete(): boolean {
    return this.#secret === undefined || this.#appId !== undefined;
  }

  /** Answers one RPC of the handshake. With a `cipher`, everything after the reply is encrypted. */
  answer(request: Buffer): { reply: Buffer; cipher?: TrafficCipher } {
    if (this.#secret === undefined) {
      throw authError('The shuffle service has no secret. Give it one, or set spark.authenticate to false.');
    }
    if (this.isComplete) throw authError('This connection has authenticated already.');
    if (!authMessages.recognizes(request)) {
      throw authError('The shuffle service requires authentication. Set spark.authenticate and its secret.');
    }
    const message = authMessages.decode(request);
    if (message.type === 'AuthMessage') return this.#admit(message.appId, answerChallenge(this.#secret, message));
    if (this.#sasl !== undefined) return { reply: this.#admit(message.appId, this.#sasl.verify(message.token)) };
    this.#sasl = new SaslServer(this.#secret);
    return { reply: this.#sasl.challenge() };
  }

  checkApp(appId: string): void {
    if (this.#secret === undefined || appId === this.#appId) return;
    throw authError(`Client for ${show(this.#appId)} not authorized for application ${show(appId)}.`);
  }

  #admit<T>(appId: string, proof: T | undefined): T {
    if (proof === undefined) throw wrongSecret();
    this.#appId = appId;
    return proof;
  }
}
