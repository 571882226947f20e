import { expect } from 'vitest';
import { bytesFor, expectBytes, KIB } from '../helpers/index.ts';
import { everywhere } from './setups.ts';

everywhere(
  'transferring a Buffer that was read leaves those that were read with it whole',
  async ({ store, level }) => {
    for (const sizeBytes of [KIB, 6 * KIB, 20 * KIB]) {
      for (const id of ['a', 'b']) await store.put(id, bytesFor(id, sizeBytes), { level });
      const [a, b] = await store.getMany(['a', 'b']);
      if (sizeBytes >= Buffer.poolSize / 2) expect(a.buffer.byteLength).toBe(sizeBytes);
      try {
        structuredClone(a, { transfer: [a.buffer] });
      } catch (error) {
        // Node 20 copies one that shares its memory, and later versions refuse.
        expect(error.name).toBe('DataCloneError');
      }
      expectBytes(b, bytesFor('b', sizeBytes));
    }
  },
);
