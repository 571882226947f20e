import { yieldIfBusy } from '../../core/async/async.ts';
import { type BlockKey, groupOf, kindOf } from '../../core/block-id.ts';
import { MIB } from '../../core/units.ts';
import type { BlockTable } from '../../storage/table/block-table.ts';
import { NO_ROW, type Row } from '../../storage/table/layout.ts';
import type { BucketPlace, Properties } from '../../storage/version.ts';
import { BucketIndex } from './bucket-index.ts';
import { Entry } from './entry.ts';
import { ExpiryQueue } from './expiry-queue.ts';
import { type Group, Groups } from './groups.ts';
import { ScanOrder } from './scan-order.ts';
import { TagIndex } from './tag-index.ts';

/** Keeps count of what each node holds. */
export interface HolderCounts {
  noteHeld(holder: number): void;
  noteGone(holder: number, row: Row): void;
}

const PAGE_ENTRIES = 1024;
/** A page may become one message, so it also ends once its entries have this much in tags and metadata. */
const PAGE_PROPERTIES_BYTES = MIB;
/** How many rows a scan looks at between chances for the event loop to run. */
const SCAN_STEP = 16 * 1024;
/** Only a key that starts with NUL can be a group's. */
const TYPED_PREFIX = Uint8Array.of(0);

/**
 * Each id's current write and who holds it, with the groups, tags and times that follow from those. It is a state machine:
 * `commit`, `remove`, `setHolder` and `setPlace` are its commands, and they neither wait, refuse, nor tell anybody.
 */
export class CatalogState {
  readonly table: BlockTable;
  readonly groups: Groups;
  readonly expiry: ExpiryQueue;
  readonly bucket: BucketIndex;
  readonly #counts: HolderCounts;
  readonly #order: ScanOrder;
  readonly #tags: TagIndex;

  constructor(table: BlockTable, counts: HolderCounts, nowMs: number) {
    this.table = table;
    this.groups = new Groups(nowMs);
    this.expiry = new ExpiryQueue(table);
    this.bucket = new BucketIndex(table);
    this.#counts = counts;
    this.#order = new ScanOrder(table);
    this.#tags = new TagIndex(table);
  }

  /** The row must be an entry, or be about to become one. */
  entryAt(row: Row, key: BlockKey = this.table.keyOf(row)): Entry {
    return new Entry(this.table, row, key, this.groups.ownedBy(row)?.id, this.bucket.has(row));
  }

  /** Whether or not it has expired. */
  find(key: BlockKey): Entry | undefined {
    const row = this.table.findEntry(key);
    return row === NO_ROW ? undefined : this.entryAt(row, key);
  }

  /** Whether the write is still its id's current one, so that the entry's row is still its own. */
  isCurrent({ row, writeId }: Entry): boolean {
    return this.table.isEntry(row) && this.table.writeIdOf(row) === writeId;
  }

  /** The properties of a block that owns a group, whether or not it has been committed. */
  ownerPropertiesOf(row: Row, key: BlockKey): (Properties & { ownsGroup: number }) | undefined {
    if (kindOf(key) === 'block' || groupOf(key) !== 0) return undefined;
    const properties = this.table.details.propertiesOf(row);
    return properties?.ownsGroup === undefined ? undefined : { ...properties, ownsGroup: properties.ownsGroup };
  }

  /** Takes in an entry of the log's snapshot. */
  restore(row: Row): void {
    if (this.table.keyStartsWith(row, TYPED_PREFIX)) this.#linkGroups(row, this.table.keyOf(row));
    this.#link(row);
  }

  /** The caller holds the row. */
  commit(row: Row, key: BlockKey, replaced: Entry | undefined): void {
    if (replaced !== undefined) {
      this.#order.swap(row, replaced.row);
      this.remove(replaced);
    }
    this.table.setEntry(row, true);
    this.#linkGroups(row, key);
    this.#link(row);
  }

  /** The entry must be as it is now. */
  remove({ row, key, holders, ownsGroup, expiresAt }: Entry): void {
    if (groupOf(key) !== 0) this.groups.deleteMember(groupOf(key), row);
    if (ownsGroup !== undefined) this.groups.deleteOwner(row);
    if (expiresAt !== 0) this.expiry.delete(row);
    this.#tags.delete(row);
    this.bucket.delete(row);
    for (const holder of holders) this.#counts.noteGone(holder, row);
    this.table.hold(row);
    this.table.setEntry(row, false);
    this.table.release(row);
  }

  /** `holder` takes the place of `former`. Either may be 0, for a copy that is new or has gone. */
  setHolder(row: Row, former: number, holder: number): void {
    const { details } = this.table;
    if (former === 0) this.#counts.noteHeld(holder);
    if (holder === 0) this.#counts.noteGone(former, row);
    if (former !== 0 && former === details.soleHolderOf(row)) {
      details.setSoleHolder(row, holder);
      return;
    }
    const holders = details.holdersOf(row);
    const changed = former === 0 ? [...holders, holder] : holders.with(holders.indexOf(former), holder);
    details.setHolders(
      row,
      changed.filter((each) => each !== 0),
    );
  }

  /** Gives the entry a place in the bucket, another, or none. */
  setPlace(row: Row, place: BucketPlace | undefined): void {
    const { details } = this.table;
    this.bucket.delete(row);
    details.setPropertiesJson(row, JSON.stringify({ ...details.propertiesOf(row), bucket: place }));
    if (place !== undefined) this.bucket.add(row, place);
  }

  /** Restarts the clock of a group that expires after its last use. */
  noteUse({ owner, idleMs }: Group, nowMs: number): void {
    if (owner === NO_ROW || idleMs === undefined) return;
    this.expiry.delete(owner);
    this.table.setExpiresAt(owner, nowMs + idleMs);
    this.expiry.add(owner);
  }

  /** The entries whose rows `accepts` takes, in pages. An id that is there throughout is seen exactly once. */
  async *scan(accepts: (row: Row) => boolean, signal?: AbortSignal): AsyncGenerator<Entry[]> {
    // It goes no further than the rows that there were when it began, so it ends even if blocks keep coming.
    yield* this.#scanPlaces(this.table.endRow, (index) => index, accepts, signal);
  }

  /** `scan`, of only the entries that have this tag, and at a cost that follows their number. */
  async *scanTagged(tag: string, accepts: (row: Row) => boolean, signal?: AbortSignal): AsyncGenerator<Entry[]> {
    const places = this.#tags.rowsOf(tag).map((row) => this.#order.placeOf(row));
    const hasTag = (row: Row) => accepts(row) && this.table.details.propertiesOf(row)?.tags?.includes(tag) === true;
    yield* this.#scanPlaces(places.length, (index) => places[index], hasTag, signal);
  }

  async *#scanPlaces(
    count: number,
    placeAt: (index: number) => number,
    accepts: (row: Row) => boolean,
    signal: AbortSignal | undefined,
  ): AsyncGenerator<Entry[]> {
    const { table } = this;
    for (let index = 0; index < count; await yieldIfBusy()) {
      signal?.throwIfAborted();
      const page: Entry[] = [];
      let propertiesBytes = 0;
      const stop = Math.min(count, index + SCAN_STEP);
      for (; index < stop && page.length < PAGE_ENTRIES && propertiesBytes < PAGE_PROPERTIES_BYTES; index++) {
        const row = this.#order.rowAt(placeAt(index));
        if (!table.isEntry(row) || !accepts(row)) continue;
        page.push(this.entryAt(row));
        propertiesBytes += table.details.propertiesBytesOf(row);
      }
      if (page.length > 0) yield page;
    }
  }

  #linkGroups(row: Row, key: BlockKey): void {
    if (groupOf(key) !== 0) this.groups.addMember(groupOf(key), row);
    const owned = this.ownerPropertiesOf(row, key);
    if (owned !== undefined) this.groups.setOwner(owned.ownsGroup, row, owned.idleMs);
  }

  #link(row: Row): void {
    const { table } = this;
    const properties = table.details.propertiesOf(row);
    if (properties?.bucket !== undefined) this.bucket.add(row, properties.bucket);
    if (properties?.tags !== undefined) this.#tags.add(row, properties.tags);
    if (table.expiresAtOf(row) !== 0) {
      this.expiry.setStaleMs(row, properties?.staleMs ?? 0);
      this.expiry.add(row);
    }
    const sole = table.details.soleHolderOf(row);
    if (sole !== 0) this.#counts.noteHeld(sole);
    else for (const holder of table.details.holdersOf(row)) this.#counts.noteHeld(holder);
  }
}
