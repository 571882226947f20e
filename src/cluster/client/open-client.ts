import type { AskMaster } from '../../catalog/queries/block-manager-master.ts';
import { BlockyardError } from '../../core/errors.ts';
import type { Backend } from '../../node/backend.ts';
import { LocalNode, type StorageOptions } from '../../node/local-node.ts';
import { RemoteControls } from '../../node/remote/controls.ts';
import { reportWork } from '../../node/remote/work-reports.ts';
import type { BlockMessages } from '../../protocol/cluster.ts';
import { type NetworkSettings, peerOptionsOf } from '../settings.ts';
import { BlockTransferService } from './block-transfer-service.ts';
import { ClusterBlocks } from './cluster-blocks.ts';
import { RemoteMasterClient } from './master-client.ts';
import { MasterLink } from './master-link.ts';

/** Opens a process that writes to and reads from the nodes directly, and holds no copies itself. */
export function openClient(
  addresses: readonly string[],
  options: StorageOptions,
  settings: NetworkSettings,
  signal?: AbortSignal,
): Promise<Backend> {
  const peers = peerOptionsOf(settings);
  return LocalNode.open(options, async (node) => {
    const { storage } = node;
    let clusterId = '';
    let defaultReplicas = 1;
    const link: MasterLink = new MasterLink(addresses, peers, async (connection) => {
      const master = await connection.remote<BlockMessages>().call('hello', undefined);
      clusterId ||= master.clusterId;
      defaultReplicas = master.defaultReplicas;
      if (master.clusterId === clusterId) return;
      const message = `The master at ${link.leadership?.leader} now runs another cluster, without the blocks of this one. Connect again.`;
      throw new BlockyardError('ERR_CLUSTER_MISMATCH', message);
    });
    await link.start(signal).catch((error) => {
      link.close();
      throw error;
    });
    const transfers = new BlockTransferService(peers, storage.counters);
    link.onStalled((address) => transfers.abandon(address));
    const master = new RemoteMasterClient(settings.platform, link, node.identity, storage.counters);
    const context = {
      self: node.identity,
      master,
      transfers,
      storage,
      copies: undefined,
      settings,
      countsLocally: () => false,
      defaultReplicas: () => defaultReplicas,
    };
    const controls = new RemoteControls(link);
    const stopReporting = reportWork(link, node);
    return {
      ...node.resources(),
      clusterId,
      address: undefined,
      blocks: new ClusterBlocks(context, master.directory),
      askMaster: withoutNodeCalls(controls.askMaster),
      events: controls.events,
      backup: controls.backup,
      close() {
        stopReporting();
        link.close();
        transfers.close();
        return node.close();
      },
    };
  });
}

function withoutNodeCalls(askMaster: AskMaster): AskMaster {
  return (name, args, signal) => {
    if (name !== 'registerAgain' && name !== 'reportAgain') return askMaster(name, args, signal);
    return Promise.reject(
      new BlockyardError('ERR_INVALID_STATE', 'A client holds no blocks, so it has none to report.'),
    );
  };
}
