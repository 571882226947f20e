import { abortable, onAbort } from '../core/async/async.ts';
import type { Background } from '../core/async/background.ts';
import { type Backoff, jitteredBackoffMs } from '../core/async/backoff.ts';
import { BlockyardError } from '../core/errors.ts';
import { MIB, SECOND_MS } from '../core/units.ts';
import { sleep } from '../platform/clock.ts';
import { startDeadline } from '../platform/deadline.ts';
import type { Platform } from '../platform/platform.ts';
import type { EntryPage, JournalBackend } from './backend.ts';
import { isIntact, JournalDamage, type JournalRecord, RecordCodec, termIdOf } from './format.ts';
import type { History } from './history.ts';

const RETRIES: Backoff = { firstMs: 10, maxMs: 400 };
/** Short enough that a leader whose connection hangs tries another while its lease lasts. */
const QUICK_TIMEOUT_MS = SECOND_MS;
const BULK_TIMEOUT_MS = 10 * SECOND_MS;
const MAX_TIMEOUT_FACTOR = 16;
/** Failures that a few retries get past are not reported. */
const FAILURES_BEFORE_REPORT = 4;

export interface LogOptions {
  readonly backend: JournalBackend;
  readonly platform: Pick<Platform, 'clock' | 'random'>;
  readonly background: Background;
  readonly encryptionKey?: Uint8Array | undefined;
}

/** A backend whose calls do not fail: each is repeated until it succeeds or its signal aborts. */
export class Log {
  readonly backend: JournalBackend;
  readonly platform: LogOptions['platform'];
  readonly background: Background;
  readonly codec: RecordCodec;
  /** How many attempts have failed, over all calls. */
  failures = 0;

  constructor({ backend, platform, background, encryptionKey }: LogOptions) {
    this.backend = backend;
    this.platform = platform;
    this.background = background;
    this.codec = new RecordCodec(backend.name, encryptionKey);
  }

  /** Writes the record after the last entry of `history`. False if another node's entry is there, or the history is lost. */
  append(history: History, record: JournalRecord, signal: AbortSignal): Promise<boolean> {
    const position = history.position + 1;
    const bytes = this.codec.encode({ position }, record);
    let attempts = 0;
    return this.#retry(QUICK_TIMEOUT_MS * (1 + bytes.length / MIB), signal, async (attempt) => {
      // What comes back from an outage may be a replica that lagged, or a backup.
      if (attempts++ > 0 && (await this.#hasLost(history, attempt))) return false;
      if (await this.backend.append(position, bytes, attempt)) return true;
      // What is in the way may be an earlier attempt, whose reply was lost.
      const [found] = (await this.backend.read(position, attempt)).entries;
      if (found !== undefined && !isIntact({ position }, found)) throw new JournalDamage({ position }, 'is unreadable');
      return found !== undefined && termIdOf(found) === record.termId;
    });
  }

  /** Whether the last entry of `history` has gone, or another is in its place. */
  hasLost(history: History, signal: AbortSignal): Promise<boolean> {
    return this.#retry(QUICK_TIMEOUT_MS, signal, (attempt) => this.#hasLost(history, attempt));
  }

  read(from: number, signal: AbortSignal): Promise<EntryPage> {
    return this.#retry(QUICK_TIMEOUT_MS, signal, (attempt) => this.backend.read(from, attempt));
  }

  hasEntryAfter(position: number, signal: AbortSignal): Promise<boolean> {
    return this.#retry(QUICK_TIMEOUT_MS, signal, (attempt) => this.backend.hasEntryAfter(position, attempt));
  }

  /** The positions of the snapshots, newest first. */
  async snapshots(signal: AbortSignal): Promise<number[]> {
    const positions = await this.#retry(QUICK_TIMEOUT_MS, signal, (attempt) => this.backend.listSnapshots(attempt));
    return positions.sort((a, b) => b - a);
  }

  /** Whether a snapshot has reached `position`. If none has, the entry there has never been trimmed. */
  async isInSnapshot(position: number, signal: AbortSignal): Promise<boolean> {
    const [newest = 0] = await this.snapshots(signal);
    return newest >= position;
  }

  writePart(position: number, part: number, record: JournalRecord, signal: AbortSignal): Promise<void> {
    const bytes = this.codec.encode({ position, part }, record);
    return this.#retry(BULK_TIMEOUT_MS, signal, (attempt) => this.backend.writePart(position, part, bytes, attempt));
  }

  async readPart(position: number, part: number, signal: AbortSignal): Promise<JournalRecord> {
    const bytes = await this.#retry(BULK_TIMEOUT_MS, signal, (attempt) =>
      this.backend.readPart(position, part, attempt),
    );
    return this.codec.decode({ position, part }, bytes);
  }

  trim(position: number, keep: readonly number[], signal: AbortSignal): Promise<void> {
    return this.#retry(BULK_TIMEOUT_MS, signal, (attempt) => this.backend.trim(position, keep, attempt));
  }

  async #hasLost({ position, election }: History, signal: AbortSignal): Promise<boolean> {
    if (election === undefined) return false;
    const [found] = (await this.backend.read(position, signal)).entries;
    return found === undefined || (isIntact({ position }, found) && termIdOf(found) !== election.termId);
  }

  /** Each attempt that times out gives the next twice as long, so a backend that is merely slow still gets through. */
  async #retry<T>(firstTimeoutMs: number, signal: AbortSignal, call: (attempt: AbortSignal) => Promise<T>): Promise<T> {
    const { clock, random } = this.platform;
    let timeoutMs = firstTimeoutMs;
    for (let failures = 1; ; failures++) {
      signal.throwIfAborted();
      const attempt = new AbortController();
      const stopListening = onAbort(signal, () => attempt.abort(signal.reason));
      const deadline = startDeadline(clock, timeoutMs, () => attempt.abort(new Error('It does not answer.')));
      try {
        return await abortable(call(attempt.signal), attempt.signal);
      } catch (cause) {
        signal.throwIfAborted();
        this.failures++;
        if (attempt.signal.aborted) timeoutMs = Math.min(2 * timeoutMs, MAX_TIMEOUT_FACTOR * firstTimeoutMs);
        if (failures === FAILURES_BEFORE_REPORT) this.#reportOutage(cause as Error);
      } finally {
        deadline.cancel();
        stopListening();
      }
      await sleep(clock, jitteredBackoffMs(RETRIES, failures, random.fraction()), { signal });
    }
  }

  #reportOutage(cause: Error): void {
    const message = `The journal ${this.backend.name} is unavailable, and changes wait for it. ${cause.message}`;
    this.background.report(new BlockyardError('ERR_JOURNAL_UNAVAILABLE', message, { cause }), 'reach the journal');
  }
}
