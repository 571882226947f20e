import { cutExcerpt } from '../../codec/excerpts.ts';
import { andThen, type MaybePromise } from '../../core/async/async.ts';
import type { BlockReader } from '../../core/blocks.ts';
import { checkInteger } from '../../core/checks.ts';
import type { Counters } from '../../core/counters.ts';
import type { ManagedBuffer } from '../../core/managed-buffer.ts';
import { checkFieldNames } from '../../core/records/field-names.ts';
import { KIB, MIB } from '../../core/units.ts';
import { type BlockOffer, type Handle, INLINE, type TransferApi } from '../../protocol/transfer.ts';
import { type Connection, MAX_PAYLOAD_BYTES, Reply } from '../../rpc/connection.ts';
import { protocolError } from '../../rpc/transport/frames.ts';
import { borrowPayload, returnPayload } from '../../rpc/transport/payload-pool.ts';
import { Handles } from './handles.ts';

/** Content up to this size goes with the reply that opens it. */
const MAX_INLINE_BYTES = 64 * KIB;
/** Bytes being read or sent. A peer that keeps to its own limit on transfers never comes near this. */
const MAX_LENT_BYTES = 32 * MIB;

/** Where the other end's writes go. Calls never overlap, except that `abort` may come at any time before `finish`. */
export interface Sink<Args = unknown> {
  write(bytes: Buffer): MaybePromise<void>;
  /** The sink is finished whatever the outcome. The result must be plain JSON. */
  finish(args: Args): MaybePromise<unknown>;
  abort(): void;
}

/** Hands pipelined writes to a sink one at a time. After one has failed, so do all that follow. */
class SerialSink {
  readonly #sink: Sink;
  #last: Promise<void> = Promise.resolve();
  #isAborted = false;

  constructor(sink: Sink) {
    this.#sink = sink;
  }

  write(bytes: Buffer): Promise<void> {
    this.#last = this.#last.then(() => (this.#isAborted ? undefined : this.#sink.write(bytes)));
    return this.#last;
  }

  finish(args: unknown): Promise<unknown> {
    return this.#last.then(
      () => this.#sink.finish(args),
      (error) => {
        this.abort();
        throw error;
      },
    );
  }

  abort(): void {
    this.#isAborted = true;
    this.#sink.abort();
  }
}

/** The content without a copy, kept in place until the reader is released, if it is in one piece in memory already. */
function pinIfResident(buffer: ManagedBuffer | BlockReader): MaybePromise<Buffer | undefined> {
  return 'pin' in buffer && buffer.peek(0, buffer.sizeBytes) !== undefined ? buffer.pin() : undefined;
}

/** Runs `use`, and then `cleanUp` if it throws or rejects. */
function onFailure<T>(use: () => MaybePromise<T>, cleanUp: () => void): MaybePromise<T> {
  const fail = (error: unknown): never => {
    cleanUp();
    throw error;
  };
  try {
    const result = use();
    return result instanceof Promise ? result.catch(fail) : result;
  } catch (error) {
    return fail(error);
  }
}

/** Lets the other end of a connection read buffers and feed sinks by handle. There is one for each connection. */
export class TransferHost {
  readonly buffers: Handles<ManagedBuffer>;
  readonly writers: Handles<SerialSink>;
  readonly #counters: Counters;
  #lentBytes = 0;

  constructor(connection: Connection, counters: Counters) {
    this.buffers = new Handles(connection, (buffer) => buffer.release());
    this.writers = new Handles(connection, (writer) => writer.abort());
    this.#counters = counters;
    connection.serve<TransferApi>({
      'buffer.read': ([handle, position, length, isWhole]) => this.#read(handle, position, length, isWhole),
      'buffer.readExcerpt': ([handle, position, names]) => this.#readExcerpt(handle, position, names),
      'buffer.release': (handle) => this.buffers.release(handle),
      'writer.write': async (handle, { payload }) => {
        if (payload === undefined) throw protocolError('sent a write without bytes');
        counters.countTransfer('received', payload.length);
        await this.writers.get(handle).write(payload);
      },
      'writer.finish': ({ handle, args }) => this.writers.take(handle).finish(args),
      'writer.abort': (handle) => this.writers.release(handle),
    });
  }

  /** Takes the reader over, and gives the reply from which `TransferClient.acceptBlock` reads it. */
  offerBlock(
    reader: ManagedBuffer & Pick<BlockReader, 'writeId' | 'encoding'>,
  ): MaybePromise<BlockOffer | Reply<BlockOffer>> {
    const { sizeBytes, writeId, encoding } = reader;
    if (sizeBytes > MAX_INLINE_BYTES) return [this.buffers.add(reader), sizeBytes, writeId, encoding];
    const bytes = borrowPayload(sizeBytes);
    const reading = onFailure(
      () => reader.read(0, bytes),
      () => reader.release(),
    );
    return andThen(reading, () => {
      reader.release();
      this.#counters.countTransfer('sent', sizeBytes);
      return new Reply<BlockOffer>([INLINE, sizeBytes, writeId, encoding], bytes, () => returnPayload(bytes));
    });
  }

  /** Takes the sink over, and gives the handle for `TransferClient.writer`. */
  offerSink<Args>(sink: Sink<Args>): Handle {
    return this.writers.add(new SerialSink(sink));
  }

  #read(handle: Handle, position: number, length: number, isWhole: boolean): MaybePromise<Reply<undefined>> {
    const buffer = this.buffers.get(handle);
    checkInteger('length', length, 0, Math.min(buffer.sizeBytes, MAX_PAYLOAD_BYTES));
    checkInteger('position', position, 0, buffer.sizeBytes - length);
    const endLoan = this.#lend(buffer, length);
    let copy: Buffer | undefined;
    const finish = () => {
      endLoan();
      if (copy !== undefined) returnPayload(copy);
    };
    const reply = (bytes: Buffer) => {
      this.#counters.countTransfer('sent', length);
      return new Reply(undefined, bytes, finish);
    };
    // A pin lasts as long as the handle, so it is taken only for a reader that will soon be done.
    const prepare = () =>
      andThen(isWhole ? pinIfResident(buffer) : undefined, (pinned) => {
        if (pinned !== undefined) return reply(pinned.subarray(position, position + length));
        const bytes = borrowPayload(length);
        copy = bytes;
        return andThen(buffer.read(position, bytes), () => reply(bytes));
      });
    return onFailure(prepare, finish);
  }

  async #readExcerpt(handle: Handle, position: number, names: readonly string[]): Promise<Reply<number>> {
    const buffer = this.buffers.get(handle);
    checkInteger('position', position, 0, buffer.sizeBytes);
    checkFieldNames('names', names, 0);
    const endLoan = this.#lend(buffer, MAX_PAYLOAD_BYTES);
    const excerpt = await onFailure(() => cutExcerpt(buffer, position, names, MAX_PAYLOAD_BYTES), endLoan);
    this.#counters.countTransfer('sent', excerpt.frames.length);
    return new Reply(excerpt.end, excerpt.frames, () => {
      excerpt.release();
      endLoan();
    });
  }

  /** Keeps a buffer, and counts bytes against the other end's limit, until the result is called. */
  #lend(buffer: ManagedBuffer, sizeBytes: number): () => void {
    if (this.#lentBytes > MAX_LENT_BYTES) throw protocolError('asks for bytes faster than it takes them');
    this.#lentBytes += sizeBytes;
    buffer.retain();
    return () => {
      this.#lentBytes -= sizeBytes;
      buffer.release();
    };
  }
}
