import type { MaybePromise } from '../../core/async/async.ts';
import type { BlockManagerId } from '../../core/block-status.ts';
import { bytesOf, type Content } from '../../core/blocks.ts';
import type { Counters } from '../../core/counters.ts';
import { BlockyardError, storeClosed } from '../../core/errors.ts';
import type { ManagedBuffer } from '../../core/managed-buffer.ts';
import { type OfferedBlock, TransferClient } from '../../node/remote/transfer-client.ts';
import type { BucketLocation, CopyMessages, CopyName, CopySpec, Outcome, Receipt } from '../../protocol/cluster.ts';
import { packSpec, unpackReceipt } from '../../protocol/commit.ts';
import { type Connection, MAX_PAYLOAD_BYTES, type Remote } from '../../rpc/connection.ts';
import { type DialOptions, dial } from '../../rpc/dial.ts';
import { type CopyHost, type CopyWriter, putStaged } from '../copies/copy-host.ts';
import { ReadAheadBuffer } from './read-ahead-buffer.ts';

/** Another node, over one connection. */
class Peer implements CopyHost {
  readonly connection: Connection;
  readonly #nodeId: string;
  readonly #remote: Remote<CopyMessages>;
  readonly #transfers: TransferClient;

  constructor(nodeId: string, connection: Connection, counters: Counters) {
    this.connection = connection;
    this.#nodeId = nodeId;
    this.#remote = connection.remote();
    this.#transfers = new TransferClient(connection.remote(), counters);
  }

  async put(spec: CopySpec, content: Content): Promise<Receipt> {
    const payload = bytesOf(content);
    if (payload.length > MAX_PAYLOAD_BYTES)
      return putStaged(this, spec, payload.length, (writer) => writer.write(payload));
    this.#transfers.counters.countTransfer('sent', payload.length);
    return unpackReceipt(await this.#remote.call('copy.put', [this.#nodeId, packSpec(spec)], { payload }));
  }

  async stage(spec: CopySpec): Promise<CopyWriter> {
    const writer = this.#transfers.writer(await this.#remote.call('copy.stage', [this.#nodeId, spec]));
    return {
      write: (content) => writer.write(bytesOf(content)),
      finish: (extras) => writer.finish(extras),
      abort: () => writer.abort(),
    };
  }

  settle(writeId: number, outcome: Outcome, sequence = 0): void {
    this.#remote.notify('copy.settle', [writeId, outcome, sequence]);
  }

  /** `undefined` if the node has no such copy. */
  async open(copy: CopyName): Promise<OfferedBlock | undefined> {
    const { result, payload } = await this.#remote.fetch('copy.open', [this.#nodeId, copy]);
    const block = result && this.#transfers.acceptBlock({ result, payload });
    if (block === undefined || block.content.sizeBytes <= MAX_PAYLOAD_BYTES) return block;
    return { ...block, content: new ReadAheadBuffer(block.content, this.connection.clock) };
  }

  /** Has the node read a block from the bucket. */
  async openInBucket(copy: CopyName, traits: number, location: BucketLocation): Promise<ManagedBuffer> {
    const reply = await this.#remote.fetch('bucket.open', [this.#nodeId, copy, traits, location]);
    return this.#transfers.acceptBlock(reply).content;
  }
}

interface Route {
  readonly address: string;
  readonly dialling: AbortController;
  peer: MaybePromise<Peer>;
}

/** Keeps one connection to each node that this process has talked to. All transfers to that node share it. */
export class BlockTransferService {
  readonly #options: DialOptions;
  readonly #counters: Counters;
  readonly #routes = new Map<string, Route>();
  /** The addresses that were abandoned, and have not answered since. */
  readonly #stalled = new Set<string | undefined>();
  #isClosed = false;

  constructor(options: DialOptions, counters: Counters) {
    this.#options = options;
    this.#counters = counters;
  }

  peer({ id, address = '' }: BlockManagerId): MaybePromise<Peer> {
    const name = `${id} ${address}`;
    const known = this.#routes.get(name);
    if (known !== undefined) return known.peer;
    if (this.#isClosed) return Promise.reject(storeClosed());
    const dialling = new AbortController();
    const connecting = dial(address, { ...this.#options, signal: dialling.signal }).then((connection) => {
      route.peer = new Peer(id, connection, this.#counters);
      this.#stalled.delete(address);
      connection.onClose(() => this.#routes.delete(name));
      if (dialling.signal.aborted) connection.close();
      return route.peer;
    });
    const route: Route = { address, dialling, peer: connecting };
    connecting.catch(() => this.#routes.delete(name));
    this.#routes.set(name, route);
    return connecting;
  }

  isStalled({ address }: BlockManagerId): boolean {
    return this.#stalled.has(address);
  }

  /** Fails the transfers to a node that is known to have stalled, which would otherwise wait out the timeout. */
  abandon(stalledAddress: string): void {
    this.#stalled.add(stalledAddress);
    for (const { address, dialling, peer } of this.#routes.values()) {
      if (address !== stalledAddress) continue;
      dialling.abort(new BlockyardError('ERR_CONNECTION', `The node at ${address} has stalled.`));
      if (peer instanceof Peer) peer.connection.drop('the other end has stalled');
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const { dialling, peer } of this.#routes.values()) {
      dialling.abort(storeClosed());
      if (peer instanceof Peer) peer.connection.close();
    }
  }
}
