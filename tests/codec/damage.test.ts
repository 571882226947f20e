import assert from 'node:assert';
import fc from 'fast-check';
import { test } from 'vitest';
import { SerializerManager } from '../../src/codec/serializer-manager.ts';
import { Encoding } from '../../src/core/encoding.ts';
import { hasCode } from '../../src/core/errors.ts';
import { batches, codec, coded, encode, framesOf, times } from './support.ts';

const edits = fc.array(fc.tuple(fc.nat(), fc.oneof(fc.nat(255), fc.nat(32), fc.constant(255)), fc.nat(5)), {
  minLength: 40,
  maxLength: 40,
});

/** A changed byte may still decode, since checksums are kept elsewhere. All else must be a coded error. */
function survives(read) {
  try {
    read();
  } catch (error) {
    // Damage can also make bytes name a serializer or a compression that is not there.
    if (!hasCode(error, 'ERR_BLOCK_CORRUPT', 'ERR_INVALID_OPTION')) throw error;
  }
}

test.each([undefined, 'lz4', 'snappy'])('mutated values and frames, compression %s', (compression) => {
  const manager = new SerializerManager({ compression });
  const property = fc.property(batches, edits, (records, changes) => {
    const [frame] = framesOf(records, manager);
    const value = encode(records, manager);
    for (const [position, byte, run] of changes) {
      const mutate = (bytes) => {
        const at = position % bytes.length;
        return Buffer.from(bytes).fill(byte, at, Math.min(at + 1 + run, bytes.length));
      };
      survives(() => manager.decodeFrame(mutate(frame)));
      survives(() => manager.decode(Encoding.Value, mutate(value)));
    }
  });
  fc.assert(property, { seed: 2, numRuns: compression ? 40 : 250, endOnFailure: true });
});

test('a value that is cut anywhere, or runs on, is corrupt', () => {
  const bytes = encode(
    times(40, (i) => ({ i, s: `s${i % 2}`, list: [i % 3 ? 1n : 'x'], ...(i % 2 && { b: Buffer.of(i) }) })),
  );
  for (let length = 0; length < bytes.length; length++)
    assert.throws(() => codec.decode(Encoding.Value, bytes.subarray(0, length)), coded('ERR_BLOCK_CORRUPT'));
  assert.throws(() => codec.decode(Encoding.Value, Buffer.concat([bytes, Buffer.of(0)])), coded('ERR_BLOCK_CORRUPT'));
});

test.each([
  ['a string', 21],
  ['an array', 25],
  ['an object', 27],
  ['a map', 29],
  ['a Buffer', 2],
])('%s that claims a billion items is refused before it is allocated', (_, tag) => {
  const bytes = Buffer.of(1, tag, 0x80, 0x80, 0x80, 0x80, 0x04, 0, 0, 0);
  assert.throws(() => codec.decode(Encoding.Value, bytes), coded('ERR_BLOCK_CORRUPT', /end too soon/));
});

test('endless nesting is corrupt, not a stack overflow', () => {
  const bytes = Buffer.concat([Buffer.of(1), Buffer.alloc(1_000_000, Buffer.of(25, 1))]);
  assert.throws(() => codec.decode(Encoding.Value, bytes), coded('ERR_BLOCK_CORRUPT'));
});
