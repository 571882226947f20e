import type { Master } from '../../catalog/master.ts';
import { deferred } from '../../core/async/async.ts';
import type { Blocks } from '../../core/blocks.ts';
import { DEFAULT_LEASE_MS } from '../../journal/journal.ts';
import type { Backend } from '../../node/backend.ts';
import type { LocalNode } from '../../node/local-node.ts';
import { parseAddress } from '../../rpc/address.ts';
import { listen } from '../../rpc/listen.ts';
import { advertisedAddress } from '../advertise.ts';
import { MasterService } from '../master/master-service.ts';
import { MemberNode } from '../member/member-node.ts';
import { reportRefusedHandshakes } from '../refused-handshakes.ts';
import type { JournalSettings, NodeSettings, PeerOptions } from '../settings.ts';
import { Candidate } from './candidate.ts';
import { openJournal } from './journal-master.ts';
import { moveToJournal } from './move.ts';

/**
 * Starts a node that has a journal. It is a member throughout, and reaches the leader over a connection even while that is
 * itself. So its store always works in the same way, and sees a change of leader as a restart of the master.
 */
export async function startJournalNode(
  node: LocalNode,
  settings: NodeSettings & { readonly listen: string; readonly journal: JournalSettings },
  peers: PeerOptions,
  signal: AbortSignal | undefined,
): Promise<Backend> {
  const { storage, folder, platform, identity } = node;
  const { advertise, journal: journalSettings } = settings;
  if (folder.saved.master !== undefined) {
    await moveToJournal(node, journalSettings, parseAddress('listen', advertise ?? settings.listen), signal);
  }
  const journal = await openJournal(node, journalSettings);
  const onRefusal = reportRefusedHandshakes(platform.clock, storage.background);
  const listener = await listen({ ...peers, address: settings.listen, onRefusal }, (peer) => member.accept(peer)).catch(
    async (error) => {
      await journal.close();
      throw error;
    },
  );
  const address = advertisedAddress(listener.address, advertise, identity.host);
  // It may lead, and be asked for a backup, before it has itself joined.
  const blocks = deferred<Blocks>();
  const serviceOf = (master: Master): MasterService =>
    new MasterService(master, settings, {
      copies: () => member.copies,
      stats: () => storage.stats(),
      backup: async (order) => node.takeBackup(master, await blocks.promise, order),
      stop: () => backend.onStopRequest?.(),
    });
  const leaseMs = journalSettings.leaseMs ?? DEFAULT_LEASE_MS;
  const candidate = new Candidate({ node, journal, leaseMs, address, serviceOf });
  storage.journalIndex = candidate;
  // To find the leader it asks its own listener, which answers from the journal. It uses the bound address, since the
  // advertised one may need a proxy or DNS.
  const ownAddress = advertisedAddress(listener.address, undefined, '127.0.0.1');
  const member = new MemberNode(node, [ownAddress], settings, peers, {
    listener,
    address,
    findLeader: (peer) => candidate.findLeader(peer),
    close: () => candidate.close(),
  });
  let backend: Backend;
  try {
    backend = await candidate.start(() => member.start(signal), signal);
  } catch (error) {
    await member.stop();
    throw error;
  }
  blocks.resolve(backend.blocks);
  return backend;
}
