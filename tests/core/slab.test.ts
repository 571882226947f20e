import { expect, test } from 'vitest';
import { allocateBuffer } from '../../src/core/slab.ts';

test('Buffers of any size are aligned, and never overlap', () => {
  const sizes = Array.from({ length: 200 }, (_, i) => (i * 7919) % 20_000);
  const buffers = sizes.map((sizeBytes, i) => allocateBuffer(sizeBytes).fill(i));
  for (const [i, bytes] of buffers.entries()) {
    expect(bytes.byteOffset % 8).toBe(0);
    expect(bytes.equals(Buffer.alloc(sizes[i], i))).toBe(true);
  }
});

test('an attempt to transfer one Buffer leaves its neighbours whole', () => {
  const buffers = Array.from({ length: 3 }, () => allocateBuffer(4096));
  try {
    structuredClone(buffers[1], { transfer: [buffers[1].buffer] });
  } catch (error) {
    // Node 20 copies it, and later versions refuse.
    expect(error.name).toBe('DataCloneError');
  }
  expect(buffers.map(({ length }) => length)).toEqual([4096, 4096, 4096]);
});

test('a slab that a web stream has taken is replaced', () => {
  try {
    new ReadableStream({ type: 'bytes', start: (controller) => controller.enqueue(allocateBuffer(4096)) });
  } catch {
    // Some versions of Node refuse it.
  }
  expect(allocateBuffer(1024)).toHaveLength(1024);
});
