import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatSize, parseDuration, parseSize } from '../../src/core/units.ts';

const complaintAbout = (option: string) =>
  expect.objectContaining({ code: 'ERR_INVALID_OPTION', message: expect.stringContaining(`"${option}"`) });

test.each([
  [0, 0],
  [10.9, 10],
  ['4096', 4096],
  ['12 B', 12],
  ['1k', 1024],
  ['512MB', 512 * 2 ** 20],
  [' 1.5 GiB ', 1.5 * 2 ** 30],
  ['2tb', 2 * 2 ** 40],
])('the size %j is %i bytes', (size, bytes) => {
  expect(parseSize('memory', size)).toBe(bytes);
});

test.each([-1, NaN, Infinity, '', 'MB', '-1MB', '1,5GB', '1 GB of it', '1ib', '9000PB', null, undefined, true])(
  '%j is no size',
  (size) => expect(() => parseSize('memory', size)).toThrow(complaintAbout('memory')),
);

test.each([
  [250, 250],
  [0.1, 1],
  ['250', 250],
  ['250ms', 250],
  ['1.5 s', 1500],
  ['10m', 600_000],
  ['1H', 3_600_000],
  ['7d', 604_800_000],
  ['1w', 604_800_000],
])('the duration %j is %i ms', (duration, ms) => {
  expect(parseDuration('ttl', duration)).toBe(ms);
});

test.each([0, -5, NaN, Infinity, '', '0s', '1y', '1h30m', 'soon', null])('%j is no duration', (duration) => {
  expect(() => parseDuration('ttl', duration)).toThrow(complaintAbout('ttl'));
});

test('a size for people is short, and reads back as nearly the same size', () => {
  expect([0, 1023, 1536, 2 ** 30].map(formatSize)).toEqual(['0 B', '1023 B', '1.5 KiB', '1 GiB']);
  const property = fc.property(fc.integer({ min: 0, max: 2 ** 52 }), (bytes) => {
    expect(Math.abs(parseSize('size', formatSize(bytes)) - bytes)).toBeLessThanOrEqual(bytes * 0.05);
  });
  fc.assert(property, { seed: 1 });
});
