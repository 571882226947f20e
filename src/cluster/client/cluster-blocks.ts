import { isOwnCopyEnough } from '../../catalog/locations.ts';
import { abortable } from '../../core/async/async.ts';
import type { BlockKey } from '../../core/block-id.ts';
import { type BlockReader, type Blocks, type Directory, type ReadMode, withStatus } from '../../core/blocks.ts';
import { hasCode } from '../../core/errors.ts';
import { FetchedReader, PinnedCopies } from '../../node/remote/fetched-reader.ts';
import { sleep } from '../../platform/clock.ts';
import type { Location } from '../../protocol/cluster.ts';
import { encodingOf } from '../../storage/version.ts';
import type { ClusterContext } from './cluster-context.ts';
import { FailoverBuffer } from './failover-buffer.ts';
import { HolderSearch } from './holder-search.ts';
import { ReplicatedWrites } from './replicated-writes.ts';

/** How often the holders of one write are tried while the master still believes in them. */
const MAX_ROUNDS = 4;
const RETRY_MS = 50;

/** The blocks of a cluster, for any process in it. A read asks the master for the current write, and uses any copy. */
export class ClusterBlocks extends ReplicatedWrites implements Blocks {
  readonly directory: Directory;
  readonly #context: ClusterContext;
  readonly #pins: PinnedCopies;

  constructor(context: ClusterContext, directory: Directory) {
    super(context);
    this.directory = directory;
    this.#context = context;
    this.#pins = new PinnedCopies(context.storage.memory.manager);
  }

  async open(key: BlockKey, signal?: AbortSignal, mode?: ReadMode): Promise<BlockReader | undefined> {
    const { master, settings, storage } = this.#context;
    const { clock } = settings.platform;
    let failed: HolderSearch | undefined;
    for (let rounds = 0, deadline = Infinity; ; ) {
      const found = await master.locate(key, signal, mode);
      if (found === undefined) return void storage.counters.countRead(key, 'miss', 0);
      if ('content' in found) {
        storage.counters.countRead(key, 'remote', found.content.sizeBytes);
        return withStatus(new FetchedReader(key, found, this.#pins, found.ownBytes), found.status);
      }
      // A copy may vanish because a newer write has replaced it, which is no failure, however often it happens.
      if (failed?.location.writeId !== found.writeId) {
        rounds = 0;
        deadline = clock.monotonic() + settings.timeoutMs;
      } else {
        const isSpent =
          hasCode(failed.error, 'ERR_BLOCK_CORRUPT', 'ERR_BUCKET_UNAVAILABLE', 'ERR_BUCKET_REFUSED') ||
          (++rounds === MAX_ROUNDS && !found.isAwaited);
        if (isSpent || clock.monotonic() > deadline) throw failed.error;
        if (found.isAwaited) rounds = 0;
        await sleep(clock, RETRY_MS * 2 ** rounds);
      }
      const resident = this.#openResident(found);
      if (resident !== undefined) return withStatus(resident, found.status);
      failed = new HolderSearch(this.#context, found);
      const reader = await abortable(this.openAt(failed), signal, (late) => late?.release());
      if (reader !== undefined) return withStatus(reader, found.status);
      master.forgetLocation(key);
    }
  }

  /** A reader on the first holder that answers. If none does it gives `undefined`, and `search.error` says why. */
  async openAt(search: HolderSearch): Promise<BlockReader | undefined> {
    const copy = await search.next();
    if (copy === undefined) return undefined;
    const { key, writeId, traits, sizeBytes } = search.location;
    const { self, storage } = this.#context;
    if (copy.holder.id !== self.id) storage.counters.countRead(key, 'remote', sizeBytes);
    const content = new FailoverBuffer(search, copy);
    return new FetchedReader(key, { content, writeId, encoding: encodingOf(traits) }, this.#pins);
  }

  #openResident({ key, writeId, holders, bucket }: Location): BlockReader | undefined {
    const { self, storage } = this.#context;
    const row = storage.find(key, writeId);
    const hasOthers = bucket !== undefined || holders.some(({ id }) => id !== self.id);
    return isOwnCopyEnough(storage, row, hasOthers) ? storage.open(row, key) : undefined;
  }
}
