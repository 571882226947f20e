import { checkChoice } from './checks.ts';

const DISK = 8;
const MEMORY = 4;
const OFF_HEAP = 2;
const DESERIALIZED = 1;

/** Spark's flags and replica count for each level. A level's place in this table is stored on disk: only append. */
const LEVELS = {
  NONE: [0, 1],
  DISK_ONLY: [DISK, 1],
  DISK_ONLY_2: [DISK, 2],
  DISK_ONLY_3: [DISK, 3],
  MEMORY_ONLY: [MEMORY | DESERIALIZED, 1],
  MEMORY_ONLY_2: [MEMORY | DESERIALIZED, 2],
  MEMORY_ONLY_SER: [MEMORY, 1],
  MEMORY_ONLY_SER_2: [MEMORY, 2],
  MEMORY_AND_DISK: [DISK | MEMORY | DESERIALIZED, 1],
  MEMORY_AND_DISK_2: [DISK | MEMORY | DESERIALIZED, 2],
  MEMORY_AND_DISK_SER: [DISK | MEMORY, 1],
  MEMORY_AND_DISK_SER_2: [DISK | MEMORY, 2],
  OFF_HEAP: [DISK | MEMORY | OFF_HEAP, 1],
} as const;

/** The name of one of Spark's storage levels. */
export type StorageLevelName = keyof typeof LEVELS;

/** Where a block may be kept, in what form, and on how many nodes. */
export interface StorageLevel {
  /** Spark's name for the level. */
  readonly name: StorageLevelName;
  /** The number that stands for the level on disk and on the wire. */
  readonly code: number;
  /** Whether the block may be on disk. If not, the store may drop it when memory is short. */
  readonly useDisk: boolean;
  /** Whether the block may be cached in memory. */
  readonly useMemory: boolean;
  /** Spark's flag. Here all serialized blocks are off the heap, whatever it says. */
  readonly useOffHeap: boolean;
  /** Whether memory holds the live objects rather than their bytes. */
  readonly deserialized: boolean;
  /** How many nodes hold the block, unless the put says otherwise. */
  readonly replicas: number;
}

export const LEVELS_BY_CODE: readonly StorageLevel[] = Object.entries(LEVELS).map(([name, [flags, replicas]], code) =>
  Object.freeze({
    name: name as StorageLevelName,
    code,
    useDisk: (flags & DISK) !== 0,
    useMemory: (flags & MEMORY) !== 0,
    useOffHeap: (flags & OFF_HEAP) !== 0,
    deserialized: (flags & DESERIALIZED) !== 0,
    replicas,
  }),
);

/** Every level by its name. A put takes either the level or the name. */
export const StorageLevel = Object.freeze(
  Object.fromEntries(LEVELS_BY_CODE.map((level) => [level.name, level])) as Record<StorageLevelName, StorageLevel>,
);

export const MAX_REPLICAS = 39;
const STORABLE_NAMES = LEVELS_BY_CODE.filter((level) => level.useDisk || level.useMemory).map((level) => level.name);

/** The level that an option names. `NONE` is refused, since it could store nothing. */
export function parseLevel(level: unknown): StorageLevel {
  const name = typeof level === 'object' && level !== null && 'name' in level ? level.name : level;
  return StorageLevel[checkChoice('level', name, STORABLE_NAMES)];
}
