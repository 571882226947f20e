import assert from 'node:assert';
import { types } from 'node:util';
import fc from 'fast-check';
import { SerializerManager } from '../../src/codec/serializer-manager.ts';

export const codec = new SerializerManager();

export const encode = (value, manager = codec) => Buffer.from(manager.encode(value, manager.encodingOf(value)));
export const roundTrip = (value, manager = codec) => manager.decode(manager.encodingOf(value), encode(value, manager));
export const framesOf = (records, manager = codec) =>
  Array.from(manager.encodeBatch(records), (frame) => Buffer.from(frame));
export const roundTripBatch = (records, manager = codec) =>
  framesOf(records, manager).flatMap((frame) => manager.decodeFrame(frame));
export const times = (length, make) => Array.from({ length }, (_, i) => make(i));
export const coded = (code, message = /./) => ({ name: 'BlockyardError', code, message });

/** Stricter than `deepStrictEqual`: the order of keys and entries counts, and invalid dates equal each other. */
export function assertExact(actual, expected, path = 'value') {
  if (typeof expected !== 'object' || expected === null) {
    if (!Object.is(actual, expected)) assert.fail(`${path} is ${String(actual)}, not ${String(expected)}`);
    return;
  }
  assert.equal(Object.getPrototypeOf(actual), Object.getPrototypeOf(expected), path);
  if (types.isDate(expected)) assertExact(actual.getTime(), expected.getTime(), path);
  else if (types.isMap(expected) || types.isSet(expected)) assertExact([...actual], [...expected], path);
  else if (types.isRegExp(expected) || types.isArrayBuffer(expected) || ArrayBuffer.isView(expected))
    assert.deepStrictEqual(actual, expected, path);
  else {
    const keys = Object.getOwnPropertyNames(expected);
    assert.deepStrictEqual(Object.getOwnPropertyNames(actual), keys, path);
    for (const key of keys) assertExact(actual[key], expected[key], `${path}.${key}`);
  }
}

const codeUnits = fc.array(fc.nat(0xffff)).map((units) => String.fromCharCode(...units));
const text = fc.oneof(fc.string(), codeUnits, fc.string({ minLength: 41, maxLength: 300 }));
const key = fc.oneof(fc.constantFrom('a', 'b', 'c', '', '0', '7', '__proto__', 'constructor', 'toString'), text);

const LEAVES = [
  fc.constantFrom(undefined, null, true, false),
  fc.constantFrom(0, -0, 1, 0.5, Number.NaN, Infinity, 2 ** 31, -(2 ** 31), 2 ** 32, 2 ** 53),
  fc.integer({ min: -300, max: 300 }),
  fc.integer(),
  fc.maxSafeInteger(),
  fc.integer({ min: -1e7, max: 1e7 }).map((cents) => cents / 100),
  fc.nat(1e6).map((ticks) => 1.7e12 + ticks / 1000),
  fc.double(),
  fc.bigInt(-(2n ** 63n), 2n ** 63n),
  fc.bigInt(),
  text,
  fc.constantFrom('', 'red', 'rod', 'réd', 'ad\ud800', '赤'),
  fc.date(),
  fc.constantFrom(/a\/b/giu, /(?<x>\n)/dsy),
  fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  fc.oneof(fc.uint8Array(), fc.int16Array(), fc.float64Array(), fc.bigUint64Array()),
  fc.uint8Array().chain(({ buffer }) => fc.constantFrom(buffer, new DataView(buffer))),
];

/** A type, in the form of an arbitrary for its values. Values of one type are what make columns. */
function typeArbitrary(depth) {
  const leaf = fc.constantFrom(...LEAVES);
  if (depth === 0) return leaf;
  const inner = typeArbitrary(depth - 1);
  const fields = fc.array(fc.tuple(key, inner), { maxLength: 5 });
  const entriesOf = (types) => fc.tuple(...types.map(([name, type]) => fc.tuple(fc.constant(name), type)));
  const few = { maxLength: 4 };
  return fc.oneof(
    leaf,
    fields.map((types) => entriesOf(types).map(Object.fromEntries)),
    fields.map((types) => entriesOf(types).chain(fc.shuffledSubarray).map(Object.fromEntries)),
    inner.map((type) => fc.array(type, few)),
    fc.array(inner, few).map((types) => fc.tuple(...types)),
    fc.array(inner, { minLength: 2, maxLength: 3 }).map((types) => fc.oneof(...types)),
    inner.chain((type) =>
      fc.constantFrom(
        fc.sparseArray(type, { maxLength: 6 }),
        fc.dictionary(key, type, { maxKeys: 4 }),
        fc.array(fc.tuple(text, type), few).map((entries) => new Map(entries)),
        fc.array(type, few).map((items) => new Set(items)),
      ),
    ),
  );
}

export const batches = fc
  .tuple(typeArbitrary(3), fc.constantFrom(1, 7, 8, 40, 90))
  .chain(([type, length]) => fc.array(type, { minLength: length, maxLength: length }));
