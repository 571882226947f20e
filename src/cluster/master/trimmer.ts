import type { Master } from '../../catalog/master.ts';
import type { BlockManagerInfo } from '../../catalog/members/block-manager-info.ts';
import type { Entry } from '../../catalog/state/entry.ts';
import { idOf, kindOf } from '../../core/block-id.ts';
import type { Row } from '../../storage/table/layout.ts';
import { prioritize, type ReplicationPolicy } from '../replication-policy.ts';
import type { Repair } from './repair.ts';
import { Worklist } from './worklist.ts';

const neededCopiesOf = ({ isInBucket, replicas }: Entry): number => (isInBucket ? 0 : replicas);

/**
 * Deletes the copies that a block has beyond its replica count, as after a node's return, and those on nodes that are
 * to hold none. The catalog may be behind the nodes, so first each copy that is to stay is read and checked.
 */
export class Trimmer {
  readonly #master: Master;
  readonly #policy: ReplicationPolicy;
  readonly #repair: Repair;
  /** Repair has a worklist of its own, since it is urgent and must not wait behind trimming. */
  readonly #suspects: Worklist;

  constructor(master: Master, policy: ReplicationPolicy, repair: Repair) {
    this.#master = master;
    this.#policy = policy;
    this.#repair = repair;
    this.#suspects = new Worklist(master, 'delete an extra copy', (row) => this.#trim(row));
  }

  check(blocks: readonly Entry[]): void {
    const suspects = blocks.filter((block) => block.holders.length > neededCopiesOf(block));
    if (suspects.length > 0) this.#suspects.add(suspects);
  }

  close(): void {
    this.#suspects.close();
  }

  async #trim(row: Row): Promise<void> {
    if (this.#suspects.isClosed) return;
    const { catalog } = this.#master;
    const block = catalog.state.table.isEntry(row) ? catalog.state.entryAt(row) : undefined;
    const keepers = block && this.#chooseKeepers(block);
    if (block === undefined || keepers === undefined) return this.#suspects.finish(row);
    const verdicts = await Promise.all(keepers.map((member) => this.#hasGoodCopy(member, block)));
    if (verdicts.includes(false) || this.#suspects.isClosed || !catalog.state.isCurrent(block)) return;

    // A keeper may have left, lost its copy or begun to drain while the others were checked.
    const checked = catalog.state.entryAt(row);
    const counted = this.#countedHolders(checked);
    if (!keepers.every((member) => counted.includes(member))) return;
    const extras = this.#trimmableHolders(checked).filter((member) => !keepers.includes(member));
    await Promise.all(extras.map((member) => catalog.removeCopy(checked, member)));
  }

  /** The holders that a new write would be given, so that racks stay spread. `undefined` if no copy can go. */
  #chooseKeepers(block: Entry): BlockManagerInfo[] | undefined {
    const counted = this.#countedHolders(block);
    if (counted.length < neededCopiesOf(block)) return undefined;
    const nodes = counted.map(({ node }) => node);
    // A user's policy may leave some out.
    const ranked = new Set([...prioritize(this.#policy, nodes, [], idOf(block.key)), ...nodes]);
    const keepers = [...ranked].slice(0, neededCopiesOf(block)).map(({ id }) => this.#master.members.require(id));
    return this.#trimmableHolders(block).some((member) => !keepers.includes(member)) ? keepers : undefined;
  }

  #countedHolders(block: Entry): BlockManagerInfo[] {
    return this.#liveHolders(block).filter((member) => this.#master.members.counts(member, block.level));
  }

  /** A draining node serves its copies until it leaves, and readers keep theirs of a broadcast, or of a block in the bucket. */
  #trimmableHolders(block: Entry): BlockManagerInfo[] {
    const isKeptByReaders = kindOf(block.key) === 'broadcast' || block.isInBucket;
    return this.#liveHolders(block).filter(
      ({ holdsBlocks, isDraining }) => !holdsBlocks || !(isDraining || isKeptByReaders),
    );
  }

  #liveHolders(block: Entry): BlockManagerInfo[] {
    return this.#master.members.copiesOf(block).flatMap(({ member }) => (member.state === 'live' ? [member] : []));
  }

  async #hasGoodCopy(member: BlockManagerInfo, { key, writeId }: Entry): Promise<boolean> {
    const copy = [key, writeId] as const;
    const condition = await member.endpoint?.checkCopy(copy);
    if (condition === 'damaged' || condition === 'missing')
      await this.#repair.withdraw(copy, member, condition === 'missing');
    return condition === 'good';
  }
}
