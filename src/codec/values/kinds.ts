import { types } from 'node:util';
import { Encoding } from '../../core/encoding.ts';
import { BINARY_TYPES, isDetached } from './binary.ts';
import { isBinaryTag, type PlainObject, Tag } from './format.ts';

export const UNSUPPORTED = 0xff;

interface BuiltIn {
  readonly type: { readonly name: string; readonly prototype: unknown };
  readonly tag: number;
  /** A prototype alone proves nothing: `Object.create(Date.prototype)` is no date. */
  readonly isGenuine: (value: object) => boolean;
}

const isView = (value: object) => ArrayBuffer.isView(value) && !isDetached(value);
const isArrayBuffer = (value: object) => types.isArrayBuffer(value) && !isDetached(value);

const BUILT_INS: readonly BuiltIn[] = [
  { type: Object, tag: Tag.Object, isGenuine: () => true },
  { type: Array, tag: Tag.Array, isGenuine: Array.isArray },
  { type: Date, tag: Tag.Date, isGenuine: types.isDate },
  { type: RegExp, tag: Tag.RegExp, isGenuine: types.isRegExp },
  { type: Map, tag: Tag.Map, isGenuine: types.isMap },
  { type: Set, tag: Tag.Set, isGenuine: types.isSet },
  { type: Buffer, tag: Encoding.Buffer, isGenuine: isView },
  { type: ArrayBuffer, tag: Encoding.ArrayBuffer, isGenuine: isArrayBuffer },
  ...[...BINARY_TYPES].map(([tag, type]) => ({ type, tag, isGenuine: isView })),
];
const BY_PROTOTYPE = new Map(BUILT_INS.map((builtIn) => [builtIn.type.prototype, builtIn]));

/** Another realm, such as a `node:vm` context or a test runner's sandbox, has prototypes of its own. */
function foreignBuiltIn(prototype: object): BuiltIn | undefined {
  const type = prototype.constructor;
  if (typeof type !== 'function' || type.prototype !== prototype) return undefined;
  const source = Function.prototype.toString.call(type);
  return BUILT_INS.find((builtIn) => source === `function ${builtIn.type.name}() { [native code] }`);
}

export function isPlainArray(value: unknown): value is unknown[] {
  return Array.isArray(value) && value.constructor === Array;
}

export function isPlainObject(value: unknown): value is PlainObject {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** The tag of the built-in type that `value` is a direct instance of, or `UNSUPPORTED`. */
export function tagOfObject(value: object): number {
  if (isPlainArray(value)) return Tag.Array;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype) return Tag.Object;
  if (prototype === null) return Array.isArray(value) ? UNSUPPORTED : Tag.BareObject;
  const builtIn = BY_PROTOTYPE.get(prototype) ?? foreignBuiltIn(prototype);
  return builtIn?.isGenuine(value) ? builtIn.tag : UNSUPPORTED;
}

/** The raw encoding of binary data, and `Encoding.Value` for all else. */
export function encodingOf(value: unknown): Encoding {
  if (!ArrayBuffer.isView(value) && !types.isArrayBuffer(value)) return Encoding.Value;
  if (value.constructor === Buffer && value.byteLength > 0) return Encoding.Buffer;
  const tag = tagOfObject(value);
  return isBinaryTag(tag) ? tag : Encoding.Value;
}

export function hasHoles(array: readonly unknown[]): boolean {
  // `includes` is native and counts a hole as undefined, so few arrays need the loop.
  if (!Array.prototype.includes.call(array, undefined)) return false;
  for (let i = 0; i < array.length; i++) if (!(i in array)) return true;
  return false;
}

export function isIndexOf(array: readonly unknown[], key: string): boolean {
  return key === String(Number(key) >>> 0) && Number(key) < array.length;
}

/** The indexes that a sparse array has, in time that follows their number and not its length. */
export function indexesOf(array: readonly unknown[]): number[] {
  return Object.keys(array)
    .filter((key) => isIndexOf(array, key))
    .map(Number);
}

/** Adds an own property. Assigning to `__proto__` would change the prototype instead. */
export function setOwn(object: PlainObject, key: string, value: unknown): void {
  if (key !== '__proto__') object[key] = value;
  else Object.defineProperty(object, key, { value, writable: true, enumerable: true, configurable: true });
}
