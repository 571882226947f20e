// Extras are the enumerable properties that an object's type does not lead one to expect: a name on an array, a date, a
// regular expression, a map or a set, which is kept, and a symbol key, which is refused. Looking for them can take
// longer than encoding a record does, so a batch of records is searched only if its first record has some.
import { inspect } from 'node:util';
import { isBinaryTag, Tag } from './format.ts';
import { hasHoles, isIndexOf, tagOfObject } from './kinds.ts';

const NONE: readonly string[] = [];
/** From this length on, describing an array is quicker than listing what it holds. */
const LONG_ARRAY_LENGTH = 256;
const WITHOUT_ITEMS = { maxArrayLength: 0, maxStringLength: 0, depth: 0, customInspect: false };

/** The first enumerable symbol key of an object that has this tag. */
export function symbolKeyOf(value: object, tag: number): symbol | undefined {
  if (isBinaryTag(tag)) return undefined;
  return Object.getOwnPropertySymbols(value).find((key) => Object.prototype.propertyIsEnumerable.call(value, key));
}

/** The names that have been added to a built-in that has this tag. */
export function extraKeysOf(value: object, tag: number): readonly string[] {
  if (tag === Tag.Object || tag === Tag.BareObject || isBinaryTag(tag)) return NONE;
  if (!Array.isArray(value)) return Object.keys(value);
  return mayHaveNames(value) ? Object.keys(value).filter((key) => !isIndexOf(value, key)) : NONE;
}

/** Whether the value itself has extras, whatever is inside it. */
export function hasExtras(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  const tag = tagOfObject(value);
  return symbolKeyOf(value, tag) !== undefined || extraKeysOf(value, tag).length > 0;
}

/** Only `inspect` can list an array's names, each before a colon, without making a string of every index. */
function mayHaveNames(array: readonly unknown[]): boolean {
  if (array.length >= LONG_ARRAY_LENGTH) return inspect(array, WITHOUT_ITEMS).includes(':');
  return Object.values(array).length !== array.length || hasHoles(array);
}
