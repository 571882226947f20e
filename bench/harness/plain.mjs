// The plain Node code that a user would write in place of a store, under the names of the store's calls.
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { scratch } from './measure.mjs';

const AS_IS = { encode: (value) => value, decode: (value) => value };

/** A Map behind an asynchronous interface. */
export function plainMap({ encode, decode } = AS_IS) {
  const values = new Map();
  const matching = (prefix) => [...values.keys()].filter((id) => id.startsWith(prefix));
  return {
    put: async (id, value) => values.set(id, encode(value)),
    get: async (id) => decode(values.get(id)),
    has: async (id) => values.has(id),
    remove: async (id) => values.delete(id),
    async getOrCompute(id, build) {
      if (!values.has(id)) values.set(id, encode(await build()));
      return decode(values.get(id));
    },
    list: ({ prefix }) => ({
      toArray: async () => matching(prefix).map((id) => ({ id, sizeBytes: values.get(id).length })),
    }),
    async removeAll({ prefix }) {
      for (const id of matching(prefix)) values.delete(id);
    },
  };
}

/** A file for each block, replaced in one step. */
export function plainFiles({ encode, decode } = AS_IS, writeOptions = {}) {
  const dir = scratch();
  let writes = 0;
  async function replace(id, write) {
    const staged = join(dir, `${writes++}.tmp`);
    await write(staged);
    await rename(staged, join(dir, id));
  }
  return {
    put: (id, value) => replace(id, (path) => writeFile(path, encode(value), writeOptions)),
    get: async (id) => decode(await readFile(join(dir, id))),
    putStream: (id, chunks) => replace(id, (path) => pipeline(chunks, createWriteStream(path))),
    stream: (id, range) => createReadStream(join(dir, id), range),
    remove: (id) => rm(join(dir, id)),
  };
}

export function aesGcm(key) {
  return {
    encode(bytes) {
      const iv = randomBytes(12);
      const cipher = createCipheriv('aes-256-gcm', key, iv);
      return Buffer.concat([iv, cipher.update(bytes), cipher.final(), cipher.getAuthTag()]);
    },
    decode(sealed) {
      const decipher = createDecipheriv('aes-256-gcm', key, sealed.subarray(0, 12)).setAuthTag(sealed.subarray(-16));
      const bytes = decipher.update(sealed.subarray(12, -16));
      decipher.final();
      return bytes;
    },
  };
}
