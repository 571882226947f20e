// A storage adapter for Keyv 5 and 6. Both probe an adapter for what it can do: version 6 leaves namespaces to it only
// if it has a `namespace` property and every one of these methods, each declared `async`.
import { EventEmitter } from 'node:events';
import { checkOptions } from '../core/checks.ts';
import { BlockyardError, hasCode, show } from '../core/errors.ts';
import { type PutOptions, policyOf } from '../store/put-options.ts';
import { checkStore, type Store } from '../store/store.ts';
import { type EntryId, isHashedId } from './key-ids.ts';
import { entryId, Keyv5Layout, keyv6EntryId, prefixOf } from './keyv/entry-ids.ts';

/** How the entries are kept. These are options of `store.put`, except that `evictable` defaults to true. */
export type KeyvBlockyardOptions = Pick<PutOptions, 'level' | 'replicas' | 'evictable'>;

/** One of the entries of `setMany`. */
export interface KeyvEntry {
  /** Any string. */
  readonly key: string;
  /** The value, as Keyv has serialized it. */
  readonly value: unknown;
  /** How long it lives, in milliseconds. */
  readonly ttl?: number;
}

interface StoredEntry extends KeyvEntry {
  readonly id: string;
}

/**
 * Keeps a Keyv's entries in a store: `new Keyv({ store: new KeyvBlockyard(store) })`. Give each Keyv an adapter of its
 * own. The store stays yours to close.
 */
export class KeyvBlockyard extends EventEmitter {
  /** Keyv 5 offers `iterator()` only if this names one of the adapters that it knows. */
  readonly opts: Record<string, unknown> = { dialect: 'sqlite', url: '' };
  readonly #store: Store;
  readonly #putOptions: PutOptions;
  #namespace: string | undefined;
  #isKeyv6 = false;

  constructor(store: Store, options: KeyvBlockyardOptions = {}) {
    super();
    checkOptions('KeyvBlockyard', options, ['level', 'replicas', 'evictable']);
    this.#store = checkStore(store);
    this.#putOptions = { ...options, evictable: options.evictable ?? true };
    // Keyv turns a failed `set` into `false`, which would hide a mistake in the options.
    policyOf('put', this.#putOptions);
  }

  /** Keyv sets this. */
  get namespace(): string | undefined {
    return this.#namespace;
  }

  set namespace(namespace: string | undefined) {
    // Each Keyv listens for its adapter's errors. Keyv 6 leaves namespaces to the adapter, so two that shared one would read
    // each other's entries. Keyv 5 puts its own in each key, and its test suite shares an adapter.
    if (this.#isKeyv6 && namespace !== this.#namespace && this.listenerCount('error') > 1) {
      const complaint = `Another Keyv uses this adapter, so it cannot take the namespace ${show(namespace)}.`;
      throw new BlockyardError('ERR_INVALID_STATE', `${complaint} Give each Keyv a new KeyvBlockyard(store).`);
    }
    this.#namespace = namespace;
  }

  /** Only Keyv 6 asks for this, which tells the adapter to look for the entries that Keyv 5 left, too. */
  get capabilities(): undefined {
    this.#isKeyv6 = true;
    return undefined;
  }

  /** The entry's value, or `undefined`. */
  async get<Value>(key: string): Promise<Value | undefined> {
    const value = await this.#read(this.#idOf(key));
    return (value === undefined && this.#isKeyv6 ? await this.#read(this.#keyv5IdOf(key)) : value) as Value | undefined;
  }

  /** Stores an entry, for `ttl` milliseconds if that is given and not 0. A negative `ttl` has passed already. */
  async set(key: string, value: unknown, ttl?: number): Promise<boolean> {
    const { id, isHashed } = this.#idOf(key);
    const options = ttl ? { ...this.#putOptions, ttl } : this.#putOptions;
    if (ttl && ttl < 0) await this.#store.remove(id);
    else await this.#store.put(id, isHashed ? { key, value } : value, options);
    // The entry that Keyv 5 left is removed, or it would be found again once the new one had gone.
    if (this.#isKeyv6) await this.#store.remove(this.#keyv5IdOf(key).id);
    return true;
  }

  /** Whether there is such an entry. */
  async has(key: string): Promise<boolean> {
    return (await this.#store.has(this.#idOf(key).id)) || (this.#isKeyv6 && this.#store.has(this.#keyv5IdOf(key).id));
  }

  /** Removes an entry, and says whether there was one. */
  async delete(key: string): Promise<boolean> {
    const ids = this.#isKeyv6 ? [this.#keyv5IdOf(key), this.#idOf(key)] : [this.#idOf(key)];
    return (await Promise.all(ids.map(({ id }) => this.#store.remove(id)))).includes(true);
  }

  /** `get` for each key. In a cluster they travel together. */
  async getMany<Value>(keys: readonly string[]): Promise<(Value | undefined)[]> {
    return Promise.all(keys.map((key) => this.get<Value>(key)));
  }

  /** `set` for each entry. They share writes to disk. */
  setMany(entries: readonly KeyvEntry[]): Promise<boolean[]>;
  /** Keyv 5 declares that there is no result, although it hands the result to its caller. */
  setMany(entries: readonly KeyvEntry[]): Promise<void>;
  async setMany(entries: readonly KeyvEntry[]): Promise<unknown> {
    return Promise.all(entries.map(({ key, value, ttl }) => this.set(key, value, ttl)));
  }

  /** `has` for each key. */
  async hasMany(keys: readonly string[]): Promise<boolean[]> {
    return Promise.all(keys.map((key) => this.has(key)));
  }

  /** Removes the entries, and says whether every one of them was there. */
  async deleteMany(keys: readonly string[]): Promise<boolean> {
    return (await Promise.all(keys.map((key) => this.delete(key)))).every(Boolean);
  }

  /** Removes the entries of this namespace, and no other block. */
  async clear(): Promise<void> {
    for await (const { id } of this.#entriesInKeyv5Default()) await this.#store.remove(id);
    await this.#store.removeAll({ prefix: prefixOf(this.namespace) });
  }

  /** Every entry of this namespace, in no set order, with one value in memory at a time. */
  async *iterator<Value>(): AsyncGenerator<[key: string, value: Awaited<Value>], void> {
    const keyv5 = this.#isKeyv6 ? new Keyv5Layout(this.namespace) : undefined;
    for (const entries of [this.#entries(this.namespace), this.#entriesInKeyv5Default()]) {
      for await (const { id, key, value } of entries) yield [keyv5?.keyOf(id, key) ?? key, value as Awaited<Value>];
    }
  }

  async *#entries(namespace: string | undefined): AsyncGenerator<StoredEntry> {
    const prefix = prefixOf(namespace);
    for await (const { id } of this.#store.list({ prefix })) {
      const stored = await this.#store.get(id).catch(this.#missIfDamaged);
      if (stored === undefined) continue;
      yield isHashedId(id, prefix)
        ? { id, ...(stored as KeyvEntry) }
        : { id, key: id.slice(prefix.length), value: stored };
    }
  }

  /** A Keyv 6 with no namespace takes over from a Keyv 5 with the default one. */
  async *#entriesInKeyv5Default(): AsyncGenerator<StoredEntry> {
    if (!this.#isKeyv6 || this.namespace) return;
    const keyv5 = new Keyv5Layout(undefined);
    for await (const entry of this.#entries(keyv5.namespace)) {
      if (keyv5.keyOf(entry.id, entry.key) !== undefined) yield entry;
    }
  }

  #idOf(key: string): EntryId {
    return (this.#isKeyv6 ? keyv6EntryId : entryId)(this.namespace, String(key));
  }

  #keyv5IdOf(key: string): EntryId {
    return new Keyv5Layout(this.namespace).idOf(String(key));
  }

  async #read({ id, isHashed }: EntryId): Promise<unknown> {
    const stored = await this.#store.get(id).catch(this.#missIfDamaged);
    return isHashed ? (stored as KeyvEntry | undefined)?.value : stored;
  }

  /** An entry that the store was allowed to drop is a miss if it is damaged, too. */
  readonly #missIfDamaged = (error: unknown): undefined => {
    if (!(this.#putOptions.evictable && hasCode(error, 'ERR_BLOCK_CORRUPT'))) throw error;
  };
}
