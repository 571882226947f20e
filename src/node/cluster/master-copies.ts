import type { BlockManagerMasterEndpoint } from '../../master/block-manager-master-endpoint.ts';
import type { Master } from '../../master/master.ts';
import type { CopyName, CopySpec } from '../../network/messages/cluster.ts';
import type { BlockInfo } from '../../storage/block-info.ts';
import type { Staged } from '../../storage/staging.ts';
import { LocalCopies } from './copy-host.ts';

/** The copies on the master's node. A staged one waits unpublished, since its record will be its catalog entry. */
export class MasterCopies extends LocalCopies {
  readonly #master: Master;
  readonly #staged: Map<number, Staged>;

  constructor({ master, ownCopies }: BlockManagerMasterEndpoint) {
    super(master.members.self.node.id, master.storage);
    this.#master = master;
    this.#staged = ownCopies;
    master.members.self.incarnation = this.incarnation;
  }

  get isDraining(): boolean {
    return this.#master.members.self.isDraining;
  }

  find([key, writeId]: CopyName): BlockInfo | undefined {
    const block = this.storage.get(key);
    return block?.writeId === writeId && this.storage.tiersOf(block) !== 0 ? block : undefined;
  }

  /** A commit takes its copy, so one that is still here when its writer is done is garbage. */
  settle(writeId: number): void {
    const staged = this.#take(writeId);
    if (staged !== undefined) this.storage.discard(staged);
  }

  async adopt([key, writeId]: CopyName): Promise<void> {
    const staged = this.#take(writeId);
    if (staged !== undefined) await this.#master.catalog.setOwnCopy(key, writeId, staged);
  }

  protected keep({ writeId }: CopySpec, staged: Staged): void {
    this.#staged.set(
      writeId,
      staged.disk instanceof Uint8Array ? { ...staged, disk: Buffer.from(staged.disk) } : staged,
    );
  }

  #take(writeId: number): Staged | undefined {
    const staged = this.#staged.get(writeId);
    this.#staged.delete(writeId);
    return staged;
  }
}
