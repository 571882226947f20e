import type { ErrorCode } from './errors.ts';

/** The use of one memory pool, or of both together. */
export interface PoolStats {
  /** The budget. */
  readonly maxBytes: number;
  /** The sum of the three uses below. */
  readonly usedBytes: number;
  /** Held by stored blocks. */
  readonly cachedBytes: number;
  /** Held by blocks that are still being written. */
  readonly unrollBytes: number;
  /** Held by operators, transfers and other tasks. */
  readonly executionBytes: number;
}

/** The memory budget, in total and for each pool. */
export interface MemoryStats extends PoolStats {
  /** Bytes, shared between threads. */
  readonly offHeap: PoolStats;
  /** Live objects, by estimate. */
  readonly heap: PoolStats;
}

/** The use of the disk quota. */
export interface DiskStats {
  /** The quota. */
  readonly maxBytes: number;
  /** Live, dead, staged and spilled bytes. */
  readonly usedBytes: number;
  /** The part of `usedBytes` that compaction can give back. */
  readonly deadBytes: number;
  /** The part of `usedBytes` that is in operators' temporary files. */
  readonly spillBytes: number;
  /** Records that were found unreadable when the folder was opened. A missing segment counts as one. */
  readonly damagedRecords: number;
  /** Segments and block files that were missing when the folder was opened, and segments that were cut short. */
  readonly missingFiles: number;
}

/** Why a node's reads from the bucket, or its writes to it, are failing. */
export interface BucketFailure {
  /** `ERR_BUCKET_UNAVAILABLE` or `ERR_BUCKET_REFUSED`. */
  readonly code: ErrorCode;
  /** What went wrong with the latest attempt. */
  readonly message: string;
  /** When the first attempt failed, in milliseconds since 1970. */
  readonly since: number;
}

/** One node's use of the bucket, since it started. */
export interface BucketStats {
  /** `s3://name/prefix`. */
  readonly url: string;
  /** Reads that it served from the bucket. */
  readonly hits: number;
  /** Copies that it gave up to the bucket, for room or in a drain. */
  readonly movedBlocks: number;
  /** Block bytes that it sent there. */
  readonly uploadedBytes: number;
  /** Block bytes that it fetched from there. */
  readonly downloadedBytes: number;
  /** Present while its requests are failing. */
  readonly failure?: BucketFailure;
}

/** Totals since the node started. */
export interface Totals {
  /** Copies of blocks that this node has stored, for writers or for repairs. */
  puts: number;
  /** The size of those copies. */
  putBytes: number;
  /** Reads that found their block in this node's memory. */
  memoryHits: number;
  /** Reads that found it on this node's disk. */
  diskHits: number;
  /** Reads that went to another node. */
  remoteHits: number;
  /** Reads of an id that has no block. */
  misses: number;
  /** Blocks that had to give up their memory or disk. */
  evictions: number;
  /** Bytes written to disk because memory was short: evicted blocks, and operators' runs. */
  spilledBytes: number;
  /** Block bytes sent to other processes. */
  sentBytes: number;
  /** Block bytes received from other processes. */
  receivedBytes: number;
}

/** What `store.stats()` reports of one node. */
export interface StoreStats extends Readonly<Totals> {
  /** The memory budget and its use. */
  readonly memory: MemoryStats;
  /** The disk quota and its use. */
  readonly disk: DiskStats;
  /** Its use of the bucket, if it has one. */
  readonly bucket?: BucketStats;
  /** Blocks in this node's index. On the master's node that is every block of the cluster. */
  readonly blocks: number;
  /** The memory that the index has taken, which is outside the budget and off the heap. */
  readonly indexBytes: number;
  /** Read and write locks held now: pins, open streams and writes in progress. */
  readonly locks: number;
}
