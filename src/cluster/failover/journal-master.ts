import type { CatalogReplica } from '../../catalog/log/catalog-replica.ts';
import { JournalLog } from '../../catalog/log/journal-log.ts';
import { Master, type MasterRole } from '../../catalog/master.ts';
import { Background } from '../../core/async/background.ts';
import { Journal } from '../../journal/journal.ts';
import type { Term } from '../../journal/term.ts';
import type { LocalNode } from '../../node/local-node.ts';
import { KeyLocks } from '../../storage/key-locks.ts';
import type { JournalSettings } from '../settings.ts';

/** A node's election, with the catalog as it stood then. */
export interface WonElection {
  readonly journal: Journal;
  readonly term: Term;
  readonly replica: CatalogReplica;
}

export async function openJournal(node: LocalNode, { openBackend, leaseMs }: JournalSettings): Promise<Journal> {
  const { platform, storage, options } = node;
  const { encryptionKey } = options.disk;
  return new Journal({
    backend: await openBackend(),
    platform,
    background: storage.background,
    encryptionKey,
    leaseMs,
  });
}

/** Opens the master that runs for one term. */
export function openJournalMaster(node: LocalNode, { journal, term, replica }: WonElection, role: MasterRole) {
  const { platform, storage, identity } = node;
  const log = new JournalLog(term, replica, platform.random);
  const { table, state, save, sessionLog } = log;
  // Once the term is over all of the master's work fails, and the next leader does it instead.
  const background = new Background();
  background.deliverTo((error) => {
    if (error.code !== 'ERR_MASTER_UNAVAILABLE' && !term.signal.aborted) storage.background.report(error);
    return true;
  });
  const host = {
    nodeId: identity.id,
    isDurable: storage.disk.isDurable,
    ownNode: undefined,
    platform,
    storage: { table, locks: new KeyLocks(), background, counters: storage.counters },
    log,
    state,
    save,
    sessionLog,
    bucket: storage.bucket,
    tenure: { epoch: term.leader.epoch, journal: journal.name },
  };
  return Master.open(host, role);
}
