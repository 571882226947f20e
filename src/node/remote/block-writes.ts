// `Blocks.put` and `Blocks.stage` over a connection.

import { andThen } from '../../core/async/async.ts';
import type { BlockKey } from '../../core/block-id.ts';
import type { BlockStatus } from '../../core/block-status.ts';
import { type Blocks, type BlockWriter, bytesOf, type Content, type WritePolicy } from '../../core/blocks.ts';
import type { Counters } from '../../core/counters.ts';
import type { Encoding } from '../../core/encoding.ts';
import { LEVELS_BY_CODE, parseLevel } from '../../core/storage-level.ts';
import { packStatus, unpackStatus } from '../../protocol/status.ts';
import type { BlockWriteApi, Handle, WirePolicy } from '../../protocol/transfer.ts';
import { type Connection, MAX_PAYLOAD_BYTES, type Remote } from '../../rpc/connection.ts';
import { MAX_COPIED_BYTES } from '../../rpc/transport/frame-writer.ts';
import { protocolError } from '../../rpc/transport/frames.ts';
import type { TransferClient } from './transfer-client.ts';
import type { TransferHost } from './transfer-host.ts';

function encodePolicy(policy: WritePolicy): WirePolicy {
  return { ...policy, level: policy.level.code, signal: undefined };
}

function decodePolicy(policy: WirePolicy): WritePolicy {
  return { ...policy, level: parseLevel(LEVELS_BY_CODE[policy.level]) };
}

export function serveBlockWrites(connection: Connection, blocks: Blocks, host: TransferHost, counters: Counters): void {
  connection.serve<BlockWriteApi>({
    'block.put': ([key, encoding, policy], { payload }) => {
      if (payload === undefined) throw protocolError('sent a put without bytes');
      counters.countTransfer('received', payload.length);
      return andThen(
        blocks.put(key, encoding, payload, decodePolicy(policy)),
        (status) => status && packStatus(status),
      );
    },
    'block.stage': ([key, encoding, policy]) =>
      andThen(blocks.stage(key, encoding, decodePolicy(policy)), (writer) =>
        host.offerSink<readonly number[] | undefined>({
          write: (bytes) => writer.write(bytes),
          finish: (note) => writer.commit(note),
          abort: () => writer.abort(),
        }),
      ),
  });
}

/** The other side of `serveBlockWrites`. */
export class RemoteBlockWrites implements Pick<Blocks, 'put' | 'stage'> {
  readonly #remote: Remote<BlockWriteApi>;
  readonly #transfers: TransferClient;

  constructor(remote: Remote<BlockWriteApi>, transfers: TransferClient) {
    this.#remote = remote;
    this.#transfers = transfers;
  }

  put(key: BlockKey, encoding: Encoding, content: Content, policy: WritePolicy): Promise<BlockStatus | undefined> {
    const payload = bytesOf(content);
    // A socket may read what it is given after its thread's pins have gone, so it is never handed shared memory.
    // A small payload is copied into its frame, and a thread's writer sends the offset of a larger one.
    const maxBytes = payload.buffer instanceof SharedArrayBuffer ? MAX_COPIED_BYTES : MAX_PAYLOAD_BYTES;
    if (payload.length > maxBytes) return this.#putInFrames(key, encoding, payload, policy);
    this.#transfers.counters.countTransfer('sent', payload.length);
    return this.#remote
      .call('block.put', [key, encoding, encodePolicy(policy)], { payload, signal: policy.signal })
      .then((status) => status && unpackStatus(key, status));
  }

  async stage(key: BlockKey, encoding: Encoding, policy: WritePolicy): Promise<BlockWriter> {
    const { signal } = policy;
    const discard = (late: Handle) => this.#transfers.remote.notify('writer.abort', late);
    const handle = await this.#remote.call('block.stage', [key, encoding, encodePolicy(policy)], { signal, discard });
    const writer = this.#transfers.writer(handle, signal);
    return {
      write: (content) => writer.write(bytesOf(content)),
      commit: (note) => writer.finish(note),
      abort: () => writer.abort(),
    };
  }

  async #putInFrames(key: BlockKey, encoding: Encoding, bytes: Uint8Array, policy: WritePolicy) {
    const writer = await this.stage(key, encoding, { ...policy, sizeHintBytes: bytes.length });
    try {
      await writer.write(bytes);
      return await writer.commit();
    } finally {
      writer.abort();
    }
  }
}
