import { writeOwnCopy } from '../../catalog/log/folder-log.ts';
import type { FolderMaster } from '../../catalog/master.ts';
import type { BlockKey } from '../../core/block-id.ts';
import type { Backend } from '../../node/backend.ts';
import { type LocalNode, masterBackend } from '../../node/local-node.ts';
import { TransferHost } from '../../node/remote/transfer-host.ts';
import { type LeaderMessages, SOLE_MASTER } from '../../protocol/cluster.ts';
import { listen } from '../../rpc/listen.ts';
import type { Row } from '../../storage/table/layout.ts';
import { advertisedAddress } from '../advertise.ts';
import { BlockTransferService } from '../client/block-transfer-service.ts';
import { ClusterBlocks } from '../client/cluster-blocks.ts';
import type { ClusterContext } from '../client/cluster-context.ts';
import { localMasterClient } from '../client/master-client.ts';
import { Replicator } from '../client/replicator.ts';
import { NodeCopies } from '../copies/node-copies.ts';
import { serveCopies } from '../copies/serve-copies.ts';
import { reportRefusedHandshakes } from '../refused-handshakes.ts';
import type { NodeSettings, PeerOptions } from '../settings.ts';
import type { BlockManagerMasterEndpoint } from './block-manager-master-endpoint.ts';
import { BlockSession } from './block-session.ts';
import { judgeCopies } from './copy-verdicts.ts';
import { MasterService } from './master-service.ts';

/** Starts the first node of a cluster: a lone store, plus the master's endpoint and a listener. */
export async function startMasterNode(
  node: LocalNode,
  address: string,
  settings: NodeSettings,
  peers: PeerOptions,
): Promise<Backend> {
  const { storage } = node;
  const master = await node.openMaster('listening', { ...node.identity, rack: settings.rack });
  const lone = masterBackend(node, master);
  const service = new MasterService(master, settings, {
    copies: (): NodeCopies => copies,
    stats: lone.stats,
    backup: lone.backup,
    stop: () => started.onStopRequest?.(),
  });
  const { endpoint } = service;
  const transfers = new BlockTransferService(peers, storage.counters);
  const copies = ownCopiesOf(node, master, endpoint);
  const ownSession = new BlockSession(endpoint);
  const stopServing = () => {
    ownSession.close();
    service.stop();
    transfers.close();
  };
  const onRefusal = reportRefusedHandshakes(master.clock, storage.background);
  const listener = await listen({ ...peers, address, onRefusal }, (connection) => {
    serveCopies(connection, copies, new TransferHost(connection, storage.counters), storage.counters);
    connection.serve<LeaderMessages>({ findLeader: () => SOLE_MASTER });
    service.serve(connection);
  }).catch((error) => {
    stopServing();
    throw error;
  });

  const { self } = master.members;
  try {
    const advertised = advertisedAddress(listener.address, settings.advertise, self.node.host);
    self.node = endpoint.place({ ...self.node, address: advertised });
  } catch (error) {
    stopServing();
    await listener.close();
    throw error;
  }
  const context: ClusterContext = {
    self: self.node,
    master: localMasterClient(node.platform.random, ownSession),
    transfers,
    storage,
    copies,
    settings,
    countsLocally: () => self.takesCopies,
    defaultReplicas: () => master.members.defaultReplicas,
  };
  const cluster = new ClusterBlocks(context, lone.blocks.directory);
  const replicator = new Replicator(context, cluster, copies);
  lone.blocks.cluster = cluster;
  self.endpoint = copies.endpoint((location) => replicator.replicate(location));

  const started: Backend = {
    ...lone,
    // Processes that connect by folder get no sessions here. A session fixes each write's id beforehand, and a write in a
    // cluster takes a new id whenever it is staged again.
    sessions: undefined,
    askMaster: service.controls.askMaster,
    address: self.node.address,
    async close() {
      stopServing();
      await listener.close();
      await master.accounts.close().catch(storage.background.reporter('record that the master stopped cleanly'));
      await lone.close();
    },
  };
  return started;
}

/** The master's node takes copies as any other does. Only its reports need no connection, and its records are entries too. */
function ownCopiesOf(node: LocalNode, master: FolderMaster, endpoint: BlockManagerMasterEndpoint): NodeCopies {
  const { self } = master.members;
  const keep = (row: Row, key: BlockKey) => writeOwnCopy(node.storage, row, key);
  const copies = new NodeCopies(self.node.id, node.storage, node.platform, { keep });
  self.incarnation = copies.incarnation;
  copies.reporter.tellMaster = (reports) => judgeCopies(endpoint, self, reports);
  node.storage.observe((row) => (node.storage.table.isEntry(row) ? master.noteOwnCopy(row) : copies.noteChange(row)));
  return copies;
}
