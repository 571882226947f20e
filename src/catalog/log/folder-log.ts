import { join } from 'node:path';
import type { MaybePromise } from '../../core/async/async.ts';
import type { BlockKey } from '../../core/block-id.ts';
import type { CopyStore } from '../../storage/copy-store.ts';
import { nodeNumberOf, OWN_NODE, packHolder } from '../../storage/holders.ts';
import { NO_ROW, type Row } from '../../storage/table/layout.ts';
import { MANIFEST_NAMES } from '../../storage/tiers/disk/folder/manifest.ts';
import type { CatalogLog } from './log.ts';

/**
 * The catalog's log in this node's own folder. Each entry is one record of the disk tier, and a later command erases that
 * record in place. So the log is always trimmed, and its live records are its snapshot. Where this node holds the block,
 * command and content are the same record. Without a `dir` it keeps nothing but that content.
 */
export class FolderLog implements CatalogLog {
  /** Never known: a folder that a crash left looks just like an older copy of it. */
  readonly isLastRunWhole = false;
  readonly #copies: CopyStore;

  constructor(copies: CopyStore) {
    this.#copies = copies;
  }

  get position(): number {
    return this.#copies.disk.sequence;
  }

  get isDamaged(): boolean {
    return this.#copies.disk.stats().damagedRecords > 0;
  }

  get hasLostSyncedCommands(): boolean {
    const { disk } = this.#copies;
    return disk.stats().damagedRecords > disk.tornRecords;
  }

  /** The inode of the manifest, which is never replaced. Not that of the folder: the roots of all volumes have the same one. */
  get identity(): string | undefined {
    const { folder } = this.#copies.disk;
    return folder?.files.identityOf(join(folder.path, MANIFEST_NAMES[0]));
  }

  /** Opening the folder has filled the table. */
  loadSnapshot(restore: (row: Row) => void): void {
    const { table } = this.#copies;
    for (let row = NO_ROW + 1; row < table.endRow; row++) {
      if (!table.isEntry(row)) continue;
      this.#correctOwnHolder(row);
      restore(row);
    }
  }

  commit(row: Row, key: BlockKey, replaced: Row): Promise<void> | undefined {
    const copies = this.#copies;
    const { disk, table } = copies;
    // It may have several holders, or none and a place in the bucket.
    const sole = table.details.soleHolderOf(row);
    const isElsewhere = sole === 0 || nodeNumberOf(sole) !== OWN_NODE;
    if (copies.isUnwritten(row) || (disk.isDurable && isElsewhere)) return copies.write(row, key, replaced);
    // A block that is only in this node's memory needs no record, but what it replaces must not come back.
    return replaced === NO_ROW ? undefined : this.remove(replaced);
  }

  remove(row: Row): Promise<void> | undefined {
    const { disk } = this.#copies;
    return disk.hasRecord(row) ? disk.erase(row) : undefined;
  }

  amend(row: Row, key: BlockKey): MaybePromise<void> {
    return this.#copies.disk.isDurable ? this.#copies.write(row, key) : undefined;
  }

  /** Nothing is ever pending: callers wait for each command, and the sessions' file is written synchronously. */
  flush(): void {}

  sync(): Promise<void> {
    return this.#copies.disk.sync();
  }

  /** After a restart this node holds a block only if the record has its content, whatever the saved holders say. */
  #correctOwnHolder(row: Row): void {
    const { details } = this.#copies.table;
    const tiers = this.#copies.tiersOf(row);
    const own = tiers === 0 ? 0 : packHolder(OWN_NODE, tiers);
    const saved = details.holdersOf(row);
    if (saved.length === 0) {
      details.setSoleHolder(row, own);
      return;
    }
    const holders = saved.filter((holder) => nodeNumberOf(holder) !== OWN_NODE);
    const place = saved.findIndex((holder) => nodeNumberOf(holder) === OWN_NODE);
    details.setHolders(row, own === 0 ? holders : holders.toSpliced(Math.max(0, place), 0, own));
  }
}

/**
 * Writes a copy that the catalog's own node has added, if it is one more of a current write. Any other waits for its
 * commit: every record in this folder is taken for an entry.
 */
export function writeOwnCopy(copies: CopyStore, row: Row, key: BlockKey): MaybePromise<void> {
  const writeIfCurrent = () =>
    copies.table.isEntry(row) && copies.isUnwritten(row) ? copies.write(row, key) : undefined;
  if (copies.table.isEntry(row)) return copies.locks.run(key, writeIfCurrent);
  copies.stopBorrowing(row);
}
