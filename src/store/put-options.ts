import { NO_OPTIONS } from '../core/async/wait-options.ts';
import type { WritePolicy } from '../core/blocks.ts';
import { checkBoolean, checkInteger, checkOptions } from '../core/checks.ts';
import { BlockyardError } from '../core/errors.ts';
import type { Metadata } from '../core/labels.ts';
import { MAX_REPLICAS, parseLevel, StorageLevel, type StorageLevelName } from '../core/storage-level.ts';
import { DAY_MS, type Duration, parseSize, type Size } from '../core/units.ts';
import { parseEntry } from '../data/cache/entry.ts';

/** The options of `persist`. */
export interface PersistOptions {
  /** Where the content may be kept. The default is `'MEMORY_AND_DISK_SER'`. */
  readonly level?: StorageLevelName | StorageLevel;
  /** How many nodes must hold it before the call resolves. The default is 2 at a `_2` level, and otherwise the cluster's. */
  readonly replicas?: number;
  /** Resolves only once the bucket has it, after which it outlives every disk. It needs `bucket` and `journal`. */
  readonly inBucket?: boolean;
  /** How long it lives, counted from the commit. Without one, or with `Infinity`, until it is removed. */
  readonly ttl?: Duration;
  /** Ends the write. It may or may not have happened. */
  readonly signal?: AbortSignal;
}

/** The options of `getOrCompute` and `openOrCompute`. */
export interface ComputeOptions extends PersistOptions {
  /** Whether the store may drop the block when its disk is full. The default is true only for a build. */
  readonly evictable?: boolean;
  /** For this long after its `ttl`, `getOrCompute` and `openOrCompute` give the block at once, and refresh it. */
  readonly staleFor?: Duration;
  /** Names by which `removeAll` and `list` find the block: up to 256, of up to 1,024 bytes each and 64 KiB together. */
  readonly tags?: readonly string[];
  /** Up to 16 KiB of plain JSON, which comes with the block's status. */
  readonly metadata?: Metadata;
}

/** The options of `put` and `putValues`. */
export interface PutOptions extends ComputeOptions {
  /** Keeps a block that already has this id. The result's `written` says which happened. */
  readonly ifAbsent?: boolean;
}

/** The options of `putStream`. */
export interface PutStreamOptions extends PutOptions {
  /** The expected length. It is only a hint, which lets the block go to one piece of memory, or straight to disk. */
  readonly sizeBytes?: Size;
}

const PERSIST = ['level', 'replicas', 'inBucket', 'ttl', 'signal'];
const COMPUTE = [...PERSIST, 'evictable', 'staleFor', 'tags', 'metadata'];
const PUT = [...COMPUTE, 'ifAbsent'];
const KNOWN = {
  persist: PERSIST,
  broadcast: ['replicas', 'inBucket', 'ttl', 'signal'],
  createShuffle: ['maps', 'partitions', 'sample', ...PERSIST],
  getOrCompute: COMPUTE,
  openOrCompute: COMPUTE,
  put: PUT,
  putValues: PUT,
  putStream: [...PUT, 'sizeBytes'],
};

const DEFAULT_PUT = parse('put', NO_OPTIONS);
const DEFAULT_BUILD = parse('getOrCompute', NO_OPTIONS);

export function policyOf(call: keyof typeof KNOWN, options: PutStreamOptions): WritePolicy {
  if (options === NO_OPTIONS && call === 'put') return DEFAULT_PUT;
  return options === NO_OPTIONS && call === 'getOrCompute' ? DEFAULT_BUILD : parse(call, options);
}

function parse(call: keyof typeof KNOWN, options: PutStreamOptions): WritePolicy {
  checkOptions(call, options, KNOWN[call]);
  const isBuild = call === 'getOrCompute' || call === 'openOrCompute';
  const {
    replicas,
    ttl,
    inBucket = false,
    evictable = isBuild && !inBucket,
    ifAbsent = false,
    sizeBytes,
    signal,
  } = options;
  const level = options.level === undefined ? StorageLevel.MEMORY_AND_DISK_SER : parseLevel(options.level);
  const replicasOfLevel = level.replicas > 1 ? level.replicas : undefined;
  if (replicas !== undefined && replicasOfLevel !== undefined && replicas !== replicasOfLevel) {
    const message = `Level ${level.name} means ${level.replicas} replicas, but "replicas" is ${replicas}. Give only one.`;
    throw new BlockyardError('ERR_INVALID_OPTION', message);
  }
  if (checkBoolean('inBucket', inBucket) && (evictable || !level.useDisk)) {
    const other = evictable ? '"evictable"' : `level ${level.name}`;
    throw new BlockyardError(
      'ERR_INVALID_OPTION',
      `"inBucket" keeps a block that ${other} lets the store drop. Give only one.`,
    );
  }
  const { ttlMs, staleMs, tags, metadata } = parseEntry(options);
  return {
    level,
    replicas: replicas === undefined ? replicasOfLevel : checkInteger('replicas', replicas, 1, MAX_REPLICAS),
    evictable: checkBoolean('evictable', evictable),
    ifAbsent: checkBoolean('ifAbsent', ifAbsent),
    inBucket: inBucket || undefined,
    ttlMs,
    staleMs,
    tags,
    metadata,
    idleMs: ttl === undefined && (call === 'broadcast' || call === 'createShuffle') ? DAY_MS : undefined,
    sizeHintBytes: sizeBytes === undefined ? undefined : parseSize('sizeBytes', sizeBytes),
    signal,
    // V8 is ten times slower to copy an object if the copy gains a field, as a build's or a session's would.
    claimId: undefined,
    writeId: undefined,
  };
}
