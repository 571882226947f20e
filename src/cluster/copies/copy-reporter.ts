import type { Background } from '../../core/async/background.ts';
import { slices } from '../../core/records/batches.ts';
import type { Clock } from '../../platform/clock.ts';
import type { CopyName, CopyReport } from '../../protocol/cluster.ts';

interface Copies {
  /** The same copy as it is at this moment. */
  refresh(report: CopyReport, withExtras: boolean): CopyReport;
  onVerdict(reports: readonly CopyReport[], garbage: readonly CopyName[]): Promise<void>;
}

/** Tells the master, in batches, how this node's copies have changed. A change that gets lost is in the next full report. */
export class CopyReporter {
  /** Gives the master's verdict: the copies that are garbage. It is set while the node is registered. */
  tellMaster: ((reports: readonly CopyReport[]) => Promise<CopyName[]>) | undefined;
  readonly #copies: Copies;
  readonly #clock: Clock;
  readonly #report: (error: unknown) => void;
  /** By write id. */
  #changed = new Map<number, CopyReport>();
  #isSending = false;

  constructor(copies: Copies, clock: Clock, background: Background) {
    this.#copies = copies;
    this.#clock = clock;
    this.#report = background.reporter("bring this node's copies into line with the master");
  }

  add(copy: CopyReport): void {
    if (this.tellMaster === undefined) return;
    this.#changed.set(copy.writeId, copy);
    if (!this.#isSending) void this.#sendChanges();
  }

  /** Each copy is described as it is at this moment, so a later report is never older than an earlier one. */
  async send(copies: readonly CopyReport[], withExtras = false): Promise<void> {
    const reports = copies.map((copy) => this.#copies.refresh(copy, withExtras));
    const garbage = await this.tellMaster?.(reports);
    if (garbage !== undefined) await this.#copies.onVerdict(reports, garbage);
  }

  async #sendChanges(): Promise<void> {
    this.#isSending = true;
    while (this.#changed.size > 0) {
      await this.#clock.nextTurn();
      const changed = [...this.#changed.values()];
      this.#changed = new Map();
      for (const batch of slices(changed)) await this.send(batch).catch(this.#report);
    }
    this.#isSending = false;
  }
}
