import { dismiss } from '../../core/async/background.ts';
import { copyBytes } from '../../core/bytes.ts';
import { ManagedBuffer } from '../../core/managed-buffer.ts';
import { MIB } from '../../core/units.ts';
import type { Clock } from '../../platform/clock.ts';
import { MAX_PAYLOAD_BYTES } from '../../rpc/connection.ts';
import { borrowPayload, returnPayload } from '../../rpc/transport/payload-pool.ts';

/** From a holder that answers sooner than this, reading ahead would cost a copy and save next to nothing. */
const FAR_MS = 5;
/** A reader may stop at any byte, so what is fetched ahead of it is at most this many times what it has taken. */
const AHEAD_PER_BYTE_READ = 4;
/** As much as a connection has in transfer. */
const MAX_AHEAD_BYTES = 8 * MIB;
/** Parts lie outside the memory budget, so all the readers of a thread share this many. */
const MAX_PARTS = 32;
let partCount = 0;

interface Part {
  readonly start: number;
  readonly bytes: Buffer;
  readonly arrival: Promise<void>;
}

/** Content on another node. If that is far away, and each read starts where the last ended, the next are fetched early. */
export class ReadAheadBuffer extends ManagedBuffer {
  readonly sizeBytes: number;
  readonly #remote: ManagedBuffer;
  readonly #clock: Clock;
  /** In order, with no gaps. The first holds the byte at `#runEnd`. */
  readonly #parts: Part[] = [];
  #runStart = 0;
  #runEnd = 0;
  #isReading = false;
  #isFar = false;

  /** Takes `remote` over. */
  constructor(remote: ManagedBuffer, clock: Clock) {
    super();
    this.sizeBytes = remote.sizeBytes;
    this.#remote = remote;
    this.#clock = clock;
  }

  async read(position: number, target: Buffer): Promise<void> {
    // A caller that overlaps its reads keeps the pipe full by itself.
    if (this.#isReading) return this.#remote.read(position, target);
    if (position !== this.#runEnd) this.#startRun(position);
    this.#isReading = true;
    this.retain();
    try {
      await this.#readOn(target);
    } catch (error) {
      this.#startRun(position);
      throw error;
    } finally {
      this.#isReading = false;
      this.release();
    }
  }

  override readExcerpt(position: number, names: readonly string[]) {
    return this.#remote.readExcerpt(position, names);
  }

  protected dispose(): void {
    this.#startRun(0);
    this.#remote.release();
  }

  async #readOn(target: Buffer): Promise<void> {
    const position = this.#runEnd;
    const end = position + target.length;
    while (this.#parts.length > 0 && this.#runEnd < end) {
      this.#fetchBeyond(end);
      const { start, bytes, arrival } = this.#parts[0];
      await arrival;
      const taken = bytes.subarray(this.#runEnd - start, end - start);
      copyBytes(taken, target, this.#runEnd - position);
      this.#runEnd += taken.length;
      if (this.#runEnd === start + bytes.length) free(this.#parts.shift() as Part);
    }
    if (this.#runEnd === end) return;
    const startedAt = this.#clock.monotonic();
    const reading = this.#remote.read(this.#runEnd, target.subarray(this.#runEnd - position));
    this.#fetchBeyond(end);
    await reading;
    this.#isFar ||= this.#clock.monotonic() - startedAt >= FAR_MS;
    this.#runEnd = end;
  }

  #fetchBeyond(end: number): void {
    if (!this.#isFar) return;
    const aheadBytes = Math.min(AHEAD_PER_BYTE_READ * (this.#runEnd - this.#runStart), MAX_AHEAD_BYTES);
    const stop = Math.min(end + aheadBytes, this.sizeBytes);
    const last = this.#parts.at(-1);
    for (let start = last ? last.start + last.bytes.length : end; start < stop && partCount < MAX_PARTS; ) {
      const bytes = borrowPayload(Math.min(MAX_PAYLOAD_BYTES - (start % MAX_PAYLOAD_BYTES), this.sizeBytes - start));
      const arrival = Promise.resolve(this.#remote.read(start, bytes));
      // The read that needs the part meets the failure, if any read does.
      arrival.catch(dismiss);
      partCount++;
      this.#parts.push({ start, bytes, arrival });
      start += bytes.length;
    }
  }

  #startRun(position: number): void {
    for (const part of this.#parts.splice(0)) part.arrival.catch(dismiss).then(() => free(part));
    this.#runStart = this.#runEnd = position;
  }
}

function free({ bytes }: Part): void {
  partCount--;
  returnPayload(bytes);
}
