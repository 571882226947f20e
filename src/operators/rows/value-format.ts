// The value of a row is a tag and its content. The forms here are the common ones, made to be quick for a single record.
// A value with any other part is `General`: the whole of it is a row of the store's own format.
//
// A length is one byte, or `LONG_LENGTH` and 32 bits. Map outputs store these numbers: only append.
export const ValueTag = {
  Undefined: 0,
  Null: 1,
  False: 2,
  True: 3,
  Int32: 4,
  Double: 5,
  BigInt64: 6,
  Date: 7,
  /** A length, and one byte for each character. */
  Latin1: 8,
  /** A length, and two bytes for each code unit. */
  Utf16: 9,
  Buffer: 10,
  /** A length, and the items. */
  Array: 11,
  /** The number of its shape, as a length, and the value of each property. */
  Object: 12,
  General: 13,
  /** The same as `Object`, with no prototype. */
  BareObject: 14,
  /** A length and the bytes, and then one byte for their `Encoding`. */
  Binary: 15,
  /** A length, and the items. */
  Set: 16,
  /** A length, and each key with its value. */
  Map: 17,
  /** The name of a type, and what that encoded the instance as. */
  Instance: 18,
  /** The place of a copy on the heap. It is never stored. */
  Copy: 19,
} as const;

export const LONG_LENGTH = 0xff;
/** A tag and a length, at their longest. */
export const MAX_HEADER_BYTES = 6;
