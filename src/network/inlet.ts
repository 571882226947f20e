import { type OnReadOpts, Socket, type SocketConstructorOpts } from 'node:net';
import { ignore } from '../core/async.ts';
import { KIB } from '../core/units.ts';

/** Takes the bytes that arrive on a socket. */
export interface ByteSink {
  /** The chunk is valid only during the call. */
  push(chunk: Buffer): void;
  /** Where the next bytes belong, if at least `minBytes` of them go to one place. */
  gap(minBytes: number): Buffer | undefined;
  /** The first `count` bytes of the gap have been written. */
  filled(count: number): void;
}

const SCRATCH_BYTES = 128 * KIB;
/** For fewer bytes than this, a read of their own costs more than a copy. */
const MIN_DIRECT_BYTES = 16 * KIB;

/** A sink that takes every byte through `push`. */
export function chunkSink(push: (chunk: Buffer) => void): ByteSink {
  return { push, gap: () => undefined, filled: ignore };
}

/** Leads a socket's bytes to whoever reads them now: first the greeting, then the frames. */
export class Inlet {
  sink = chunkSink(ignore);

  /** The socket option with which reads allocate nothing, and large payloads land straight in their place. */
  onread(): OnReadOpts {
    const scratch = Buffer.allocUnsafeSlow(SCRATCH_BYTES);
    return {
      buffer: () => this.sink.gap(MIN_DIRECT_BYTES) ?? scratch,
      callback: (count, buffer) => {
        if (buffer === scratch) this.sink.push(scratch.subarray(0, count));
        else this.sink.filled(count);
        return true;
      },
    };
  }

  /**
   * A socket that reads with `onread`, in place of one that was accepted paused. A server has no such option, and
   * without it every 64 KiB is a new buffer, which makes the collector the main cost of receiving. So the descriptor
   * is moved by way of the `handle` option, with which `net.Server` itself makes its sockets.
   */
  adopt(accepted: Socket): Socket {
    const owner = accepted as Socket & { _handle: unknown };
    const handle = owner._handle;
    owner._handle = null;
    accepted.destroy();
    return new Socket({ handle, onread: this.onread() } as SocketConstructorOpts);
  }
}
