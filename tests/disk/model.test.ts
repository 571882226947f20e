import { expect, test } from 'vitest';
import { audit, bytesFor, KEY, open, range, reopen, seeded, tempDir } from './helpers.ts';

const SIZES = [0, 1, 100, 100, 3000, 3000, 3000, 9000, 65_536, 65_537, 200_000];
const KEYS = [...range(36).map((i) => `key-${i}`), '', '\0rdd_1_0', '../ü/😀', 'k'.repeat(1024)];

test.each([
  ['durable', true, {}],
  ['synced', true, { fsync: true }],
  ['compressed', true, { compression: 'lz4' }],
  ['compressed and encrypted', true, { compression: 'snappy', encryptionKey: KEY }],
  ['scratch', false, {}],
  ['encrypted scratch', false, { encryptionKey: KEY }],
])('%s: concurrent operations, compaction and reopening agree with a Map', async (name, isDurable, settings) => {
  const dir = tempDir();
  const options = { ...settings, maxBytes: 4_000_000, ...(isDurable ? { dir } : { spillDirs: [dir] }) };
  const random = seeded(name.length);
  const model = new Map();
  let owner = await open(options);
  let writeId = 2 ** 40;
  let changes = 0;
  let erasedButHeld = [];

  async function put(key, size) {
    const extras = random(3) === 0 ? { note: [writeId] } : undefined;
    const block = await owner.put(key, ++writeId, size, extras);
    model.set(key, { writeId: block.writeId, sizeBytes: size ?? 0, extras, hasContent: size !== undefined });
  }

  async function step(key) {
    const block = owner.index.get(key);
    const choice = block ? random(10) : 0;
    if (choice < 8 && (choice !== 7 || isDurable)) changes++;
    if (choice < 5) {
      await put(key, SIZES[random(SIZES.length + 1)]);
    } else if (choice === 5) {
      model.delete(key);
      await owner.remove(key);
    } else if (choice === 6) {
      model.delete(key);
      owner.index.delete(key);
      await owner.disk.erase(block);
      erasedButHeld.push(block);
    } else if (choice === 7) {
      block.extras = model.get(key).extras = { expiresAt: random(1e9) };
      await owner.disk.update(block);
    } else if (owner.disk.hasContent(block)) {
      const start = random(block.sizeBytes);
      const end = start + random(block.sizeBytes - start + 1);
      const expected = bytesFor(block.writeId, block.sizeBytes).subarray(start, end);
      expect((await owner.read(block, start, end)).equals(expected)).toBe(true);
    }
  }

  for (const round of range(40)) {
    await Promise.all([...KEYS.map((key) => step(key).then(() => step(key))), owner.disk.settle()]);
    if (round % 4 < 3) continue;
    for (const block of erasedButHeld) {
      if (owner.disk.hasContent(block)) {
        expect((await owner.read(block)).equals(bytesFor(block.writeId, block.sizeBytes))).toBe(true);
      }
      if (random(2) === 0 || !isDurable) owner.disk.free(block);
    }
    erasedButHeld = [];
    await audit(owner, dir);
    if (isDurable) owner = await reopen(owner, options);

    const found = [...owner.index].map(([key, block]) => {
      const { writeId, sizeBytes, extras } = block;
      return [key, { writeId, sizeBytes, extras, hasContent: owner.disk.hasContent(block) }];
    });
    expect(new Map(found)).toEqual(model);
    for (const [key, entry] of model) expect(await owner.check(key)).toBe(entry.writeId);
    expect(owner.disk.sequence).toBe(changes);
    expect(owner.disk.stats().damagedRecords).toBe(0);
  }

  await Promise.all(KEYS.map((key) => owner.remove(key)));
  await audit(owner, dir);
  const { usedBytes, deadBytes } = owner.disk.stats();
  expect(usedBytes).toBe(deadBytes);
});
