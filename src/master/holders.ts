// A catalog entry lists each remote copy as one small integer: its node's number, and the tiers that it is in.
import type { BlockInfo } from '../storage/block-info.ts';

const NO_HOLDERS: readonly number[] = [];

export const packHolder = (nodeNumber: number, tiers: number): number => nodeNumber * 4 + tiers;
export const nodeNumberOf = (holder: number): number => holder >> 2;
export const tiersOf = (holder: number): number => holder & 3;
export const holdersOf = (block: BlockInfo): readonly number[] => block.extras?.holders ?? NO_HOLDERS;

/** Whether the store may drop the block on its own, so that losing it is only a miss. */
export const isDroppable = (block: BlockInfo): boolean => block.evictable || !block.level.useDisk;
