// A storage adapter for Keyv 5 and 6. Both probe an adapter for what it can do: version 6 leaves namespaces to it only
// if it has a `namespace` property and every one of these methods, each declared `async`.
import { createHash } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { MAX_ID_BYTES } from '../core/block-id.ts';
import { checkOptions } from '../core/checks.ts';
import { hasCode } from '../core/errors.ts';
import { DAY_MS } from '../core/units.ts';
import { type PutOptions, policyOf } from '../store/put-options.ts';
import { checkStore, type Store } from '../store/store.ts';

const PLAIN_NAMESPACE = /^[\w.-]{0,64}$/;
const HASH_MARK = '#';
/** A longer `ttl`, such as `Infinity` or `Number.MAX_SAFE_INTEGER`, is a way to say "never". */
const MAX_TTL_MS = 1000 * 365 * DAY_MS;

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

/**
 * Keeps a Keyv's entries in a store: `new Keyv({ store: new KeyvBlockyard(store) })`. Give each Keyv an adapter of its
 * own. The store stays yours to close.
 *
 * An entry is the block `keyv:<namespace>:<key>`. A namespace or a key that could not stand there is replaced by its
 * hash, and such a key is then stored beside its value.
 */
export class KeyvBlockyard extends EventEmitter {
  /** Keyv sets this. */
  namespace: string | undefined = undefined;
  /** Keyv 5 offers `iterator()` only if this names one of the adapters that it knows. */
  readonly opts: Record<string, unknown> = { dialect: 'sqlite', url: '' };
  readonly #store: Store;
  readonly #putOptions: PutOptions;

  constructor(store: Store, options: KeyvBlockyardOptions = {}) {
    super();
    checkOptions('KeyvBlockyard', options, ['level', 'replicas', 'evictable']);
    this.#store = checkStore(store);
    this.#putOptions = { ...options, evictable: options.evictable ?? true };
    // Keyv turns a failed `set` into `false`, which would hide a mistake in the options.
    policyOf('put', this.#putOptions);
  }

  /** The entry's value, or `undefined`. */
  async get<Value>(key: string): Promise<Value | undefined> {
    const { id, isHashed } = this.#locate(key);
    const stored = await this.#store.get(id).catch(this.#missIfDamaged);
    return (isHashed ? (stored as KeyvEntry | undefined)?.value : stored) as Value | undefined;
  }

  /** Stores an entry, for `ttl` milliseconds if that is given and not 0. A negative `ttl` has passed already. */
  async set(key: string, value: unknown, ttl?: number): Promise<boolean> {
    const { id, isHashed } = this.#locate(key);
    const options = ttl && ttl <= MAX_TTL_MS ? { ...this.#putOptions, ttl } : this.#putOptions;
    if (ttl && ttl < 0) await this.#store.remove(id);
    else await this.#store.put(id, isHashed ? { key, value } : value, options);
    return true;
  }

  /** Whether there is such an entry. */
  async has(key: string): Promise<boolean> {
    return this.#store.has(this.#locate(key).id);
  }

  /** Removes an entry, and says whether there was one. */
  async delete(key: string): Promise<boolean> {
    return this.#store.remove(this.#locate(key).id);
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
    await this.#store.removeAll({ prefix: this.#prefix });
  }

  /** Every entry of this namespace, in no set order, with one value in memory at a time. */
  async *iterator<Value>(): AsyncGenerator<[key: string, value: Awaited<Value>], void> {
    const prefix = this.#prefix;
    for await (const { id } of this.#store.list({ prefix })) {
      const stored = await this.#store.get(id).catch(this.#missIfDamaged);
      if (stored === undefined) continue;
      const name = id.slice(prefix.length);
      const { key, value } = name.startsWith(HASH_MARK) ? (stored as KeyvEntry) : { key: name, value: stored };
      yield [key, value as Awaited<Value>];
    }
  }

  /** No namespace's prefix starts with another's, since neither form of a namespace has a colon in it. */
  get #prefix(): string {
    const namespace = this.namespace ?? '';
    return `keyv:${PLAIN_NAMESPACE.test(namespace) ? namespace : hashOf(namespace)}:`;
  }

  #locate(key: string): { id: string; isHashed: boolean } {
    const prefix = this.#prefix;
    const name = String(key);
    const fits = prefix.length + Buffer.byteLength(name) <= MAX_ID_BYTES;
    const isHashed = !fits || name.startsWith(HASH_MARK) || !name.isWellFormed();
    return { id: prefix + (isHashed ? hashOf(name) : name), isHashed };
  }

  /** An entry that the store was allowed to drop is a miss if it is damaged, too. */
  readonly #missIfDamaged = (error: unknown): undefined => {
    if (!(this.#putOptions.evictable && hasCode(error, 'ERR_BLOCK_CORRUPT'))) throw error;
  };
}

/** Taken over UTF-16, in which strings that differ only in a lone surrogate still differ. */
function hashOf(text: string): string {
  return HASH_MARK + createHash('sha256').update(text, 'utf16le').digest('base64url');
}
