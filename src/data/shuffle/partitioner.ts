import { type Key, WORD_BYTES } from '../../codec/key.ts';
import { encodeFormat1Key, encodeKey } from '../../codec/key-encoder.ts';
import { BUCKET_BITS, BucketOrder, hashRows } from '../../operators/engine/bucket-order.ts';
import { BY_KEY } from '../../operators/engine/key-order.ts';
import type { RowOrder } from '../../operators/engine/row-order.ts';
import {
  compareRows,
  hashKeyOf,
  hashOf,
  KEY_OFFSET,
  keyOf,
  RowBuffer,
  setHash,
  sizeOf,
} from '../../operators/rows/rows.ts';
import { firstWhere } from './binary-search.ts';

/** Writers of every process and release must agree on where a key goes, so this never changes. */
const PARTITION_SEED = 0x5eed_b10c;

/** Says where keys go, and has an order in which a map's rows are also in order of partition. */
export abstract class Partitioner {
  abstract readonly order: RowOrder;
  protected readonly lone = new RowBuffer();

  /** Gives the rows from `start` on their hashes. */
  abstract hash(rows: RowBuffer, start: number): void;

  /** The partition of a row that has been through `hash`. */
  abstract partitionOf(view: DataView, row: number): number;

  /** The partition that the key of any row belongs in. */
  abstract place(view: DataView, row: number): number;

  partitionOfKey(key: Key): number {
    this.lone.startRow(encodeKey(this.lone, KEY_OFFSET, key));
    return this.place(this.lone.view, 0);
  }
}

/**
 * Spreads keys by a fixed hash. A row's hash has its partition in the top bits, so a partition is a range of buckets,
 * and the rows of a segment are in the buckets that its reader needs.
 */
export class HashPartitioner extends Partitioner {
  readonly order: BucketOrder;
  readonly #partitions: number;
  readonly #bits: number;

  constructor(partitions: number) {
    super();
    this.#partitions = partitions;
    this.#bits = Math.max(32 - Math.clz32(partitions - 1), 1);
    this.order = new BucketOrder(Math.max(this.#bits, BUCKET_BITS));
  }

  hash(rows: RowBuffer, start: number): void {
    const { view, sizeBytes } = rows;
    hashRows(rows, start, PARTITION_SEED);
    for (let row = start; row < sizeBytes; row += sizeOf(view, row)) {
      const hash = hashOf(view, row);
      this.setPartition(view, row, (hash >>> 1) % this.#partitions, hash);
    }
  }

  partitionOf(view: DataView, row: number): number {
    return hashOf(view, row) >>> (32 - this.#bits);
  }

  place(view: DataView, row: number): number {
    return (hashKeyOf(view, row, PARTITION_SEED) >>> 1) % this.#partitions;
  }

  /** The multiplication keeps the rest of the hash evenly spread among the keys of one partition. */
  protected setPartition(view: DataView, row: number, partition: number, hash: number): void {
    setHash(view, row, (partition << (32 - this.#bits)) | (Math.imul(hash, 0x9e3779b1) >>> this.#bits));
  }
}

/** Gives each partition the keys from its lower bound up to the next. Their own order is then that of the partitions. */
export class RangePartitioner extends Partitioner {
  readonly order = BY_KEY;
  readonly #bounds = new RowBuffer();
  readonly #boundRows: number[];

  /** Takes what `chooseBounds` gave. */
  constructor(bounds: readonly string[]) {
    super();
    const out = this.#bounds;
    this.#boundRows = bounds.map((bound) => {
      const row = out.sizeBytes;
      out.reserve(row + KEY_OFFSET + bound.length + WORD_BYTES);
      const keyEnd = row + KEY_OFFSET + out.bytes.write(bound, row + KEY_OFFSET, 'base64');
      out.startRow(keyEnd);
      out.endRow(keyEnd);
      return row;
    });
  }

  hash(rows: RowBuffer, start: number): void {
    hashRows(rows, start, PARTITION_SEED);
  }

  partitionOf(view: DataView, row: number): number {
    return this.place(view, row);
  }

  place(view: DataView, row: number): number {
    const boundRows = this.#boundRows;
    return firstWhere(0, boundRows.length, (i) => compareRows(view, row, this.#bounds.view, boundRows[i]) < 0);
  }
}

/** For a map that is written anew in a shuffle of format 1, whose other maps placed bigints by their bytes there. */
export class Format1Partitioner extends HashPartitioner {
  readonly #placer: Partitioner;

  constructor(partitions: number, placer: Partitioner) {
    super(partitions);
    this.#placer = placer;
  }

  override hash(rows: RowBuffer, start: number): void {
    const { view, sizeBytes } = rows;
    for (let row = start; row < sizeBytes; row += sizeOf(view, row)) {
      this.setPartition(view, row, this.partitionOfKey(keyOf(rows, row)), hashKeyOf(view, row, PARTITION_SEED));
    }
  }

  override partitionOfKey(key: Key): number {
    this.lone.startRow(encodeFormat1Key(this.lone, KEY_OFFSET, key));
    return this.#placer.place(this.lone.view, 0);
  }
}
