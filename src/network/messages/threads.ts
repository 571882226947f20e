// What an attached thread asks of the store's owner, beyond transfer.ts. Content is named by its offset in the arena.
import type { BlockKey } from '../../core/block-id.ts';
import type { Need } from '../../core/pages.ts';
import type { BlockOffer, Handle } from './transfer.ts';

/** `offset` is there if the owner has pinned the content already. */
export type SharedBlock = [...offer: BlockOffer, offset?: number];

export type ArenaApi = {
  'arena.open'(key: BlockKey): SharedBlock | undefined;
  'arena.close'(handle: Handle): undefined;
  /** Gives the offset of a block that is open. */
  'arena.pin'(handle: Handle): number;
  /** Reads from a buffer into memory that the thread holds. */
  'arena.read'(args: [handle: Handle, position: number, offset: number, length: number]): undefined;
  /** Feeds a writer from memory that the thread holds. */
  'arena.write'(args: [handle: Handle, offset: number, length: number]): undefined;
  /** Gives a writer, whose `finish` gives a `FinishedRun`. */
  'spill.create'(args: undefined): Handle;
};

export type FinishedRun = [handle: Handle, sizeBytes: number];

/** The thread numbers its accounts itself, since opening one must not wait. A page is known by its offset. */
export type PagesApi = {
  'pages.open'(account: number): undefined;
  'pages.acquire'(args: [account: number, sizeBytes: number, need: Need]): number | undefined;
  'pages.release'(args: [account: number, offset: number]): undefined;
  'pages.reserveHeap'(args: [account: number, sizeBytes: number]): boolean;
  'pages.releaseHeap'(args: [account: number, sizeBytes: number]): undefined;
  'pages.close'(account: number): undefined;
};

/** The owner's one call to the thread. */
export type PressureApi = {
  'pages.pressure'(args: [account: number, wantedBytes: number]): undefined;
};
