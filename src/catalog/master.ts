import { deferred } from '../core/async/async.ts';
import { BlockyardError } from '../core/errors.ts';
import type { Clock } from '../platform/clock.ts';
import type { Platform } from '../platform/platform.ts';
import type { CopyStore } from '../storage/copy-store.ts';
import type { Row } from '../storage/table/layout.ts';
import type { BucketTier } from '../storage/tiers/bucket/bucket-tier.ts';
import type { BucketKeeper } from './bucket/bucket-keeper.ts';
import { Catalog } from './catalog.ts';
import { Lineage } from './lineage/lineage.ts';
import { NodeAccounts } from './lineage/node-accounts.ts';
import type { CatalogLog } from './log/log.ts';
import type { MasterState, StateKeeper } from './log/master-state.ts';
import { ClientReports } from './members/client-reports.ts';
import { Departures } from './members/departures.ts';
import { type HostNode, Members } from './members/members.ts';
import type { OwnNode } from './members/own-node.ts';
import { SessionHost } from './sessions/session-host.ts';
import { NO_SESSION_LOG, type SessionLog } from './sessions/session-log.ts';
import { Sessions } from './sessions/sessions.ts';
import { WriteIds } from './write-ids.ts';

/** Who opens the catalog: a store with no listener, a node of a cluster, or `blockyard recover`. */
export type MasterRole = 'embedded' | 'listening' | 'recovering';

/** Where a catalog's entries are. In a folder it shares all this with its node's copies. */
export type CatalogStorage = Pick<CopyStore, 'table' | 'locks' | 'background' | 'counters'>;

/** Which of a journal's leaders a master is. */
export interface Tenure {
  /** Grows with each change of leader. */
  readonly epoch: number;
  /** The journal's URL, without its password. */
  readonly journal: string;
}

/** What a master runs on, and where it keeps what it knows: its node's folder, or a journal. */
export interface MasterHost<Own> extends HostNode<Own>, StateKeeper {
  readonly platform: Platform;
  readonly storage: CatalogStorage;
  readonly log: CatalogLog;
  readonly sessionLog: SessionLog | undefined;
  readonly tenure?: Tenure;
  readonly bucket: BucketTier | undefined;
}

/** A master whose catalog is in its node's folder. A lone store has one, and calls it directly. */
export type FolderMaster = Master<OwnNode>;

/** The master's state. */
export class Master<Own extends OwnNode | undefined = OwnNode | undefined> {
  readonly storage: CatalogStorage;
  readonly state: MasterState;
  readonly lineage: Lineage;
  readonly accounts: NodeAccounts;
  readonly writeIds: WriteIds;
  readonly members: Members<Own>;
  readonly log: CatalogLog;
  readonly catalog: Catalog;
  readonly clients: ClientReports;
  readonly departures: Departures;
  readonly clock: Clock;
  readonly tenure: Tenure | undefined;
  /** Resolves once `state`, as it is now, would outlast a power cut. */
  readonly save: () => Promise<void>;
  /** Set once it has opened, if its node has a bucket. */
  bucket: BucketKeeper | undefined;
  readonly #halted = deferred();

  private constructor(host: MasterHost<Own>, role: MasterRole) {
    const { storage, platform, log, state, save } = host;
    const { background, counters, table, locks } = storage;
    const { clock, random } = platform;
    const report = background.reporter("save the master's state");
    this.storage = storage;
    this.log = log;
    this.clock = clock;
    this.state = state;
    this.save = save;
    this.tenure = host.tenure;
    this.lineage = new Lineage(platform, state, () => log.position);
    this.accounts = new NodeAccounts({
      accounts: state.accounts,
      isLastRunWhole: log.isLastRunWhole,
      save,
      saveSoon: () => void save().catch(report),
      syncCatalog: () => locks.settled().then(() => log.sync()),
    });
    this.writeIds = new WriteIds(random, { state, save, report });
    this.members = new Members(host, background, clock);
    this.clients = new ClientReports(clock);
    this.departures = new Departures(clock);
    const { members, accounts } = this;
    const nextId = () => this.writeIds.next();
    const datesWrites = role !== 'embedded';
    this.catalog = new Catalog({
      datesWrites,
      table,
      locks,
      log,
      members,
      accounts,
      clock,
      counters,
      background,
      nextId,
    });
    members.self?.copies.observe((row) => this.noteOwnCopy(row));
  }

  static async open<Own extends OwnNode | undefined>(host: MasterHost<Own>, role: MasterRole): Promise<Master<Own>> {
    const { storage } = host;
    const sessionLog = host.sessionLog ?? (role === 'embedded' ? undefined : NO_SESSION_LOG);
    const sessionEntries = (await sessionLog?.read()) ?? [];
    const master = new Master(host, role);
    const { state, lineage, accounts, writeIds, catalog } = master;
    const loading = catalog.load();
    if (loading instanceof Promise) await loading;
    // A catalog that is behind would expire, or clear as unfinished, what the nodes know better.
    const isCurrent = role !== 'recovering' && lineage.haltError === undefined;
    if (!isCurrent) master.#standStill();
    if (role === 'embedded') lineage.checkNotHalted();
    if (sessionLog !== undefined) {
      const parts = { host: new SessionHost(catalog, writeIds), log: sessionLog, clock: master.clock };
      // Nor does it know what became of its callers' changes.
      if (!isCurrent) sessionLog.replace([]);
      catalog.sessions = new Sessions({ ...parts, background: storage.background }, isCurrent ? sessionEntries : []);
    }
    if (host.log.isDamaged) {
      for (const { node, isDurable } of state.members) if (isDurable) accounts.distrust(node.id);
    }
    const isInCluster = role !== 'embedded' || state.members.length > 0;
    if (role !== 'recovering') {
      await master.#openBucket(host).catch((error) => {
        master.#standStill();
        throw error;
      });
    }
    if (isInCluster || state.bucket !== undefined) lineage.beginRun(writeIds.firstOfRun, host.tenure?.epoch);
    try {
      // This saves the state, with the new run.
      await writeIds.start(isInCluster);
      if (isCurrent) await catalog.collector.collectOwnerless();
    } catch (error) {
      catalog.cleaner.close();
      catalog.sessions?.beginClosing();
      throw error;
    }
    return master;
  }

  /** Whether nothing ties the catalog to its cluster id yet: no node has ever joined, and it was never rebuilt. */
  get isNew(): boolean {
    return this.state.nextMemberNumber === 1 && !this.lineage.wasRecovered;
  }

  /** Resolves if the master halts during this run. */
  get halted(): Promise<void> {
    return this.#halted.promise;
  }

  /** Whether the catalog outlasts every node's disk. */
  get isJournaled(): boolean {
    return this.tenure !== undefined;
  }

  requireBucket(): BucketKeeper {
    if (this.bucket !== undefined) return this.bucket;
    throw new BlockyardError('ERR_INVALID_OPTION', 'The master has no bucket. Give every node the same "bucket".');
  }

  /** Fails every call from now on, in this run and later ones, until the catalog is rebuilt. */
  async halt(reason: string): Promise<void> {
    if (this.lineage.haltError !== undefined) return;
    this.lineage.halt(reason);
    this.#standStill();
    this.#halted.resolve();
    await this.save();
  }

  /** A copy on the master's own node has changed. This is called at once, so the catalog is never behind on that node. */
  noteOwnCopy(row: Row): void {
    const { self } = this.members;
    if (self !== undefined && this.storage.table.isEntry(row))
      this.catalog.setHolder(row, self, self.copies.tiersOf(row));
  }

  async #openBucket({ bucket, platform }: MasterHost<Own>): Promise<void> {
    const { blockCount } = this.catalog.state.bucket;
    if (bucket !== undefined) {
      const { BucketKeeper } = await import('./bucket/bucket-keeper.ts');
      this.bucket = await BucketKeeper.open(this, bucket, platform.random);
    } else if (blockCount > 0) {
      const message = `The store has ${blockCount} blocks in the bucket ${this.state.bucket?.url}. Open it with that "bucket".`;
      throw new BlockyardError('ERR_INVALID_OPTION', message);
    }
  }

  #standStill(): void {
    this.catalog.cleaner.close();
    this.storage.table.setSuspended(true);
  }
}
