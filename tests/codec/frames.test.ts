import assert from 'node:assert';
import { execFileSync } from 'node:child_process';
import { setImmediate } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { describe, test } from 'vitest';
import { FrameReader, frameLength } from '../../src/codec/frames.ts';
import { MemoryBuffer } from '../../src/core/managed-buffer.ts';
import { MIB } from '../../src/core/units.ts';
import { codec, coded, framesOf, roundTripBatch, times } from './support.ts';

const padded = (i, length) => ({ i, text: String(i).padEnd(length, '.') });

/** In memory only within each piece, like a block that lies in several extents. With no pieces it is like a file. */
class PiecedBuffer extends MemoryBuffer {
  readEnds = [];

  constructor(bytes, pieceBytes) {
    super(bytes);
    Object.assign(this, { bytes, pieceBytes });
  }

  peek(position, length) {
    return (position % this.pieceBytes) + length <= this.pieceBytes ? super.peek(position, length) : undefined;
  }

  async read(position, target) {
    this.readEnds.push(position + target.length);
    await setImmediate();
    assert.equal(this.bytes.copy(target, 0, position), target.length);
  }
}

async function readAll(buffer, start, end) {
  const records = [];
  for await (const batch of codec.readBatches(buffer, start, end)) records.push(...batch);
  return records;
}

describe('encodeBatch', () => {
  test('no records make no frames', () => {
    assert.deepEqual(framesOf([]), []);
  });

  test.each([
    ['even', () => 3000],
    ['growing', (i) => i * 5],
    ['spiky', (i) => (i % 700 === 699 ? 3 * MIB : 5)],
  ])('with %s sizes, only a frame of one record passes 1 MiB', (_, lengthOf) => {
    const records = times(2000, (i) => padded(i, lengthOf(i)));
    const frames = framesOf(records);
    assert(frames.length < 40, `${frames.length} frames`);
    for (const frame of frames) {
      assert.equal(frameLength(frame), frame.length);
      assert(frame.length <= MIB || codec.decodeFrame(frame).length === 1);
    }
    assert.deepStrictEqual(roundTripBatch(records), records);
  });

  test('a frame stays intact while other batches are encoded', async () => {
    const work = times(20, async (task) => {
      const records = times(9000, (i) => [task, i]);
      const decoded = [];
      for (const frame of codec.encodeBatch(records)) {
        await setImmediate();
        decoded.push(...codec.decodeFrame(Buffer.from(frame)));
      }
      assert.deepStrictEqual(decoded, records);
    });
    await Promise.all(work);
  });

  test('typical records take a few bytes for each field', () => {
    const records = times(4000, (i) => ({
      id: 1e9 + i,
      at: new Date(1.7e12 + i * 1000),
      price: (i * 7) / 100,
      delay: BigInt(i % 200),
      city: ['Oslo', 'Lima', '東京'][i % 3],
    }));
    assert(Buffer.concat(framesOf(records)).length < records.length * 11);
  });
});

describe('readBatches', () => {
  const parts = times(300, (part) => times(part % 40, (i) => padded(i, part === 150 ? 50_000 : 200)));
  parts.splice(200, 0, [padded(0, 2 * MIB)]);
  const encoded = parts.map((part) => Buffer.concat(framesOf(part)));
  const bytes = Buffer.concat(encoded);
  const offsetOf = (part) => Buffer.concat(encoded.slice(0, part)).length;

  describe.each([Infinity, 300_001, 0])('with pieces of %d bytes in memory', (pieceBytes) => {
    test('reads everything, in few reads', async () => {
      const buffer = new PiecedBuffer(bytes, pieceBytes);
      assert.deepStrictEqual(await readAll(buffer), parts.flat());
      assert(buffer.readEnds.length <= (pieceBytes === Infinity ? 0 : 8), `${buffer.readEnds.length} reads`);
      buffer.release();
    });

    test('reads ranges, several at once', async () => {
      const buffer = new PiecedBuffer(bytes, pieceBytes);
      const work = [0, 5, 100, 190].map(async (part) => {
        const records = await readAll(buffer, offsetOf(part), offsetOf(part + 30));
        assert.deepStrictEqual(records, parts.slice(part, part + 30).flat());
      });
      await Promise.all(work);
      assert.deepEqual(await readAll(buffer, 7, 7), []);
    });

    test('a torn tail is corrupt, never silently short', async () => {
      for (const end of [offsetOf(9) + 1, offsetOf(9) + 4, offsetOf(10) - 1]) {
        const torn = new PiecedBuffer(bytes.subarray(0, end), pieceBytes);
        await assert.rejects(readAll(torn), coded('ERR_BLOCK_CORRUPT'));
        await assert.rejects(readAll(torn, 0, offsetOf(10)), coded('ERR_BLOCK_CORRUPT'));
      }
    });
  });
});

describe('in a process of its own', () => {
  const run = (flag, fixture) => {
    const path = fileURLToPath(new URL(`fixtures/${fixture}`, import.meta.url));
    return execFileSync(process.execPath, [flag, path], { encoding: 'utf8' });
  };

  test('records round-trip where code cannot be generated', () => {
    assert.equal(run('--disallow-code-generation-from-strings', 'round-trip.mjs'), '15000 records\n');
  });

  test('a string that is kept does not keep its frame alive', () => {
    assert(Number(run('--expose-gc', 'retained-bytes.mjs')) < 4096);
  });
});

test('a FrameReader with a small window ends its reads on multiples of it', async () => {
  const frames = times(50, (i) => framesOf([padded(i, i * 70)])[0]);
  const source = new PiecedBuffer(Buffer.concat(frames), 0);
  const reader = new FrameReader(source, frames[0].length, source.sizeBytes, 1024);
  const read = [];
  while (!reader.isDone) {
    const frame = reader.next();
    if (frame === undefined) await reader.fill();
    else read.push(Buffer.from(frame));
  }
  assert.deepStrictEqual(read, frames.slice(1));
  assert(source.readEnds.every((end) => end % 1024 === 0 || end === source.sizeBytes));
});
