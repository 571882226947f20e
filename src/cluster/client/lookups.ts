// Both ends of `locate`. The lookups of one tick travel together, and so do the small blocks that answer them.

import { findReadable, isOwnCopyEnough, locationForRead } from '../../catalog/locations.ts';
import type { Master } from '../../catalog/master.ts';
import type { BlockManagerInfo } from '../../catalog/members/block-manager-info.ts';
import { andFinally, andThen, type MaybePromise, soon } from '../../core/async/async.ts';
import { type BlockKey, groupOf } from '../../core/block-id.ts';
import type { BlockManagerId, BlockStatus } from '../../core/block-status.ts';
import { type BlockReader, type ReadMode, withStatus } from '../../core/blocks.ts';
import type { Counters } from '../../core/counters.ts';
import { MemoryBuffer } from '../../core/managed-buffer.ts';
import { KIB } from '../../core/units.ts';
import { ownBytesOf } from '../../node/remote/fetched-reader.ts';
import type { Link } from '../../node/remote/link.ts';
import type { OfferedBlock } from '../../node/remote/transfer-client.ts';
import type { BlockMessages, Location, LookupAnswer, OwnLocation } from '../../protocol/cluster.ts';
import { keyOfRead, modeOfRead, type ReadRequest, readRequestOf } from '../../protocol/transfer.ts';
import type { Fetched } from '../../rpc/calls/api.ts';
import { decodeFailure, encodeFailure } from '../../rpc/calls/failure.ts';
import { type Connection, MAX_PAYLOAD_BYTES, Reply } from '../../rpc/connection.ts';
import { protocolError } from '../../rpc/transport/frames.ts';
import { borrowPayload, returnPayload } from '../../rpc/transport/payload-pool.ts';

/** Few enough that a reader with some dozens in flight works on one answer while the master makes the next. */
const MAX_KEYS = 32;
/** A block up to this size goes with the answer that locates it, which saves its reader a round trip. */
const MAX_INLINE_BYTES = 64 * KIB;

/** Where an id's current write is, or that write itself if it is small and the master has it. */
export type Found =
  Location | (OfferedBlock & { readonly status?: BlockStatus; readonly ownBytes?: Buffer }) | undefined;

interface Lookup {
  readonly request: ReadRequest;
  readonly resolve: (found: Found) => void;
  readonly reject: (error: unknown) => void;
}

/** The asking end. */
export class Lookups {
  readonly #link: Link;
  readonly #self: BlockManagerId;
  readonly #counters: Counters;
  #batch: Lookup[] = [];

  constructor(link: Link, self: BlockManagerId, counters: Counters) {
    this.#link = link;
    this.#self = self;
    this.#counters = counters;
  }

  /** A lookup with a signal goes alone, so that an abort ends all of the waiting and nobody else's. */
  ask(key: BlockKey, signal: AbortSignal | undefined, mode?: ReadMode): Promise<Found> {
    return new Promise((resolve, reject) => {
      const lookup = { request: readRequestOf(key, mode), resolve, reject };
      if (signal !== undefined) this.#send([lookup], signal);
      else if (this.#batch.push(lookup) === MAX_KEYS) this.#sendBatch();
      else if (this.#batch.length === 1) soon(this.#sendBatch);
    });
  }

  readonly #sendBatch = (): void => {
    if (this.#batch.length === 0) return;
    this.#send(this.#batch, undefined);
    this.#batch = [];
    // The master can work on these while the next are gathered.
    this.#link.current?.flush();
  };

  #send(lookups: readonly Lookup[], signal: AbortSignal | undefined): void {
    const requests = lookups.map(({ request }) => request);
    const ask = (connection: Connection) => connection.remote<BlockMessages>().fetch('locate', requests, { signal });
    this.#link
      .run(ask, 'repeat', signal)
      .then((reply) => this.#settle(lookups, reply))
      .catch((error) => {
        for (const { reject } of lookups) reject(error);
      });
  }

  #settle(lookups: readonly Lookup[], { result, payload }: Fetched<LookupAnswer[]>): void {
    for (let i = 0; i < lookups.length; i++) {
      const answer = result[i];
      if (typeof answer === 'string') lookups[i].reject(decodeFailure(answer));
      else if (answer === null) lookups[i].resolve(undefined);
      else if (!Array.isArray(answer)) lookups[i].resolve(inFull(answer, keyOfRead(lookups[i].request), this.#self));
      else {
        const [start, sizeBytes, writeId, encoding, status] = answer;
        const bytes = payload?.subarray(start, start + sizeBytes);
        if (bytes?.length !== sizeBytes) throw protocolError('sent content of the wrong length');
        this.#counters.countTransfer('received', sizeBytes);
        const ownBytes = ownBytesOf(bytes, payload);
        lookups[i].resolve({ content: new MemoryBuffer(bytes), writeId, encoding, status, ownBytes });
      }
    }
  }
}

/** The master's end. `asker` is the node that asks, unless it is a client. Each key has an outcome of its own. */
export function answerLookups(
  master: Master,
  requests: readonly ReadRequest[],
  asker: BlockManagerInfo | undefined,
): MaybePromise<Reply<LookupAnswer[]>> {
  if (requests.length > MAX_KEYS) throw protocolError('looked up too many blocks at once');
  const inlined: { index: number; start: number; reader: BlockReader }[] = [];
  let payloadBytes = 0;
  const answers = requests.map((request, index): LookupAnswer => {
    try {
      const roomBytes = Math.min(MAX_INLINE_BYTES, MAX_PAYLOAD_BYTES - payloadBytes);
      const found = locateOrOpen(master, keyOfRead(request), modeOfRead(request), asker, roomBytes);
      if (found === undefined) return null;
      if ('holders' in found) return inShort(found, asker?.node);
      const start = payloadBytes;
      payloadBytes += found.sizeBytes;
      inlined.push({ index, start, reader: found });
      const { sizeBytes, writeId, encoding, status } = found;
      return status === undefined
        ? [start, sizeBytes, writeId, encoding]
        : [start, sizeBytes, writeId, encoding, status];
    } catch (error) {
      return encodeFailure(error);
    }
  });

  const payload = borrowPayload(payloadBytes);
  const reading: Promise<void>[] = [];
  for (const { index, start, reader } of inlined) {
    const target = payload.subarray(start, start + reader.sizeBytes);
    const done = readAndRelease(reader, target, (error) => {
      // Neither damaged bytes nor whatever the buffer held before may leave.
      target.fill(0);
      answers[index] = encodeFailure(error);
    });
    if (done instanceof Promise) reading.push(done);
  }
  return andThen<unknown, Reply<LookupAnswer[]>>(reading.length > 0 && Promise.all(reading), () => {
    if (payloadBytes > 0) master.storage.counters.countTransfer('sent', payloadBytes);
    return new Reply(answers, payload, () => returnPayload(payload));
  });
}

/** A node mostly reads what it wrote itself, and the text of a whole location would cost more than that read. */
function inShort(location: Location, asker: BlockManagerId | undefined): Location | OwnLocation {
  const { writeId, traits, sizeBytes, holders, bucket, isAwaited, status } = location;
  const isOwn = holders.length === 1 && holders[0] === asker && (bucket ?? isAwaited ?? status) === undefined;
  return isOwn ? { own: [writeId, traits, sizeBytes] } : location;
}

function inFull(answer: Location | OwnLocation, key: BlockKey, asker: BlockManagerId): Location {
  if (!('own' in answer)) return answer;
  const [writeId, traits, sizeBytes] = answer.own;
  return { key, writeId, traits, sizeBytes, holders: [asker] };
}

function locateOrOpen(
  master: Master,
  key: BlockKey,
  mode: ReadMode | undefined,
  asker: BlockManagerInfo | undefined,
  roomBytes: number,
) {
  const block = findReadable(master, key, mode);
  // A client's hits are counted by the nodes that serve them, so its misses must be counted by a node as well.
  if (block === undefined && asker === undefined) master.storage.counters.countRead(key, 'miss', 0);
  if (block === undefined) return undefined;
  const { catalog } = master;
  const storage = master.members.self?.copies;
  if (storage === undefined) return locationForRead(master, block, mode);
  const { row, holders } = block;
  // Its reader needs the other holders to read a group while the master is away.
  const needsOthers = holders.length > 1 && groupOf(key) !== 0;
  // The size of live objects is a guess.
  const isSmall = block.sizeBytes <= roomBytes && !storage.memory.isLive(row);
  const isAskersOwn = asker !== undefined && catalog.statuses.holderOn(row, asker) !== 0;
  const isInline =
    isSmall && !needsOthers && !isAskersOwn && isOwnCopyEnough(storage, row, holders.length > 1 || block.isInBucket);
  if (!isInline) return locationForRead(master, block, mode);
  return withStatus(storage.open(row, key), catalog.statuses.statusForRead(row, key, mode));
}

function readAndRelease(reader: BlockReader, target: Buffer, onError: (error: unknown) => void): MaybePromise<void> {
  try {
    const reading = andFinally(
      () => reader.read(0, target),
      () => reader.release(),
    );
    return reading instanceof Promise ? reading.catch(onError) : reading;
  } catch (error) {
    onError(error);
  }
}
