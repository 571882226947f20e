// Spark's field encodings (big-endian, signed, counted), and messages described as lists of them.
import { BlockyardError } from '../../core/errors.ts';

export function protocolError(message: string): BlockyardError {
  return new BlockyardError('ERR_PROTOCOL', message);
}

/** An i64 length or offset. Beyond 2^53, where no true one lies, it is only approximate. */
export function readLong(bytes: Buffer, position: number): number {
  return bytes.readInt32BE(position) * 2 ** 32 + bytes.readUInt32BE(position + 4);
}

/** A position in a message that is being read or written. */
class Cursor {
  readonly bytes: Buffer;
  #position = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
  }

  get leftBytes(): number {
    return this.bytes.length - this.#position;
  }

  /** Moves past the next `sizeBytes`, and gives where they start. */
  advance(sizeBytes: number): number {
    if (sizeBytes > this.leftBytes) throw protocolError('The message ends in the middle of a field.');
    this.#position += sizeBytes;
    return this.#position - sizeBytes;
  }

  take(sizeBytes: number): Buffer {
    return this.bytes.subarray(this.advance(sizeBytes), this.#position);
  }
}

export interface Field<T> {
  sizeOf(value: T): number;
  read(from: Cursor): T;
  write(to: Cursor, value: T): void;
}

export const u8: Field<number> = {
  sizeOf: () => 1,
  read: (from) => from.bytes.readUInt8(from.advance(1)),
  write: (to, value) => to.bytes.writeUInt8(value, to.advance(1)),
};

export const i32: Field<number> = {
  sizeOf: () => 4,
  read: (from) => from.bytes.readInt32BE(from.advance(4)),
  write: (to, value) => to.bytes.writeInt32BE(value, to.advance(4)),
};

export const i64: Field<bigint> = {
  sizeOf: () => 8,
  read: (from) => from.bytes.readBigInt64BE(from.advance(8)),
  write: (to, value) => to.bytes.writeBigInt64BE(value, to.advance(8)),
};

export const flag: Field<boolean> = {
  sizeOf: () => 1,
  read: (from) => u8.read(from) !== 0,
  write: (to, value) => u8.write(to, Number(value)),
};

/** Every item of a list is, or starts with, an i32 or an i64. */
const MIN_ITEM_BYTES = 4;

/** A count that the rest of the message could not hold is refused before it can cost any memory. */
function readCount(from: Cursor, itemBytes: number): number {
  const count = i32.read(from);
  if (count >= 0 && count * itemBytes <= from.leftBytes) return count;
  throw protocolError(`The message gives a count of ${count} where ${from.leftBytes} bytes are left.`);
}

/** Bytes to the end of the message. Like `bytes`, they are read as a view of it. */
export const rest: Field<Buffer> = {
  sizeOf: (value) => value.length,
  read: (from) => from.take(from.leftBytes),
  write: (to, value) => to.bytes.set(value, to.advance(value.length)),
};

export const bytes: Field<Buffer> = {
  sizeOf: (value) => 4 + value.length,
  read: (from) => from.take(readCount(from, 1)),
  write(to, value) {
    i32.write(to, value.length);
    rest.write(to, value);
  },
};

export const text: Field<string> = {
  sizeOf: (value) => 4 + Buffer.byteLength(value),
  read: (from) => bytes.read(from).toString(),
  write: (to, value) => bytes.write(to, Buffer.from(value)),
};

export function listOf<T>(item: Field<T>): Field<readonly T[]> {
  return {
    sizeOf: (values) => values.reduce((sum, value) => sum + item.sizeOf(value), 4),
    read(from) {
      const values = new Array<T>(readCount(from, MIN_ITEM_BYTES));
      for (let i = 0; i < values.length; i++) values[i] = item.read(from);
      return values;
    },
    write(to, values) {
      i32.write(to, values.length);
      for (const value of values) item.write(to, value);
    },
  };
}

/** For each type of message: the byte that announces it, and its fields in order. */
type Layouts = Record<string, readonly [code: number, fields: Record<string, Field<unknown>>]>;

/** Any one of the messages that `L` describes. */
export type MessageOf<L extends Layouts> = {
  [Type in keyof L]: { readonly type: Type } & {
    readonly [Name in keyof L[Type][1]]: L[Type][1][Name] extends Field<infer T> ? T : never;
  };
}[keyof L];

/** Reads and writes one family of messages, each a type byte followed by its fields. */
export class MessageCodec<L extends Layouts> {
  readonly #family: string;
  readonly #layouts: { type: string; code: number; fields: [string, Field<unknown>][] }[];

  constructor(family: string, layouts: L) {
    this.#family = family;
    this.#layouts = Object.entries(layouts).map(([type, [code, fields]]) => ({
      type,
      code,
      fields: Object.entries(fields),
    }));
  }

  /** Whether `encoded` starts with the type byte of one of this family. */
  recognizes(encoded: Buffer): boolean {
    return this.#layouts.some(({ code }) => code === encoded[0]);
  }

  /** Anything but exactly one well-formed message is `ERR_PROTOCOL`. */
  decode(encoded: Buffer): MessageOf<L> {
    const from = new Cursor(encoded);
    const code = u8.read(from);
    const layout = this.#layouts.find((layout) => layout.code === code);
    if (layout === undefined) throw protocolError(`Unknown ${this.#family} type: ${code}`);
    const message: Record<string, unknown> = { type: layout.type };
    for (const [name, field] of layout.fields) message[name] = field.read(from);
    if (from.leftBytes > 0) throw protocolError(`${from.leftBytes} stray bytes follow a ${layout.type}.`);
    return message as MessageOf<L>;
  }

  /** The message's bytes, after `headroomBytes` that the caller must fill. */
  encode(message: MessageOf<L>, headroomBytes = 0): Buffer {
    const values: Record<string, unknown> = message;
    const { code, fields } = this.#layouts[this.#layouts.findIndex(({ type }) => type === values.type)];
    let sizeBytes = headroomBytes + 1;
    for (const [name, field] of fields) sizeBytes += field.sizeOf(values[name]);
    const to = new Cursor(Buffer.allocUnsafe(sizeBytes));
    to.advance(headroomBytes);
    u8.write(to, code);
    for (const [name, field] of fields) field.write(to, values[name]);
    return to.bytes;
  }
}
