// A folder's `SessionLog`. It outlasts its process but not its machine, so it is never synced. A power cut ends every
// caller on the machine too, and what was kept for callers elsewhere is not believed once the machine has restarted.
//
// A file is a random id and then sealed records, of which the first is a snapshot. A new snapshot goes to the other of
// two names, so that a crash leaves at least one whole.
import { join } from 'node:path';
import { ChecksumSeal, type Seal } from '../../codec/checksum.ts';
import { CipherSeal } from '../../codec/encryption.ts';
import { MIB, SECOND_MS } from '../../core/units.ts';
import { type OpenFile, unlessMissing } from '../../platform/files.ts';
import type { Platform } from '../../platform/platform.ts';
import { ID_BYTES } from '../../platform/random.ts';
import type { SessionEntry, SessionLog } from './session-log.ts';

const NAMES = ['sessions.0', 'sessions.1'];
const LENGTH_BYTES = 4;
const MIN_REWRITE_BYTES = MIB;
/** Boot times that are this close count as the same boot: two readings differ a little, and no reboot is this quick. */
const BOOT_TOLERANCE_MS = 3 * SECOND_MS;

type Snapshot = [generation: number, entries: SessionEntry[], bootedAt?: number];

export class SessionFile implements SessionLog {
  hasCallersElsewhere = false;
  readonly #platform: Platform;
  readonly #paths: string[];
  readonly #encryptionKey: Uint8Array | undefined;
  #generation = 0;
  #current: RecordWriter | undefined;
  #rewriteAtBytes = 0;

  constructor(platform: Platform, dir: string, encryptionKey: Uint8Array | undefined) {
    this.#platform = platform;
    this.#paths = NAMES.map((name) => join(dir, name));
    this.#encryptionKey = encryptionKey;
  }

  get wantsSnapshot(): boolean {
    return this.#current === undefined || this.#current.sizeBytes >= this.#rewriteAtBytes;
  }

  async read(): Promise<SessionEntry[]> {
    let newest: SessionEntry[] = [];
    for (const path of this.#paths) {
      const bytes = await this.#platform.files.readFile(path).catch(unlessMissing);
      const [snapshot, ...appended] = bytes === undefined ? [] : this.#recordsOf(bytes);
      const [generation, entries, bootedAt] = (snapshot ?? [0, []]) as Snapshot;
      if (generation <= this.#generation) continue;
      this.#generation = generation;
      const hasRestarted = bootedAt && Math.abs(this.#platform.clock.bootedAt() - bootedAt) > BOOT_TOLERANCE_MS;
      newest = hasRestarted ? [] : entries.concat(appended as SessionEntry[]);
    }
    return newest;
  }

  append(entry: SessionEntry): void {
    this.#current?.append(entry);
  }

  replace(entries: SessionEntry[]): void {
    const { files, random, clock } = this.#platform;
    this.close();
    const oldPath = this.#paths[this.#generation % 2];
    const newPath = this.#paths[++this.#generation % 2];
    files.removeSync(newPath);
    if (entries.length > 0) {
      const id = random.bytes(ID_BYTES);
      this.#current = new RecordWriter(files.open(newPath, 'new'), this.#sealOf(id));
      this.#current.write(id);
      const bootedAt = this.hasCallersElsewhere ? clock.bootedAt() : undefined;
      this.#current.append([this.#generation, entries, bootedAt] satisfies Snapshot);
      this.#rewriteAtBytes = Math.max(MIN_REWRITE_BYTES, 2 * this.#current.sizeBytes);
    }
    files.removeSync(oldPath);
  }

  close(): void {
    this.#current?.file.close();
    this.#current = undefined;
  }

  #sealOf(id: Buffer): Seal {
    const key = this.#encryptionKey;
    return key === undefined ? new ChecksumSeal(id.readInt32LE()) : new CipherSeal(key, id.toString('hex'));
  }

  /**
   * A record is written before its change is made, so a last one that was cut short can be ignored. A damaged one may stand
   * for a change that was made, so then no record is trusted.
   */
  #recordsOf(bytes: Buffer): unknown[] {
    if (bytes.length < ID_BYTES) return [];
    const seal = this.#sealOf(bytes.subarray(0, ID_BYTES));
    const records: unknown[] = [];
    for (let position = ID_BYTES; position + LENGTH_BYTES <= bytes.length; ) {
      const end = position + LENGTH_BYTES + bytes.readUInt32LE(position);
      if (end + seal.trailerBytes > bytes.length) break;
      const text = bytes.subarray(position + LENGTH_BYTES, end);
      if (!seal.open(text, position, bytes, end)) return [];
      records.push(JSON.parse(text.toString()));
      position = end + seal.trailerBytes;
    }
    return records;
  }
}

class RecordWriter {
  readonly file: OpenFile;
  sizeBytes = 0;
  readonly #seal: Seal;

  constructor(file: OpenFile, seal: Seal) {
    this.file = file;
    this.#seal = seal;
  }

  append(record: unknown): void {
    const text = Buffer.from(JSON.stringify(record));
    const out = Buffer.allocUnsafe(LENGTH_BYTES + text.length + this.#seal.trailerBytes);
    out.writeUInt32LE(text.length);
    out.set(this.#seal.close(text, this.sizeBytes, out, LENGTH_BYTES + text.length), LENGTH_BYTES);
    this.write(out);
  }

  write(bytes: Buffer): void {
    for (let done = 0; done < bytes.length; ) {
      done += this.file.writeSync(bytes, done, bytes.length - done, this.sizeBytes + done);
    }
    this.sizeBytes += bytes.length;
  }
}
