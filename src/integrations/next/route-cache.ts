import { buildAt } from './build.ts';
import { toNextTime } from './clock.ts';
import type { CacheHandlerValue, GetContext, HandlerContext, SetContext } from './contract.ts';
import { warn } from './guarded-store.ts';
import type { TaggedEntries, TaggedEntry } from './tagged-entries.ts';

const TAGS_HEADER = 'x-next-cache-tags';
/** Marks the request that `res.revalidate()` makes. */
const ON_DEMAND_HEADER = 'x-prerender-revalidate';

/** The fields of Next.js's values that matter here. */
interface Value {
  readonly kind?: string;
  readonly headers?: Record<string, unknown>;
  readonly pageData?: unknown;
}

/** What a `cacheHandler` keeps. Pages belong to one build. Data and images outlive it, as in Next.js's own cache. */
export class RouteCache {
  readonly #entries: TaggedEntries;

  constructor(entries: TaggedEntries) {
    this.#entries = entries;
  }

  async get(key: string, context: GetContext, handler: HandlerContext): Promise<CacheHandlerValue | undefined> {
    const isData = context.kind === 'FETCH' || context.kind === 'IMAGE';
    const hit = isData
      ? await this.#entries.read<CacheHandlerValue>(dataKey(key), {
          tags: [...(context.tags ?? []), ...(context.softTags ?? [])],
        })
      : await this.#entries.read(await pageKey(key, handler), { seed: () => seedOf(key, context, handler) });
    if (hit === undefined) return undefined;
    const found = { ...hit.content, lastModified: toNextTime(hit.content.lastModified) };
    if (!hit.isStale) return found;
    // A handler has no way to say "stale" but to make the entry older than its lifetime.
    if (isData) return { ...found, lastModified: -Infinity };
    const lastModified = Math.min(found.lastModified, toNextTime(Date.now() - 1001));
    return { ...found, lastModified, cacheControl: { revalidate: 1, expire: found.cacheControl?.expire } };
  }

  async set(key: string, value: Value | null, startedAt: number, context: SetContext, handler: HandlerContext) {
    const content = { value: storable(value), lastModified: Date.now(), cacheControl: context.cacheControl };
    if (context.fetchCache || value?.kind === 'IMAGE') {
      await this.#entries.write(dataKey(key), { content, tags: context.tags ?? [], startedAt });
      return;
    }
    const storedKey = await pageKey(key, handler);
    const hasSeed = (await seedOf(key, { kind: 'PAGES', ...context }, handler)) !== undefined;
    const isStored =
      (!hasSeed || (await this.#entries.retireSeed(storedKey))) &&
      (await this.#entries.write(storedKey, { content, tags: tagsOf(key, value), startedAt }));
    // If the new page could not be stored, the old one is expired, or it would go on being served.
    if (!isStored && handler._requestHeaders?.[ON_DEMAND_HEADER]) await this.#entries.revalidate([ownTag(key)]);
  }
}

const dataKey = (key: string) => `data:${key}`;
const ownTag = (key: string) => `_blockyard_/page${key}`;
const buildOf = ({ serverDistDir = '.next/server' }: HandlerContext) => buildAt(serverDistDir);

async function pageKey(key: string, handler: HandlerContext): Promise<string> {
  return `page:${await buildOf(handler).fingerprint}:${key}`;
}

function tagsOf(key: string, value: Value | null): string[] {
  const header = value?.headers?.[TAGS_HEADER];
  return [ownTag(key), ...(typeof header === 'string' ? header.split(',') : [])];
}

async function seedOf(
  key: string,
  context: GetContext,
  handler: HandlerContext,
): Promise<TaggedEntry<CacheHandlerValue> | undefined> {
  const content = await buildOf(handler).prerendered(key, context, handler).catch(warn);
  return content ? { content, tags: tagsOf(key, content.value), startedAt: content.lastModified } : undefined;
}

/** A page's props are sent as JSON, and may hold instances of classes, which the store would refuse. */
function storable(value: Value | null): Value | null {
  return value?.pageData === undefined ? value : { ...value, pageData: JSON.parse(JSON.stringify(value.pageData)) };
}
