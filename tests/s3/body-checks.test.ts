import { expect, test } from 'vitest';
import { BodyChecks } from '../../src/s3/body-checks.ts';

const BODY = [Buffer.from('1234'), Buffer.from('56789')];
const [MD5, CRC32] = ['content-md5', 'x-amz-checksum-crc32'];

/** The checks that the third of three uploads carries. */
async function checksFor(server: string, { echoes = true, isWholeObject = true } = {}) {
  const checks = new BodyChecks();
  for (let i = 0; i < 2; i++) {
    const sent = await checks.headersFor(BODY, true);
    checks.noteReply(sent, { headers: { server, [CRC32]: echoes ? sent[CRC32] : undefined } });
  }
  const headers = await checks.headersFor(BODY, isWholeObject);
  return { md5: headers[MD5], crc32: headers[CRC32] };
}

test('CRC-32 takes the place of MD5 only for whole objects, on a known server that has shown that it checks it', async () => {
  const [md5, crc32] = ['JfnnlDI7RTiF9RgfG2JNCw==', Buffer.from('cbf43926', 'hex').toString('base64')];
  expect(await checksFor('AmazonS3')).toEqual({ crc32 });
  expect(await checksFor('MinIO', { echoes: false })).toEqual({ md5, crc32 });
  expect(await checksFor('MinIO', { isWholeObject: false })).toEqual({ md5 });
  expect(await checksFor('SeaweedFS 30GB 4.18')).toEqual({ md5 });
});
