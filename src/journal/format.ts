// The bytes of entries and snapshots. docs/internals/journal.md describes them.
import { CHECKSUM_BYTES, ChecksumSeal } from '../codec/checksum.ts';
import { CIPHER_TRAILER_BYTES, CipherSeal } from '../codec/encryption.ts';
import { BlockyardError } from '../core/errors.ts';
import type { Address } from '../platform/network.ts';
import { ID_BYTES } from '../platform/random.ts';

export interface ElectedLeader {
  /** Greater than that of every leader before it. The first is 1. */
  readonly epoch: number;
  readonly nodeId: string;
  /** Where other nodes reach it. */
  readonly address: Address;
}

export interface Election {
  /** Random, and in every record that the winner writes. With a position, it names one entry. */
  readonly termId: string;
  readonly previousTermId: string | undefined;
  readonly leader: ElectedLeader;
  /** How long the others wait after each of this leader's entries before they may depose it. */
  readonly leaseMs: number;
}

/** What a snapshot says of the journal up to its position. */
export interface SnapshotManifest {
  readonly election: Election;
  /** The positions of the latest elections. */
  readonly fences: readonly number[];
  /** Not counting the manifest, which is part 0. */
  readonly parts: number;
  readonly sizeBytes: number;
}

export const Kind = { election: 1, commands: 2, resignation: 3, manifest: 4 } as const;
export type Kind = (typeof Kind)[keyof typeof Kind];

/** An entry, or a part of a snapshot. */
export interface JournalRecord {
  readonly kind: Kind;
  readonly termId: string;
  readonly body: Buffer;
}

/** A record's checksum and seal hold only in its own place. An entry has no `part`. */
export interface RecordPlace {
  readonly position: number;
  readonly part?: number;
}

const MAGIC = 'BYJL';
const VERSION = 1;
const VERSION_AT = MAGIC.length;
const IS_SEALED_AT = VERSION_AT + 1;
const KIND_AT = IS_SEALED_AT + 1;
const TERM_ID_AT = KIND_AT + 1;
const HEADER_BYTES = TERM_ID_AT + ID_BYTES;

/** Stored bytes are missing, or are not what was written. */
export class JournalDamage extends Error {
  constructor({ position, part }: RecordPlace, problem: string) {
    super(`${part === undefined ? 'entry' : `part ${part} of the snapshot at`} ${position} ${problem}`);
  }
}

export class RecordCodec {
  readonly #journalName: string;
  readonly #key: Uint8Array | undefined;
  #lastCipher: { readonly scope: string; readonly seal: CipherSeal } | undefined;

  constructor(journalName: string, key: Uint8Array | undefined) {
    this.#journalName = journalName;
    this.#key = key;
  }

  encode(place: RecordPlace, { kind, termId, body }: JournalRecord): Buffer {
    const cipher = this.#cipher(place, kind, termId);
    const bodyEnd = HEADER_BYTES + body.length;
    const checksumAt = bodyEnd + (cipher?.trailerBytes ?? 0);
    const bytes = Buffer.allocUnsafe(checksumAt + CHECKSUM_BYTES);
    bytes.write(MAGIC, 'latin1');
    bytes[VERSION_AT] = VERSION;
    bytes[IS_SEALED_AT] = cipher === undefined ? 0 : 1;
    bytes[KIND_AT] = kind;
    bytes.write(termId, TERM_ID_AT, 'hex');
    bytes.set(cipher?.close(body, place.position, bytes, bodyEnd) ?? body, HEADER_BYTES);
    checksumOf(place).close(bytes.subarray(0, checksumAt), place.position, bytes, checksumAt);
    return bytes;
  }

  /** A sealed body is opened in place. The checksum comes first, so that damage is never taken for a wrong key. */
  decode(place: RecordPlace, bytes: Buffer | undefined): JournalRecord {
    if (bytes === undefined) throw new JournalDamage(place, 'is missing');
    if (!isIntact(place, bytes)) throw new JournalDamage(place, 'fails its checksum');
    if (bytes[VERSION_AT] !== VERSION) {
      const problem = `has format ${bytes[VERSION_AT]}, and this version of Blockyard reads format ${VERSION}`;
      throw new BlockyardError('ERR_STORE_FORMAT', `The journal ${this.#journalName} ${problem}. Upgrade this node.`);
    }
    const kind = bytes[KIND_AT] as Kind;
    const termId = termIdOf(bytes);
    const checksumAt = bytes.length - CHECKSUM_BYTES;
    const cipher = this.#cipher(place, kind, termId);
    if (bytes[IS_SEALED_AT] === 0) {
      if (cipher !== undefined) throw this.#keyMismatch('is not encrypted, but an "encryptionKey" was given');
      return { kind, termId, body: bytes.subarray(HEADER_BYTES, checksumAt) };
    }
    if (cipher === undefined) throw this.#keyMismatch('is encrypted, but no "encryptionKey" was given');
    const bodyEnd = checksumAt - CIPHER_TRAILER_BYTES;
    const body = bytes.subarray(HEADER_BYTES, bodyEnd);
    if (!cipher.open(body, place.position, bytes, bodyEnd)) throw this.#keyMismatch('has another "encryptionKey"');
    return { kind, termId, body };
  }

  /** The key is derived from the header and the part, so the seal covers those too. */
  #cipher({ part }: RecordPlace, kind: Kind, termId: string): CipherSeal | undefined {
    if (this.#key === undefined) return undefined;
    const scope = `journal/${termId}/${kind}/${part ?? 'entry'}`;
    if (this.#lastCipher?.scope !== scope) this.#lastCipher = { scope, seal: new CipherSeal(this.#key, scope) };
    return this.#lastCipher.seal;
  }

  #keyMismatch(problem: string): BlockyardError {
    const advice = 'Every node with this journal needs the same key.';
    return new BlockyardError('ERR_ENCRYPTION_KEY', `The journal ${this.#journalName} ${problem}. ${advice}`);
  }
}

export function isIntact(place: RecordPlace, bytes: Buffer): boolean {
  const checksumAt = bytes.length - CHECKSUM_BYTES;
  if (checksumAt < HEADER_BYTES) return false;
  return checksumOf(place).open(bytes.subarray(0, checksumAt), place.position, bytes, checksumAt);
}

/** Says who wrote a record. That needs no key. */
export function termIdOf(bytes: Buffer): string {
  return bytes.toString('hex', TERM_ID_AT, HEADER_BYTES);
}

function checksumOf({ part }: RecordPlace): ChecksumSeal {
  return new ChecksumSeal(part ?? -1);
}

export function jsonBody(value: Election | SnapshotManifest): Buffer {
  return Buffer.from(JSON.stringify(value));
}

export function parseBody<T extends Election | SnapshotManifest>({ body }: JournalRecord): T {
  return JSON.parse(body.toString());
}
