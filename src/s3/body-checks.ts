// The header by which a server refuses a body that was damaged on its way.
//
// Every server checks MD5, but that takes longer than sending the body. CRC-32 is many times quicker, but some servers
// refuse its header, and SeaweedFS ignores it. So it is offered only to servers that are known to take it, and it stands
// alone only once the server has answered with the checksum that it stored. Parts always have MD5: with any other
// checksum, their upload would have to name it from its start.
import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { crc32 } from 'node:zlib';
import { yieldIfBusy } from '../core/async/async.ts';
import { MIB } from '../core/units.ts';

const CRC32_HEADER = 'x-amz-checksum-crc32';
const SERVERS_WITH_CRC32 = /^(AmazonS3|MinIO)\b/;
/** About a millisecond of hashing. */
const STEP_BYTES = MIB;

type Pieces = readonly Uint8Array[];
type Headers = Readonly<Record<string, string>>;

/** Chooses the checks for one endpoint. */
export class BodyChecks {
  #crc32: 'unknown' | 'taken' | 'checked' = 'unknown';

  async headersFor(pieces: Pieces, isWholeObject: boolean): Promise<Headers> {
    const use = isWholeObject ? this.#crc32 : 'unknown';
    return {
      ...(use !== 'unknown' && { [CRC32_HEADER]: await crc32Of(pieces), 'x-amz-sdk-checksum-algorithm': 'CRC32' }),
      ...(use !== 'checked' && { 'content-md5': await md5Of(pieces) }),
    };
  }

  /** Learns from a request that succeeded. */
  noteReply(sent: Headers, { headers }: IncomingMessage): void {
    if (!SERVERS_WITH_CRC32.test(String(headers.server))) this.#crc32 = 'unknown';
    else if (CRC32_HEADER in sent) this.#crc32 = headers[CRC32_HEADER] === sent[CRC32_HEADER] ? 'checked' : 'taken';
    else if (this.#crc32 === 'unknown') this.#crc32 = 'taken';
  }
}

async function md5Of(pieces: Pieces): Promise<string> {
  const hash = createHash('md5');
  await inSteps(pieces, (step) => hash.update(step));
  return hash.digest('base64');
}

async function crc32Of(pieces: Pieces): Promise<string> {
  const digest = Buffer.alloc(4);
  await inSteps(pieces, (step) => digest.writeUInt32BE(crc32(step, digest.readUInt32BE())));
  return digest.toString('base64');
}

async function inSteps(pieces: Pieces, add: (step: Uint8Array) => void): Promise<void> {
  let bytesSincePause = 0;
  for (const piece of pieces) {
    for (let start = 0; start < piece.length; start += STEP_BYTES) {
      const step = piece.subarray(start, start + STEP_BYTES);
      add(step);
      bytesSincePause += step.length;
      if (bytesSincePause < STEP_BYTES) continue;
      bytesSincePause = 0;
      await yieldIfBusy();
    }
  }
}
