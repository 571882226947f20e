import type { Master } from '../../catalog/master.ts';
import type { BlockManagerInfo } from '../../catalog/members/block-manager-info.ts';
import type { BlockManagerId } from '../../core/block-status.ts';
import type { Row } from '../../storage/table/layout.ts';
import { replicasOf } from '../../storage/version.ts';
import type { ReplicationPolicy } from '../replication-policy.ts';
import { rackOf, type TopologyMapper } from '../topology.ts';
import { Admission } from './admission.ts';
import { Liveness } from './liveness.ts';
import { Repair } from './repair.ts';
import { Trimmer } from './trimmer.ts';

export interface EndpointOptions {
  readonly heartbeatTimeoutMs: number;
  readonly repairDelayMs: number;
  readonly defaultReplicas: number;
  readonly holdsBlocks: boolean;
  readonly replicationPolicy: ReplicationPolicy;
  readonly topology: TopologyMapper | undefined;
}

/** What the master needs, beyond its catalog, once other processes can reach it. Their sessions share this. */
export class BlockManagerMasterEndpoint {
  readonly master: Master;
  readonly admission: Admission;
  readonly repair: Repair;
  readonly trimmer: Trimmer;
  readonly liveness: Liveness;
  /** For each lease of a session that is still open, the write ids in it that may no longer be committed. */
  readonly fences = new Map<number, Set<number>>();
  readonly #topology: TopologyMapper | undefined;

  constructor(master: Master, options: EndpointOptions) {
    const { replicationPolicy, topology } = options;
    const { members } = master;
    members.defaultReplicas = options.defaultReplicas;
    if (members.self !== undefined) members.self.holdsBlocks = options.holdsBlocks;
    this.master = master;
    this.#topology = topology;
    this.admission = new Admission(master);
    this.repair = new Repair(master, replicationPolicy);
    this.trimmer = new Trimmer(master, replicationPolicy, this.repair);
    this.liveness = new Liveness(master, this.repair, this.trimmer, options);
    // The last run may have ended in the middle of a repair, and copies that were in memory here have gone.
    master.storage.background.run('look for blocks that are short of copies', async () => {
      const { state } = master.catalog;
      const isSuspect = (row: Row) => members.self?.holdsBlocks === false || replicasOf(state.table.traitsOf(row)) > 1;
      for await (const page of state.scan(isSuspect)) this.repair.check(page);
    });
  }

  /** The node with its rack filled in, if it has none of its own and the topology knows its name or address. */
  place(node: BlockManagerId): BlockManagerId {
    const addressHost = node.address?.replace(/:\d+$/, '').replace(/^\[|\]$/g, '') ?? node.host;
    return { ...node, rack: node.rack ?? rackOf(this.#topology, addressHost) ?? rackOf(this.#topology, node.host) };
  }

  /** A drain that fails has already copied some blocks, which then have a copy too many. */
  async drain(member: BlockManagerInfo): Promise<void> {
    await this.repair.drain(member).catch(async (error) => {
      await this.liveness.reviewBlocksOn(member);
      throw error;
    });
  }

  close(): void {
    this.liveness.close();
    this.repair.close();
    this.trimmer.close();
  }
}
