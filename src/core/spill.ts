import type { ManagedBuffer } from './managed-buffer.ts';

/** Writes one run. Calls must not overlap. */
export interface SpillWriter<Run extends ManagedBuffer = ManagedBuffer> {
  /** The caller may reuse `bytes` once this settles. A full disk is `ERR_STORE_FULL`. `isLast` may save a write. */
  write(bytes: Uint8Array, isLast?: boolean): Promise<void>;
  /** The finished run. Releasing it deletes it. */
  finish(): Promise<Run>;
  /** Deletes what was written. It is safe at any time, and does nothing once `finish` has succeeded. */
  abort(): void;
}

/** Temporary runs on disk: checked, sealed and counted like blocks, but unknown to the master. */
export interface Spill {
  createRun(): SpillWriter;
}
