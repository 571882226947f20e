import { compareKeys, hashKey, type Key, KeyList, WORD_BYTES } from '../../codec/key.ts';
import { encodeKey } from '../../codec/key-encoder.ts';
import { BlockyardError } from '../../core/errors.ts';
import type { Records } from '../../core/records.ts';
import { formatSize, MIB } from '../../core/units.ts';
import type { Entries } from '../../operators/entries.ts';
import type { OperatorContext, Progress } from '../../operators/operation.ts';
import { sort } from '../../operators/sort.ts';

/** Writers of every process and release must agree on where a key goes, so this never changes. */
const PARTITION_SEED = 0x5eed_b10c;
/** The master keeps the bounds, and sends them to every writer. */
const MAX_BOUNDS_BYTES = 4 * MIB;

/** Says where keys go, and lets one sort by key put a map's entries in order of partition, then key. It serves one map. */
export abstract class Partitioner {
  protected readonly untagged = KeyList.allocate();

  abstract partitionOf(keys: KeyList, index: number): number;

  /** The same entries, under keys whose order is that of their partitions, then their own. */
  abstract tag<V>(entries: Entries<V>): Entries<V>;

  /** Cuts tagged entries that are in order into those of each partition, under their own keys again. */
  *cut<V>(tagged: Entries<V>): Generator<[partition: number, entries: Entries<V>]> {
    const { keys } = tagged;
    for (let from = 0; from < keys.count; ) {
      const partition = this.partitionOfTagged(keys, from);
      const to = firstWhere(from + 1, keys.count, (index) => this.partitionOfTagged(keys, index) > partition);
      yield [partition, this.untag(tagged, from, to)];
      from = to;
    }
  }

  protected abstract partitionOfTagged(keys: KeyList, index: number): number;
  protected abstract untag<V>(tagged: Entries<V>, from: number, to: number): Entries<V>;
}

/** Spreads keys by a fixed hash. A key is tagged with its partition, in a word before it. */
export class HashPartitioner extends Partitioner {
  readonly #partitions: number;
  readonly #tagged = KeyList.allocate();

  constructor(partitions: number) {
    super();
    this.#partitions = partitions;
  }

  partitionOf(keys: KeyList, index: number): number {
    return (hashKey(keys, index, PARTITION_SEED) >>> 1) % this.#partitions;
  }

  tag<V>({ keys, values }: Entries<V>): Entries<V> {
    const tagged = copyKeys(keys, 0, keys.count, WORD_BYTES, this.#tagged);
    const { view, offsets, count } = tagged;
    for (let i = 0; i < count; i++) view.setUint32(offsets[i], this.partitionOf(keys, i));
    return { keys: tagged, values };
  }

  protected partitionOfTagged({ view, offsets }: KeyList, index: number): number {
    return view.getUint32(offsets[index]);
  }

  protected untag<V>({ keys, values }: Entries<V>, from: number, to: number): Entries<V> {
    return { keys: copyKeys(keys, from, to, -WORD_BYTES, this.untagged), values: values.slice(from, to) };
  }
}

/** Gives each partition the keys from its lower bound up to the next. Their own order is then that of the partitions. */
export class RangePartitioner extends Partitioner {
  /** The least key of each partition but the first. */
  readonly #bounds: KeyList;

  /** Takes what `chooseBounds` gave. */
  constructor(bounds: readonly string[]) {
    super();
    const encoded = bounds.map((bound) => Buffer.from(bound, 'base64'));
    const keys = new KeyList(Buffer.concat(encoded), new Int32Array(bounds.length + 1));
    for (const bound of encoded) keys.offsets[keys.count + 1] = keys.offsets[keys.count++] + bound.length;
    this.#bounds = keys;
  }

  partitionOf(keys: KeyList, index: number): number {
    return firstWhere(0, this.#bounds.count, (bound) => compareKeys(keys, index, this.#bounds, bound) < 0);
  }

  tag<V>(entries: Entries<V>): Entries<V> {
    return entries;
  }

  protected partitionOfTagged(keys: KeyList, index: number): number {
    return this.partitionOf(keys, index);
  }

  protected untag<V>(entries: Entries<V>, from: number, to: number): Entries<V> {
    const { keys, values } = entries;
    if (to - from === keys.count) return entries;
    return { keys: copyKeys(keys, from, to, 0, this.untagged), values: values.slice(from, to) };
  }
}

export function encodedAlone(key: Key): KeyList {
  const keys = KeyList.allocate(1);
  encodeKey(keys, key);
  return keys;
}

/**
 * Bounds that share the sample out evenly, as text. Equal keys cannot be parted, so what follows a frequent key is
 * shared out afresh. With few distinct keys there are fewer bounds, and the last partitions stay empty.
 */
export async function chooseBounds(
  context: OperatorContext,
  sample: Records<Key>,
  partitions: number,
  signal: AbortSignal,
): Promise<string[]> {
  // A sort has counted all of its input by the time that it gives any.
  let total = 0;
  const onProgress = ({ records }: Progress) => {
    total = records;
  };
  const bounds: string[] = [];
  let boundsBytes = 0;
  let seen = 0;
  let partitionStart = 0;
  let previous: KeyList | undefined;
  for await (const batch of sort(context, sample, { onProgress, signal }).batches()) {
    for (const key of batch) {
      const current = encodedAlone(key);
      const share = (total - partitionStart) / (partitions - bounds.length);
      if (seen - partitionStart >= share && previous !== undefined && compareKeys(previous, 0, current, 0) !== 0) {
        boundsBytes += current.sizeBytes;
        if (boundsBytes > MAX_BOUNDS_BYTES) throw boundsTooLong();
        bounds.push(current.bytes.toString('base64', 0, current.sizeBytes));
        partitionStart = seen;
      }
      previous = current;
      seen++;
    }
  }
  return bounds;
}

function boundsTooLong(): BlockyardError {
  const message = `The keys of "sample" that part the partitions take more than ${formatSize(MAX_BOUNDS_BYTES)}.`;
  return new BlockyardError('ERR_INVALID_OPTION', `${message} Use shorter keys, or fewer partitions.`);
}

/** The least index from `start` up to `end` that passes a test which all later ones pass too, or `end`. */
function firstWhere(start: number, end: number, passes: (index: number) => boolean): number {
  let low = start;
  for (let high = end; low < high; ) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Fills `copies` with the keys from `from` up to `to`, each with `shiftBytes` left free at its start, or cut off if negative. */
function copyKeys({ view, offsets }: KeyList, from: number, to: number, shiftBytes: number, copies: KeyList): KeyList {
  const count = to - from;
  copies.clear(count).reserve(offsets[to] - offsets[from] + count * shiftBytes);
  const target = copies.view;
  const targetOffsets = copies.offsets;
  const freeBytes = Math.max(shiftBytes, 0);
  const cutBytes = Math.max(-shiftBytes, 0);
  for (let i = 0, position = 0; i < count; i++) {
    const end = offsets[from + i + 1];
    position += freeBytes;
    for (let source = offsets[from + i] + cutBytes; source < end; source += WORD_BYTES, position += WORD_BYTES) {
      target.setInt32(position, view.getInt32(source, true), true);
    }
    targetOffsets[i + 1] = position;
  }
  copies.count = count;
  return copies;
}
