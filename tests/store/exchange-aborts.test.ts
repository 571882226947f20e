import { expect } from 'vitest';
import { everywhere } from './setups.ts';

const REASON = new Error('no longer wanted');

everywhere(
  'a signal that has aborted stops every call on a dataset, broadcast or shuffle before it acts',
  async ({ store }) => {
    const key = (record) => record;
    const dataset = await store.persist('name', [1]);
    const broadcast = await store.broadcast(Buffer.from('kept'));
    const [written, unwritten] = await Promise.all([0, 1].map(() => store.createShuffle({ maps: 1, partitions: 1 })));
    await store.writeShuffle(written, 0, [1], { key });

    const signal = AbortSignal.abort(REASON);
    const calls = {
      values: () => dataset.values({ signal }).toArray(),
      partition: () => dataset.partition(0, { signal }).toArray(),
      unpersist: () => dataset.unpersist({ signal }),
      broadcast: () => store.broadcast(1, { signal }),
      readBroadcast: () => store.readBroadcast(broadcast, { signal }),
      pin: () => store.pin(broadcast, { signal }),
      removeBroadcast: () => store.removeBroadcast(broadcast, { signal }),
      createShuffle: () => store.createShuffle({ maps: 1, partitions: 1, signal }),
      writeShuffle: () => store.writeShuffle(unwritten, 0, [1], { key, signal }),
      readShuffle: () => store.readShuffle(written, 0, { signal }).toArray(),
      missingMaps: () => store.missingMaps(written, { signal }),
      removeShuffle: () => store.removeShuffle(written, { signal }),
    };
    for (const [name, call] of Object.entries(calls)) await expect((async () => call())(), name).rejects.toBe(REASON);

    expect(await dataset.values().toArray()).toEqual([1]);
    expect(String(await store.readBroadcast(broadcast))).toBe('kept');
    expect([await store.missingMaps(written), await store.missingMaps(unwritten)]).toEqual([[], [0]]);
  },
  (level) => level.name === 'MEMORY_AND_DISK_SER',
);
