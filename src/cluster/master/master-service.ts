import { LocalDirectory } from '../../catalog/local-directory.ts';
import type { Master } from '../../catalog/master.ts';
import type { BlockManagerInfo } from '../../catalog/members/block-manager-info.ts';
import type { Sessions } from '../../catalog/sessions/sessions.ts';
import { andThen } from '../../core/async/async.ts';
import type { Hold } from '../../core/blocks.ts';
import type { Session } from '../../core/sessions.ts';
import { answerLocally } from '../../node/local-node.ts';
import { type Controls, serveControls } from '../../node/remote/controls.ts';
import { serveHandover } from '../../node/session/serve-handover.ts';
import type { BlockMessages, Endpoint, NodeMessages, StorageMessages } from '../../protocol/cluster.ts';
import { packAnswer, unpackCommit } from '../../protocol/commit.ts';
import type { Connection } from '../../rpc/connection.ts';
import { protocolError } from '../../rpc/transport/frames.ts';
import { answerLookups } from '../client/lookups.ts';
import type { CopyHost } from '../copies/copy-host.ts';
import { BlockManagerMasterEndpoint, type EndpointOptions } from './block-manager-master-endpoint.ts';
import { BlockSession } from './block-session.ts';
import { NodeSession } from './node-session.ts';
import { Torrent } from './torrent.ts';

/** What the master needs of the store that it runs in. */
export interface ServiceHost extends Pick<Controls, 'stats' | 'backup'> {
  copies(): CopyHost;
  /** Closes that store. */
  stop(): void;
}

/** A master as nodes and clients reach it, wherever its catalog is kept. */
export class MasterService {
  readonly endpoint: BlockManagerMasterEndpoint;
  readonly controls: Controls;
  readonly #master: Master;
  readonly #host: ServiceHost;
  readonly #directory: LocalDirectory;
  readonly #sessions = new Map<Connection, NodeSession>();
  /** By the id of the caller's session. */
  readonly #callers = new Map<string, Connection>();
  #isStopped = false;

  constructor(master: Master, options: EndpointOptions, host: ServiceHost) {
    const torrent = new Torrent(master);
    this.#master = master;
    this.#host = host;
    this.#directory = new LocalDirectory(master);
    this.endpoint = new BlockManagerMasterEndpoint(master, options);
    const askMaster = answerLocally(master, {
      repair: this.endpoint.repair,
      drain: (member) => this.endpoint.drain(member),
      spread: (key, reader) => torrent.spread(key, reader),
      disconnect: (member) => this.#disconnect(member),
      // After the answer has been sent.
      stop: () => void master.clock.nextTurn().then(host.stop),
    });
    this.controls = { askMaster, events: master.catalog.events, stats: host.stats, backup: host.backup };

    const { haltError } = master.lineage;
    if (haltError !== undefined) master.storage.background.report(haltError);
    // Everybody dials again, and is told why the master will not serve.
    void master.halted.then(() => {
      this.endpoint.close();
      this.disconnectAll();
    });
  }

  /** The connection may be a client's or a node's. */
  serve(connection: Connection): void {
    const master = this.#master;
    const blocks = new BlockSession(this.endpoint);
    const member = new NodeSession(this.endpoint, storageEndpointAt(connection));
    serveHandover(connection, {
      nodeId: master.members.hostId,
      directory: this.#directory,
      open: (sessionId) => this.#openSession(sessionId, connection, blocks),
      onLost: (session) => session.detach(),
      isClosing: () => this.#isStopped,
    });
    serveControls(connection, this.controls);
    connection.serve<BlockMessages & NodeMessages>({
      hello: () => blocks.hello(),
      getTargets: () => blocks.getTargets(),
      commit: (request) => andThen(blocks.commit(unpackCommit(request)), packAnswer),
      put: (request, call) => {
        if (call.payload === undefined) throw protocolError('sent a put without bytes');
        master.storage.counters.countTransfer('received', call.payload.length);
        return blocks.put(this.#host.copies(), unpackCommit(request), call.payload, call).then(packAnswer);
      },
      locate: (keys) => answerLookups(master, keys, member.member),
      withdrawCopy: (withdrawal) => blocks.withdrawCopy(withdrawal),
      introduce: (introduction) => member.introduce(introduction),
      registerBlockManager: (registration) => member.registerBlockManager(registration),
      updateBlockInfo: (reports) => member.updateBlockInfo(reports),
      endFullReport: () => member.endFullReport(),
      heartbeat: (stats) => member.heartbeat(stats),
    });
    this.#sessions.set(connection, member);
    connection.onClose(() => {
      this.#sessions.delete(connection);
      blocks.close();
      member.close();
    });
  }

  /** Ends the master's own work. Connections that close from now on say nothing about their nodes. */
  stop(): void {
    const { catalog } = this.#master;
    this.#isStopped = true;
    this.endpoint.close();
    catalog.cleaner.close();
    this.#master.bucket?.stop();
    catalog.sessions?.beginClosing();
  }

  disconnectAll(): void {
    for (const connection of this.#sessions.keys()) connection.close();
  }

  /**
   * It drops the caller's previous connection. Otherwise a commit still on its way there could take effect after the caller
   * had been told that it had not.
   */
  #openSession(sessionId: string, connection: Connection, blocks: BlockSession): Session {
    this.#callers.get(sessionId)?.drop('its caller has connected again');
    this.#callers.set(sessionId, connection);
    connection.onClose(() => this.#callers.delete(sessionId));
    const session = (this.#master.catalog.sessions as Sessions).open(sessionId);
    // The next leader can go on only with the leases and claims that it finds.
    const onceLogged = (hold: Hold) => andThen(this.#master.log.flush(), () => hold);
    return {
      ...session,
      lease: async () => blocks.admit(await onceLogged(await session.lease())),
      keepClaim: (key, claim) => andThen(session.keepClaim(key, claim), onceLogged),
    };
  }

  #disconnect(member: BlockManagerInfo): void {
    for (const [connection, session] of this.#sessions) if (session.member === member) connection.close();
  }
}

function storageEndpointAt(connection: Connection): Endpoint<StorageMessages> {
  const node = connection.remote<StorageMessages>();
  return {
    removeCopies: (names) => node.call('removeCopies', names),
    replicate: (location) => node.call('replicate', location),
    findCopies: (query) => node.call('findCopies', query),
    setDraining: (isDraining) => node.call('setDraining', isDraining),
    getStats: () => node.call('getStats', undefined),
    checkCopy: (copy) => node.call('checkCopy', copy),
    moveToBucket: (names) => node.call('moveToBucket', names),
    getObjectsInUse: () => node.call('getObjectsInUse', undefined),
    verify: () => node.call('verify', undefined),
  };
}
