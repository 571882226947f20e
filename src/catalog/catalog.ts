import { andFinally, andThen, type MaybePromise } from '../core/async/async.ts';
import type { Background } from '../core/async/background.ts';
import { type BlockKey, groupOf, idOf, kindOf } from '../core/block-id.ts';
import type { BlockStatus, RemovalCause } from '../core/block-status.ts';
import type { ReadMode } from '../core/blocks.ts';
import type { Counters } from '../core/counters.ts';
import type { Clock } from '../platform/clock.ts';
import type { CopyName } from '../protocol/cluster.ts';
import { EvictableBlocks } from '../storage/eviction/evictable-blocks.ts';
import { packHolder } from '../storage/holders.ts';
import type { KeyLocks } from '../storage/key-locks.ts';
import type { BlockTable } from '../storage/table/block-table.ts';
import { writeExtras } from '../storage/table/extras.ts';
import { NO_ROW, type Row } from '../storage/table/layout.ts';
import { levelOf, type Version } from '../storage/version.ts';
import { Claims } from './claims.ts';
import { ContextCleaner } from './context-cleaner.ts';
import { EntryStatuses } from './entry-statuses.ts';
import { EventBus } from './events.ts';
import { GroupCollector } from './group-collector.ts';
import type { Doubt, NodeAccounts } from './lineage/node-accounts.ts';
import type { CatalogLog } from './log/log.ts';
import type { BlockManagerInfo } from './members/block-manager-info.ts';
import type { Members } from './members/members.ts';
import { ReadViews } from './read-views.ts';
import type { Sessions } from './sessions/sessions.ts';
import type { Entry } from './state/entry.ts';
import type { Groups } from './state/groups.ts';
import { CatalogState } from './state/state.ts';

export interface CommitCondition {
  readonly ifAbsent?: boolean;
  readonly claimId?: number;
}

export interface CatalogParts {
  readonly table: BlockTable;
  readonly locks: KeyLocks;
  readonly log: CatalogLog;
  readonly members: Members;
  readonly accounts: NodeAccounts;
  readonly clock: Clock;
  readonly counters: Counters;
  readonly background: Background;
  /** Whether entries on disk say when they were written, by which a recovery tells which of two writes is later. */
  readonly datesWrites: boolean;
  /** Gives the numbers of claims. */
  nextId(): number;
}

/**
 * Decides each id's current write. A change is judged, appended to the log and applied to the state, all under the id's
 * lock, which makes each id one linearizable register. Then the nodes are told to delete what has been left behind.
 *
 * It never touches content. The node that it runs on is a member like any other, whose orders need no connection.
 */
export class Catalog {
  readonly state: CatalogState;
  readonly groups: Groups;
  readonly locks: KeyLocks;
  readonly events = new EventBus({ isOrigin: true });
  readonly claims: Claims;
  readonly statuses: EntryStatuses;
  readonly collector: GroupCollector;
  readonly cleaner: ContextCleaner;
  readonly views: ReadViews;
  /** Set if callers in other processes may outlast this run of the catalog. */
  sessions: Sessions | undefined;
  readonly #table: BlockTable;
  readonly #log: CatalogLog;
  readonly #members: Members;
  readonly #accounts: NodeAccounts;
  readonly #clock: Clock;
  readonly #background: Background;
  readonly #datesWrites: boolean;
  readonly #evictable: EvictableBlocks;

  constructor({
    table,
    locks,
    log,
    members,
    accounts,
    clock,
    counters,
    background,
    datesWrites,
    nextId,
  }: CatalogParts) {
    this.state = new CatalogState(table, members, clock.now());
    this.groups = this.state.groups;
    this.locks = locks;
    this.claims = new Claims(nextId, {
      onOvertaken: (id) => this.sessions?.endClaim(id),
      onTagRemoved: (tag) => this.sessions?.noteRemovedTag(tag),
    });
    this.statuses = new EntryStatuses(this.state, members, clock);
    this.collector = new GroupCollector(this.state, clock, background, (...removal) => this.#removeIf(...removal));
    this.cleaner = new ContextCleaner(this.state, clock, background, (entry) => this.removeVersion(entry, 'expired'));
    this.views = new ReadViews(table, (row) => this.#deleteCopiesOf(this.state.entryAt(row)));
    this.#table = table;
    this.#log = log;
    this.#members = members;
    this.#accounts = accounts;
    this.#clock = clock;
    this.#datesWrites = datesWrites;
    this.#background = background;
    this.#evictable = new EvictableBlocks(table, locks, counters, (row) =>
      this.removeVersion(this.state.entryAt(row), 'evicted'),
    );
  }

  /** Takes in what the log has. Nothing else may be called until it has. */
  load(): MaybePromise<void> {
    const loading = this.#log.loadSnapshot((row) => this.state.restore(row));
    return andThen(loading, () => {
      // Uses are not recorded, so after a restart an idle group gets its full time again.
      for (const group of this.groups.all()) this.collector.noteUse(group);
      this.cleaner.schedule();
    });
  }

  /** The row of the id's entry, unless it has expired and the read does not take it as a stale one. */
  currentRow(key: BlockKey, mode?: ReadMode): Row {
    if (mode?.writeId !== undefined) return this.views.find(key, mode.writeId);
    const row = this.#table.findEntry(key);
    if (!this.statuses.hasExpired(this.#table.expiresAtOf(row))) return row;
    return mode?.orStale && !this.statuses.hasExpired(this.state.expiry.endOf(row)) ? row : NO_ROW;
  }

  /** The entry in that row. */
  current(key: BlockKey, mode?: ReadMode): Entry | undefined {
    const row = this.currentRow(key, mode);
    return row === NO_ROW ? undefined : this.state.entryAt(row, key);
  }

  /**
   * Makes the version in `row` current if the condition allows, and gives the id's status. The caller has set the row's
   * holders, and holds it until this settles.
   */
  commit(row: Row, key: BlockKey, condition: CommitCondition): MaybePromise<BlockStatus | undefined> {
    if (this.#datesWrites) this.#date(row);
    return this.locks.run(key, () => this.#commit(row, key, condition));
  }

  /** `commit` for a version that may have no row yet. */
  commitVersion(version: Version, sizeBytes: number, holders: readonly number[], condition: CommitCondition) {
    const { key, writeId, traits, extras } = version;
    const table = this.#table;
    const row = table.acquire(key, writeId, traits, sizeBytes);
    const commit = () => {
      if (!table.isEntry(row)) {
        if (extras !== undefined) writeExtras(table, row, extras);
        table.details.setHolders(row, holders);
      }
      return this.commit(row, key, condition);
    };
    return andFinally(commit, () => table.release(row));
  }

  /** Whether there was a block for users to miss. `changeId` is a session's name for this removal. */
  remove(key: BlockKey, changeId?: number): MaybePromise<boolean> {
    this.claims.overtake(key);
    this.#discardDoubtsAbout(key);
    // With no block to remove nothing else is logged, and a build that it has overtaken must not be resumed.
    const onceLogged = (wasThere: boolean) => wasThere || andThen(this.#log.flush(), () => false);
    return andThen(this.#removeIf(key, undefined, 'removed', changeId), onceLogged);
  }

  /** Removes the block unless another has taken its place. */
  removeVersion({ key, writeId }: Entry, cause: RemovalCause, changeId?: number): MaybePromise<boolean> {
    return this.#removeIf(key, writeId, cause, changeId);
  }

  /** Removes a version that is of no more use, for a caller that does not wait. */
  evict(entry: Entry): void {
    const removal = this.removeVersion(entry, 'evicted');
    if (removal instanceof Promise) removal.catch(this.#background.reporter('remove an evicted block'));
  }

  /** Has these copies deleted, whatever became of their writes. It never rejects. */
  discard(doubts: readonly Doubt[]): Promise<unknown> {
    return Promise.all(doubts.map(({ nodeId, copy }) => this.#deleteCopy(nodeId, copy)));
  }

  /** Takes one node's copy out of the catalog, and has the node delete it. It never rejects. */
  async removeCopy(entry: Entry, member: BlockManagerInfo): Promise<void> {
    if (this.state.isCurrent(entry)) this.setHolder(entry.row, member, 0);
    await this.#deleteCopy(member.node.id, [entry.key, entry.writeId]);
  }

  /** Records where a node has its copy of the entry in `row`. With no tiers it has none. */
  setHolder(row: Row, member: BlockManagerInfo, tiers: number): void {
    const former = this.statuses.holderOn(row, member);
    const holder = tiers === 0 ? 0 : packHolder(member.number, tiers);
    if (holder === former) return;
    this.state.setHolder(row, former, holder);
    const hasOnlyMoved = former !== 0 && holder !== 0;
    if (hasOnlyMoved && !this.events.isObserved) return;
    const entry = this.state.entryAt(row);
    if (entry.isDroppable && this.#members.copiesOf(entry).length === 0) {
      this.evict(entry);
      return;
    }
    this.announce(entry);
    if (hasOnlyMoved) return;
    this.groups.touch(groupOf(entry.key));
    this.#background.run('record where a block is', () => this.saveHolders(entry));
  }

  saveHolders(entry: Entry): MaybePromise<void> {
    const { row, key } = entry;
    return this.locks.run(key, () =>
      this.state.isCurrent(entry) ? this.#holding(row, () => this.#log.amend(row, key)) : undefined,
    );
  }

  #date(row: Row): void {
    const { details } = this.#table;
    const isOnDisk = levelOf(this.#table.traitsOf(row)).useDisk;
    if (isOnDisk && details.writtenAtOf(row) === 0) details.setWrittenAt(row, this.#clock.now());
  }

  #commit(row: Row, key: BlockKey, condition: CommitCondition): MaybePromise<BlockStatus | undefined> {
    const replaced = this.#table.findEntry(key);
    if (!this.#allows(row, key, replaced, condition)) return this.#refuse(key, replaced);
    if (replaced === NO_ROW && this.#table.isFull) {
      return this.#evictable.makeRoomInIndex().then(() => this.#append(row, key, replaced, condition));
    }
    return this.#append(row, key, replaced, condition);
  }

  #append(row: Row, key: BlockKey, replaced: Row, condition: CommitCondition): MaybePromise<BlockStatus> {
    if (replaced !== NO_ROW) this.#noteEnding(replaced, key, undefined);
    const logged = this.#log.commit(row, key, replaced);
    if (logged === undefined) return this.#apply(row, key, replaced, condition);
    return logged.then(() => this.#apply(row, key, replaced, condition));
  }

  #allows(row: Row, key: BlockKey, replaced: Row, { ifAbsent, claimId }: CommitCondition): boolean {
    if (kindOf(key) !== 'block') this.collector.checkCommit(row, key);
    if (replaced === row) return false;
    if (claimId !== undefined) return this.claims.isValid(key, claimId, this.#table.details.propertiesOf(row)?.tags);
    if (!ifAbsent || replaced === NO_ROW) return true;
    const kept = this.state.entryAt(replaced, key);
    if (!this.statuses.isVisible(kept)) return true;
    // A map's output can be made again, so a lost one may be written anew. A user's block may yet come back.
    return groupOf(key) !== 0 && !this.#members.isReadable(kept);
  }

  #refuse(key: BlockKey, keptRow: Row): BlockStatus | undefined {
    const kept = keptRow === NO_ROW ? undefined : this.state.entryAt(keptRow, key);
    return kept !== undefined && this.statuses.isVisible(kept)
      ? Object.assign(this.statuses.statusOf(kept), { written: false })
      : undefined;
  }

  #apply(row: Row, key: BlockKey, replacedRow: Row, { ifAbsent }: CommitCondition): MaybePromise<BlockStatus> {
    const replaced = replacedRow === NO_ROW ? undefined : this.state.entryAt(replacedRow, key);
    if (replaced !== undefined) this.views.noteEnding(replacedRow, 'replaced');
    this.views.noteCommit(row);
    this.state.commit(row, key, replaced);
    const entry = this.state.entryAt(row, key);
    if (this.sessions?.hasLeases && entry.isDroppable) this.sessions.keepProofOf(key, entry.writeId);
    this.claims.overtake(key);
    this.#discardDoubtsAbout(key, entry.writeId);
    if (entry.expiresAt !== 0) this.cleaner.schedule();
    // The group may have ended while the command was being logged, in which case the commit has just reopened it.
    const group = groupOf(key) === 0 ? undefined : this.groups.get(groupOf(key));
    if (group !== undefined) this.collector.collectSoon(group);
    const cleanUp = replaced && this.#retire(replaced, 'replaced');
    this.announce(entry);
    const status = this.statuses.statusOf(entry);
    if (ifAbsent) Object.assign(status, { written: true });
    // Waiting for other nodes to drop their old copies would slow every replacement, so only a dataset does.
    return cleanUp !== undefined && entry.ownsGroup !== undefined ? cleanUp.then(() => status) : status;
  }

  #removeIf(key: BlockKey, writeId: number | undefined, cause: RemovalCause, changeId?: number): MaybePromise<boolean> {
    let cleanUp: Promise<unknown> | undefined;
    const removed = this.locks.run(key, () => {
      const row = this.#table.findEntry(key);
      if (row === NO_ROW || (writeId !== undefined && writeId !== this.#table.writeIdOf(row))) return false;
      this.#noteEnding(row, key, changeId);
      return andThen(this.#log.remove(row, key), () => {
        const entry = this.state.entryAt(row, key);
        const wasVisible = this.statuses.isVisible(entry);
        this.views.noteEnding(row, cause);
        this.state.remove(entry);
        cleanUp = this.#retire(entry, cause);
        return wasVisible;
      });
    });
    // An eviction may be what a disk write is waiting for, so it must not wait for further writes itself.
    return andThen(removed, (wasVisible) =>
      cleanUp && cause !== 'evicted' ? cleanUp.then(() => wasVisible) : wasVisible,
    );
  }

  /** A block is the proof that its put took effect, so a caller who may not have heard needs another first. */
  #noteEnding(row: Row, key: BlockKey, removalId: number | undefined): void {
    if (!this.sessions?.hasLeases) return;
    const isMissed = removalId !== undefined && this.statuses.isVisible(this.state.entryAt(row, key));
    this.sessions.beforeEnding(key, this.#table.writeIdOf(row), isMissed ? removalId : undefined);
  }

  /** Deals with a version that has just ceased to be current. The promise, which never rejects, is for what goes with it. */
  #retire(entry: Entry, cause: RemovalCause): Promise<unknown> | undefined {
    const { key, ownsGroup } = entry;
    if (this.events.isObserved) {
      const reason = this.statuses.hasExpired(entry.expiresAt) ? 'expired' : cause;
      this.events.emit('blockRemoved', { id: idOf(key), kind: kindOf(key), cause: reason });
    }
    const cleanUps = this.views.keeps(entry.row) ? [] : this.#deleteCopiesOf(entry);
    const owned = ownsGroup === undefined ? undefined : this.groups.get(ownsGroup);
    if (owned !== undefined) cleanUps.push(this.collector.collectWithOwner(owned, cause));
    if (cause === 'evicted' && kindOf(key) === 'rdd') this.collector.giveUp(this.groups.get(groupOf(key)));
    return cleanUps.length === 0 ? undefined : Promise.all(cleanUps);
  }

  /** Gives the deletions that are under way. None rejects. */
  #deleteCopiesOf({ key, writeId, holders }: Entry): Promise<unknown>[] {
    const deletions: Promise<unknown>[] = [];
    for (const holder of holders) {
      const member = this.#members.ofHolder(holder);
      const deletion = member && this.#deleteCopy(member.node.id, [key, writeId]);
      if (deletion !== undefined) deletions.push(deletion);
    }
    return deletions;
  }

  #deleteCopy(nodeId: string, copy: CopyName): Promise<void> | undefined {
    this.#accounts.retire(nodeId, copy);
    return this.#members.find(nodeId)?.removeCopy(copy);
  }

  /** Once an id has been written or removed, it no longer matters what became of its earlier writes. */
  #discardDoubtsAbout(key: BlockKey, currentWriteId?: number): void {
    if (!this.#accounts.hasDoubts) return;
    for (const { nodeId, copy } of this.#accounts.doubtsAbout(key)) {
      if (copy[1] === currentWriteId) this.#accounts.endDoubt(nodeId, copy);
      else void this.#deleteCopy(nodeId, copy);
    }
  }

  #holding<T>(row: Row, use: () => MaybePromise<T>): MaybePromise<T> {
    this.#table.hold(row);
    return andFinally(use, () => this.#table.release(row));
  }

  /** Tells listeners of the entry's status. */
  announce(entry: Entry): void {
    if (this.events.isObserved) this.events.emit('blockUpdated', this.statuses.statusOf(entry));
  }
}
