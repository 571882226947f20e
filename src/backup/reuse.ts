// What a backup takes over from the one before. A write id names one content for good, so no content is compared.
import type { Catalog } from '../catalog/catalog.ts';
import type { ReadView } from '../catalog/read-views.ts';
import { inLanes } from '../core/async/lanes.ts';
import { hasCode } from '../core/errors.ts';
import { MIB } from '../core/units.ts';
import { type Pack, type PackFiles, withOnly } from './format/pack.ts';
import { MAX_PACK_BLOCKS } from './pack-writer.ts';

const INDEXES_AT_ONCE = 8;
/** A pack with less than this alive is given up, and its live blocks are copied again. */
const MIN_LIVE_SHARE = 1 / 2;
/** Each repeat may add a small pack. When there are too many, their blocks are copied again, together. */
const SMALL_PACK_BYTES = MIB;
const MAX_SMALL_PACKS = 16;

export interface Reused {
  readonly packs: Pack[];
  blocks: number;
  bytes: number;
}

export interface EarlierPacks {
  readonly packs: readonly Pack[];
  readonly files: PackFiles;
  readonly sizes: ReadonlyMap<string, number>;
}

/** Picks the packs that are worth keeping, and lets their blocks go from the view. A damaged one is simply not kept. */
export async function reusePacks(earlier: EarlierPacks, catalog: Catalog, view: ReadView): Promise<Reused> {
  const { packs, files, sizes } = earlier;
  const { state } = catalog;
  const reused: Reused = { packs: [], blocks: 0, bytes: 0 };
  const hasTooManySmall = packs.filter(isSmall).length > MAX_SMALL_PACKS;
  await inLanes(INDEXES_AT_ONCE, packs, async (pack) => {
    if (files.findMissing(pack, sizes) !== undefined) return;
    const blocks = (await files.readIndex(pack).catch(unlessDamaged)) ?? [];
    const rowOf = ({ key, writeId }: (typeof blocks)[number]) => state.table.findVersion(key, writeId);
    const live = blocks.filter((block) => view.has(rowOf(block)));
    const liveBytes = live.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
    const liveShare = (liveBytes + (pack.indexBytes * live.length) / pack.blockCount) / storedBytesOf(pack);
    const isWasteful = liveShare < MIN_LIVE_SHARE || (hasTooManySmall && isSmall(pack));
    // A block that the store has lost could not be copied again.
    if (isWasteful && !live.some((block) => catalog.statuses.isLost(state.entryAt(rowOf(block), block.key)))) return;
    for (const block of live) view.letGo(rowOf(block));
    const livePlaces = live.map(({ place }) => place);
    reused.packs.push(withOnly(pack, livePlaces));
    reused.blocks += live.length;
    reused.bytes += liveBytes;
  });
  return reused;
}

export function unlessDamaged(error: unknown): undefined {
  if (!hasCode(error, 'ERR_BACKUP')) throw error;
}

const storedBytesOf = (pack: Pack): number => pack.contentBytes + pack.indexBytes;
const isSmall = (pack: Pack): boolean => storedBytesOf(pack) < SMALL_PACK_BYTES && pack.blockCount < MAX_PACK_BLOCKS;
