// Collections for what comes and goes with each call.
//
// V8 gives a Map a new table after every few additions and deletions. The old table keeps its entries, and points at
// the new one. So once one table is in the old generation, every later one is moved there too, along with all that was
// ever in it: promises, calls and Buffers that would have died young. Starting a new Map now and then cuts that chain.

const MIN_DELETIONS_PER_RENEWAL = 8;

/** A Map whose deleted entries can be collected young. An iteration may miss what is added while it runs. */
export class TransientMap<Key, Value> {
  #map = new Map<Key, Value>();
  #deletions = 0;

  get size(): number {
    return this.#map.size;
  }

  get(key: Key): Value | undefined {
    return this.#map.get(key);
  }

  has(key: Key): boolean {
    return this.#map.has(key);
  }

  set(key: Key, value: Value): void {
    this.#map.set(key, value);
  }

  delete(key: Key): boolean {
    if (!this.#map.delete(key)) return false;
    // The copy takes time for each entry, so a larger map is renewed less often.
    if (++this.#deletions >= MIN_DELETIONS_PER_RENEWAL + 4 * this.#map.size) this.#renew();
    return true;
  }

  clear(): void {
    this.#map = new Map();
  }

  *keys(): Generator<Key> {
    // After a renewal, this goes on through a map that no longer sees deletions.
    for (const key of this.#map.keys()) if (this.#map.has(key)) yield key;
  }

  *values(): Generator<Value> {
    for (const key of this.keys()) yield this.#map.get(key) as Value;
  }

  #renew(): void {
    const renewed = new Map<Key, Value>();
    for (const [key, value] of this.#map) renewed.set(key, value);
    this.#map = renewed;
    this.#deletions = 0;
  }
}

/** The same for a Set. */
export class TransientSet<Item> {
  readonly #items = new TransientMap<Item, true>();

  get size(): number {
    return this.#items.size;
  }

  has(item: Item): boolean {
    return this.#items.has(item);
  }

  add(item: Item): void {
    this.#items.set(item, true);
  }

  delete(item: Item): boolean {
    return this.#items.delete(item);
  }

  [Symbol.iterator](): Iterator<Item> {
    return this.#items.keys();
  }
}
