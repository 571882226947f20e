import type { Background } from '../../core/async/background.ts';
import { signalOf, type WaitOptions } from '../../core/async/wait-options.ts';
import { type BlockId, type BlockKey, idOf, keyOf } from '../../core/block-id.ts';
import type { BlockManagerId } from '../../core/block-status.ts';
import { checkBoolean, checkInteger, checkOptions, checkText } from '../../core/checks.ts';
import { invalidOption } from '../../core/errors.ts';
import { Records } from '../../core/records/records.ts';
import { type BlockPage, type BlockSearch, checkSearch } from './block-search.ts';
import type { MasterQueries } from './master-queries.ts';
import type { ClusterStatus, CopyStatus, LeaderStatus, MemoryStatus, NodeStatus, StorageStatus } from './statuses.ts';
import type { StorageSummary } from './storage-summary.ts';
import type { Verification } from './verification.ts';

/** What the master answers, and the two calls that the asking node answers for itself. */
export type MasterCalls = Pick<MasterQueries, keyof MasterQueries> & {
  registerAgain(): Promise<BlockManagerId>;
  reportAgain(key: BlockKey): Promise<boolean>;
};

/** Puts a question to the master, wherever that is. */
export type AskMaster = <Name extends keyof MasterCalls>(
  name: Name,
  args: Parameters<MasterCalls[Name]>[0],
  signal?: AbortSignal,
) => Promise<Awaited<ReturnType<MasterCalls[Name]>>>;

/** Removes a block exactly once, even if the master is lost meanwhile. */
type RemoveKey = (key: BlockKey, signal: AbortSignal | undefined) => Promise<boolean>;

/** The options of a question that the master can answer from its table. */
export interface AskOptions extends WaitOptions {
  /** Asks every node instead, which also finds copies that are not committed yet. */
  readonly askNodes?: boolean;
}

/** The options of a bulk removal. */
export interface RemoveOptions extends WaitOptions {
  /** With `false`, the call resolves to 0 at once and the removal goes on behind it. The default is `true`. */
  readonly blocking?: boolean;
}

/** A node, or its `store.id`. */
export type NodeRef = string | BlockManagerId;

function nodeIdOf(node: NodeRef): string {
  return checkText('node', typeof node === 'object' ? node?.id : node);
}

/** The cluster's master, under Spark's method names. Every store has one as `store.master`. */
export class BlockManagerMaster {
  readonly #ask: AskMaster;
  readonly #remove: RemoveKey;
  readonly #ownId: string;
  readonly #background: Background;

  constructor(ask: AskMaster, remove: RemoveKey, ownId: string, background: Background) {
    this.#ask = ask;
    this.#remove = remove;
    this.#ownId = ownId;
    this.#background = background;
  }

  /** Registers this node again and reports every copy that it has. A node does so by itself whenever it connects. */
  async registerBlockManager(options: WaitOptions = {}): Promise<BlockManagerId> {
    return this.#ask('registerAgain', undefined, signalOf('registerBlockManager', options));
  }

  /** Reports this node's copy of a block now, not with the next batch. False if the node has no current copy. */
  async updateBlockInfo(id: string | BlockId, options: WaitOptions = {}): Promise<boolean> {
    return this.#ask('reportAgain', keyOf(id), signalOf('updateBlockInfo', options));
  }

  /** The live nodes that hold a block; for several ids, one such list for each, in order. */
  getLocations(id: string | BlockId, options?: WaitOptions): Promise<BlockManagerId[]>;
  getLocations(ids: readonly (string | BlockId)[], options?: WaitOptions): Promise<BlockManagerId[][]>;
  async getLocations(ids: string | BlockId | readonly (string | BlockId)[], options: WaitOptions = {}) {
    const keys = [ids].flat().map(keyOf);
    const locations = await this.#ask('getLocations', keys, signalOf('getLocations', options));
    return Array.isArray(ids) ? locations : locations[0];
  }

  /** Whether any live node holds the block. */
  async contains(id: string | BlockId, options?: WaitOptions): Promise<boolean> {
    return (await this.getLocations(id, options)).length > 0;
  }

  /** The live nodes that are not draining, other than `node`, which is this one unless given. */
  async getPeers(node: NodeRef = this.#ownId, options: WaitOptions = {}): Promise<BlockManagerId[]> {
    const nodeId = nodeIdOf(node);
    const nodes = await this.#ask('getNodes', undefined, signalOf('getPeers', options));
    return nodes.filter((peer) => peer.takesCopies && peer.node.id !== nodeId).map((peer) => peer.node);
  }

  /** @internal How many replicas a put has by default, and could have now at a level with or without disk. */
  async getReplication(useDisk: boolean, signal?: AbortSignal): Promise<{ byDefault: number; atMost: number }> {
    return this.#ask('getReplication', { useDisk }, signal);
  }

  /** Who a live node is and where it listens, or `undefined`. */
  async getExecutorEndpointRef(node: NodeRef, options: WaitOptions = {}): Promise<BlockManagerId | undefined> {
    const nodeId = nodeIdOf(node);
    const nodes = await this.#ask('getNodes', undefined, signalOf('getExecutorEndpointRef', options));
    return nodes.find((other) => other.node.id === nodeId)?.node;
  }

  /** Whether the node is registered and its heartbeats arrive. */
  async isExecutorAlive(node: NodeRef, options?: WaitOptions): Promise<boolean> {
    return (await this.getExecutorEndpointRef(node, options)) !== undefined;
  }

  /** Removes one block from every node. False if there was none. */
  async removeBlock(id: string | BlockId, options: WaitOptions = {}): Promise<boolean> {
    const signal = signalOf('removeBlock', options);
    return this.#remove(await this.#ask('findKey', keyOf(id), signal), signal);
  }

  /** Removes a dataset by its `rddId`, and gives the number of its partitions. */
  async removeRdd(rddId: number, options: RemoveOptions = {}): Promise<number> {
    checkOptions('removeRdd', options, ['blocking', 'signal']);
    return this.#removeGroup('rdd', checkInteger('rddId', rddId, 0), options);
  }

  /** Removes a shuffle by its `id`, and gives the number of its map outputs. */
  async removeShuffle(shuffleId: number, options: RemoveOptions = {}): Promise<number> {
    checkOptions('removeShuffle', options, ['blocking', 'signal']);
    return this.#removeGroup('shuffle', checkInteger('shuffleId', shuffleId, 0), options);
  }

  /** Removes a broadcast by its `id`. With `keepOrigin` only the fetched copies go, and it can be read again. */
  async removeBroadcast(broadcastId: number, options: RemoveOptions & { keepOrigin?: boolean } = {}): Promise<number> {
    checkOptions('removeBroadcast', options, ['blocking', 'keepOrigin', 'signal']);
    checkInteger('broadcastId', broadcastId, 0);
    if (!checkBoolean('keepOrigin', options.keepOrigin ?? false))
      return this.#removeGroup('broadcast', broadcastId, options);
    return this.#waitIfBlocking(options, () => this.#ask('removeFetchedCopies', broadcastId, options.signal));
  }

  /** Forgets a node and its copies, and repairs what it can. If the node is still running, it joins again. */
  async removeExecutor(node: NodeRef, options: WaitOptions = {}): Promise<void> {
    await this.#ask('removeExecutor', nodeIdOf(node), signalOf('removeExecutor', options));
  }

  /** `removeExecutor`, without waiting to learn how it went. */
  removeExecutorAsync(node: NodeRef): void {
    this.removeExecutor(nodeIdOf(node)).catch(this.#background.reporter('remove a node'));
  }

  /** The memory budget of each live node, and what is left of it. */
  async getMemoryStatus(options: WaitOptions = {}): Promise<MemoryStatus[]> {
    return this.#ask('getMemoryStatus', undefined, signalOf('getMemoryStatus', options));
  }

  /** Every node that is live or still holds blocks, with its state and use. */
  async getStorageStatus(options: AskOptions = {}): Promise<StorageStatus[]> {
    return this.#ask('getStorageStatus', { askNodes: askNodesOf('getStorageStatus', options) }, options.signal);
  }

  /** `getStorageStatus` without what each node holds. It takes no time for the blocks, so it suits frequent polling. */
  async getNodeStatus(options: AskOptions = {}): Promise<NodeStatus[]> {
    return this.#ask('getNodeStatus', { askNodes: askNodesOf('getNodeStatus', options) }, options.signal);
  }

  /** @internal What the dashboard shows of nodes and clients. It asks the nodes. */
  async getClusterStatus(signal: AbortSignal): Promise<ClusterStatus> {
    return this.#ask('getClusterStatus', undefined, signal);
  }

  /** The leader, its epoch, the standbys and the journal, or `undefined` if the cluster has no journal. */
  async getLeaderStatus(options: WaitOptions = {}): Promise<LeaderStatus | undefined> {
    return this.#ask('getLeaderStatus', undefined, signalOf('getLeaderStatus', options));
  }

  /** Sizes, placement and missing copies, in total and for each dataset, shuffle and broadcast. It visits every block. */
  async getStorageSummary(options: WaitOptions = {}): Promise<StorageSummary> {
    return this.#ask('getStorageSummary', undefined, signalOf('getStorageSummary', options));
  }

  /** One sorted page of the blocks that match. Each call visits every block: to go through them all, use `store.list`. */
  async findBlocks(options: BlockSearch & WaitOptions = {}): Promise<BlockPage> {
    checkOptions('findBlocks', options, [
      'text',
      'ignoreCase',
      'kind',
      'shortfall',
      'order',
      'after',
      'limit',
      'signal',
    ]);
    const { signal, ...search } = options;
    return this.#ask('findBlocks', checkSearch(search), signal);
  }

  /** Each copy of a block: where it is, and in which tier. */
  async getBlockStatus(id: string | BlockId, options: AskOptions = {}): Promise<CopyStatus[]> {
    return this.#ask(
      'getBlockStatus',
      { key: keyOf(id), askNodes: askNodesOf('getBlockStatus', options) },
      options.signal,
    );
  }

  /** The ids, of any kind, that start with a prefix or that a function accepts. The other calls here take them as they are. */
  async getMatchingBlockIds(filter: string | ((id: string) => unknown), options: AskOptions = {}): Promise<string[]> {
    const isPrefix = typeof filter === 'string';
    if (!isPrefix && typeof filter !== 'function') throw invalidOption('filter', 'a prefix or a function', filter);
    const query = { prefix: isPrefix ? filter : '', askNodes: askNodesOf('getMatchingBlockIds', options) };
    const ids = (await this.#ask('getMatchingKeys', query, options.signal)).map(idOf);
    return isPrefix ? ids : Records.from(ids).filter(filter).toArray();
  }

  /** Whether a live node holds any block with content, other than of a broadcast. */
  async hasCachedBlocks(node: NodeRef, options: WaitOptions = {}): Promise<boolean> {
    return this.#ask('hasCachedBlocks', nodeIdOf(node), signalOf('hasCachedBlocks', options));
  }

  /**
   * Copies a node's blocks to others, and gives it no new ones, so that it can be closed. If a block that may not be
   * dropped finds no place, this rejects with `ERR_REPLICATION` and the node keeps serving.
   */
  async drain(node: NodeRef, options: WaitOptions = {}): Promise<void> {
    await this.#ask('drain', nodeIdOf(node), signalOf('drain', options));
  }

  /** Has every live node read and check all that it holds on disk, and counts the blocks that lack copies. */
  async verify(options: WaitOptions = {}): Promise<Verification> {
    return this.#ask('verify', undefined, signalOf('verify', options));
  }

  /**
   * Deletes the copies that nodes keep in doubt after a crash of the master, and gives their number. If the master's
   * folder was restored or lost power, `blockyard recover` would have brought their blocks back.
   */
  async discardCopiesInDoubt(options: WaitOptions = {}): Promise<number> {
    return this.#ask('discardCopiesInDoubt', undefined, signalOf('discardCopiesInDoubt', options));
  }

  /** Closes the store that runs the master. The other nodes keep their blocks, and wait for it to return. */
  async stop(options: WaitOptions = {}): Promise<void> {
    await this.#ask('stop', undefined, signalOf('stop', options));
  }

  #removeGroup(kind: 'rdd' | 'shuffle' | 'broadcast', id: number, options: RemoveOptions): Promise<number> | number {
    return this.#waitIfBlocking(options, () => this.#ask('removeGroup', { id, kind }, options.signal));
  }

  #waitIfBlocking({ blocking = true, signal }: RemoveOptions, remove: () => Promise<number>): Promise<number> | number {
    if (checkBoolean('blocking', blocking)) return remove();
    const report = this.#background.reporter('finish a removal that was not waited for');
    remove().catch((error) => error === signal?.reason || report(error));
    return 0;
  }
}

function askNodesOf(call: string, options: AskOptions): boolean {
  checkOptions(call, options, ['askNodes', 'signal']);
  return checkBoolean('askNodes', options.askNodes ?? false);
}
