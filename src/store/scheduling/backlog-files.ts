// The files of a backlog. Each is unlinked as soon as it is open, so that no crash can leave its bytes behind.

import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { ChecksumSeal, type Seal } from '../../codec/checksum.ts';
import { CipherSeal } from '../../codec/encryption.ts';
import { transitBuffers } from '../../core/buffer-pool.ts';
import { BlockyardError } from '../../core/errors.ts';
import { formatSize, GIB, MIB } from '../../core/units.ts';
import type { OpenFile } from '../../platform/files.ts';
import { nodePlatform } from '../../platform/node/platform.ts';
import { randomId } from '../../platform/random.ts';
import { damagedFile, throwCoded } from '../../storage/tiers/disk/io.ts';

const { files, random } = nodePlatform;

/** Space comes back a file at a time. Files grow with the backlog, so that few are open. */
const MIN_FILE_BYTES = 8 * MIB;
const FILE_SHARE = 1 / 32;
/** The puts need room on the same disk when their turn comes. */
const FREE_SPACE_SHARE = 1 / 2;
const MAX_SYSTEM_CALL_BYTES = GIB;
const KEY_BYTES = 32;
const FOLDER_MODE = 0o700;

/** Where puts may wait on disk. It is plain data, which a store's handle takes to its threads. */
export interface BacklogSettings {
  /** An absolute path. Without one, the default folder for spills. */
  readonly folder: string | undefined;
  /** The store's `disk` option, or `Infinity`. */
  readonly maxBytes: number;
  /** Whether the store has an `encryptionKey`. */
  readonly isEncrypted: boolean;
}

export interface StoredChunk {
  /** The checked bytes, which must not be changed. */
  read(): Buffer;
  /** The same, in memory that the caller has borrowed from `transitBuffers`. */
  borrow(): Buffer;
  release(): void;
}

export class BacklogFiles {
  readonly #settings: BacklogSettings;
  #current: BacklogFile | undefined;
  #folder = '';
  #usedBytes = 0;
  #maxBytes = 0;
  /** One error for all refused puts: a burst may be refused a million times, and an error for each would fill the heap. */
  #refusal: BlockyardError | undefined;
  /** Puts mostly start in the order that they were parked, so one chunk serves many in a row. */
  #lastRead: { readonly chunk: StoredChunk; readonly bytes: Buffer } | undefined;

  constructor(settings: BacklogSettings) {
    this.#settings = settings;
  }

  write(bytes: Uint8Array): StoredChunk {
    try {
      if (this.#usedBytes === 0) this.#findRoom();
      if (this.#usedBytes + bytes.length > this.#maxBytes) throw this.#full();
      const fileBytes = Math.max(MIN_FILE_BYTES, this.#usedBytes * FILE_SHARE);
      if (this.#current === undefined || this.#current.sizeBytes >= fileBytes) {
        this.#current = new BacklogFile(this.#folder, this.#settings.isEncrypted);
      }
      return this.#append(this.#current, bytes);
    } catch (error) {
      if (this.#current !== undefined) this.#closeIfUnused(this.#current);
      throwCoded(error);
    }
  }

  #append(file: BacklogFile, bytes: Uint8Array): StoredChunk {
    const { length } = bytes;
    const position = file.append(bytes);
    file.chunks++;
    this.#usedBytes += file.sizeBytes - position;
    const chunk: StoredChunk = {
      read: () => {
        if (this.#lastRead?.chunk !== chunk)
          this.#lastRead = { chunk, bytes: file.read(position, Buffer.allocUnsafe(length)) };
        return this.#lastRead.bytes;
      },
      borrow: () => file.read(position, transitBuffers.borrow(length)),
      release: () => {
        if (this.#lastRead?.chunk === chunk) this.#lastRead = undefined;
        file.chunks--;
        this.#closeIfUnused(file);
      },
    };
    return chunk;
  }

  #closeIfUnused(file: BacklogFile): void {
    if (file.chunks > 0) return;
    if (this.#current === file) this.#current = undefined;
    this.#usedBytes -= file.sizeBytes;
    file.close();
  }

  #findRoom(): void {
    const { folder = files.spillFolder(), maxBytes } = this.#settings;
    if (folder === undefined) throw this.#refuse('There is no folder on a disk where puts can wait. Give "spillDirs".');
    mkdirSync(folder, { recursive: true, mode: FOLDER_MODE });
    this.#folder = folder;
    this.#maxBytes = Math.min(maxBytes, Math.floor(files.space(folder).freeBytes * FREE_SPACE_SHARE));
  }

  #full(): BlockyardError {
    const limit = formatSize(this.#maxBytes);
    return this.#refuse(
      `The puts that are waiting would take more than ${limit} of disk. Await some before making more.`,
    );
  }

  #refuse(message: string): BlockyardError {
    if (this.#refusal?.message !== message) this.#refusal = new BlockyardError('ERR_STORE_FULL', message);
    return this.#refusal;
  }
}

class BacklogFile {
  sizeBytes = 0;
  /** How many of its chunks have not been released. */
  chunks = 0;
  readonly #path: string;
  readonly #file: OpenFile;
  readonly #seal: Seal;

  constructor(folder: string, isEncrypted: boolean) {
    const id = randomId(random);
    // Nobody else will read the file, so its key need not be the store's, which threads do not have.
    this.#seal = isEncrypted ? new CipherSeal(random.bytes(KEY_BYTES), id) : new ChecksumSeal(0);
    this.#path = join(folder, `.blockyard-backlog-${id}`);
    this.#file = files.open(this.#path, 'new');
    files.removeSync(this.#path);
  }

  /** Gives the position. */
  append(bytes: Uint8Array): number {
    const position = this.sizeBytes;
    const trailer = Buffer.allocUnsafe(this.#seal.trailerBytes);
    this.#transfer('writeSync', this.#seal.close(bytes, position, trailer, 0), position);
    this.#transfer('writeSync', trailer, position + bytes.length);
    this.sizeBytes += bytes.length + trailer.length;
    return position;
  }

  /** Fills `bytes`, and gives them. */
  read(position: number, bytes: Buffer): Buffer {
    const trailer = Buffer.allocUnsafe(this.#seal.trailerBytes);
    try {
      this.#transfer('readSync', bytes, position);
      this.#transfer('readSync', trailer, position + bytes.length);
    } catch (error) {
      throwCoded(error);
    }
    if (!this.#seal.open(bytes, position, trailer, 0)) throw damagedFile(this.#path);
    return bytes;
  }

  close(): void {
    this.#file.close();
  }

  #transfer(call: 'readSync' | 'writeSync', bytes: Uint8Array, position: number): void {
    for (let done = 0; done < bytes.length; ) {
      const length = Math.min(bytes.length - done, MAX_SYSTEM_CALL_BYTES);
      const moved = this.#file[call](bytes, done, length, position + done);
      if (moved === 0) throw damagedFile(this.#path);
      done += moved;
    }
  }
}
