/// <reference types="node" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />

export type { BackupProgress, BackupResult, BackupSummary } from './backup/order.ts';
export type { BackupPlace } from './backup/targets/open-target.ts';
export type { BucketStatus } from './catalog/bucket/bucket-keeper.ts';
export type {
  AskOptions,
  BlockManagerMaster,
  NodeRef,
  RemoveOptions,
} from './catalog/queries/block-manager-master.ts';
export type { BlockPage, BlockSearch, FoundBlock } from './catalog/queries/block-search.ts';
export type { CopyStatus, LeaderStatus, MemoryStatus, NodeStatus, StorageStatus } from './catalog/queries/statuses.ts';
export type {
  BlockSummary,
  GroupSummary,
  NodeShare,
  Shortfall,
  StorageSummary,
} from './catalog/queries/storage-summary.ts';
export type { Verification } from './catalog/queries/verification.ts';
export type { ReplicationPolicy } from './cluster/replication-policy.ts';
export type { TopologyMapper } from './cluster/topology.ts';
export type { Compression } from './codec/compression.ts';
export type { CustomType, Serializer } from './codec/serializer-manager.ts';
export type { WaitOptions } from './core/async/wait-options.ts';
export { BlockId, type BlockKind } from './core/block-id.ts';
export type { BlockManagerId, BlockStatus, RemovalCause, StoreEvents } from './core/block-status.ts';
export type { DiagnosticsMessages, ReadSource } from './core/diagnostics.ts';
export { BlockyardError, type ErrorCode } from './core/errors.ts';
export type { Metadata } from './core/labels.ts';
export type { Page } from './core/pages.ts';
export type { PartOptions } from './core/records/parts.ts';
export { type MapOptions, Records, type Source } from './core/records/records.ts';
export type { BucketFailure, BucketStats, DiskStats, MemoryStats, PoolStats, StoreStats } from './core/stats.ts';
export { StorageLevel, type StorageLevelName } from './core/storage-level.ts';
export type { Duration, Size } from './core/units.ts';
export type { StreamOptions } from './data/block-stream.ts';
export type { BroadcastRef } from './data/broadcast/pieces.ts';
export type { Build } from './data/cache/builds.ts';
export type { BuildEntry } from './data/cache/entry.ts';
export type { ColumnOptions, Dataset } from './data/dataset.ts';
export type { OpenBlock } from './data/open-block.ts';
export type { Pin } from './data/pin.ts';
export type {
  ReadShuffleOptions,
  ShuffleHandle,
  ShuffleManager,
  WriteShuffleOptions,
} from './data/shuffle/shuffle-manager.ts';
export type { ShuffleRef } from './data/shuffle/shuffles.ts';
export { MemoryConsumer } from './memory/memory-consumer.ts';
export { TaskMemoryManager } from './memory/task-memory-manager.ts';
export type {
  Aggregated,
  AggregateOptions,
  DistinctOptions,
  Formula,
  GroupByKeyOptions,
  JoinOptions,
  Key,
  OperatorOptions,
  Progress,
  ReduceByKeyOptions,
  SortOptions,
} from './operators/index.ts';
export type { BucketCredentials, BucketOptions } from './s3/settings.ts';
export { type AttachOptions, attach } from './store/attach.ts';
export { type BackupOptions, type ProgressOptions, type RestoreOptions, restore } from './store/backup-calls.ts';
export type { ListOptions, RemoveAllOptions } from './store/block-calls.ts';
export { type ConnectFolderOptions, type ConnectOptions, connect } from './store/connect.ts';
export type {
  BroadcastOptions,
  PartitionRange,
  RemoveBroadcastOptions,
  ShuffleOptions,
} from './store/exchange-calls.ts';
export { openStore, type StoreOptions } from './store/open-store.ts';
export type { ComputeOptions, PersistOptions, PutOptions, PutStreamOptions } from './store/put-options.ts';
export type { Store } from './store/store.ts';
export type { Task } from './store/task.ts';
export type { StoreHandle } from './store/thread-host.ts';
