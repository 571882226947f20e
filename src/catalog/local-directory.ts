import { abortable, andThen, type MaybePromise } from '../core/async/async.ts';
import { type BlockKey, matches, prefixOfKeys } from '../core/block-id.ts';
import type { BlockStatus } from '../core/block-status.ts';
import {
  type BlockQuery,
  type ClaimName,
  type ClaimRequest,
  type Directory,
  type GroupIndex,
  type Hold,
  type Note,
  OR_STALE,
} from '../core/blocks.ts';
import { NO_ROW, type Row } from '../storage/table/layout.ts';
import type { Catalog } from './catalog.ts';
import { MapOutputTracker } from './map-output-tracker.ts';
import type { Master } from './master.ts';
import type { Entry } from './state/entry.ts';

/** The directory as the master answers it. */
export class LocalDirectory implements Directory {
  readonly #master: Master;
  readonly #mapOutputs: MapOutputTracker;

  constructor(master: Master) {
    this.#master = master;
    this.#mapOutputs = new MapOutputTracker(master.catalog, master.members);
  }

  status(key: BlockKey): BlockStatus | undefined {
    const catalog = this.#catalog;
    const block = catalog.current(key);
    return block !== undefined && catalog.statuses.isVisible(block) ? catalog.statuses.statusOf(block) : undefined;
  }

  async *list(query: BlockQuery, signal?: AbortSignal): AsyncGenerator<BlockStatus[]> {
    const catalog = this.#catalog;
    for await (const page of this.#scan(query, signal)) {
      yield page.filter((block) => catalog.statuses.isVisible(block)).map((block) => catalog.statuses.statusOf(block));
    }
  }

  remove(key: BlockKey, _signal?: AbortSignal, changeId?: number): MaybePromise<boolean> {
    return this.#catalog.remove(key, changeId);
  }

  removeWrite(key: BlockKey, writeId: number): MaybePromise<boolean> {
    const catalog = this.#catalog;
    const block = catalog.current(key);
    return block?.writeId === writeId && catalog.removeVersion(block, 'removed');
  }

  async removeAll(query: BlockQuery, signal?: AbortSignal, changeId?: number): Promise<number> {
    const catalog = this.#catalog;
    const { tag } = query;
    if (tag !== undefined) catalog.claims.overtakeTag(tag);
    else {
      catalog.claims.overtakeAll((key) => matches(key, query));
      await catalog.discard(this.#master.accounts.allDoubts().filter(({ copy }) => matches(copy[0], query)));
    }
    // A build that was let through just before is still being logged, and the scan would miss it.
    await catalog.locks.settled();
    const isStale = (block: Entry) =>
      catalog.statuses.hasExpired(block.expiresAt) && catalog.currentRow(block.key, OR_STALE) === block.row;
    const remove = (block: Entry) => {
      const wasStale = isStale(block);
      // A later write may not have the tag.
      const removed = tag === undefined ? catalog.remove(block.key) : catalog.removeVersion(block, 'removed');
      return wasStale ? andThen(removed, () => true) : removed;
    };
    let count = 0;
    for await (const page of this.#scan(query, signal)) {
      if (changeId !== undefined) {
        catalog.sessions?.noteTally(
          changeId,
          count,
          page.filter((block) => catalog.statuses.isVisible(block) || isStale(block)),
        );
      }
      count += (await Promise.all(page.map(remove))).filter(Boolean).length;
    }
    if (changeId !== undefined) catalog.sessions?.noteTally(changeId, count, undefined);
    // The builds that it has overtaken must not be resumed.
    await this.#master.log.flush();
    return count;
  }

  async claim(request: ClaimRequest, signal?: AbortSignal): Promise<Hold | undefined> {
    const catalog = this.#catalog;
    const isBuilt = () => {
      const block = catalog.current(request.key);
      return block !== undefined && block.writeId !== request.unreadableWriteId && !catalog.statuses.isLost(block);
    };
    signal?.throwIfAborted();
    return abortable(catalog.claims.claim(request, isBuilt, signal), signal, (late) => late?.release());
  }

  isClaimValid({ key, id }: ClaimName, tags: readonly string[]): boolean {
    return this.#catalog.claims.isValid(key, id, tags);
  }

  async createGroup(): Promise<Hold> {
    const id = this.#master.writeIds.next();
    this.#catalog.groups.open(id);
    return this.#catalog.collector.hold(id);
  }

  holdGroup(groupId: number): Hold {
    return this.#catalog.collector.hold(groupId);
  }

  removeOwner(groupId: number, _signal?: AbortSignal, changeId?: number): MaybePromise<boolean> {
    const catalog = this.#catalog;
    const owner = catalog.groups.get(groupId)?.owner ?? NO_ROW;
    return owner !== NO_ROW && catalog.removeVersion(catalog.state.entryAt(owner), 'removed', changeId);
  }

  async ownerNote(group: number | BlockKey): Promise<Note | undefined> {
    const catalog = this.#catalog;
    if (typeof group === 'number') return this.#mapOutputs.ownerNoteOf(group);
    const owner = catalog.current(group);
    return owner && catalog.statuses.isVisible(owner) ? this.#mapOutputs.ownerNoteOf(owner.ownsGroup ?? 0) : undefined;
  }

  async groupIndex(groupId: number, knownEpoch: number | undefined): Promise<GroupIndex | undefined> {
    this.#master.lineage.checkNotHalted();
    return this.#mapOutputs.indexOf(groupId, knownEpoch);
  }

  /** The entries that match, whether or not they have expired. */
  async *#scan(query: BlockQuery, signal: AbortSignal | undefined): AsyncGenerator<Entry[]> {
    const { state } = this.#catalog;
    const prefix = Buffer.from(prefixOfKeys(query));
    const mayMatch = (row: Row) => state.table.keyStartsWith(row, prefix);
    const pages =
      query.tag === undefined ? state.scan(mayMatch, signal) : state.scanTagged(query.tag, mayMatch, signal);
    for await (const page of pages) yield page.filter(({ key }) => matches(key, query));
  }

  /** For the calls of users, which a halted master fails. */
  get #catalog(): Catalog {
    this.#master.lineage.checkNotHalted();
    return this.#master.catalog;
  }
}
