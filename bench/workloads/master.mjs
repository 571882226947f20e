import { openStore } from 'blockyard';
import { Encoding } from '../../build/core/encoding.js';
import { IDS_PER_LEASE } from '../../build/core/sessions.js';
import { StorageLevel } from '../../build/core/storage-level.js';
import { nodePlatform } from '../../build/platform/node/platform.js';
import { packCommit } from '../../build/protocol/commit.js';
import { dial } from '../../build/rpc/dial.js';
import { SecurityManager } from '../../build/rpc/security-manager.js';
import { IN_MEMORY } from '../../build/storage/tiers/tier.js';
import { packTraits } from '../../build/storage/version.js';
import { secret, startNode } from '../harness/cluster.mjs';
import { KIB, readOrder } from '../harness/data.mjs';
import { check, quick, report, since, timed } from '../harness/measure.mjs';

export const title = 'The master at scale';
export const description =
  'A real master, without a `dir`, and 200 nodes that one other process simulates over TLS. They hold no content. ' +
  'They commit 2 million blocks, look them up, and report them all again as after a restart. Then one node is removed.';

const NODES = 200;
const TRAITS = packTraits(StorageLevel.MEMORY_ONLY_SER, Encoding.Buffer, 1, false);
const REPORT_BATCH = 4096;

/** A node's side of the conversation with the master. */
class SimulatedNode {
  constructor(number, connection, stats) {
    this.number = number;
    this.id = `node-${number}`;
    this.master = connection.remote();
    this.stats = stats;
    connection.serve({ removeCopies() {}, setDraining() {} });
  }

  async register() {
    const node = { id: this.id, host: this.id };
    await this.master.call('introduce', { node, incarnation: 1, isDurable: false });
    await this.master.call('registerBlockManager', { isDraining: false, holdsBlocks: true, stats: this.stats });
  }

  async join(count) {
    await this.register();
    await this.master.call('endFullReport');
    await this.master.call('session.open', this.id);
    this.leases = [];
    while (this.leases.length * IDS_PER_LEASE < count) this.leases.push((await this.master.call('session.lease'))[1]);
    setInterval(() => this.master.call('heartbeat', this.stats), 5000);
  }

  keyOf(i) {
    return `${this.id}/block-${i}`;
  }

  writeIdOf(i) {
    return this.leases[Math.floor(i / IDS_PER_LEASE)] + (i % IDS_PER_LEASE);
  }

  commit(i) {
    const receipts = [{ nodeId: this.id, incarnation: 1, tiers: IN_MEMORY, sizeBytes: KIB }];
    return this.master.call(
      'commit',
      packCommit({ key: this.keyOf(i), writeId: this.writeIdOf(i), traits: TRAITS, receipts }),
    );
  }

  async reportAll(count) {
    await this.register();
    for (let start = 0; start < count; start += REPORT_BATCH) {
      const reports = Array.from({ length: Math.min(REPORT_BATCH, count - start) }, (_, i) => ({
        key: this.keyOf(start + i),
        writeId: this.writeIdOf(start + i),
        traits: TRAITS,
        sizeBytes: KIB,
        tiers: IN_MEMORY,
      }));
      check((await this.master.call('updateBlockInfo', reports)).length === 0, 'no garbage');
    }
    await this.master.call('endFullReport');
  }
}

async function run() {
  const each = quick ? 1000 : 10_000;
  const blocks = NODES * each;
  const master = await startNode({ listen: '127.0.0.1:0', secret, memory: '64MB' });
  const admin = await openStore({ join: master.address, secret, memory: '64MB' });
  const stats = await admin.stats();
  const options = {
    platform: nodePlatform,
    security: new SecurityManager(secret),
    sameHostSocket: false,
    timeoutMs: 60_000,
  };
  const nodes = [];
  for (let n = 0; n < NODES; n++) nodes.push(new SimulatedNode(n, await dial(master.address, options), stats));
  await Promise.all(nodes.map((node) => node.join(each)));

  /** Every node takes `count` steps, 32 at a time. */
  async function onAll(count, step) {
    const start = performance.now();
    await Promise.all(nodes.map((node) => timed(count, 32, (i) => step(node, i))));
    return since(start);
  }

  const emptyHeapBytes = await master.ask('heapBytes');
  report('master-commit', 'ops/s', blocks / (await onAll(each, (node, i) => node.commit(i))));
  report('master-heap', 'bytes/block', ((await master.ask('heapBytes')) - emptyHeapBytes) / blocks);

  async function locate(asker, i) {
    const holder = nodes[(asker.number + i) % NODES];
    const [{ own, holders }] = await asker.master.call('locate', [holder.keyOf(readOrder(i, each))]);
    check((own ? asker : holders[0]).id === holder.id, 'location');
  }
  report('master-locate', 'ops/s', blocks / 4 / (await onAll(each / 4, locate)));
  report('master-full-report', 'blocks/s', blocks / (await onAll(1, (node) => node.reportAll(each))));
  report('master-remove-node', 'ms', 1000 * (await timed(1, 1, () => admin.master.removeExecutor(nodes[0].id))));
}

export const scenarios = [
  { workloads: ['master-commit', 'master-heap', 'master-locate', 'master-full-report', 'master-remove-node'], run },
];

export const targets = {};
