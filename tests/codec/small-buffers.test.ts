import { expect, test } from 'vitest';
import { copyOut } from '../../src/codec/small-buffers.ts';

test('a slab that a web stream has taken is replaced', () => {
  const bytes = Buffer.from('hello');
  const copy = () => copyOut(bytes, new DataView(bytes.buffer, bytes.byteOffset), 0, bytes.length);
  try {
    new ReadableStream({ type: 'bytes', start: (controller) => controller.enqueue(copy()) });
  } catch {
    // Some versions of Node refuse it.
  }
  expect(copy()).toEqual(bytes);
});
