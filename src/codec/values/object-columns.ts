// Columns of plain objects. Those that share their keys get a column for each field; the rest are written as entries.
import { readColumn, startUnion, writeColumn, writeRowChunk } from './columns.ts';
import type { Decoder } from './decoder.ts';
import type { Encoder } from './encoder.ts';
import { Form, MIN_COLUMN_VALUES, type PlainObject } from './format.ts';
import { groupByKeys } from './key-groups.ts';
import { setOwn } from './kinds.ts';
import { packNumbers, unpackLengths } from './packed-numbers.ts';
import { MAX_FIELDS, Shape } from './shape.ts';

/** Objects that have more keys on average make good columns by themselves. */
const MAX_MEAN_ENTRIES = 64;

export function writeObjects(out: Encoder, values: readonly unknown[], depth: number): boolean {
  const objects = values as readonly PlainObject[];
  if (writeFields(out, objects, false, depth)) return true;
  const groups = groupByKeys(values, out.numbers);
  if (groups === undefined) return false;
  if (groups.length > 1) startUnion(out, values.length, groups);
  const [rare, ...common] = groups;
  if (!writeEntries(out, rare, depth)) writeRowChunk(out, rare, depth);
  for (const group of common) if (!writeFields(out, group, true, depth)) writeRowChunk(out, group, depth);
  return true;
}

function writeFields(out: Encoder, objects: readonly PlainObject[], areAlike: boolean, depth: number): boolean {
  const count = objects.length;
  const keys = Object.keys(objects[0]);
  if (keys.length === 0 || keys.length > MAX_FIELDS) return false;
  // A look at the second object keeps most shapes that occur only once out of the cache.
  if (!Object.hasOwn(Object(objects[1]), keys[keys.length - 1])) return false;
  const signature = JSON.stringify(keys);
  const loops = Shape.of(signature).loopsFor(count);
  if (!areAlike && !loops.matches(objects)) return false;
  out.guard.enterAll(objects, count * keys.length, depth);
  out.byte(Form.Fields);
  out.string(signature);
  for (const field of loops.fields) {
    if (field.numbers(objects, out.numbers)) {
      out.byte(Form.Numbers);
      packNumbers(out, count);
    } else writeColumn(out, field.values(objects), depth + 1);
  }
  return true;
}

export function readFields(input: Decoder, count: number): PlainObject[] {
  const loops = Shape.of(input.string()).loopsFor(count);
  const columns = loops.fields.map(() => readColumn(input, count));
  return loops.build(columns, count);
}

/** How many keys each object has, then a column of all the keys and a column of all the values. */
function writeEntries(out: Encoder, objects: readonly PlainObject[], depth: number): boolean {
  const count = objects.length;
  if (count < MIN_COLUMN_VALUES) return false;
  const keys: string[] = [];
  const values: unknown[] = [];
  for (let i = 0; i < count; i++) {
    const object = objects[i];
    const own = Object.keys(object);
    if (keys.length + own.length > (i + 1) * MAX_MEAN_ENTRIES) return false;
    out.numbers[i] = own.length;
    for (const key of own) {
      keys.push(key);
      values.push(object[key]);
    }
  }
  out.guard.enterAll(objects, keys.length, depth);
  out.byte(Form.Entries);
  packNumbers(out, count);
  writeColumn(out, keys, depth + 1);
  writeColumn(out, values, depth + 1);
  return true;
}

export function readEntries(input: Decoder, count: number): PlainObject[] {
  const { lengths, total } = unpackLengths(input, count);
  const keys = readColumn(input, total);
  const values = readColumn(input, total);
  const objects = new Array(count);
  for (let i = 0, at = 0; i < count; i++) {
    const object = {};
    for (const end = at + lengths[i]; at < end; at++) setOwn(object, keys[at] as string, values[at]);
    objects[i] = object;
  }
  return objects;
}
