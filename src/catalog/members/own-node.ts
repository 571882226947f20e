import { ignore } from '../../core/async/async.ts';
import type { BlockManagerId } from '../../core/block-status.ts';
import type { StoreStats } from '../../core/stats.ts';
import type { CopyName } from '../../protocol/cluster.ts';
import { storageEndpointOf } from '../../protocol/storage-endpoint.ts';
import type { CopyStore } from '../../storage/copy-store.ts';
import { OWN_NODE } from '../../storage/holders.ts';
import { BlockManagerInfo } from './block-manager-info.ts';

/** The node whose folder holds the catalog. Its orders are plain calls. */
export class OwnNode extends BlockManagerInfo {
  readonly copies: CopyStore;

  constructor(node: BlockManagerId, copies: CopyStore) {
    super(OWN_NODE, node, copies.disk.isDurable, 'live');
    this.copies = copies;
    // Until it listens there is no other node to copy from, or to drain to.
    this.endpoint = { ...storageEndpointOf(copies), replicate: ignore, setDraining: ignore };
  }

  get stats(): StoreStats {
    return this.copies.stats();
  }

  noteStats(): void {}

  /** Uses the node's own figure. Unlike the catalog's, it counts live objects at what they cost the budget. */
  memoryBytesOf(): number {
    return this.copies.memory.manager.stats().cachedBytes;
  }

  removeCopy([key, writeId]: CopyName): Promise<void> | undefined {
    return this.copies.removeVersion(key, writeId)?.catch(this.copies.background.reporter('delete a copy'));
  }
}
