// When an object in which no entry has its place may be deleted.
//
// It is garbage if its blocks were removed, or its writer failed. But it looks just the same to a catalog that has been
// restored from a copy, and so never heard of it. The bucket therefore keeps a *witness*: a position that the catalog
// has lastingly reached, written after blocks have taken places. A catalog that does not contain that position is behind
// (see `lineage/lineage.ts`), or is one of two copies that both run.
//
// An up-to-date copy of a folder does contain the position, yet the original may still need the objects that the copy
// would delete. Such a copy is recognised by its files' inodes, which differ from the original's.
//
// Each object is named for a *branch* of history, and each branch has a witness of its own. A catalog that is found to be
// a copy, behind, or damaged starts a new branch. It goes on reading the objects of the old ones, but they are *in doubt*,
// and it deletes none of them until an operator discards them.

import { CoalescedTask } from '../../core/async/coalesced-task.ts';
import { BlockyardError } from '../../core/errors.ts';
import type { Random } from '../../platform/random.ts';
import type { CatalogPosition } from '../../protocol/cluster.ts';
import { WITNESSES } from '../../storage/tiers/bucket/format.ts';
import { type BucketPrefix, parseDocument } from '../../storage/tiers/bucket/prefix.ts';
import type { CatalogLog } from '../log/log.ts';
import type { Master } from '../master.ts';
import type { BucketState } from './bucket-state.ts';

/** The part of the state that makes a new branch the only one whose objects may be deleted. */
export function newBranch(log: CatalogLog, random: Random): Omit<BucketState, 'id' | 'url'> {
  return { logIdentity: log.identity, branches: [random.bytes(6).toString('hex')], closedBelow: 0, stillWritten: [] };
}

export class Witness {
  readonly #master: Master;
  readonly #state: BucketState;
  readonly #prefix: BucketPrefix;
  readonly #random: Random;
  readonly #confirmations = new CoalescedTask(() => this.#confirm());
  #hasConfirmed = false;

  constructor(master: Master, state: BucketState, prefix: BucketPrefix, random: Random) {
    this.#master = master;
    this.#state = state;
    this.#prefix = prefix;
    this.#random = random;
  }

  /** Resolves once `branches` is known to be right for this run. */
  async confirmOnce(): Promise<void> {
    if (!this.#hasConfirmed) await this.confirm();
  }

  /** Judges the witness, and brings it up to date. Calls that are made meanwhile share the next turn. */
  confirm(): Promise<void> {
    return this.#confirmations.run();
  }

  async #confirm(): Promise<void> {
    const { lineage, log, save } = this.#master;
    const { objects } = this.#prefix;
    const doubt = await this.#findDoubt();
    if (doubt !== undefined) await this.#startBranch(doubt);
    else if (!this.#hasConfirmed) await save();
    // Sessions say nothing about the bucket, and their count may not have been saved yet.
    const position = { ...lineage.position, session: undefined };
    await log.sync();
    await objects.put(this.#key, Buffer.from(JSON.stringify(position)));
    this.#hasConfirmed = true;
  }

  get #key(): string {
    return `${WITNESSES}${this.#state.branches.at(-1)}.json`;
  }

  async #findDoubt(): Promise<string | undefined> {
    const { lineage, log } = this.#master;
    const isCopy = !this.#hasConfirmed && log.identity !== undefined && log.identity !== this.#state.logIdentity;
    if (isCopy) return "The store's folder is a copy, or has been moved from another disk";
    const read = () => this.#prefix.objects.get(this.#key);
    const isContained = (bytes: Buffer | undefined) => {
      const position = bytes && parseDocument<CatalogPosition>(bytes);
      return position ? lineage.standingOf(position) === 'contained' : false;
    };
    const bytes = await read();
    if (bytes === undefined) return undefined;
    if (log.hasLostSyncedCommands && !this.#hasConfirmed) return 'The catalog has damaged records';
    // The first reading may have been damaged on its way.
    if (isContained(bytes) || isContained(await read())) return undefined;
    return 'The bucket has seen a newer catalog than this one, which was restored from a copy, or is running twice';
  }

  async #startBranch(reason: string): Promise<void> {
    const { log, save, storage } = this.#master;
    Object.assign(this.#state, newBranch(log, this.#random));
    // This fails for a leader that has been deposed, and has merely found its successor's witness.
    await save();
    const message =
      `${reason}. The objects that are in ${this.#prefix.url} now are in doubt: they are still read, and none is deleted. ` +
      'Once no other copy of the catalog is wanted, `blockyard discard` reclaims their space.';
    storage.background.report(new BlockyardError('ERR_CLUSTER_MISMATCH', message));
  }
}
