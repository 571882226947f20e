import type { BackupFiles } from '../order.ts';

/** A backup's files, in the process that can reach them. */
export interface BackupTarget extends BackupFiles {
  /** Some of what is there, a backup's or not. It is empty only if the place is. */
  someNames(): Promise<string[]>;
  close(): void;
}
