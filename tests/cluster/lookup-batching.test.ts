import { Socket } from 'node:net';
import { expect, test, vi } from 'vitest';
import { atEnd, connectAudited, openMaster, range } from '../helpers/index.ts';

test('the reads of one tick are looked up 16 to a call, and each later read asks the master again', async () => {
  const master = await openMaster();
  const client = await connectAudited(master);
  const ids = range(32).map(String);
  for (const id of ids) await master.put(id, id);
  let lookups = 0;
  const { write } = Socket.prototype;
  const writes = vi.spyOn(Socket.prototype, 'write').mockImplementation(function (bytes, ...rest) {
    lookups += Buffer.from(bytes).toString().split('["locate"').length - 1;
    return write.call(this, bytes, ...rest);
  });
  atEnd(() => writes.mockRestore());
  expect(await Promise.all(ids.map((id) => client.get(id)))).toEqual(ids);
  expect(lookups).toBe(2);
  await client.get('0');
  expect(lookups).toBe(3);
});
