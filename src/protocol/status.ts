// The status that answers a put, as a tuple. Its JSON is a third of the object's.

import { type BlockKey, idOf, kindOf } from '../core/block-id.ts';
import type { BlockStatus } from '../core/block-status.ts';
import { LEVELS_BY_CODE, StorageLevel } from '../core/storage-level.ts';

export type PackedStatus = [
  writeId: number,
  level: number,
  replicas: number,
  copies: number,
  sizeBytes: number,
  memoryBytes: number,
  diskBytes: number,
  evictable: boolean,
  rare?: Pick<BlockStatus, 'expiresAt' | 'staleUntil' | 'stale' | 'tags' | 'metadata' | 'written' | 'inBucket'>,
];

/** The id is left out, since the writer knows it. */
export function packStatus(status: BlockStatus): PackedStatus {
  const { writeId, level, replicas, copies, sizeBytes, memoryBytes, diskBytes, evictable, expiresAt, written } = status;
  const packed: PackedStatus = [
    writeId,
    StorageLevel[level].code,
    replicas,
    copies,
    sizeBytes,
    memoryBytes,
    diskBytes,
    evictable,
  ];
  const { staleUntil, stale, tags, metadata, inBucket } = status;
  if ((expiresAt ?? tags ?? metadata ?? written ?? inBucket) !== undefined)
    packed.push({ expiresAt, staleUntil, stale, tags, metadata, written, inBucket });
  return packed;
}

export function unpackStatus(key: BlockKey, packed: PackedStatus): BlockStatus {
  const [writeId, levelCode, replicas, copies, sizeBytes, memoryBytes, diskBytes, evictable, rare] = packed;
  const level = LEVELS_BY_CODE[levelCode].name;
  const status = {
    id: idOf(key),
    kind: kindOf(key),
    writeId,
    level,
    replicas,
    copies,
    sizeBytes,
    memoryBytes,
    diskBytes,
    evictable,
  };
  return rare === undefined ? status : Object.assign(status, rare);
}
