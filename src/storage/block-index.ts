import type { BlockKey } from '../core/block-id.ts';
import type { BlockInfo } from './block-info.ts';

const INITIAL_SLOTS = 1024;
const EMPTY = 0;
/** Unknown to whoever chooses the ids, so that they cannot choose ones that collide. */
const SEED = (Math.random() * 2 ** 32) | 0;

function hashOf(key: BlockKey): number {
  let hash = SEED;
  for (let i = 0; i < key.length; i++) {
    hash = Math.imul(hash ^ key.charCodeAt(i), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return hash || 1;
}

/**
 * The blocks of a node by key. A Map would do, but it reads a key from the heap for every entry that it passes, and all
 * of them again whenever it grows, and with many blocks those cache misses are a quarter of a put. This table probes
 * hashes that lie side by side, and reads only the key that matches.
 */
export class BlockIndex {
  size = 0;
  /** Pairs of a hash and a place in `#blocks`, in open addressing, at most half full. */
  #slots = new Int32Array(2 * INITIAL_SLOTS);
  /** A key keeps its place for as long as it is there, so a scan that runs beside changes meets it exactly once. */
  readonly #blocks: (BlockInfo | undefined)[] = [];
  readonly #vacantPlaces: number[] = [];

  get(key: BlockKey): BlockInfo | undefined {
    const slot = this.#find(key, hashOf(key));
    return this.#slots[slot] === EMPTY ? undefined : this.#blocks[this.#slots[slot + 1]];
  }

  set(key: BlockKey, block: BlockInfo): void {
    const hash = hashOf(key);
    const slot = this.#find(key, hash);
    const slots = this.#slots;
    if (slots[slot] === EMPTY) {
      slots[slot] = hash;
      slots[slot + 1] = this.#vacantPlaces.pop() ?? this.#blocks.length;
      this.size++;
    }
    this.#blocks[slots[slot + 1]] = block;
    if (this.size * 4 > slots.length) this.#grow();
  }

  delete(key: BlockKey): void {
    const slots = this.#slots;
    const mask = slots.length - 2;
    let gap = this.#find(key, hashOf(key));
    if (slots[gap] === EMPTY) return;
    this.#blocks[slots[gap + 1]] = undefined;
    this.#vacantPlaces.push(slots[gap + 1]);
    this.size--;
    // Whatever had to probe past the gap moves into it, so that no search stops short.
    for (let slot = (gap + 2) & mask; slots[slot] !== EMPTY; slot = (slot + 2) & mask) {
      if (((slot - (slots[slot] << 1)) & mask) < ((slot - gap) & mask)) continue;
      slots[gap] = slots[slot];
      slots[gap + 1] = slots[slot + 1];
      gap = slot;
    }
    slots[gap] = EMPTY;
  }

  /** It goes no further than the places that were taken when it began, so it ends even if blocks keep coming. */
  *values(): Generator<BlockInfo> {
    for (let place = 0, end = this.#blocks.length; place < end; place++) {
      const block = this.#blocks[place];
      if (block !== undefined) yield block;
    }
  }

  /** The slot that has the key, or else the empty one where it belongs. */
  #find(key: BlockKey, hash: number): number {
    const slots = this.#slots;
    const mask = slots.length - 2;
    let slot = (hash << 1) & mask;
    while (slots[slot] !== EMPTY && (slots[slot] !== hash || this.#blocks[slots[slot + 1]]?.key !== key)) {
      slot = (slot + 2) & mask;
    }
    return slot;
  }

  #grow(): void {
    const old = this.#slots;
    const slots = new Int32Array(2 * old.length);
    const mask = slots.length - 2;
    for (let from = 0; from < old.length; from += 2) {
      if (old[from] === EMPTY) continue;
      let slot = (old[from] << 1) & mask;
      while (slots[slot] !== EMPTY) slot = (slot + 2) & mask;
      slots[slot] = old[from];
      slots[slot + 1] = old[from + 1];
    }
    this.#slots = slots;
  }
}
