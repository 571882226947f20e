import { andThen } from '../../core/async/async.ts';
import type { Counters } from '../../core/counters.ts';
import { BlockyardError } from '../../core/errors.ts';
import type { TransferHost } from '../../node/remote/transfer-host.ts';
import type { CopyMessages, Receipt } from '../../protocol/cluster.ts';
import { packReceipt, unpackSpec } from '../../protocol/commit.ts';
import type { Connection } from '../../rpc/connection.ts';
import { protocolError } from '../../rpc/transport/frames.ts';
import type { BlockExtras } from '../../storage/version.ts';
import { encodingOf } from '../../storage/version.ts';
import type { NodeCopies } from './node-copies.ts';

/** Lets the other end stage and read copies here. What it leaves unsettled is put to the master when it goes. */
export function serveCopies(connection: Connection, copies: NodeCopies, host: TransferHost, counters: Counters): void {
  const unsettled = new Set<number>();
  const abandonAll = () => {
    for (const writeId of unsettled) copies.settle(writeId, 'unknown');
    unsettled.clear();
  };
  const track = (writeId: number, receipt: Receipt) => {
    unsettled.add(writeId);
    if (connection.isClosed) abandonAll();
    return receipt;
  };
  const addressedTo = (nodeId: string): NodeCopies => {
    if (nodeId === copies.nodeId) return copies;
    throw new BlockyardError('ERR_CONNECTION', `Node ${copies.nodeId} now listens where node ${nodeId} did.`);
  };

  connection.onClose(abandonAll);
  connection.serve<CopyMessages>({
    'copy.put': ([nodeId, packed], { payload }) => {
      if (payload === undefined) throw protocolError('sent a copy without bytes');
      counters.countTransfer('received', payload.length);
      const spec = unpackSpec(packed);
      return andThen(addressedTo(nodeId).put(spec, payload), (receipt) => packReceipt(track(spec.writeId, receipt)));
    },
    'copy.stage': ([nodeId, spec]) => {
      const writer = addressedTo(nodeId).stage(spec);
      const finish = async (extras: BlockExtras | undefined) => track(spec.writeId, await writer.finish(extras));
      return host.offerSink({ ...writer, finish });
    },
    'copy.settle': ([writeId, outcome, sequence]) => {
      if (unsettled.delete(writeId)) copies.settle(writeId, outcome, sequence);
    },
    'bucket.open': async ([nodeId, copy, traits, location]) => {
      const content = await addressedTo(nodeId).openInBucket(copy, location);
      return host.offerBlock(Object.assign(content, { writeId: copy[1], encoding: encodingOf(traits) }));
    },
    'copy.open': ([nodeId, copy]) => {
      const reader = addressedTo(nodeId).open(copy);
      return reader && host.offerBlock(reader);
    },
  });
}
