// The numbers of the value format (docs/internals/value-format.md). They are stored on disk: only append.
import { Encoding } from '../../core/encoding.ts';
import { GIB } from '../../core/units.ts';

/** The first byte of a stored value or of a frame's body. */
export const Layout = { Value: 1, Columns: 2, Rows: 3, Serialized: 4, Compressed: 5 } as const;

/** The first byte of a row. Binary data is tagged with its `Encoding`, 2 to 15. */
export const Tag = {
  Undefined: 0,
  Null: 1,
  False: 16,
  True: 17,
  Natural: 18,
  Negative: 19,
  Number: 20,
  String: 21,
  BigInt: 22,
  Date: 23,
  RegExp: 24,
  Array: 25,
  SparseArray: 26,
  Object: 27,
  BareObject: 28,
  Map: 29,
  Set: 30,
  Graph: 31,
  Reference: 32,
  WithExtras: 33,
  Instance: 34,
} as const;

export function isBinaryTag(tag: number): tag is Encoding {
  return tag >= Encoding.Buffer && tag <= Encoding.ArrayBuffer;
}

/** The first byte of a chunk of a column. */
export const Form = {
  Rows: 0,
  Union: 1,
  Numbers: 2,
  Dates: 3,
  BigInts: 4,
  Strings: 5,
  Dictionary: 6,
  Buffers: 7,
  Lists: 8,
  Tuples: 9,
  Fields: 10,
  OptionalFields: 11,
  Instances: 12,
} as const;

/** Fewer values than this are always rows, with no form byte. */
export const MIN_COLUMN_VALUES = 8;
/** A column is cut into chunks of this many values, so that the work on one stays in the processor's cache. */
export const CHUNK_VALUES = 8192;
/** An object with more keys than this is written as a column of keys and a column of values. */
export const MAX_INLINE_KEYS = 32;
export const MAX_VALUE_BYTES = 2 * GIB - 1;

/** Decoded values. A typed array is scratch memory, which must not reach the user. */
export type Column = unknown[] | Int32Array | Float64Array;
