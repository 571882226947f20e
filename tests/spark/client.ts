// Just enough of Spark's client to test the service without a JVM.
import { createCipheriv, createDecipheriv, createHash, generateKeyPairSync } from 'node:crypto';
import { connect, type Socket } from 'node:net';
import { deriveKeys, sealKey, unsealKey } from '../../src/spark/auth/auth-engine.ts';
import { saslEncode } from '../../src/spark/auth/sasl.ts';
import { encodeFrame, type Frame, FrameDecoder } from '../../src/spark/protocol/frames.ts';
import { authMessages, type BlockMessage, blockMessages } from '../../src/spark/protocol/messages.ts';

export const EXECUTOR = { appId: 'app-1', execId: '0' };
const NOTHING = Buffer.alloc(0);
const md5 = (...parts) => parts.reduce((hash, part) => hash.update(part), createHash('md5')).digest();

export class Client {
  readonly socket: Socket;
  readonly #received: AsyncIterator<Buffer>;
  #unread = NOTHING;
  #encrypt = (bytes: Buffer) => bytes;
  #decrypt = (bytes: Buffer) => bytes;

  constructor(address: string) {
    const [host, port] = address.split(':');
    this.socket = connect({ host, port: Number(port), noDelay: true }).on('error', () => {});
    this.#received = this.socket[Symbol.asyncIterator]();
  }

  send(...frames: Frame[]): void {
    this.socket.write(this.#encrypt(Buffer.concat(frames.map((frame) => encodeFrame(frame)))));
  }

  async read(sizeBytes: number): Promise<Buffer> {
    const parts = [this.#unread];
    for (let have = this.#unread.length; have < sizeBytes; ) {
      const { value } = await this.#received.next().catch(() => ({ value: undefined }));
      if (value === undefined) throw new Error('closed');
      parts.push(this.#decrypt(value));
      have += value.length;
    }
    const all = parts.length === 1 ? parts[0] : Buffer.concat(parts);
    this.#unread = all.subarray(sizeBytes);
    return all.subarray(0, sizeBytes);
  }

  /** The next frame. A failure frame is thrown. */
  async receive() {
    const decoder = new FrameDecoder();
    const length = await this.read(8);
    decoder.push(length);
    decoder.push(await this.read(Number(length.readBigInt64BE()) - 8));
    const frame = decoder.next(2 ** 31);
    if ('error' in frame) throw new Error(`${frame.type}: ${frame.error}`);
    return frame;
  }

  async rpc(body: Buffer): Promise<Buffer> {
    this.send({ type: 'RpcRequest', requestId: 2n ** 63n - 1n, body });
    const response = await this.receive();
    if (response.requestId !== 2n ** 63n - 1n) throw new Error('the answer is to another request');
    return response.body;
  }

  async call(message: Partial<BlockMessage>) {
    const reply = await this.rpc(blockMessages.encode({ ...EXECUTOR, ...message }));
    return reply.length === 0 ? undefined : blockMessages.decode(reply);
  }

  register(localDirs: string[], overrides = {}) {
    return this.call({ type: 'RegisterExecutor', localDirs, subDirsPerLocalDir: 64, shuffleManager: '', ...overrides });
  }

  /** Asks for all of a stream's chunks at once, as Spark does, and gives each one's bytes or error. */
  async chunks({ streamId, numChunks }, asStreams = false): Promise<(Buffer | Error)[]> {
    const requests = Array.from({ length: numChunks }, (_, chunkIndex) =>
      asStreams
        ? { type: 'StreamRequest', streamId: `${streamId}_${chunkIndex}` }
        : { type: 'ChunkFetchRequest', streamId, chunkIndex },
    );
    this.send(...requests);
    const bodyOf = (frame) => frame.body ?? this.read(Number(frame.byteCount));
    const chunks = [];
    while (chunks.length < numChunks) chunks.push(await this.receive().then(bodyOf, (error) => error));
    return chunks;
  }

  async fetch(blockIds: string[], asStreams = false) {
    return this.chunks(await this.call({ type: 'OpenBlocks', blockIds }), asStreams);
  }

  async sasl(secret: string): Promise<void> {
    const step = (token: string) =>
      this.rpc(authMessages.encode({ type: 'SaslMessage', appId: EXECUTOR.appId, token: Buffer.from(token) }));
    const [, nonce] = /nonce="([^"]+)"/.exec((await step('')).toString());
    const a1 = md5(md5(`${saslEncode('sparkSaslUser')}:default:${saslEncode(secret)}`), `:${nonce}:c`).toString('hex');
    const response = md5(`${a1}:${nonce}:00000001:c:auth:${md5('AUTHENTICATE:null/default').toString('hex')}`);
    await step(`cnonce="c",response=${response.toString('hex')}`);
  }

  async authEngine(secret: string, version: 1 | 2): Promise<void> {
    const { publicKey, privateKey } = generateKeyPairSync('x25519');
    const request = authMessages.encode(sealKey(secret, EXECUTOR.appId, publicKey, NOTHING));
    const reply = await this.rpc(request);
    const serverKey = unsealKey(secret, authMessages.decode(reply), request);
    const { keys, toClientIv, toServerIv } = deriveKeys(privateKey, serverKey, Buffer.concat([request, reply]));
    const algorithm = version === 1 ? 'aes-256-ctr' : 'aes-128-ctr';
    const cipher = createCipheriv(algorithm, keys[version - 1], toServerIv);
    const decipher = createDecipheriv(algorithm, keys[version - 1], toClientIv);
    this.#encrypt = (bytes) => cipher.update(bytes);
    this.#decrypt = (bytes) => decipher.update(bytes);
  }
}
