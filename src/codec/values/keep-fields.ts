// Cuts a column of records down to some of their fields by copying bytes. Only a `TableReader` of those can read the result.
import type { ByteWriter } from './byte-writer.ts';
import { readKeyOrder } from './columns/object-columns.ts';
import { skipColumn } from './columns/skip-column.ts';
import type { Decoder } from './decoder.ts';
import { Form } from './format.ts';
import { Shape } from './shape.ts';
import { formAhead } from './table-reader.ts';

/** Copies a count and a column, less the other fields. False if the records are not stored field by field. */
export function keepFields(input: Decoder, names: readonly string[], out: ByteWriter): boolean {
  const count = input.varint();
  const form = formAhead(input, count);
  if (form !== Form.Fields && form !== Form.OptionalFields) return false;
  out.varint(count);
  out.byte(input.byte());
  if (form === Form.Fields) keepRegularFields(input, count, names, out);
  else keepOptionalFields(input, names, out);
  return true;
}

function keepRegularFields(input: Decoder, count: number, names: readonly string[], out: ByteWriter): void {
  const { keys } = Shape.of(input.string());
  const wanted = keys.filter((key) => names.includes(key));
  // The form needs at least one field.
  const kept = wanted.length > 0 ? wanted : [keys[0]];
  out.string(JSON.stringify(kept));
  for (const key of keys.slice(0, keys.indexOf(kept[kept.length - 1]) + 1)) {
    if (kept.includes(key)) copyColumn(input, count, out);
    else skipColumn(input, count);
  }
}

/** The order of keys refers to fields by their place, so the others stay, with no values. */
function keepOptionalFields(input: Decoder, names: readonly string[], out: ByteWriter): void {
  const start = input.position;
  readKeyOrder(input);
  const fieldCount = input.byte();
  out.raw(input.bytes.subarray(start, input.position));
  for (let field = 0; field < fieldCount; field++) {
    const key = input.key();
    const size = input.varint();
    const isKept = names.includes(key);
    out.string(key);
    out.varint(isKept ? size : 0);
    if (isKept) copyColumn(input, size, out);
    else skipColumn(input, size);
  }
}

function copyColumn(input: Decoder, count: number, out: ByteWriter): void {
  const start = input.position;
  skipColumn(input, count);
  out.raw(input.bytes.subarray(start, input.position));
}
