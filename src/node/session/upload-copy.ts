import { asBuffer } from '../../core/bytes.ts';
import { BlockyardError, hasCode } from '../../core/errors.ts';
import { type ManagedBuffer, MemoryBuffer } from '../../core/managed-buffer.ts';
import { pump } from '../../core/pump.ts';
import type { Spill } from '../../core/spill.ts';
import { DiskStaging } from '../../storage/write/staging.ts';

type Staging = DiskStaging<ManagedBuffer>;

/**
 * What an upload has sent so far. Its source can be read only once, and what the receiving process has staged is lost
 * with that process, so its successor is sent this copy. With no room for it the upload goes on, and fails only if it has to
 * be sent again.
 */
export class UploadCopy {
  sizeBytes = 0;
  readonly #spill: Spill;
  /** In order, before what is in `#staging`. That can be read only once it is finished, so each replay ends one. */
  readonly #parts: ManagedBuffer[] = [];
  #staging: Staging | undefined;
  #failure: BlockyardError | undefined;

  constructor(spill: Spill) {
    this.#spill = spill;
  }

  async append(bytes: Uint8Array): Promise<void> {
    this.sizeBytes += bytes.length;
    if (this.#failure === undefined && bytes.length > 0) await this.#step((staging) => staging.write(bytes));
  }

  async replay(write: (bytes: Buffer) => Promise<void> | void): Promise<void> {
    if (this.#staging !== undefined) await this.#step((staging) => this.#finishPart(staging));
    if (this.#failure !== undefined) throw this.#failure;
    const parts = this.#parts.map((part) => part.retain());
    try {
      for (const part of parts) await pump(part, write);
    } finally {
      for (const part of parts) part.release();
    }
  }

  /** Safe at any time. A later replay fails with `reason`. */
  discard(reason: BlockyardError): void {
    this.#failure ??= reason;
    this.#staging?.abort();
    this.#staging = undefined;
    for (const part of this.#parts.splice(0)) part.release();
  }

  async #step(step: (staging: Staging) => Promise<void>): Promise<void> {
    this.#staging ??= new DiskStaging(() => this.#spill.createRun());
    const staging = this.#staging;
    try {
      await step(staging);
    } catch (cause) {
      if (!hasCode(cause, 'ERR_STORE_FULL', 'ERR_IO')) throw cause;
      const message = `The process that was taking an upload was lost, and no copy could be kept to send again. ${cause.message}`;
      this.discard(new BlockyardError('ERR_MASTER_UNAVAILABLE', message, { cause }));
    } finally {
      // The step may have begun its file after a discard.
      if (this.#failure !== undefined) staging.abort();
    }
  }

  async #finishPart(staging: Staging): Promise<void> {
    const content = await staging.finish();
    const part = content instanceof Uint8Array ? new MemoryBuffer(asBuffer(content)) : content;
    this.#staging = undefined;
    if (this.#failure === undefined) this.#parts.push(part);
    else part.release();
  }
}
