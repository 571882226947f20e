import { abortable } from '../../core/async/async.ts';
import { copyBytes } from '../../core/bytes.ts';
import type { Counters } from '../../core/counters.ts';
import type { Encoding } from '../../core/encoding.ts';
import { type Excerpt, ManagedBuffer, MemoryBuffer } from '../../core/managed-buffer.ts';
import { TransientSet } from '../../core/transient-map.ts';
import { type BlockOffer, type Handle, INLINE, type TransferApi } from '../../protocol/transfer.ts';
import type { Fetched, Remote } from '../../rpc/calls/api.ts';
import { MAX_PAYLOAD_BYTES, protocolError } from '../../rpc/transport/frames.ts';
import { borrowPayload, returnPayload } from '../../rpc/transport/payload-pool.ts';

/** How many frames of one read or write are under way at once. */
const LANES = 8;
/** With this many frames of a writer under way, its small writes are gathered into full ones. */
const EAGER_FRAMES = 2;
/** Copies lie outside the memory budget, so all the writers of a thread share this many. */
const MAX_COPIES = 16;
let copies = 0;

function returnCopy(copy: Buffer): void {
  copies--;
  returnPayload(copy);
}

/** One version of a block that is, or has just come from, the other end. */
export interface OfferedBlock {
  readonly content: ManagedBuffer;
  readonly writeId: number;
  readonly encoding: Encoding;
}

/** Moves a range frame by frame, starting them in order. It settles only when no frame is under way any more. */
async function inFrames(sizeBytes: number, move: (start: number, end: number) => Promise<unknown>): Promise<void> {
  let next = 0;
  const failures: unknown[] = [];
  async function lane(): Promise<void> {
    while (next < sizeBytes && failures.length === 0) {
      const start = next;
      next = Math.min(start + MAX_PAYLOAD_BYTES, sizeBytes);
      await move(start, next).catch((error) => failures.push(error));
    }
  }
  await (sizeBytes <= MAX_PAYLOAD_BYTES ? lane() : Promise.all(Array.from({ length: LANES }, lane)));
  if (failures.length > 0) throw failures[0];
}

/** The other side of a `TransferHost`. */
export class TransferClient {
  readonly remote: Remote<TransferApi>;
  readonly counters: Counters;

  constructor(remote: Remote<TransferApi>, counters: Counters) {
    this.remote = remote;
    this.counters = counters;
  }

  /** Reads the reply that `TransferHost.offerBlock` made. The caller has to release the content. */
  acceptBlock({ result: [handle, sizeBytes, writeId, encoding], payload }: Fetched<BlockOffer>): OfferedBlock {
    if (handle !== INLINE) return { content: this.buffer(handle, sizeBytes), writeId, encoding };
    if (payload?.length !== sizeBytes) throw protocolError('sent content of the wrong length');
    this.counters.countTransfer('received', sizeBytes);
    return { content: new MemoryBuffer(payload), writeId, encoding };
  }

  /** The buffer that the host holds under `handle`. */
  buffer(handle: Handle, sizeBytes: number): RemoteBuffer {
    return new RemoteBuffer(this, handle, sizeBytes);
  }

  /** The sink that the host holds under `handle`. */
  writer(handle: Handle, signal?: AbortSignal): RemoteWriter {
    return new RemoteWriter(this, handle, signal);
  }
}

/** Bytes at the other end of a connection. A read lands straight in its target. */
export class RemoteBuffer extends ManagedBuffer {
  readonly sizeBytes: number;
  readonly handle: Handle;
  readonly #client: TransferClient;

  constructor(client: TransferClient, handle: Handle, sizeBytes: number) {
    super();
    this.#client = client;
    this.handle = handle;
    this.sizeBytes = sizeBytes;
  }

  read(position: number, target: Buffer): Promise<void> {
    const { remote, counters } = this.#client;
    const isWhole = target.length === this.sizeBytes;
    this.retain();
    return inFrames(target.length, async (start, end) => {
      const into = target.subarray(start, end);
      const { payload } = await remote.fetch('buffer.read', [this.handle, position + start, into.length, isWhole], {
        into,
      });
      if (payload?.length !== into.length) throw protocolError('sent fewer bytes than were asked for');
      counters.countTransfer('received', into.length);
    }).finally(() => this.release());
  }

  override readExcerpt(position: number, names: readonly string[]): Promise<Excerpt> | undefined {
    this.retain();
    return this.#fetchExcerpt(position, names).finally(() => this.release());
  }

  protected dispose(): void {
    this.#client.remote.notify('buffer.release', this.handle);
  }

  async #fetchExcerpt(position: number, names: readonly string[]): Promise<Excerpt> {
    const { remote, counters } = this.#client;
    const into = borrowPayload(MAX_PAYLOAD_BYTES);
    const { result: end, payload } = await remote.fetch('buffer.readExcerpt', [this.handle, position, names], { into });
    if (!(end >= position && end <= this.sizeBytes)) throw protocolError('sent an excerpt that ends outside its block');
    const frames = payload ?? into.subarray(0, 0);
    counters.countTransfer('received', frames.length);
    return { frames, end, release: () => returnPayload(into) };
  }
}

/** Feeds a sink at the other end. Calls must not overlap. The failure of a write may be reported by a later call. */
export class RemoteWriter {
  readonly handle: Handle;
  readonly #client: TransferClient;
  readonly #signal: AbortSignal | undefined;
  /** The frames that are not acknowledged. None of them rejects. */
  readonly #underWay = new TransientSet<Promise<void>>();
  /** Writes that are being gathered into one frame, while others keep the connection busy. */
  #gathered: Buffer | undefined;
  #gatheredBytes = 0;
  #failure: { readonly error: unknown } | undefined;
  #hasWritten = false;
  #isFinished = false;

  constructor(client: TransferClient, handle: Handle, signal: AbortSignal | undefined) {
    this.#client = client;
    this.handle = handle;
    this.#signal = signal;
  }

  /** The caller may reuse `bytes` once this settles. A copy costs far less than waiting out a round trip for each write. */
  async write(bytes: Uint8Array): Promise<void> {
    const isWhole = !this.#hasWritten && bytes.length > MAX_PAYLOAD_BYTES;
    this.#hasWritten = true;
    for (let rest = bytes; rest.length > 0; ) {
      while (this.#underWay.size === LANES) await Promise.race(this.#underWay);
      this.#checkNoFailure();
      if (this.#gathered === undefined && (isWhole || copies === MAX_COPIES || this.#isFinished)) {
        return inFrames(rest.length, (start, end) => this.#send(rest.subarray(start, end)));
      }
      rest = rest.subarray(this.#gather(rest));
    }
  }

  /** Waits until the sink has taken every write. */
  async drain(): Promise<void> {
    this.#sendGathered();
    await Promise.all(this.#underWay);
    this.#checkNoFailure();
  }

  /** Gives what the sink's `finish` gives. The writer is finished whatever the outcome. */
  async finish<Result>(args?: unknown): Promise<Result> {
    try {
      await this.drain();
      this.#signal?.throwIfAborted();
    } catch (error) {
      this.abort();
      throw error;
    }
    this.#isFinished = true;
    const finishing = this.#client.remote.call('writer.finish', { handle: this.handle, args });
    // The call itself is never cancelled, since a finish that was not sent would leave the sink behind.
    return (await abortable(finishing, this.#signal)) as Result;
  }

  /** Safe at any time. It does nothing once `finish` has been sent. */
  abort(): void {
    if (!this.#isFinished) this.#client.remote.notify('writer.abort', this.handle);
    this.#isFinished = true;
    if (this.#gathered !== undefined) returnCopy(this.#gathered);
    this.#gathered = undefined;
  }

  /** Gives how many of the bytes it took. */
  #gather(bytes: Uint8Array): number {
    if (this.#gathered === undefined) {
      const isBusy = this.#underWay.size >= EAGER_FRAMES;
      this.#gathered = borrowPayload(isBusy ? MAX_PAYLOAD_BYTES : Math.min(bytes.length, MAX_PAYLOAD_BYTES));
      this.#gatheredBytes = 0;
      copies++;
    }
    const taken = bytes.subarray(0, this.#gathered.length - this.#gatheredBytes);
    copyBytes(taken, this.#gathered, this.#gatheredBytes);
    this.#gatheredBytes += taken.length;
    if (this.#gatheredBytes === this.#gathered.length) this.#sendGathered();
    return taken.length;
  }

  #sendGathered(): void {
    const copy = this.#gathered;
    if (copy === undefined) return;
    this.#gathered = undefined;
    const noteFailure = (error: unknown) => {
      this.#failure ??= { error };
    };
    const sending: Promise<void> = this.#send(copy.subarray(0, this.#gatheredBytes))
      .catch(noteFailure)
      .then(() => {
        returnCopy(copy);
        this.#underWay.delete(sending);
        if (this.#underWay.size < EAGER_FRAMES) this.#sendGathered();
      });
    this.#underWay.add(sending);
  }

  #checkNoFailure(): void {
    if (this.#failure !== undefined) throw this.#failure.error;
  }

  async #send(payload: Uint8Array): Promise<void> {
    await this.#client.remote.call('writer.write', this.handle, { payload, signal: this.#signal });
    this.#client.counters.countTransfer('sent', payload.length);
  }
}
