import type { AskMaster } from '../../catalog/queries/block-manager-master.ts';
import { deferred, ignore } from '../../core/async/async.ts';
import { type BlockKey, keysWithIdOf } from '../../core/block-id.ts';
import type { BlockManagerId } from '../../core/block-status.ts';
import { masterLinkChannel, publishSoon } from '../../core/diagnostics.ts';
import { BlockyardError } from '../../core/errors.ts';
import type { Backend } from '../../node/backend.ts';
import type { LocalNode } from '../../node/local-node.ts';
import { RemoteControls } from '../../node/remote/controls.ts';
import { TransferHost } from '../../node/remote/transfer-host.ts';
import type {
  CatalogPosition,
  LeaderMessages,
  Leadership,
  Location,
  StorageMessages,
  Welcome,
} from '../../protocol/cluster.ts';
import { findCopies } from '../../protocol/storage-endpoint.ts';
import { formatAddress } from '../../rpc/address.ts';
import type { Connection } from '../../rpc/connection.ts';
import { type Listener, listen } from '../../rpc/listen.ts';
import { NO_ROW, type Row } from '../../storage/table/layout.ts';
import { advertisedAddress } from '../advertise.ts';
import { BlockTransferService } from '../client/block-transfer-service.ts';
import { ClusterBlocks } from '../client/cluster-blocks.ts';
import type { ClusterContext } from '../client/cluster-context.ts';
import { RemoteMasterClient } from '../client/master-client.ts';
import { MasterLink } from '../client/master-link.ts';
import { Replicator } from '../client/replicator.ts';
import { NodeCopies } from '../copies/node-copies.ts';
import { serveCopies } from '../copies/serve-copies.ts';
import { reportRefusedHandshakes } from '../refused-handshakes.ts';
import type { NodeSettings, PeerOptions } from '../settings.ts';
import { LastPosition } from './last-position.ts';
import { Membership } from './membership.ts';

/** The extra parts of a node that has a journal, and so may be elected. The `MemberNode` closes them. */
export interface Candidacy {
  readonly listener: Listener;
  readonly address: string;
  findLeader(peer: Connection): Leadership;
  close(): Promise<void>;
}

/** A node that holds copies for a master, which it reaches over a connection. */
export class MemberNode {
  readonly copies: NodeCopies;
  readonly #node: LocalNode;
  readonly #settings: NodeSettings;
  readonly #peers: PeerOptions;
  readonly #position: LastPosition;
  readonly #membership: Membership;
  readonly #link: MasterLink;
  readonly #transfers: BlockTransferService;
  /** The master may order a copy as soon as the node has registered, which is before it can fetch one. */
  readonly #replicator = deferred<Replicator>();
  readonly #candidacy: Candidacy | undefined;
  #listening: Promise<Listener> | undefined;
  #stopping: Promise<unknown> | undefined;

  constructor(
    node: LocalNode,
    masters: readonly string[],
    settings: NodeSettings,
    peers: PeerOptions,
    candidacy?: Candidacy,
  ) {
    this.#candidacy = candidacy;
    this.#listening = candidacy && Promise.resolve(candidacy.listener);
    this.#node = node;
    this.#settings = settings;
    this.#peers = peers;
    this.#position = new LastPosition(node.folder);
    const { storage } = node;
    const keep = (row: Row, key: BlockKey) => storage.keep(row, key);
    this.copies = new NodeCopies(node.identity.id, storage, node.platform, { keep, position: this.#position });
    storage.observe((row) => this.copies.noteChange(row));
    this.#membership = new Membership(node, this.copies, this.#position, candidacy !== undefined);
    this.#transfers = new BlockTransferService(peers, node.storage.counters);
    this.#link = new MasterLink(masters, peers, async (connection) => {
      const replicate = async (location: Location) => (await this.#replicator.promise).replicate(location);
      connection.serve<StorageMessages>(this.copies.endpoint(replicate));
      await this.#register(connection);
    });
    this.#link.onStalled((address) => this.#transfers.abandon(address));
  }

  async start(signal: AbortSignal | undefined): Promise<Backend> {
    try {
      await this.#link.start(signal);
    } catch (error) {
      await this.stop();
      throw error;
    }
    this.#watchLink();
    const { storage } = this.#node;
    const copies = this.copies;
    const welcome = () => this.#membership.welcome as Welcome;
    const self = welcome().node;
    const master = new RemoteMasterClient(this.#node.platform, this.#link, self, storage.counters);
    const context: ClusterContext = {
      self,
      master,
      transfers: this.#transfers,
      storage,
      copies,
      settings: this.#settings,
      countsLocally: (level) =>
        this.#settings.holdsBlocks && !copies.isDraining && (!level.useDisk || welcome().keepsDisk),
      defaultReplicas: () => welcome().defaultReplicas,
    };
    const blocks = new ClusterBlocks(context, master.directory);
    const controls = new RemoteControls(this.#link);
    this.#replicator.resolve(new Replicator(context, blocks, copies));
    return {
      ...this.#node.resources(),
      clusterId: (this.#position.current as CatalogPosition).clusterId,
      address: self.address,
      blocks,
      askMaster: this.#answeringOwnCalls(controls.askMaster),
      events: controls.events,
      backup: controls.backup,
      close: async () => {
        await this.#membership.leave();
        await this.stop();
        await this.#node.close();
      },
    };
  }

  /** Serves a connection that its listener has accepted. */
  accept(peer: Connection): void {
    const { counters } = this.#node.storage;
    serveCopies(peer, this.copies, new TransferHost(peer, counters), counters);
    peer.serve<LeaderMessages>({ findLeader: () => this.#candidacy?.findLeader(peer) ?? this.#hearsay() });
  }

  /** A leader stops first, so that it does not take its own node for lost. */
  async stop(): Promise<void> {
    this.#stopping ??= Promise.all([this.#candidacy?.close(), this.#stopServing()]);
    await this.#stopping;
  }

  #watchLink(): void {
    const { identity, storage } = this.#node;
    this.#link.observer = {
      changed: (state) => publishSoon(masterLinkChannel, { nodeId: identity.id, state }),
      refused: storage.background.reporter('rejoin the cluster'),
    };
  }

  /** The node listens only now, because by default it does so on whichever interface reaches the master. */
  async #register(connection: Connection): Promise<BlockManagerId> {
    const { listen: wanted, advertise, rack, holdsBlocks } = this.#settings;
    const { identity, storage } = this.#node;
    const reachableHost = connection.localHost ?? identity.host;
    const address = wanted ?? formatAddress({ host: reachableHost, port: 0 });
    const onRefusal = reportRefusedHandshakes(connection.clock, storage.background);
    this.#listening ??= listen({ ...this.#peers, address, onRefusal }, (peer) => this.accept(peer));
    const listener = await this.#listening.catch((cause) => {
      throw new BlockyardError('ERR_INVALID_OPTION', cause.message, { cause });
    });
    const advertised = this.#candidacy?.address ?? advertisedAddress(listener.address, advertise, reachableHost);
    const self = { ...identity, rack, address: advertised };
    return (await this.#membership.register(connection, self, holdsBlocks)).node;
  }

  /** Sends those who look for the leader on to where this node has found it. */
  #hearsay(): Leadership {
    const { term, leader, masters } = this.#link.leadership as Leadership;
    return { isLeader: false, term, leader, masters };
  }

  #answeringOwnCalls(askMaster: AskMaster): AskMaster {
    return (name, args, signal) => {
      if (name === 'registerAgain')
        return this.#link.run((connection) => this.#register(connection), 'repeat', signal) as Promise<never>;
      if (name === 'reportAgain')
        return this.#link.run(() => this.#report(args as BlockKey), 'repeat', signal) as Promise<never>;
      return askMaster(name, args, signal);
    };
  }

  async #report(key: BlockKey): Promise<boolean> {
    const copies = this.copies;
    const found = await findCopies(this.#node.storage, { keys: keysWithIdOf(key) });
    await copies.reporter.send(found);
    return found.some((copy) => copies.find([copy.key, copy.writeId]) !== NO_ROW);
  }

  async #stopServing(): Promise<void> {
    this.#link.close();
    this.#transfers.close();
    await this.#listening?.then((listener) => listener.close(), ignore);
  }
}
