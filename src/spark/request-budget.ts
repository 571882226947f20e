import type { BlockyardError } from '../core/errors.ts';
import { formatSize } from '../core/units.ts';
import { protocolError } from './protocol/fields.ts';

interface Holder {
  drop(reason: BlockyardError): void;
}

/**
 * Bounds the memory that all connections together hold in requests and answers. Over the limit, the one that holds
 * most is dropped: refusing whoever asked last would let one greedy client shut out the rest.
 */
export class RequestBudget {
  readonly #maxBytes: number;
  readonly #heldBytes = new Map<Holder, number>();
  #totalBytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** Records all that `holder` holds now. This may drop it, or another. */
  hold(holder: Holder, sizeBytes: number): void {
    this.#totalBytes += sizeBytes - (this.#heldBytes.get(holder) ?? 0);
    this.#heldBytes.set(holder, sizeBytes);
    // The total was within the limit before, and the largest holds at least what has been added, so one is enough.
    if (this.#totalBytes > this.#maxBytes) this.#dropLargest();
  }

  release(holder: Holder): void {
    this.#totalBytes -= this.#heldBytes.get(holder) ?? 0;
    this.#heldBytes.delete(holder);
  }

  #dropLargest(): void {
    const [holder] = Array.from(this.#heldBytes).reduce((largest, next) => (next[1] > largest[1] ? next : largest));
    this.release(holder);
    const problem = `Requests hold over ${formatSize(this.#maxBytes)} of memory, and its own held the most.`;
    holder.drop(protocolError(`${problem} Lower spark.reducer.maxBlocksInFlightPerAddress.`));
  }
}
