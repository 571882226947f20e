// When a copy that the catalog does not list may be deleted.
//
// Such a copy is garbage if its write failed, or was replaced or removed. But it looks just the same if the write was
// committed in a part of history that the catalog has lost. So the rule is:
//
//     A node deletes a copy only on the word of a catalog that provably knows the outcome of every write that the node
//     staged. Eviction is exempt.
//
// The proof is an *account* for each node with a folder, saved with the catalog:
//   1. It is *opened*, and saved, before the node hears of its new session. The node saves that before any of its copies
//      can be committed. So a folder from before the opening lacks the session, and `lineage.ts` finds it behind.
//   2. It is *closed* when the node has gone, or the master stops: once no commit can count on the node any more, and
//      all that did are synced. So a folder in which it is closed has every outcome.
//   3. If a master starts and finds it open, the account is *unproven*. The last run crashed, or the folder is a snapshot
//      of it, and nothing tells these apart. A catalog with damaged records makes every account unproven.
//   4. A journal's leader can often tell: the last one resigned, or this one saw where it stopped (`journal/tail-watch.ts`).
//      The election then ended the last run with every outcome logged, so its accounts count as closed.
//
// A node whose account is unproven still rejoins, since a mere crash must need no operator. But each unlisted copy that
// it reports is then kept *in doubt*, unless this run has itself retired the copy or has written its id again. After the
// node's full report every copy is either listed or in doubt, and the account is proven again.
//
// After a crash the copies in doubt are those of the writes and removals that were under way. A doubt ends when its id is
// written or removed, which makes the old outcome moot; when `blockyard recover` takes the copy into the catalog; or when
// an operator discards it.
//
// Nodes delete on two more occasions, which need no account: when a catalog that listed a copy retires it, and when the
// copy's writer says that the commit was refused.
import type { BlockKey } from '../../core/block-id.ts';
import type { CatalogPosition, CopyName } from '../../protocol/cluster.ts';

/** A node with no account has a closed one, with nothing in doubt. */
export interface Account {
  readonly nodeId: string;
  /** The session for which it is open. */
  session?: number;
  isUnproven?: boolean;
  /** The catalog was rebuilt with the node's copies, when the node stood here. Release 0.1 did not save where. */
  recoveredFrom?: CatalogPosition | 'unknown';
  /** The ids of the copies in doubt, by their write ids. */
  inDoubt: Record<number, BlockKey>;
}

/** What the accounts need of the place that keeps them and the catalog. */
export interface AccountStore {
  /** Plain JSON, which is changed in place. */
  readonly accounts: Account[];
  /** Whether the catalog is known to have every commit of the run that last saved the accounts. */
  readonly isLastRunWhole: boolean;
  /** Resolves once the accounts, as they are now, would survive a power cut. */
  save(): Promise<void>;
  /** `save`, for a change whose loss only keeps a copy for longer. */
  saveSoon(): void;
  /** Resolves once every commit that has begun has ended, and would survive a power cut. */
  syncCatalog(): Promise<void>;
}

export interface Doubt {
  readonly nodeId: string;
  readonly copy: CopyName;
}

export class NodeAccounts {
  readonly #store: AccountStore;
  readonly #accounts = new Map<string, Account>();
  readonly #doubtsByKey = new Map<BlockKey, Doubt[]>();
  /** For each unproven account, the write ids of the copies that this run has retired. */
  readonly #retired = new Map<string, Set<number>>();

  constructor(store: AccountStore) {
    this.#store = store;
    for (const account of [...store.accounts]) {
      const { nodeId } = account;
      this.#accounts.set(nodeId, account);
      for (const copy of this.doubtsOn(nodeId)) this.#index({ nodeId, copy });
      if (store.isLastRunWhole && account.session !== undefined) this.#close(account);
      if (account.session !== undefined || account.isUnproven) this.distrust(nodeId);
    }
  }

  get hasDoubts(): boolean {
    return this.#doubtsByKey.size > 0;
  }

  isProven(nodeId: string): boolean {
    return !this.#accounts.get(nodeId)?.isUnproven;
  }

  /** The catalog may have lost the outcomes of some of the node's writes. */
  distrust(nodeId: string): void {
    Object.assign(this.#accountOf(nodeId), { session: undefined, isUnproven: true });
    this.#retired.set(nodeId, new Set());
  }

  /** The accounts must be saved before the node is told. */
  open(nodeId: string, session: number): void {
    this.#accountOf(nodeId).session = session;
  }

  /** Closes the accounts that are open for these sessions, or all. No commit may count on their nodes any more. */
  async close(ended?: readonly number[]): Promise<void> {
    const open = this.#store.accounts.flatMap(({ session }) => session ?? []);
    const sessions = new Set<number | undefined>(open.filter((session) => ended?.includes(session) ?? true));
    if (sessions.size === 0) return;
    await this.#store.syncCatalog();
    for (const account of [...this.#store.accounts]) if (sessions.has(account.session)) this.#close(account);
    await this.#store.save();
  }

  /** The node has reported every copy, and each has been listed, called garbage or put in doubt. */
  noteFullReport(nodeId: string): void {
    const account = this.#accounts.get(nodeId);
    if (account === undefined || (!account.isUnproven && account.recoveredFrom === undefined)) return;
    Object.assign(account, { isUnproven: undefined, recoveredFrom: undefined });
    this.#retired.delete(nodeId);
    this.#store.saveSoon();
  }

  /** The catalog has been rebuilt from all the node's copies, and is synced. That settles its doubts. */
  noteRecovery(nodeId: string, position: CatalogPosition): void {
    for (const copy of this.doubtsOn(nodeId)) this.endDoubt(nodeId, copy);
    Object.assign(this.#accountOf(nodeId), { session: undefined, isUnproven: undefined, recoveredFrom: position });
    this.#retired.delete(nodeId);
  }

  /** Whether the catalog was rebuilt with the node's copies, and the node has had no session since. */
  isRecovered(nodeId: string, { runId, session }: CatalogPosition): boolean {
    const from = this.#accounts.get(nodeId)?.recoveredFrom;
    return from === 'unknown' ? session === undefined : from?.runId === runId && from.session === session;
  }

  /** The verdict on a copy that the catalog does not list. One that may not be deleted is in doubt from now on. */
  mayDelete(nodeId: string, copy: CopyName): boolean {
    if (this.isInDoubt(nodeId, copy)) return false;
    if (this.isProven(nodeId) || this.#retired.get(nodeId)?.has(copy[1])) return true;
    this.doubt(nodeId, copy);
    return false;
  }

  /** The catalog has no more use for this copy, whether or not its node gets to hear of that now. */
  retire(nodeId: string, copy: CopyName): void {
    this.#retired.get(nodeId)?.add(copy[1]);
    this.endDoubt(nodeId, copy);
  }

  isInDoubt(nodeId: string, [key, writeId]: CopyName): boolean {
    return this.hasDoubts && this.#accounts.get(nodeId)?.inDoubt[writeId] === key;
  }

  doubt(nodeId: string, copy: CopyName): void {
    this.#accountOf(nodeId).inDoubt[copy[1]] = copy[0];
    this.#index({ nodeId, copy });
  }

  endDoubt(nodeId: string, copy: CopyName): void {
    if (!this.isInDoubt(nodeId, copy)) return;
    const [key, writeId] = copy;
    delete this.#accountOf(nodeId).inDoubt[writeId];
    const others = this.doubtsAbout(key).filter((doubt) => doubt.nodeId !== nodeId || doubt.copy[1] !== writeId);
    if (others.length === 0) this.#doubtsByKey.delete(key);
    else this.#doubtsByKey.set(key, others);
    this.#store.saveSoon();
  }

  doubtsOn(nodeId: string): CopyName[] {
    return Object.entries(this.#accounts.get(nodeId)?.inDoubt ?? {}).map(([writeId, key]) => [key, Number(writeId)]);
  }

  doubtsAbout(key: BlockKey): readonly Doubt[] {
    return this.#doubtsByKey.get(key) ?? [];
  }

  allDoubts(): Doubt[] {
    return [...this.#doubtsByKey.values()].flat();
  }

  #index(doubt: Doubt): void {
    this.#doubtsByKey.set(doubt.copy[0], [...this.doubtsAbout(doubt.copy[0]), doubt]);
  }

  #accountOf(nodeId: string): Account {
    let account = this.#accounts.get(nodeId);
    if (account === undefined) {
      account = { nodeId, inDoubt: {} };
      this.#accounts.set(nodeId, account);
      this.#store.accounts.push(account);
    }
    return account;
  }

  #close(account: Account): void {
    account.session = undefined;
    if (account.isUnproven || account.recoveredFrom !== undefined || this.doubtsOn(account.nodeId).length > 0) return;
    this.#accounts.delete(account.nodeId);
    this.#store.accounts.splice(this.#store.accounts.indexOf(account), 1);
  }
}
