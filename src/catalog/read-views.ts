// The catalog as it was at one moment, for a reader that takes long. Opening a view costs nothing, and writers never wait
// for one. When a write ends that the reader still needs, the view *keeps* it: it holds the row, and the deletion of the
// copies is put off until the reader has let it go. Only eviction is not put off, since a writer is waiting for the room.
import { pauseIfDue } from '../core/async/async.ts';
import type { BlockKey } from '../core/block-id.ts';
import type { RemovalCause } from '../core/block-status.ts';
import type { BlockTable } from '../storage/table/block-table.ts';
import { IntColumn } from '../storage/table/columns.ts';
import { NO_ROW, type Row } from '../storage/table/layout.ts';
import { RowSet } from '../storage/table/row-set.ts';

/** How many rows `take` passes over before it gives its caller a chance to pause. */
const ROWS_PER_STEP = 16 * 1024;

/** Chooses the entries that a view has. */
type RowFilter = (row: Row) => boolean;

/** The views that are open on one catalog. */
export class ReadViews {
  readonly #table: BlockTable;
  readonly #deleteCopies: (row: Row) => void;
  #views: readonly ReadView[] = [];

  constructor(table: BlockTable, deleteCopies: (row: Row) => void) {
    this.#table = table;
    this.#deleteCopies = deleteCopies;
  }

  /** Runs `read` with a view of this very moment. */
  async during<T>(wants: RowFilter, read: (view: ReadView) => Promise<T>): Promise<T> {
    const view = new ReadView(this.#table, wants, (row) => this.keeps(row) || this.#deleteCopies(row));
    this.#views = [...this.#views, view];
    try {
      return await read(view);
    } finally {
      await view.close();
      this.#views = this.#views.filter((other) => other !== view);
    }
  }

  get isAnyOpen(): boolean {
    return this.#views.length > 0;
  }

  /** `row` is about to become an entry. */
  noteCommit(row: Row): void {
    for (const view of this.#views) view.noteCommit(row);
  }

  /** `row` is about to stop being an entry. */
  noteEnding(row: Row, cause: RemovalCause): void {
    for (const view of this.#views) view.noteEnding(row, cause);
  }

  /** Whether the copies of a write that has ended must stay for now. */
  keeps(row: Row): boolean {
    return this.#views.length > 0 && this.#views.some((view) => view.keeps(row));
  }

  /** The row of a write that is current or is kept, whether or not it has expired. */
  find(key: BlockKey, writeId: number): Row {
    const row = this.#table.findVersion(key, writeId);
    return this.#table.isEntry(row) || this.keeps(row) ? row : NO_ROW;
  }
}

/** The entries of one moment that its reader has not yet let go of. It takes a few bits for each, off the heap. */
export class ReadView {
  /** Every row of the view is below this. */
  readonly endRow: Row;
  readonly #table: BlockTable;
  readonly #wants: RowFilter;
  readonly #onUnkept: (row: Row) => unknown;
  /** Rows that were let go, evicted, or committed after the moment. */
  readonly #outside = new RowSet();
  readonly #kept = new RowSet();
  readonly #taken = new RowSet();
  /** A stack of the rows that have been kept. */
  readonly #urgent = new IntColumn();
  #urgentCount = 0;
  #isClosing = false;

  constructor(table: BlockTable, wants: RowFilter, onUnkept: (row: Row) => unknown) {
    this.endRow = table.endRow;
    this.#table = table;
    this.#wants = wants;
    this.#onUnkept = onUnkept;
  }

  has(row: Row): boolean {
    if (row >= this.endRow || this.#outside.has(row)) return false;
    return this.#kept.has(row) || (this.#table.isEntry(row) && this.#wants(row));
  }

  keeps(row: Row): boolean {
    return this.#kept.has(row);
  }

  /**
   * Gives each row once. Writes that have ended come first, since only this view keeps their space in use. Now and then it
   * gives `NO_ROW`, so that the caller can yield to the event loop.
   */
  *take(): Generator<Row> {
    for (let next = NO_ROW + 1, steps = 1; next < this.endRow || this.#urgentCount > 0; steps++) {
      if (steps % ROWS_PER_STEP === 0) yield NO_ROW;
      const row = this.#urgentCount > 0 ? this.#urgent.get(--this.#urgentCount) : next++;
      if (!this.has(row) || this.#taken.has(row)) continue;
      this.#taken.add(row);
      yield row;
    }
  }

  letGo(row: Row): void {
    this.#outside.add(row);
    if (!this.#kept.delete(row)) return;
    this.#onUnkept(row);
    this.#table.release(row);
  }

  noteCommit(row: Row): void {
    if (row < this.endRow) this.#outside.add(row);
  }

  noteEnding(row: Row, cause: RemovalCause): void {
    if (this.#isClosing || !this.has(row)) return;
    if (cause === 'evicted') {
      this.#outside.add(row);
      return;
    }
    this.#table.hold(row);
    this.#kept.add(row);
    this.#urgent.set(this.#urgentCount++, row);
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    for (const row of this.#kept) {
      this.letGo(row);
      const pause = pauseIfDue();
      if (pause !== undefined) await pause;
    }
  }
}
