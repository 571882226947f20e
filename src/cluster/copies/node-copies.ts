import { andFinally, andThen, type MaybePromise } from '../../core/async/async.ts';
import type { BlockKey } from '../../core/block-id.ts';
import type { BlockReader, Content } from '../../core/blocks.ts';
import { BlockyardError, hasCode } from '../../core/errors.ts';
import type { ManagedBuffer } from '../../core/managed-buffer.ts';
import { TransientMap } from '../../core/transient-map.ts';
import type { Platform } from '../../platform/platform.ts';
import type {
  BucketLocation,
  CopyName,
  CopyReport,
  CopySpec,
  Endpoint,
  Location,
  Outcome,
  Receipt,
  StorageMessages,
} from '../../protocol/cluster.ts';
import { allReports, reportOf, storageEndpointOf } from '../../protocol/storage-endpoint.ts';
import type { CopyStore } from '../../storage/copy-store.ts';
import { readExtras } from '../../storage/table/extras.ts';
import { NO_ROW, type Row } from '../../storage/table/layout.ts';
import type { Uploaded } from '../../storage/tiers/bucket/leases.ts';
import { ON_DISK } from '../../storage/tiers/tier.ts';
import { encodingOf, isDroppable, levelOf } from '../../storage/version.ts';
import { type Staged, tiersOfStaged } from '../../storage/write/staging.ts';
import type { LastPosition } from '../member/last-position.ts';
import type { CopyHost, CopyWriter } from './copy-host.ts';
import { CopyReporter } from './copy-reporter.ts';

/** What differs for a node whose folder also holds the catalog's log. */
export interface CopyKeeping {
  /** Stores a new copy safely enough for its writer to be given a receipt. The row is held until this settles. */
  keep(row: Row, key: BlockKey): MaybePromise<void>;
  /** For a node that is apart from the catalog: it dates its copies, and remembers how far the catalog had come. */
  readonly position?: LastPosition;
}

interface Unsettled {
  readonly report: CopyReport;
  /** The master's run when it was staged. */
  readonly runId: string | undefined;
  /** Whether the master has missed something about the copy that its receipt does not say. */
  isStale: boolean;
  /** What the node has uploaded for it, which is kept from being reclaimed until then. */
  uploaded?: Uploaded;
  /** A later master has ordered its deletion. */
  isRetired?: boolean;
}

/**
 * A node's copies as the cluster sees them. A writer gets a receipt for each, and later says how its commit went. The node
 * does not know which copies are current: it reports them, and deletes those that the master calls garbage.
 */
export class NodeCopies implements CopyHost {
  /** Tells this run of the node from earlier ones, whose staged copies have gone. */
  readonly incarnation: number;
  readonly nodeId: string;
  readonly reporter: CopyReporter;
  isDraining = false;
  readonly #store: CopyStore;
  readonly #platform: Platform;
  readonly #keeping: CopyKeeping;
  readonly #unsettled = new TransientMap<number, Unsettled>();
  readonly #abandoned = new Set<number>();

  constructor(nodeId: string, store: CopyStore, platform: Platform, keeping: CopyKeeping) {
    this.incarnation = 1 + Math.floor(platform.random.fraction() * 2 ** 30);
    this.nodeId = nodeId;
    this.#store = store;
    this.#platform = platform;
    this.#keeping = keeping;
    const onVerdict = async (reports: readonly CopyReport[], garbage: readonly CopyName[]) => {
      for (const { writeId, state } of reports) if (state === 'abandoned') this.#abandoned.delete(writeId);
      await Promise.all(garbage.map(([key, writeId]) => store.removeVersion(key, writeId)));
    };
    const refresh = (report: CopyReport, withExtras: boolean) => this.#refresh(report, withExtras);
    this.reporter = new CopyReporter({ refresh, onVerdict }, platform.clock, store.background);
  }

  /** Carries out the master's orders. */
  endpoint(replicate: (location: Location) => Promise<void>): Endpoint<StorageMessages> {
    const setDraining = (isDraining: boolean) => {
      this.isDraining = isDraining;
    };
    const own = storageEndpointOf(this.#store);
    const removeCopies = (names: readonly CopyName[]) =>
      own.removeCopies(names.filter((name) => !this.#retireLater(name)));
    return { ...own, removeCopies, replicate, setDraining };
  }

  /** The copy's row, if this node has its content. */
  find([key, writeId]: CopyName): Row {
    return this.#store.find(key, writeId);
  }

  /** On the master's node a copy is unwritten until its commit, and its writer may need it sooner, to stage it again. */
  open([key, writeId]: CopyName): (ManagedBuffer & Pick<BlockReader, 'writeId' | 'encoding'>) | undefined {
    const store = this.#store;
    const row = store.table.findVersion(key, writeId);
    if (store.table.isCopy(row)) return store.open(row, key);
    const unwritten = store.openUnwritten(row);
    return unwritten && Object.assign(unwritten, { writeId, encoding: encodingOf(store.table.traitsOf(row)) });
  }

  get hasBucket(): boolean {
    return this.#store.bucket !== undefined;
  }

  /** Reads a block from the bucket, for this process or another. */
  async openInBucket([key, writeId]: CopyName, { place, isForCopy }: BucketLocation): Promise<ManagedBuffer> {
    const { bucket } = this.#store;
    if (bucket === undefined) throw new BlockyardError('ERR_CONNECTION', `Node ${this.nodeId} has no bucket any more.`);
    return bucket.read(key, writeId, place, isForCopy);
  }

  put(spec: CopySpec, content: Content): MaybePromise<Receipt> {
    this.#checkAccepting();
    const staged = this.#stagingFor(spec).stageWhole(spec.key, encodingOf(spec.traits), content, levelOf(spec.traits));
    return andThen(staged, (ready) => this.#receive(spec, ready));
  }

  stage(spec: CopySpec): CopyWriter {
    this.#checkAccepting();
    const { key, traits, sizeHintBytes } = spec;
    const unroller = this.#stagingFor(spec).unroll(key, encodingOf(traits), levelOf(traits), sizeHintBytes);
    return {
      write: (content) => unroller.write(content),
      finish: async (extras) =>
        this.#receive({ ...spec, extras }, await unroller.finish().finally(() => unroller.abort())),
      abort: () => unroller.abort(),
    };
  }

  settle(writeId: number, outcome: Outcome, sequence = 0): void {
    const copy = this.#unsettled.get(writeId);
    if (copy === undefined) return;
    this.#unsettled.delete(writeId);
    copy.uploaded?.release();
    if (outcome === 'unknown' && !copy.isRetired) this.#abandoned.add(writeId);
    if (outcome === 'committed') this.#keeping.position?.noteCommit(copy.runId, sequence);
    if (outcome === 'failed' || copy.isRetired)
      this.#store.background.run('delete the copy of a failed write', () => this.#undo(copy));
    else if (outcome === 'unknown' || copy.isStale) this.reporter.add(copy.report);
  }

  /** Offers a copy to the catalog as one more of a write that is already committed. */
  async adopt([key, writeId]: CopyName): Promise<void> {
    this.#unsettled.delete(writeId);
    const row = this.#store.table.findVersion(key, writeId);
    if (row !== NO_ROW) await this.reporter.send([reportOf(this.#store, row)]);
  }

  /** The store has moved or evicted a copy. An unsettled copy is not in the catalog yet, so it is reported later. */
  noteChange(row: Row): void {
    const copy = this.#unsettled.get(this.#store.table.writeIdOf(row));
    if (copy === undefined) this.reporter.add(reportOf(this.#store, row));
    else copy.isStale = true;
  }

  /** Every copy, in batches. One that is unsettled is reported again once it is. */
  all(): AsyncGenerator<CopyReport[]> {
    for (const copy of this.#unsettled.values()) copy.isStale = true;
    return allReports(this.#store);
  }

  #stagingFor({ key, traits, inBucket }: CopySpec) {
    return inBucket === false ? this.#store.stager : this.#store.stagingFor(key, isDroppable(traits), inBucket);
  }

  #receive(spec: CopySpec, staged: Staged): MaybePromise<Receipt> {
    return staged.bucket ? this.#receiveUploaded(spec, staged, staged.bucket) : this.#receiveCopy(spec, staged);
  }

  /** The bucket has the content, so if this node has no room for a copy as well, the write still succeeds. */
  async #receiveUploaded(spec: CopySpec, staged: Staged, uploaded: Uploaded): Promise<Receipt> {
    const { key, writeId, traits } = spec;
    const { sizeBytes } = staged;
    let tiers = 0;
    try {
      if (tiersOfStaged(staged) !== 0) ({ tiers } = await this.#receiveCopy(spec, staged));
    } catch (error) {
      if (!hasCode(error, 'ERR_STORE_FULL')) {
        uploaded.release();
        throw error;
      }
    }
    const report = { key, writeId, traits, sizeBytes, tiers };
    const copy = this.#unsettled.get(writeId) ?? { report, runId: this.#keeping.position?.runId, isStale: false };
    this.#unsettled.set(writeId, { ...copy, uploaded });
    return { nodeId: this.nodeId, incarnation: this.incarnation, tiers, sizeBytes, place: uploaded.place };
  }

  #receiveCopy({ key, writeId, traits, extras }: CopySpec, staged: Staged): MaybePromise<Receipt> {
    const store = this.#store;
    const { position } = this.#keeping;
    const { sizeBytes } = staged;
    const tiers = tiersOfStaged(staged);
    const row = store.add({ key, writeId, traits, extras }, staged);
    if (position !== undefined && store.disk.isDurable && extras?.writtenAt === undefined)
      store.table.details.setWrittenAt(row, this.#platform.clock.now());
    const onKept = (): Receipt => {
      const report = { key, writeId, traits, sizeBytes, tiers };
      const isStale = !store.isUnwritten(row) && store.tiersOf(row) !== tiers;
      this.#unsettled.set(writeId, { report, runId: position?.runId, isStale });
      return { nodeId: this.nodeId, incarnation: this.incarnation, tiers, sizeBytes };
    };
    return andFinally(
      () => andThen(this.#keeping.keep(row, key), onKept),
      () => store.table.release(row),
    );
  }

  #refresh({ key, writeId, traits, sizeBytes }: CopyReport, withExtras: boolean): CopyReport {
    const store = this.#store;
    const row = store.table.findVersion(key, writeId);
    const state = this.#unsettled.has(writeId) ? 'staged' : this.#abandoned.has(writeId) ? 'abandoned' : undefined;
    const tiers = store.isUnwritten(row) ? ON_DISK : store.tiersOf(row);
    const report: CopyReport = {
      key,
      writeId,
      traits,
      sizeBytes: tiers === 0 ? sizeBytes : store.table.sizeOf(row),
      tiers,
      state,
    };
    const extras = withExtras && tiers !== 0 ? readExtras(store.table, row) : undefined;
    // A folder that once held the catalog has places in its records, which may be out of date.
    return extras === undefined ? report : { ...report, extras: { ...extras, bucket: undefined } };
  }

  /** The writer of a copy that was staged under an earlier master may need it, to stage the write again. */
  #retireLater([, writeId]: CopyName): boolean {
    const copy = this.#unsettled.get(writeId);
    if (copy === undefined || copy.runId === this.#keeping.position?.runId) return false;
    copy.isRetired = true;
    return true;
  }

  async #undo({ report, isStale }: Unsettled): Promise<void> {
    await this.#store.removeVersion(report.key, report.writeId);
    // The master may have it in doubt.
    if (isStale) this.reporter.add(report);
  }

  #checkAccepting(): void {
    if (this.isDraining)
      throw new BlockyardError('ERR_REPLICATION', `Node ${this.nodeId} is draining, and takes no blocks.`);
  }
}
