import { open, openSync, read, readSync } from 'node:fs';
import { promisify } from 'node:util';
import type { MaybePromise } from '../../core/async.ts';
import { MIB, SECOND_MS } from '../../core/units.ts';

/** A call that the page cache answers takes less than this, plus the time to copy its bytes. */
const CACHED_CALL_MS = 0.06;
const CACHED_BYTES_PER_MS = MIB;
/** One slow call may only mean that the process lost the CPU. It takes this many, close together, to mean a disk. */
const SLOW_CALLS_TO_SWITCH = 4;
const QUICK_CALLS_PER_SLOW_CALL = 8;
const POOLED_SPELL_MS = SECOND_MS / 4;

const openPooled = promisify(open);
const readPooled = promisify(read);

/**
 * The two calls that may wait for a disk. Most shuffle output is read from the page cache, where a blocking call costs
 * a fraction of a trip to the thread pool. But one that does reach the disk holds up every client. So calls block while
 * they prove quick, and go to the pool for a spell when they do not.
 */
export class DiskCalls {
  readonly #now: () => number;
  #recentSlowCalls = 0;
  #pooledUntil = 0;

  constructor(now = () => performance.now()) {
    this.#now = now;
  }

  open(path: string, flags: number): MaybePromise<number> {
    const startedAt = this.#now();
    if (startedAt < this.#pooledUntil) return openPooled(path, flags);
    const fd = openSync(path, flags);
    this.#judge(startedAt, 0);
    return fd;
  }

  /** Gives the number of bytes read. */
  read(fd: number, target: Buffer, position: number): MaybePromise<number> {
    const startedAt = this.#now();
    if (startedAt < this.#pooledUntil) {
      return readPooled(fd, target, 0, target.length, position).then(({ bytesRead }) => bytesRead);
    }
    const bytesRead = readSync(fd, target, 0, target.length, position);
    this.#judge(startedAt, bytesRead);
    return bytesRead;
  }

  #judge(startedAt: number, sizeBytes: number): void {
    const endedAt = this.#now();
    if (endedAt - startedAt <= CACHED_CALL_MS + sizeBytes / CACHED_BYTES_PER_MS) {
      this.#recentSlowCalls = Math.max(0, this.#recentSlowCalls - 1 / QUICK_CALLS_PER_SLOW_CALL);
    } else if (this.#recentSlowCalls + 1 < SLOW_CALLS_TO_SWITCH) {
      this.#recentSlowCalls++;
    } else {
      this.#pooledUntil = endedAt + POOLED_SPELL_MS;
    }
  }
}
