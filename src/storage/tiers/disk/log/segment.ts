import { MIB } from '../../../../core/units.ts';
import { DiskFile, type FileContext } from '../files/disk-file.ts';
import type { Checkpoint } from './checkpoint.ts';
import { type Draft, StoredRecord } from './record.ts';

/** The most that is gathered into one write. */
export const MAX_WRITE_BYTES = MIB;

let sharedBuffer: Buffer | undefined;

/** Memory for one synchronous read or write. Fresh memory would cost more than the system call. */
function borrowBuffer(sizeBytes: number): Buffer {
  if (sizeBytes > MAX_WRITE_BYTES) return Buffer.allocUnsafeSlow(sizeBytes);
  sharedBuffer ??= Buffer.allocUnsafeSlow(MAX_WRITE_BYTES);
  return sharedBuffer;
}

/** A file of records. Its `sizeBytes` is theirs, and leaves out the checkpoint that may follow them. */
export class Segment extends DiskFile {
  /** Its place in the order in which the store's segments were created. */
  readonly number: number;
  /** The length of the records that someone may still read, whether or not they have been erased. */
  heldBytes = 0;
  /** Its number in `Places`. */
  slot = 0;
  checkpoint: Checkpoint | undefined;
  /** How many of its records could not be read when it was found, and are still in it. */
  damagedRecords = 0;
  /** Whether it was found to end inside a record. That is cut off, so only one opening counts it. */
  wasTorn = false;

  constructor(path: string, number: number, id: string, context: FileContext) {
    super(path, id, context);
    this.number = number;
  }

  get deadBytes(): number {
    return this.sizeBytes - this.heldBytes;
  }

  get fileBytes(): number {
    return this.sizeBytes + (this.checkpoint?.sizeBytes ?? 0);
  }

  /** Writes records after the end. They count only once the caller has added their length to `sizeBytes`. */
  writeAtEnd(drafts: readonly Draft[], sizeBytes: number): void {
    const out = borrowBuffer(sizeBytes);
    let at = 0;
    for (const draft of drafts) {
      draft.encode(out, at, this, this.sizeBytes + at);
      at += draft.sizeBytes;
    }
    this.writeSync(out.subarray(0, at), this.sizeBytes);
  }

  /** The record at `offset`, unless its frame is damaged. It is good until the next read or write. */
  readRecord(offset: number, sizeBytes: number): StoredRecord | undefined {
    const bytes = borrowBuffer(sizeBytes);
    return this.readSync(bytes, sizeBytes, offset) ? this.#recordIn(bytes, offset, sizeBytes) : undefined;
  }

  /** `readRecord` without blocking, into `bytes`, which are as long as the record. */
  async fetchRecord(offset: number, bytes: Buffer): Promise<StoredRecord | undefined> {
    return (await this.read([bytes], offset)) ? this.#recordIn(bytes, offset, bytes.length) : undefined;
  }

  #recordIn(bytes: Buffer, offset: number, sizeBytes: number): StoredRecord | undefined {
    const record = new StoredRecord(bytes, 0, this, offset);
    return record.isFramed && record.sizeBytes === sizeBytes ? record : undefined;
  }
}
