import { hashedKeyId } from '../key-ids.ts';
import type { TagDurations } from './contract.ts';
import type { GuardedStore } from './guarded-store.ts';
import { MAX_ENTRY_AGE_MS, TAG_TTL_MS, TagTimes } from './tag-times.ts';

export interface TaggedEntry<Content> {
  readonly content: Content;
  readonly tags: readonly string[];
  /** When the work on it began, by the wall clock. A revalidation from then on applies to it. */
  readonly startedAt: number;
}

export interface Hit<Content> extends TaggedEntry<Content> {
  readonly isStale: boolean;
}

interface ReadOptions<Content> {
  /** Tags of the reader, which apply as the entry's own do. */
  readonly tags?: readonly string[];
  /** Gives the entry that the key starts out with, which stands until `retireSeed`. */
  readonly seed?: () => Promise<TaggedEntry<Content> | undefined>;
}

/** What both kinds of handler keep: entries that may be evicted, and that their tags make stale or expire. */
export class TaggedEntries {
  readonly #store: GuardedStore;
  readonly #prefix: string;
  readonly #replicas: number | undefined;
  readonly #tagTimes: TagTimes;

  constructor(store: GuardedStore, prefix: string, replicas: number | undefined) {
    this.#store = store;
    this.#prefix = prefix;
    this.#replicas = replicas;
    this.#tagTimes = new TagTimes(store, prefix, replicas);
  }

  /** The entry, unless it is missing, has expired or cannot be read. */
  read<Content>(key: string, { tags = [], seed }: ReadOptions<Content>): Promise<Hit<Content> | undefined> {
    return this.#store.attempt(async (store) => {
      const id = this.#idOf('entry', key);
      const [stored, version] = await Promise.all([store.get(id), this.#tagTimes.readVersion(store)]);
      const entry = (stored as TaggedEntry<Content> | undefined) ?? (await seed?.());
      if (entry === undefined) return undefined;
      const freshness = await this.#tagTimes.judge(store, version, [...entry.tags, ...tags], entry.startedAt);
      if (freshness === 'expired') return undefined;
      if (stored === undefined) {
        if (await store.has(this.#idOf('retired', key))) return undefined;
        await store.put(id, entry, { ...this.#putOptions(MAX_ENTRY_AGE_MS), ifAbsent: true });
      }
      return { ...entry, isStale: freshness === 'stale' };
    });
  }

  /** Says whether the store took the entry. */
  async write<Content>(key: string, entry: TaggedEntry<Content>, lifeMs = Infinity): Promise<boolean> {
    const options = this.#putOptions(Math.min(lifeMs, MAX_ENTRY_AGE_MS));
    return (await this.#store.attempt((store) => store.put(this.#idOf('entry', key), entry, options))) !== undefined;
  }

  /** Keeps a seed from coming back when the entry that replaced it is evicted. Says whether the store took note. */
  async retireSeed(key: string): Promise<boolean> {
    const options = { replicas: this.#replicas, ttl: TAG_TTL_MS };
    return (await this.#store.attempt((store) => store.put(this.#idOf('retired', key), true, options))) !== undefined;
  }

  revalidate(tags: readonly string[], durations?: TagDurations): Promise<void> {
    return this.#tagTimes.revalidate(tags, durations);
  }

  #putOptions(ttl: number) {
    return { evictable: true, replicas: this.#replicas, ttl };
  }

  /** Always hashed: the key of a 'use cache' function holds its arguments, which an id would show to operators. */
  #idOf(kind: 'entry' | 'retired', key: string): string {
    return hashedKeyId(`${this.#prefix}${kind}:`, key).id;
  }
}
