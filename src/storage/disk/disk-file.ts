import fs from 'node:fs';
import { promisify } from 'node:util';
import { ChecksumSeal, type Seal } from '../../codec/checksum.ts';
import { CipherSeal } from '../../codec/encryption.ts';
import type { Descriptors } from './descriptors.ts';
import { unlessMissing } from './io.ts';

const readv = promisify(fs.readv);
const writev = promisify(fs.writev);
const fdatasync = promisify(fs.fdatasync);

/** What all the files of one store share. */
export interface FileContext {
  readonly descriptors: Descriptors;
  readonly encryptionKey: Uint8Array | undefined;
}

/** A file that holds records or content. Small reads and writes are synchronous; large ones use the thread pool. */
export class DiskFile {
  readonly path: string;
  /** The random part of the name. The salt and the key come from it, so the file needs no header that could be lost. */
  readonly id: string;
  readonly salt: number;
  /** The length that is charged to the quota. */
  sizeBytes = 0;
  readonly #context: FileContext;
  #seal: Seal | undefined;

  constructor(path: string, id: string, context: FileContext) {
    this.path = path;
    this.id = id;
    this.salt = Number.parseInt(id.slice(0, 8), 16) | 0;
    this.#context = context;
  }

  get seal(): Seal {
    const { encryptionKey } = this.#context;
    this.#seal ??= encryptionKey ? new CipherSeal(encryptionKey, this.id) : new ChecksumSeal(this.salt);
    return this.#seal;
  }

  /** Reads to the start of `target`. False if the file is missing or too short. */
  readSync(target: Buffer, length: number, position: number): boolean {
    try {
      return fs.readSync(this.#fd, target, 0, length, position) === length;
    } catch (error) {
      return unlessMissing(error) ?? false;
    }
  }

  writeSync(bytes: Uint8Array, position: number): void {
    for (let done = 0; done < bytes.length; ) {
      done += fs.writeSync(this.#fd, bytes, done, bytes.length - done, position + done);
    }
  }

  truncateSync(sizeBytes: number): void {
    fs.ftruncateSync(this.#fd, sizeBytes);
  }

  /** Fills `targets` in order. False if the file is missing or too short. */
  async read(targets: Buffer[], position: number): Promise<boolean> {
    const result = await this.#lend((fd) => readv(fd, targets, position)).catch(unlessMissing);
    return result?.bytesRead === totalBytes(targets);
  }

  async write(pieces: Uint8Array[], position: number): Promise<void> {
    const { bytesWritten } = await this.#lend((fd) => writev(fd, pieces, position));
    // A short write gives no reason. Writing the rest either works or does.
    if (bytesWritten < totalBytes(pieces)) {
      await this.write([Buffer.concat(pieces).subarray(bytesWritten)], position + bytesWritten);
    }
  }

  sync(): Promise<void> {
    return this.#lend((fd) => fdatasync(fd));
  }

  get #fd(): number {
    return this.#context.descriptors.get(this.path);
  }

  #lend<T>(work: (fd: number) => Promise<T>): Promise<T> {
    return this.#context.descriptors.lend(this.path, work);
  }
}

export function totalBytes(pieces: readonly Uint8Array[]): number {
  return pieces.reduce((sum, piece) => sum + piece.length, 0);
}
