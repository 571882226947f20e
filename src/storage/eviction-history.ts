import type { BlockKey } from '../core/block-id.ts';

const MIN_SLOTS = 1024;
const SLOTS_PER_BLOCK = 4;

/**
 * Remembers a number for each of the blocks evicted lately. It is a table of key hashes in which a newcomer takes its
 * slot from whoever had it, so it holds no strings and never needs cleaning. A rare mix-up costs at most a cache miss.
 */
export class EvictionHistory {
  /** Pairs of a hash and its number. */
  #slots = new Int32Array(0);

  /** `state` must not be 0. The table grows, and starts afresh, when `cachedBlocks` has outgrown it. */
  remember(key: BlockKey, state: number, cachedBlocks: number): void {
    const wantedSlots = Math.max(MIN_SLOTS, cachedBlocks * SLOTS_PER_BLOCK);
    if (this.#slots.length < 2 * wantedSlots) this.#slots = new Int32Array(2 * 2 ** Math.ceil(Math.log2(wantedSlots)));
    const hash = hashOf(key);
    const at = (hash << 1) & (this.#slots.length - 1);
    this.#slots[at] = hash;
    this.#slots[at + 1] = state;
  }

  /** Forgets the key and gives its number, or 0 if it is not known. */
  take(key: BlockKey): number {
    if (this.#slots.length === 0) return 0;
    const hash = hashOf(key);
    const at = (hash << 1) & (this.#slots.length - 1);
    if (this.#slots[at] !== hash) return 0;
    const state = this.#slots[at + 1];
    this.#slots[at + 1] = 0;
    return state;
  }
}

/** FNV-1a, with its well-mixed high bits folded into the low ones that choose the slot. */
function hashOf(key: BlockKey): number {
  let hash = 0x811c9dc5 | 0;
  for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ key.charCodeAt(i), 0x01000193);
  return hash ^ (hash >>> 15);
}
