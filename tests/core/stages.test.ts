import { Readable } from 'node:stream';
import { setImmediate, setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Records } from '../../src/index.ts';
import { expectCode } from '../helpers/index.ts';

const range = (count, make = (i) => i) => Array.from({ length: count }, (_, i) => make(i));

const FORMS = {
  array: (items) => items,
  promise: async (items) => items,
  iterator: (items) => items.values(),
  stream: (items) => Readable.from(items),
  records: (items) => Records.from([...items, 'beyond']).take(items.length),
};

async function oneByOne(records) {
  const all = [];
  for await (const record of records) all.push(record);
  return all;
}

function* refilled(count, log = []) {
  const record = { id: 0 };
  try {
    for (let id = 0; id < count; id++) yield Object.assign(record, { id });
  } finally {
    log.push('closed');
  }
}

describe('flatMap', () => {
  test('gives what Array.flatMap does, for every kind of source and reader', async () => {
    const parts = fc.array(fc.tuple(fc.constantFrom(...Object.keys(FORMS)), fc.constantFrom(0, 1, 3, 4096, 5000)), {
      maxLength: 5,
    });
    const holds = async (shape, isOneByOne) => {
      const items = ([, size], at) => range(size, (i) => `${at}-${i}`);
      const source = Records.from([...shape.keys(), -1]).take(shape.length);
      const flat = source.flatMap((at) => FORMS[shape[at][0]](items(shape[at], at)));
      expect(String(await (isOneByOne ? oneByOne(flat) : flat.toArray()))).toBe(String(shape.flatMap(items)));
    };
    await fc.assert(fc.asyncProperty(parts, fc.boolean(), holds), { seed: 1, numRuns: 40 });
  });

  test('an endless expansion comes in bounded batches, and leaving closes both sources', async () => {
    const log = [];
    const flat = Records.from(refilled(5, log)).flatMap(() => refilled(Infinity, log));
    for await (const batch of flat.batches()) {
      expect(batch).toEqual(range(4096, (id) => ({ id })));
      break;
    }
    expect(log).toEqual(['closed', 'closed']);
  });

  test.each(['text', undefined, 7])('refuses a result of %s', (result) => {
    const flat = Records.from([1]).flatMap(() => result);
    return expectCode(flat.toArray(), 'ERR_INVALID_OPTION', 'the result of expand');
  });
});

describe('concat', () => {
  test('gives each source in turn, as it was', async () => {
    const all = await Records.concat([1], [], refilled(2), Readable.from(['a']), Records.from([2])).toArray();
    expect(all).toEqual([1, { id: 0 }, { id: 1 }, 'a', 2]);
    expect(await Records.concat().toArray()).toEqual([]);
  });

  test('nests to any depth, on either side', async () => {
    let all = Records.from([0]);
    for (let i = 1; i <= 10_000; i++) all = Records.concat([-i], Records.concat(all, [i]));
    expect(await all.toArray()).toEqual(range(20_001, (i) => i - 10_000));
  });

  test('closes the sources that it does not reach', async () => {
    const streams = range(3, () => Readable.from(range(10)));
    expect(await Records.concat(streams[0], Records.concat(streams[1], streams[2])).take(2).toArray()).toEqual([0, 1]);
    expect(streams.map((stream) => stream.destroyed)).toEqual([true, true, true]);
  });
});

describe('map with concurrency', () => {
  test('keeps order and the limit, and each call keeps its own record and result', async () => {
    let [running, most] = [0, 0];
    const result = {};
    const slow = async (record) => {
      most = Math.max(most, ++running);
      await setTimeout(3 - (record.id % 4));
      running--;
      return Object.assign(result, record);
    };
    const all = await Records.from(refilled(40)).map(slow, { concurrency: 4 }).toArray();
    expect(all).toEqual(range(40, (id) => ({ id })));
    expect(most).toBe(4);
  });

  test('a failure comes after the results before it, once the other calls have ended', async () => {
    const [log, seen] = [[], []];
    const failing = async ({ id }) => {
      if (id === 2 || id === 3) throw new Error(`failed ${id}`);
      await setTimeout(5 * id);
      log.push(id);
      return id;
    };
    const read = async () => {
      for await (const id of Records.from(refilled(100, log)).map(failing, { concurrency: 8 })) seen.push(id);
    };
    await expect(read()).rejects.toThrow('failed 2');
    expect(seen).toEqual([0, 1]);
    expect(log.at(-1)).toBe('closed');
    expect(log.length).toBeLessThan(9);
  });

  test('a source that falls silent holds up neither a result nor leaving, and one that fails is heard', async () => {
    const silent = new Readable({ objectMode: true, read() {} });
    silent.push(1);
    expect(await Records.from(silent).map(setImmediate, { concurrency: 4 }).take(1).toArray()).toEqual([1]);
    const broken = Readable.from(range(3)).map((i) => (i < 2 ? i : Promise.reject(new Error('broken'))));
    await expect(Records.from(broken).map(setImmediate, { concurrency: 4 }).toArray()).rejects.toThrow('broken');
    await expectCode(() => Records.from([]).map(String, { concurrency: 0 }), 'ERR_INVALID_OPTION', 'concurrency');
  });
});
