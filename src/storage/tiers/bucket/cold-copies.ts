import { yieldIfBusy } from '../../../core/async/async.ts';
import type { KeyLocks } from '../../key-locks.ts';
import { NO_ROW, type Row } from '../../table/layout.ts';
import { RowSet } from '../../table/row-set.ts';
import { isEvictable } from '../../version.ts';
import type { Tiers } from '../tiers.ts';

/** What a record without content costs beside its key and properties, a place in the bucket included. */
const ENTRY_BYTES = 128;
const VISITS_PER_TURN = 16 * 1024;

/**
 * Chooses the copies that leave a full disk, by the CLOCK algorithm: a hand goes round the table, and passes over a copy
 * once if it has been read since the hand last came. Threads' reads are not seen, so a copy that is in memory also gets
 * that second chance.
 */
export class ColdCopies {
  readonly #tiers: Tiers;
  readonly #locks: KeyLocks;
  readonly #read = new RowSet();
  /** The copies in memory that have had their second chance. */
  readonly #warned = new RowSet();
  #hand: Row = NO_ROW;
  /** Fixed for each lap, or the hand would follow the newest rows for ever. */
  #lapEnd: Row = NO_ROW;

  constructor(tiers: Tiers, locks: KeyLocks) {
    this.#tiers = tiers;
    this.#locks = locks;
  }

  noteRead(row: Row): void {
    this.#read.add(row);
  }

  /**
   * Copies of about `wantedBytes` together, each held for the caller. Where the folder is the catalog too, each leaves an
   * entry behind, which is written before its space is free. Those come to no more than `maxEntryBytes`.
   */
  async choose(wantedBytes: number, maxEntryBytes: number): Promise<Row[]> {
    const { table, disk } = this.#tiers;
    const chosen = new Set<Row>();
    let [gainedBytes, entryBytes] = [0, 0];
    for (let visit = 1; visit <= 4 * table.endRow && gainedBytes < wantedBytes; visit++) {
      if (visit % VISITS_PER_TURN === 0) await yieldIfBusy();
      if (++this.#hand >= this.#lapEnd) [this.#hand, this.#lapEnd] = [NO_ROW, table.endRow];
      const row = this.#hand;
      if (!this.#isMovable(row) || this.#isSpared(row)) continue;
      const staysAsEntry = table.isEntry(row) && disk.hasRecord(row);
      if (staysAsEntry && table.sizeOf(row) <= ENTRY_BYTES) continue;
      table.hold(row);
      chosen.add(row);
      gainedBytes += table.sizeOf(row) + (staysAsEntry ? 0 : ENTRY_BYTES);
      entryBytes += staysAsEntry ? ENTRY_BYTES + table.keyBytesOf(row) + table.details.propertiesBytesOf(row) : 0;
      if (entryBytes >= maxEntryBytes) break;
    }
    return [...chosen];
  }

  /** A copy that is being read would keep its space. One that is being changed may be what is waiting for room. */
  #isMovable(row: Row): boolean {
    const { table, disk } = this.#tiers;
    if (!table.isCopy(row) || !disk.hasBytes(row) || table.holdsOf(row) > 0) return false;
    return !isEvictable(table.traitsOf(row)) && !this.#locks.isLocked(table.keyOf(row));
  }

  #isSpared(row: Row): boolean {
    if (this.#read.delete(row)) return true;
    if (this.#warned.delete(row) || !this.#tiers.memory.has(row)) return false;
    this.#warned.add(row);
    return true;
  }
}
