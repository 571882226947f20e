const MIN_SLOTS = 1024;
const SLOTS_PER_BLOCK = 4;

/**
 * Remembers a number for each of the blocks evicted lately. It is a table of key hashes in which a newcomer takes its
 * slot from whoever had it, so it holds no strings and never needs cleaning. A rare mix-up costs at most a cache miss.
 */
export class EvictionHistory {
  /** Pairs of a hash and its number. */
  #slots = new Int32Array(0);

  get isEmpty(): boolean {
    return this.#slots.length === 0;
  }

  get sizeBytes(): number {
    return this.#slots.byteLength;
  }

  /** `state` must not be 0. The table grows, and starts afresh, when `cachedBlocks` has outgrown it. */
  remember(hash: number, state: number, cachedBlocks: number): void {
    const wantedSlots = Math.max(MIN_SLOTS, cachedBlocks * SLOTS_PER_BLOCK);
    if (this.#slots.length < 2 * wantedSlots) this.#slots = new Int32Array(2 * 2 ** Math.ceil(Math.log2(wantedSlots)));
    const at = (hash << 1) & (this.#slots.length - 1);
    this.#slots[at] = hash;
    this.#slots[at + 1] = state;
  }

  /** Forgets the key with this hash, and gives its number, or 0 if it is not known. */
  take(hash: number): number {
    const at = (hash << 1) & (this.#slots.length - 1);
    if (this.#slots[at] !== hash) return 0;
    const state = this.#slots[at + 1];
    this.#slots[at + 1] = 0;
    return state;
  }
}
