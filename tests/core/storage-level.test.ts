import { expect, test } from 'vitest';
import { LEVELS_BY_CODE, parseLevel, StorageLevel } from '../../src/core/storage-level.ts';

test('levels keep the codes under which they are stored on disk', () => {
  expect(LEVELS_BY_CODE.slice(0, 13).map(({ name }) => name)).toEqual([
    ...['NONE', 'DISK_ONLY', 'DISK_ONLY_2', 'DISK_ONLY_3'],
    ...['MEMORY_ONLY', 'MEMORY_ONLY_2', 'MEMORY_ONLY_SER', 'MEMORY_ONLY_SER_2'],
    ...['MEMORY_AND_DISK', 'MEMORY_AND_DISK_2', 'MEMORY_AND_DISK_SER', 'MEMORY_AND_DISK_SER_2', 'OFF_HEAP'],
  ]);
});

test.each(LEVELS_BY_CODE.slice(1))('$name does what its name says, and may be given by name or as itself', (level) => {
  const { name } = level;
  expect(level).toMatchObject({
    useDisk: /DISK|OFF_HEAP/.test(name),
    useMemory: /MEMORY|OFF_HEAP/.test(name),
    useOffHeap: name === 'OFF_HEAP',
    deserialized: name.includes('MEMORY') && !name.includes('SER'),
    replicas: Number(/\d$/.exec(name) ?? 1),
  });
  for (const option of [name, level, structuredClone(level)]) expect(parseLevel(option)).toBe(StorageLevel[name]);
});

test.each(['NONE', StorageLevel.NONE, 'memory_only', 'toString', 4, null, {}])(
  '%j is refused, with the choices',
  (level) => {
    const refusal = { code: 'ERR_INVALID_OPTION', message: expect.stringContaining('MEMORY_AND_DISK_SER') };
    expect(() => parseLevel(level)).toThrow(expect.objectContaining(refusal));
  },
);
