// When each tag was last revalidated. Removing a tag's entries would not do: a `fetch` is judged by the tags of the page
// that reads it, a stale entry is still served, and a render that began before the revalidation is stored after it.
//
// A tag has one block for its last expiry and one for when it last turned stale, so that no write has to read first.
// They cannot be evicted, and they outlive every entry that they apply to. After each revalidation the `version` block
// changes. A hit reads that together with its entry, and while it stays the same uses the times that it read before.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode } from '../../core/errors.ts';
import { DAY_MS } from '../../core/units.ts';
import type { Store } from '../../store/store.ts';
import { keyId } from '../key-ids.ts';
import type { TagDurations } from './contract.ts';
import { type GuardedStore, RETRY_MS, warn } from './guarded-store.ts';

export const MAX_ENTRY_AGE_MS = 30 * DAY_MS;
export const TAG_TTL_MS = MAX_ENTRY_AGE_MS + DAY_MS;
const MAX_REMEMBERED_TAGS = 10_000;
/** Past this many revalidations that the store has yet to take, one of everything takes their place. */
const MAX_UNSENT = 10_000;
/** Every entry has this tag. */
const EVERYTHING = '_blockyard_/everything';

export type Freshness = 'fresh' | 'stale' | 'expired';

/** Entries that were begun by `at` are stale, and `graceMs` later they have expired. */
interface Revalidation {
  readonly at: number;
  readonly graceMs: number;
}

export class TagTimes {
  readonly #versionId: string;
  readonly #store: GuardedStore;
  readonly #prefix: string;
  readonly #putOptions: { readonly replicas: number | undefined; readonly ttl: number };
  #remembered = { version: undefined as unknown, byTag: new Map<string, Revalidation[]>() };
  /** The `graceMs` of each block that the store failed to take. */
  #unsent = new Map<string, number>();
  /** Those of them that are being sent again. */
  #resending: ReadonlyMap<string, number> = new Map();

  constructor(store: GuardedStore, prefix: string, replicas: number | undefined) {
    this.#store = store;
    this.#prefix = prefix;
    this.#putOptions = { replicas, ttl: TAG_TTL_MS };
    this.#versionId = `${prefix}version`;
  }

  /** Never fails for want of a store: the revalidation is then sent as soon as there is one. */
  async revalidate(tags: readonly string[], durations?: TagDurations): Promise<void> {
    const graceMs = durations === undefined ? 0 : (durations.expire ?? Infinity) * 1000;
    const blocks = new Map(tags.map((tag) => [this.#idOf(graceMs > 0 ? 'stale' : 'expired', tag), graceMs]));
    if (blocks.size === 0 || (await this.#send(blocks))) return;
    const wasResending = this.#isResending;
    this.#keep(blocks);
    if (!wasResending) void this.#resend();
  }

  /** Judges an entry that was begun at `startedAt`, given what `readVersion` gave for this read. */
  async judge(store: Store, version: unknown, tags: readonly string[], startedAt: number): Promise<Freshness> {
    const now = Date.now();
    const allTags = [EVERYTHING, ...tags];
    if (now - startedAt > MAX_ENTRY_AGE_MS) return 'expired';
    if (this.#isResending && allTags.some((tag) => this.#isUnsent(tag))) return 'expired';
    const revalidations = await this.#revalidationsOf(store, version, allTags);
    const since = revalidations.filter(({ at }) => at >= startedAt);
    if (since.length === 0) return 'fresh';
    return since.some(({ at, graceMs }) => graceMs === 0 || at + graceMs <= now) ? 'expired' : 'stale';
  }

  readVersion(store: Store): Promise<unknown> {
    return this.#readOrRewrite(store, this.#versionId, randomUUID);
  }

  async #revalidationsOf(store: Store, version: unknown, tags: readonly string[]): Promise<Revalidation[]> {
    if (version !== this.#remembered.version || this.#remembered.byTag.size > MAX_REMEMBERED_TAGS) {
      this.#remembered = { version, byTag: new Map() };
    }
    const { byTag } = this.#remembered;
    const unknown = tags.filter((tag) => !byTag.has(tag));
    await Promise.all(unknown.map(async (tag) => byTag.set(tag, await this.#read(store, tag))));
    return tags.flatMap((tag) => byTag.get(tag) ?? []);
  }

  async #read(store: Store, tag: string): Promise<Revalidation[]> {
    const expireNow = () => ({ at: Date.now(), graceMs: 0 });
    const found = await Promise.all(this.#idsOf(tag).map((id) => this.#readOrRewrite(store, id, expireNow)));
    return found.filter((revalidation) => revalidation !== undefined);
  }

  /** A block that is lost or damaged is written anew, with the value that assumes the worst. */
  async #readOrRewrite<T>(store: Store, id: string, worst: () => T): Promise<T | undefined> {
    try {
      return (await store.get(id)) as T | undefined;
    } catch (error) {
      if (!hasCode(error, 'ERR_BLOCK_LOST', 'ERR_BLOCK_CORRUPT')) throw error;
      const value = worst();
      await store.put(id, value, this.#putOptions);
      return value;
    }
  }

  /** The time is that of sending, so that a late revalidation never sets back one from another instance. */
  async #send(blocks: ReadonlyMap<string, number>): Promise<boolean> {
    const sent = await this.#store.attempt(async (store) => {
      const at = Date.now();
      await Promise.all([...blocks].map(([id, graceMs]) => store.put(id, { at, graceMs }, this.#putOptions)));
      return store.put(this.#versionId, randomUUID(), this.#putOptions);
    });
    return sent !== undefined;
  }

  #keep(blocks: ReadonlyMap<string, number>): void {
    for (const [id, graceMs] of blocks) this.#unsent.set(id, Math.min(graceMs, this.#unsent.get(id) ?? Infinity));
    if (this.#unsent.size > MAX_UNSENT) this.#unsent = new Map([[this.#idOf('expired', EVERYTHING), 0]]);
  }

  async #resend(): Promise<void> {
    while (this.#unsent.size > 0) {
      await sleep(RETRY_MS, undefined, { ref: false });
      this.#resending = this.#unsent;
      this.#unsent = new Map();
      if (!(await this.#send(this.#resending).catch(warn))) this.#keep(this.#resending);
      this.#resending = new Map();
      // A read that is under way still has the old version, and must not use the times that were remembered for it.
      this.#remembered.byTag.clear();
    }
  }

  get #isResending(): boolean {
    return this.#unsent.size > 0 || this.#resending.size > 0;
  }

  #isUnsent(tag: string): boolean {
    return this.#idsOf(tag).some((id) => this.#unsent.has(id) || this.#resending.has(id));
  }

  #idsOf(tag: string): string[] {
    return [this.#idOf('expired', tag), this.#idOf('stale', tag)];
  }

  #idOf(kind: 'expired' | 'stale', tag: string): string {
    return keyId(`${this.#prefix}${kind}:`, tag).id;
  }
}
