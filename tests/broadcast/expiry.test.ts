import { expect, test, vi } from 'vitest';
import { atEnd, connectAudited, eventually, expectCode, openMaster } from '../helpers/index.ts';

const HOUR_MS = 3_600_000;

test('a broadcast expires a day after its last use, and a read of its decoded value is a use', async () => {
  const master = await openMaster();
  const client = await connectAudited(master);
  const [used, unused] = [await master.broadcast({ used: true }), await master.broadcast({ used: false })];
  vi.useFakeTimers({ toFake: ['Date'] });
  atEnd(() => vi.useRealTimers());
  const wait = (hours: number) => vi.setSystemTime(Date.now() + hours * HOUR_MS);
  for (let day = 0; day < 3; day++) {
    wait(23);
    expect(await client.readBroadcast(used)).toEqual({ used: true });
  }
  await expectCode(client.readBroadcast(unused), 'ERR_BLOCK_NOT_FOUND');
  wait(25);
  await expectCode(client.readBroadcast(used), 'ERR_BLOCK_NOT_FOUND');
  await eventually(async () => expect((await master.stats()).blocks).toBe(0));
});
