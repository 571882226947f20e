// What must hold of a store, or a cluster, once nothing is under way.
import { expect, vi } from 'vitest';
import { BLOCK_KINDS } from '../../src/core/block-id.ts';
import { BlockId, StorageLevel, type Store } from '../../src/index.ts';
import { bytesIn } from './files.ts';

export interface AuditedNode {
  readonly store: Store;
  /** Its `dir` and its `spillDirs`. */
  readonly folders: readonly string[];
}

/** Retries until `check` passes, for what the store does in the background. */
export function eventually<T>(check: () => T | Promise<T>): Promise<T> {
  return vi.waitFor(check, { timeout: 10_000, interval: 2 });
}

/** No lock is held, and no memory but that of stored blocks. */
export function auditIdle(store: Store): Promise<void> {
  return eventually(async () => {
    const { locks, memory } = await store.stats();
    const { unrollBytes, executionBytes } = memory;
    expect({ locks, unrollBytes, executionBytes }).toEqual({ locks: 0, unrollBytes: 0, executionBytes: 0 });
    for (const pool of [memory.offHeap, memory.heap]) {
      expect(pool.cachedBytes).toBeGreaterThanOrEqual(0);
      expect(pool.usedBytes).toBeLessThanOrEqual(pool.maxBytes);
    }
  });
}

async function hasLiveLevel(store: Store): Promise<boolean> {
  const statuses = await Promise.all(BLOCK_KINDS.map((kind) => store.list({ kind }).toArray()));
  return statuses.flat().some(({ level }) => StorageLevel[level].deserialized);
}

/** Each node is idle, its files agree with its quota's account, and the master's figures agree with its own. */
export async function auditAccounts(master: Store, nodes: readonly AuditedNode[]): Promise<void> {
  for (const { store, folders } of nodes) {
    await auditIdle(store);
    await eventually(async () => {
      const { memory, disk, blocks } = await store.stats();
      const fileBytes = folders.reduce((sum, folder) => sum + bytesIn(folder), 0);
      expect(fileBytes, 'bytes in files').toBe(disk.usedBytes);
      const known = (await master.master.getStorageStatus()).find(({ node }) => node.id === store.id);
      // The master keeps one size for a block, which may be live objects on one node and bytes on another.
      const isExact = store === master || !(await hasLiveLevel(master));
      if (isExact) expect(known?.memoryBytes, "the master's figure for memory").toBe(memory.cachedBytes);
      if (store !== master) expect(known?.blocks, "the master's count of copies").toBe(blocks);
    });
  }
}

/** Removes every block, after which the nodes must hold nothing. */
export async function auditEmptied(master: Store, nodes: readonly AuditedNode[]): Promise<void> {
  await master.removeAll({ prefix: '' });
  for (const { id } of await master.list({ kind: 'dataset' }).toArray()) {
    // One that has gone with its node can only be replaced.
    const dataset = await master.dataset(id).catch(() => master.persist(id, []));
    await dataset?.unpersist();
  }
  for (const kind of ['broadcast', 'shuffle'] as const) {
    const owners = (await master.list({ kind }).toArray()).filter(({ id }) => /^[a-z]+_\d+$/.test(id));
    for (const { id } of owners) await master.master.removeBlock(BlockId.parse(id));
  }
  for (const { store } of nodes) {
    await eventually(async () => {
      const { memory, disk, blocks } = await store.stats();
      const left = { blocks, memoryBytes: memory.usedBytes, liveDiskBytes: disk.usedBytes - disk.deadBytes };
      expect(left).toEqual({ blocks: 0, memoryBytes: 0, liveDiskBytes: 0 });
    });
  }
  await auditAccounts(master, nodes);
}
