import { totalmem } from 'node:os';
import { resolve } from 'node:path';
import { types } from 'node:util';
import type { Compression } from '../codec/compression.ts';
import { type CustomType, type Serializer, SerializerManager } from '../codec/serializer-manager.ts';
import { checkBoolean, checkFunction, checkOptions, checkText } from '../core/checks.ts';
import { BlockyardError, invalidOption } from '../core/errors.ts';
import { formatSize, GIB, KIB, MIB, parseSize, type Size } from '../core/units.ts';
import type { ShuffleManager } from '../data/shuffle/shuffle-manager.ts';
import { heapLimitBytes } from '../memory/heap-limit.ts';
import type { MemoryBudget } from '../memory/memory-manager.ts';
import type { StorageOptions } from '../node/local-node.ts';
import { RUNTIME } from '../platform/node/system.ts';
import type { BucketOptions } from '../s3/settings.ts';
import { bucketOpenerOf } from './bucket-option.ts';
import { platformOf } from './platform-option.ts';
import type { BacklogSettings } from './scheduling/backlog-files.ts';
import type { Store } from './store.ts';

/** How values become bytes. Every thread and process that shares blocks needs the same custom ones. */
export interface CodecOptions {
  /** How to store instances of your own classes, at any depth. */
  readonly types?: readonly CustomType[];
  /** Takes the place of the built-in codec. */
  readonly serializer?: Serializer;
  /** Compresses values and records everywhere, and bytes on disk. The default is none. */
  readonly compression?: 'lz4' | 'snappy' | 'zstd' | Compression;
  /** Makes what stores and fetches map output, in place of the sort-based default. It is called once, when first needed. */
  readonly shuffleManager?: (store: Store) => ShuffleManager;
  /** Ends the opening. */
  readonly signal?: AbortSignal;
}

/** A process's own memory and disk. */
export interface BudgetOptions extends CodecOptions {
  /** The budget: one size, split three to one, or both pools. The default is a quarter of the machine or container. */
  readonly memory?: Size | { readonly offHeap: Size; readonly heap: Size };
  /** The disk quota. The default is 90% of the free space. */
  readonly disk?: Size;
  /** Folders for temporary files, used in turn. The default is `dir`, or else the system's temporary folder. */
  readonly spillDirs?: readonly string[];
  /** Seals all that is written to disk with AES-256-GCM: 32 random bytes, as they are or in hex or base64. */
  readonly encryptionKey?: Uint8Array | string;
}

/** Where a store keeps its blocks. */
export interface FolderOptions extends BudgetOptions {
  /** The folder that makes blocks survive a restart. Without one the store is scratch space. */
  readonly dir?: string;
  /** Makes writes survive power loss as well as a crash. It needs `dir`. */
  readonly fsync?: boolean;
  /** A tier below the disk, in an S3-compatible store: `s3://name/prefix`, or that with its endpoint and credentials. */
  readonly bucket?: string | BucketOptions;
}

/** The replaceable parts of a store, as its `CodecOptions` chose them. */
export interface Plugins {
  readonly serializers: SerializerManager;
  readonly createShuffleManager: CodecOptions['shuffleManager'];
}

export const CODEC_OPTIONS = ['types', 'serializer', 'compression', 'shuffleManager', 'signal'];
export const BUDGET_OPTIONS = ['memory', 'disk', 'spillDirs', 'encryptionKey', ...CODEC_OPTIONS];
export const FOLDER_OPTIONS = ['dir', 'fsync', 'bucket', ...BUDGET_OPTIONS];

const MIN_MEMORY_BYTES = MIB;
const MIN_OFF_HEAP_BYTES = 768 * KIB;
const MIN_DISK_BYTES = 64 * KIB;
const KEY_BYTES = 32;

export function serializersOf({ types, serializer, compression }: CodecOptions): SerializerManager {
  return new SerializerManager({ types, serializer, compression });
}

export function pluginsOf(options: CodecOptions): Plugins {
  const { shuffleManager } = options;
  if (shuffleManager !== undefined) checkFunction('shuffleManager', shuffleManager);
  return { serializers: serializersOf(options), createShuffleManager: shuffleManager };
}

export function storageOptionsOf(options: FolderOptions, serializers: SerializerManager): StorageOptions {
  const { dir, disk, spillDirs, fsync = false, encryptionKey } = options;
  if (checkBoolean('fsync', fsync) && dir === undefined) {
    throw new BlockyardError('ERR_INVALID_OPTION', '"fsync" needs "dir": without one nothing outlasts the process.');
  }
  if (dir !== undefined) platformOf(options).files.checkSyncAllowed();
  if (spillDirs !== undefined && (!Array.isArray(spillDirs) || spillDirs.length === 0)) {
    throw invalidOption('spillDirs', 'an array of folders', spillDirs);
  }
  return {
    platform: platformOf(options),
    memory: budgetOf(options.memory),
    maxIndexBytes: machineBytes() / 4,
    openBucket: bucketOpenerOf(options),
    disk: {
      platform: platformOf(options),
      dir: dir === undefined ? undefined : checkText('dir', dir),
      spillDirs: spillDirs?.map((folder) => checkText('each of spillDirs', folder)),
      maxBytes: disk === undefined ? undefined : sizeOfAtLeast('disk', disk, MIN_DISK_BYTES),
      fsync,
      encryptionKey: encryptionKey === undefined ? undefined : keyOf(encryptionKey),
      compressor: serializers.compressor,
    },
  };
}

export function backlogSettingsOf({ disk }: StorageOptions): BacklogSettings {
  const folder = disk.spillDirs?.[0] ?? disk.dir;
  return {
    folder: folder && resolve(folder),
    maxBytes: disk.maxBytes ?? Infinity,
    isEncrypted: disk.encryptionKey !== undefined,
  };
}

/** The memory of the machine, or of the container if that is less. */
function machineBytes(): number {
  return Math.min(totalmem(), process.constrainedMemory() || Infinity);
}

/** Bun cannot make a larger arena than 4 GiB. */
function defaultBudgetBytes(): number {
  return Math.min(Math.floor(machineBytes() / 4), RUNTIME === 'Bun' ? 4 * GIB : Infinity);
}

function budgetOf(memory: FolderOptions['memory']): MemoryBudget {
  const maxHeapBytes = Math.floor(heapLimitBytes() / 2);
  if (typeof memory === 'object') {
    checkOptions('memory', memory, ['offHeap', 'heap']);
    const heapBytes = parseSize('memory.heap', memory.heap);
    if (heapBytes > maxHeapBytes) {
      throw invalidOption('memory.heap', `at most half of V8's heap limit, ${formatSize(maxHeapBytes)}`, memory.heap);
    }
    return { offHeapBytes: sizeOfAtLeast('memory.offHeap', memory.offHeap, MIN_OFF_HEAP_BYTES), heapBytes };
  }
  const totalBytes = memory === undefined ? defaultBudgetBytes() : sizeOfAtLeast('memory', memory, MIN_MEMORY_BYTES);
  const heapBytes = Math.min(Math.floor(totalBytes / 4), maxHeapBytes);
  return { offHeapBytes: totalBytes - heapBytes, heapBytes };
}

function sizeOfAtLeast(name: string, size: Size, minBytes: number): number {
  const bytes = parseSize(name, size);
  if (bytes >= minBytes) return bytes;
  throw invalidOption(name, `at least ${formatSize(minBytes)} (a plain number counts bytes)`, size);
}

/** The complaint never shows the key. */
function keyOf(key: Uint8Array | string): Uint8Array {
  const text = typeof key === 'string' ? key.trim() : '';
  if (types.isUint8Array(key) && key.length === KEY_BYTES) return Buffer.from(key);
  if (/^[0-9a-f]{64}$/i.test(text)) return Buffer.from(text, 'hex');
  if (/^[\w+/-]{43}=?$/.test(text)) return Buffer.from(text, 'base64');
  const message =
    '"encryptionKey" must be 32 random bytes, as they are or in hex or base64. Use crypto.randomBytes(32).';
  throw new BlockyardError('ERR_INVALID_OPTION', message);
}
