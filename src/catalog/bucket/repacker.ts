import { inLanes } from '../../core/async/lanes.ts';
import { transitBuffers } from '../../core/buffer-pool.ts';
import { MIB } from '../../core/units.ts';
import type { BucketTier } from '../../storage/tiers/bucket/bucket-tier.ts';
import { MAX_PACKED_BYTES, PART_BYTES } from '../../storage/tiers/bucket/format.ts';
import type { BucketPlace } from '../../storage/version.ts';
import type { UsedObject } from '../state/bucket-index.ts';
import type { CatalogState } from '../state/state.ts';
import { entriesByObject, type PlacedEntry, readPack } from './object-contents.ts';

/** A pack is rewritten once it is this dead: each byte copied then frees at least one. */
const DEAD_SHARE = 1 / 2;
/** Puts that come one at a time make an object each, which costs the master heap. Those are merged, many at a time. */
const SMALL_PACK_BYTES = MIB / 16;
const MIN_MERGED_PACKS = 256;
const MAX_BATCH_BYTES = 2 * PART_BYTES;
const MAX_BATCH_BLOCKS = 16 * 1024;
const READS_AT_ONCE = 8;

interface Pack {
  readonly object: UsedObject;
  readonly blocks: readonly PlacedEntry[];
}

export interface RepackerParts {
  readonly state: CatalogState;
  readonly tier: BucketTier;
  mayDelete(name: string): boolean;
  /** Gives the block its new place, unless it has changed meanwhile. */
  relocate(block: PlacedEntry, place: BucketPlace): Promise<unknown>;
}

/** Copies the blocks of mostly dead packs, and of very small ones, into new packs. The sweeper then deletes the old. */
export class Repacker {
  readonly #parts: RepackerParts;
  /** Their damaged blocks stay where they are, for readers and `verify` to find. */
  readonly #damaged = new WeakSet<UsedObject>();

  constructor(parts: RepackerParts) {
    this.#parts = parts;
  }

  async run(): Promise<void> {
    const { state } = this.#parts;
    let packs: Pack[] = [];
    let [blockCount, fetchedBytes] = [0, 0];
    for await (const blocks of entriesByObject(state, this.#choose())) {
      const object = state.bucket.objects.get(blocks[0].place[0]) as UsedObject;
      packs.push({ object, blocks });
      blockCount += blocks.length;
      fetchedBytes += object.sizeBytes;
      if (fetchedBytes < MAX_BATCH_BYTES && blockCount < MAX_BATCH_BLOCKS) continue;
      await this.#rewrite(packs);
      [packs, blockCount, fetchedBytes] = [[], 0, 0];
    }
    await this.#rewrite(packs);
  }

  #choose(): UsedObject[] {
    const { state, tier, mayDelete } = this.#parts;
    const dead: UsedObject[] = [];
    const small: UsedObject[] = [];
    for (const object of state.bucket.objects.values()) {
      const { name, blockCount, liveBytes, sizeBytes } = object;
      if (liveBytes > blockCount * MAX_PACKED_BYTES || this.#damaged.has(object) || !mayDelete(name)) continue;
      if (liveBytes + blockCount * tier.prefix.trailerBytes <= sizeBytes * (1 - DEAD_SHARE)) dead.push(object);
      else if (sizeBytes <= SMALL_PACK_BYTES) small.push(object);
    }
    return small.length < MIN_MERGED_PACKS ? dead : [...dead, ...small];
  }

  async #rewrite(packs: readonly Pack[]): Promise<void> {
    const { tier, relocate } = this.#parts;
    const batch: { block: PlacedEntry; content: Buffer }[] = [];
    // A pack is fetched whole, so large ones take turns in one buffer.
    const lanes = packs.some(({ object }) => object.sizeBytes > PART_BYTES / READS_AT_ONCE) ? 1 : READS_AT_ONCE;
    await inLanes(lanes, packs, async ({ object, blocks }) => {
      for (const [index, content] of (await readPack(tier, blocks)).entries()) {
        if (content === undefined) this.#damaged.add(object);
        else batch.push({ block: blocks[index], content });
      }
    });
    const moves = batch.map(async ({ block, content }) => {
      const { place, release } = await tier.startUpload().finishWith(content);
      transitBuffers.giveBack(content);
      await relocate(block, place).finally(release);
    });
    for (const outcome of await Promise.allSettled(moves)) if (outcome.status === 'rejected') throw outcome.reason;
  }
}
