import { SerialQueue } from '../../core/async/serial-queue.ts';
import { type BlockKey, showKey } from '../../core/block-id.ts';
import { BlockyardError } from '../../core/errors.ts';
import { SECOND_MS } from '../../core/units.ts';
import { type Timer, timeoutSignal, waitAtMost } from '../../platform/clock.ts';
import type { Random } from '../../platform/random.ts';
import type { BucketIdentity, Move, MoveVerdict } from '../../storage/tiers/bucket/bucket-master.ts';
import type { BucketTier } from '../../storage/tiers/bucket/bucket-tier.ts';
import type { BucketPlace } from '../../storage/version.ts';
import type { Master } from '../master.ts';
import type { BlockManagerInfo } from '../members/block-manager-info.ts';
import { type BucketState, branchOf, isOpen, objectName } from './bucket-state.ts';
import { Placements } from './placements.ts';
import { Repacker } from './repacker.ts';
import { Sweeper } from './sweeper.ts';
import { verifyBucket } from './verify-bucket.ts';
import { newBranch, Witness } from './witness.ts';

/** An object is deleted one round after it was found unused, so that a reader who has just been told of it gets there. */
const ROUND_MS = 2 * SECOND_MS;
const SURVEY_INTERVAL_MS = 3600 * SECOND_MS;
const CLOSING_MS = 5 * SECOND_MS;
const VACATING_MS = 60 * SECOND_MS;

/** The bucket as a whole. */
export interface BucketStatus {
  /** `s3://name/prefix`. */
  readonly url: string;
  /** How many blocks are in it. */
  readonly blocks: number;
  /** Their size. */
  readonly sizeBytes: number;
  /** How many objects those are in. */
  readonly objects: number;
  /** About how much it stores, with the dead space that has not been reclaimed yet. */
  readonly storedBytes: number;
  /** Objects that no block is in, and that are kept because the catalog may be behind. `blockyard discard` deletes them. */
  readonly objectsInDoubt: number;
}

/** The master's side of the bucket: it names objects, records where blocks are, and reclaims space in the background. */
export class BucketKeeper {
  readonly #master: Master;
  readonly #tier: BucketTier;
  readonly #state: BucketState;
  readonly #witness: Witness;
  readonly #placements: Placements;
  readonly #sweeper: Sweeper;
  readonly #repacker: Repacker;
  readonly #rounds = new SerialQueue();
  readonly #surveys: Timer;
  readonly #report: (error: unknown) => undefined;
  #timer: Timer | undefined;
  /** The objects that the last round found unused. */
  #unused: readonly string[] = [];
  #isSurveyDue = true;
  #isWitnessDue = true;
  #isRepackDue = true;
  #isStopped = false;

  private constructor(master: Master, tier: BucketTier, state: BucketState, random: Random) {
    const witness = new Witness(master, state, tier.prefix, random);
    const placements = new Placements(master, state);
    const sweeper = new Sweeper(master, state, tier.prefix, witness);
    this.#master = master;
    this.#tier = tier;
    this.#state = state;
    this.#witness = witness;
    this.#placements = placements;
    this.#sweeper = sweeper;
    this.#repacker = new Repacker({
      state: master.catalog.state,
      tier,
      mayDelete: (name) => sweeper.mayDelete(name),
      relocate: (block, place) => placements.relocate(block, place),
    });
    this.#report = master.storage.background.reporter('reclaim space in the bucket', 'ERR_MASTER_UNAVAILABLE');
    this.#surveys = master.clock.every(SURVEY_INTERVAL_MS, () => this.#surveySoon()).unref();
    master.catalog.state.bucket.onLeft = ({ name, blockCount, sizeBytes }) => {
      if (blockCount === 0) sweeper.suspects.set(name, { sizeBytes, mayBeUnfinished: false });
      this.#isRepackDue = true;
      this.#schedule();
    };
    this.#schedule();
  }

  /** Claims the prefix, and refuses one that is not where the catalog's blocks are. A known prefix takes no request. */
  static async open(master: Master, tier: BucketTier, random: Random): Promise<BucketKeeper> {
    const { prefix } = tier;
    const { state, catalog } = master;
    const { blockCount } = catalog.state.bucket;
    if (blockCount > 0 && (prefix.owner ?? (await prefix.readOwner()))?.id !== state.bucket?.id) {
      const message = `The store has ${blockCount} blocks in ${state.bucket?.url}, and ${prefix.url} is not that or a copy of it.`;
      throw new BlockyardError('ERR_CLUSTER_MISMATCH', `${message} Give the same "bucket" as before.`);
    }
    // A new store's id must last before the prefix bears it.
    if (prefix.owner === undefined) await master.save();
    const { id } = await prefix.claim(state.clusterId, random.uuid());
    if (state.bucket?.id !== id) state.bucket = { id, url: prefix.url, ...newBranch(master.log, random) };
    state.bucket.url = prefix.url;
    return new BucketKeeper(master, tier, state.bucket, random);
  }

  get identity(): BucketIdentity {
    return { id: this.#state.id, url: this.#state.url, isJournaled: this.#master.isJournaled };
  }

  async nameObject(): Promise<string> {
    await this.#witness.confirmOnce();
    const name = objectName(this.#state.branches.at(-1) as string, this.#master.writeIds.next());
    this.#sweeper.suspects.set(name, { sizeBytes: 0, mayBeUnfinished: true });
    this.#schedule();
    return name;
  }

  /** Runs `commit`, which must take its id's lock at once, for a block that its writer has put in the bucket. */
  async commit<T>(key: BlockKey, [name]: BucketPlace, commit: () => T | Promise<T>): Promise<T> {
    if (!isOpen(this.#state, name)) {
      const message = `The upload of block ${showKey(key)} was given up while its node was out of reach. Put it again.`;
      throw new BlockyardError('ERR_REPLICATION', message);
    }
    const outcome = await commit();
    await this.#notePlaced();
    return outcome;
  }

  /** A node would give up these copies. */
  async move(member: BlockManagerInfo, moves: readonly Move[]): Promise<MoveVerdict[]> {
    const verdicts = await Promise.all(moves.map((move) => this.#placements.move(member, move)));
    if (!verdicts.includes('moved')) return verdicts;
    await this.#master.log.sync();
    if (moves.some(([, , place]) => place !== undefined)) await this.#notePlaced();
    return verdicts;
  }

  verify(): ReturnType<typeof verifyBucket> {
    return verifyBucket(this.#master.catalog.state, this.#tier);
  }

  /** Somebody is watching, so the bucket is also probed, for their next look. */
  status(): BucketStatus {
    this.#tier.probe();
    const { objects, blockCount, liveBytes } = this.#master.catalog.state.bucket;
    const unused = this.#sweeper.unused();
    let storedBytes = 0;
    for (const { sizeBytes } of [...objects.values(), ...this.#sweeper.suspects.values()]) storedBytes += sizeBytes;
    return {
      url: this.#state.url,
      blocks: blockCount,
      sizeBytes: liveBytes,
      objects: objects.size,
      storedBytes,
      objectsInDoubt: unused.filter((name) => !this.#sweeper.mayDelete(name)).length,
    };
  }

  /** Takes this catalog for the only one, deletes the objects that were in doubt, and gives their number. */
  discardDoubts(): Promise<number> {
    return this.#rounds.take(async () => {
      await this.#witness.confirm();
      await this.#sweeper.survey();
      const inDoubt = this.#sweeper.unused().filter((name) => !this.#sweeper.mayDelete(name));
      const { branches } = this.#state;
      const known = new Set([...inDoubt, ...this.#master.catalog.state.bucket.objects.keys()].map(branchOf));
      branches.unshift(...[...known].filter((branch) => !branches.includes(branch)));
      await this.#master.save();
      await this.#sweeper.sweep(inDoubt);
      this.#isRepackDue = true;
      this.#schedule();
      return inDoubt.length;
    });
  }

  /** Ends the work in the background. */
  stop(): void {
    this.#isStopped = true;
    this.#timer?.cancel();
    this.#surveys.cancel();
  }

  /** Reclaims what it can in a short time. A catalog that ends with its process leaves the prefix empty, and free. */
  async close(isLasting: boolean): Promise<void> {
    const { clock } = this.#master;
    this.stop();
    const tidying = isLasting
      ? this.#rounds.take(() => this.#reclaimLast())
      : this.#rounds.take(() => this.#tier.prefix.vacate(timeoutSignal(clock, VACATING_MS)));
    await waitAtMost(clock, isLasting ? CLOSING_MS : VACATING_MS, tidying.catch(this.#report));
  }

  /** A folder is easily copied, so its witness is brought up to date at once. A journal's can wait for the next round. */
  async #notePlaced(): Promise<void> {
    this.#isWitnessDue = true;
    this.#schedule();
    if (!this.#master.isJournaled) await this.#updateWitness().catch(this.#report);
  }

  async #updateWitness(): Promise<void> {
    this.#isWitnessDue = false;
    await this.#witness.confirm().catch((error) => {
      this.#isWitnessDue = true;
      throw error;
    });
  }

  #surveySoon(): void {
    this.#isSurveyDue = true;
    this.#schedule();
  }

  #schedule(): void {
    if (this.#isStopped) return;
    this.#timer ??= this.#master.clock.after(ROUND_MS, () => void this.#rounds.take(() => this.#runRound())).unref();
  }

  async #runRound(): Promise<void> {
    const { members, lineage } = this.#master;
    if (this.#isStopped || lineage.haltError !== undefined) return;
    // Nodes that have yet to report may be writing or reading.
    const isDone = !members.isAwaitingAny && (await this.#reclaim().then(() => true, this.#report));
    this.#timer = undefined;
    this.#unused = this.#sweeper.unused().filter((name) => this.#sweeper.mayDelete(name));
    this.#isRepackDue ||= !isDone;
    if (this.#isRepackDue || this.#isSurveyDue || this.#isWitnessDue || this.#unused.length > 0) this.#schedule();
  }

  /** Even a short run writes the witness, which must name a run that the catalog still remembers. */
  async #reclaimLast(): Promise<void> {
    if (this.#master.lineage.haltError !== undefined) return;
    if (this.#isWitnessDue) await this.#updateWitness();
    await this.#sweeper.sweep(this.#sweeper.unused());
  }

  async #reclaim(): Promise<void> {
    if (this.#isWitnessDue) await this.#updateWitness();
    await this.#sweeper.sweep(this.#unused);
    if (this.#isSurveyDue) await this.#sweeper.survey();
    this.#isSurveyDue = this.#isRepackDue = false;
    await this.#repacker.run();
  }
}
