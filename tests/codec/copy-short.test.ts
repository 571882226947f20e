import { expect, test } from 'vitest';
import { copyShort, MIN_SHORT_BYTES } from '../../src/codec/copy-short.ts';

test.each([
  ['signalling NaNs', '010000000000f07f'],
  ['negative zeros', '0000000000000080'],
  ['subnormal numbers', '0100000000000000'],
  ['text', '6162636465666768'],
])('bytes that read as %s are copied exactly, and none beside them', (_name, hex) => {
  const source = Uint8Array.from(Buffer.alloc(64, hex, 'hex'));
  for (let length = MIN_SHORT_BYTES; length <= 56; length++) {
    const target = new Uint8Array(64);
    copyShort(new DataView(source.buffer), 8, 8 + length, new DataView(target.buffer), 3);
    const expected = new Uint8Array(64);
    expected.set(source.subarray(8, 8 + length), 3);
    expect(target).toEqual(expected);
  }
});
