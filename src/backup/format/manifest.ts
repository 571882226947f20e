// A manifest lists the packs that make one backup. It is written last, so an attempt without one is unfinished.
import { CHECKSUM_BYTES, crc32 } from '../../codec/checksum.ts';
import { CIPHER_TRAILER_BYTES, CipherSeal } from '../../codec/encryption.ts';
import { BlockyardError } from '../../core/errors.ts';
import type { BackupFiles, BackupSummary } from '../order.ts';
import { manifestName } from './names.ts';
import { damagedBackup, type Pack } from './pack.ts';

const FORMAT_VERSION = 1;
const MAGIC = Buffer.from('BLOCKYBK');
// The magic, the checksum and the version keep their places in every version.
const CHECKSUM_AT = MAGIC.length;
const VERSION_AT = CHECKSUM_AT + CHECKSUM_BYTES;
const IS_SEALED_AT = VERSION_AT + 4;
const BODY_AT = IS_SEALED_AT + 1;

export interface BackupManifest extends BackupSummary {
  readonly clusterId: string;
  /** Every write id and group id in the backup is below this. */
  readonly writeIdMark: number;
  readonly packs: readonly Pack[];
}

export function writeManifest(
  files: BackupFiles,
  attempt: string,
  manifest: BackupManifest,
  encryptionKey: Uint8Array | undefined,
): Promise<void> {
  const name = manifestName(attempt);
  const body = Buffer.from(JSON.stringify(manifest));
  const seal = encryptionKey && new CipherSeal(encryptionKey, name);
  const bytes = Buffer.alloc(BODY_AT + body.length + (seal?.trailerBytes ?? 0));
  bytes.set(MAGIC);
  bytes.writeUInt32LE(FORMAT_VERSION, VERSION_AT);
  bytes[IS_SEALED_AT] = seal ? 1 : 0;
  bytes.set(seal?.close(body, 0, bytes, BODY_AT + body.length) ?? body, BODY_AT);
  bytes.writeUInt32LE(crc32(bytes.subarray(VERSION_AT)), CHECKSUM_AT);
  return files.write(name, [bytes]);
}

/** Damage is `ERR_BACKUP`, a newer format `ERR_STORE_FORMAT`, and a missing or wrong key `ERR_ENCRYPTION_KEY`. */
export async function readManifest(
  files: BackupFiles,
  attempt: string,
  sizes: ReadonlyMap<string, number>,
  encryptionKey: Uint8Array | undefined,
): Promise<BackupManifest & { readonly isSealed: boolean }> {
  const name = manifestName(attempt);
  const bytes = Buffer.allocUnsafe(sizes.get(name) ?? 0);
  const isWhole =
    bytes.length > BODY_AT &&
    (await files.read(name, 0, bytes)) &&
    MAGIC.equals(bytes.subarray(0, MAGIC.length)) &&
    bytes.readUInt32LE(CHECKSUM_AT) === crc32(bytes.subarray(VERSION_AT));
  if (!isWhole) throw damagedBackup(files, name);
  const version = bytes.readUInt32LE(VERSION_AT);
  if (version !== FORMAT_VERSION) {
    const message = `The backup in ${files.location} has format ${version}, and this release reads ${FORMAT_VERSION}.`;
    throw new BlockyardError('ERR_STORE_FORMAT', `${message} Upgrade Blockyard.`);
  }
  const isSealed = bytes[IS_SEALED_AT] === 1;
  const bodyEnd = bytes.length - (isSealed ? CIPHER_TRAILER_BYTES : 0);
  const body = bytes.subarray(BODY_AT, bodyEnd);
  if (isSealed && !(encryptionKey && new CipherSeal(encryptionKey, name).open(body, 0, bytes, bodyEnd))) {
    const problem = encryptionKey ? 'has another key' : 'is encrypted';
    const message = `The backup in ${files.location} ${problem}. It needs the "encryptionKey" of the store that it was taken from.`;
    throw new BlockyardError('ERR_ENCRYPTION_KEY', message);
  }
  return { ...JSON.parse(body.toString()), isSealed };
}
