import { type BlockKey, groupOf } from '../core/block-id.ts';
import type { BlockInfo } from '../storage/block-info.ts';

/** The blocks of one dataset, broadcast or shuffle. */
export interface Group {
  readonly id: number;
  readonly members: Map<BlockKey, BlockInfo>;
  /** The block that names the group: a dataset's manifest, or the description of a broadcast or shuffle. */
  owner: BlockInfo | undefined;
  /** Its builder, and readers that should outlast its owner. */
  holds: number;
  /** When its members or its owner last changed. */
  epoch: number;
  /** A partition has been evicted, so the dataset must not appear. */
  isIncomplete: boolean;
}

/** Which entries belong together, so that removing a dataset costs only as much as its own blocks. */
export class Groups {
  readonly #groups = new Map<number, Group>();
  /** Starts from the clock, so that an epoch seen before the master restarted never matches one from after. */
  #lastEpoch = Date.now() * 1000;

  get(id: number): Group | undefined {
    return this.#groups.get(id);
  }

  all(): Group[] {
    return [...this.#groups.values()];
  }

  /** Finds the group, or starts it. */
  open(id: number): Group {
    const group = this.#groups.get(id) ?? {
      id,
      members: new Map(),
      owner: undefined,
      holds: 0,
      epoch: ++this.#lastEpoch,
      isIncomplete: false,
    };
    this.#groups.set(id, group);
    return group;
  }

  link(block: BlockInfo): void {
    const ownedId = block.extras?.ownsGroup;
    if (ownedId !== undefined) this.#setOwner(this.open(ownedId), block);
    const id = groupOf(block.key);
    if (id === 0) return;
    this.open(id).members.set(block.key, block);
    this.touch(block);
  }

  /** Does nothing for a block whose successor has been linked already. */
  unlink(block: BlockInfo): void {
    const owned = this.ownedBy(block);
    if (owned?.owner === block) this.#setOwner(owned, undefined);
    const group = this.of(block);
    if (group?.members.get(block.key) !== block) return;
    group.members.delete(block.key);
    this.touch(block);
  }

  of(member: BlockInfo): Group | undefined {
    return this.#groups.get(groupOf(member.key));
  }

  ownedBy(owner: BlockInfo): Group | undefined {
    return this.#groups.get(owner.extras?.ownsGroup ?? 0);
  }

  /** Starts a new epoch for the group of this block, if it has one. */
  touch(member: BlockInfo): void {
    const group = this.of(member);
    if (group !== undefined) group.epoch = ++this.#lastEpoch;
  }

  touchAll(): void {
    for (const group of this.#groups.values()) group.epoch = ++this.#lastEpoch;
  }

  /** Ends a group that nothing keeps alive, and gives the members that must now be removed. */
  endIfUnwanted(group: Group): BlockInfo[] {
    if (group.owner !== undefined || group.holds > 0 || !this.#groups.delete(group.id)) return [];
    return [...group.members.values()];
  }

  #setOwner(group: Group, owner: BlockInfo | undefined): void {
    group.owner = owner;
    group.epoch = ++this.#lastEpoch;
  }
}
