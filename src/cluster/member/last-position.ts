import type { FolderState } from '../../catalog/log/folder-state.ts';
import type { CatalogPosition } from '../../protocol/cluster.ts';

/**
 * How far a node has seen the catalog come, which is its evidence against a master that has gone back in time
 * (see `catalog/lineage/lineage.ts`). It hears of each commit of its copies at once, and saves with each heartbeat.
 */
export class LastPosition {
  readonly #folder: FolderState;
  #committedSequence = 0;
  #savedPosition: CatalogPosition | undefined;

  constructor(folder: FolderState) {
    this.#folder = folder;
  }

  get runId(): string | undefined {
    return this.#folder.saved.position?.runId;
  }

  get current(): CatalogPosition | undefined {
    const { position } = this.#folder.saved;
    return position && { ...position, sequence: Math.max(position.sequence, this.#committedSequence) };
  }

  /** A copy that was staged during this run has been committed, and the catalog had this sequence number then. */
  noteCommit(runId: string | undefined, sequence: number): void {
    if (runId === this.runId) this.#committedSequence = Math.max(this.#committedSequence, sequence);
  }

  /** Resolves once the position is on disk. */
  async save(position: CatalogPosition): Promise<void> {
    if (position.runId !== this.runId) this.#committedSequence = 0;
    const { runId, sequence, session } = this.#savedPosition ?? {};
    if (runId === position.runId && sequence === position.sequence && session === position.session) return;
    Object.assign(this.#folder.saved, { position, master: undefined });
    await this.#folder.save();
    this.#savedPosition = position;
  }
}
