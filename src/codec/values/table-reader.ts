import { corrupt } from '../corrupt.ts';
import { readArray, readColumn } from './columns/columns.ts';
import { DateColumn } from './columns/number-columns.ts';
import { END_OF_OBJECT, readKeyOrder } from './columns/object-columns.ts';
import { skipColumn } from './columns/skip-column.ts';
import { DictionaryColumn, TextColumn } from './columns/string-columns.ts';
import type { Decoder } from './decoder.ts';
import { CHUNK_VALUES, type Column, Form, MIN_COLUMN_VALUES } from './format.ts';
import { Shape } from './shape.ts';
import { ABSENT, type Table, tableOf, type Vector } from './table.ts';

const UNWANTED = -1;

/** Reads some fields from columns of records, and decodes no others where the records are plain objects. */
export class TableReader {
  readonly names: readonly string[];
  #signature = '';
  /** For each key of that signature up to the last that is wanted, its index in `names`. */
  #places: number[] = [];

  constructor(names: readonly string[]) {
    this.names = names;
  }

  /** It stops at the last column that it needs. */
  read(input: Decoder, count: number): Table {
    input.expect(count);
    const form = formAhead(input, count);
    if (form !== Form.Fields && form !== Form.OptionalFields) return tableOf(readArray(input, count), this.names);
    input.byte();
    const found = form === Form.Fields ? this.#readFields(input, count) : this.#readOptionalFields(input, count);
    const hasGaps = form === Form.OptionalFields || found.includes(undefined);
    return { count, vectors: found.map((vector) => vector ?? new Array(count).fill(ABSENT)), hasGaps };
  }

  #readFields(input: Decoder, count: number): (Vector | undefined)[] {
    const signature = input.string();
    if (signature !== this.#signature) {
      const places = Shape.of(signature).keys.map((key) => this.names.indexOf(key));
      this.#places = places.slice(0, places.findLastIndex((place) => place !== UNWANTED) + 1);
      this.#signature = signature;
    }
    const vectors = this.names.map((): Vector | undefined => undefined);
    for (const place of this.#places) {
      if (place === UNWANTED) skipColumn(input, count);
      else vectors[place] = readVector(input, count);
    }
    return vectors;
  }

  #readOptionalFields(input: Decoder, count: number): (Vector | undefined)[] {
    const order = readKeyOrder(input);
    const vectors = this.names.map((): Vector | undefined => undefined);
    for (let field = 0, fieldCount = input.byte(); field < fieldCount; field++) {
      const place = this.names.indexOf(input.key());
      const size = input.varint();
      if (place === UNWANTED) skipColumn(input, size);
      else if (size === count) vectors[place] = readVector(input, count);
      else vectors[place] = spread(readColumn(input, size), field, order, count);
    }
    return vectors;
  }
}

/** The form of the next column, if that is one chunk. */
export function formAhead(input: Decoder, count: number): number | undefined {
  return count >= MIN_COLUMN_VALUES && count <= CHUNK_VALUES ? input.bytes[input.position] : undefined;
}

function readVector(input: Decoder, count: number): Vector {
  const form = formAhead(input, count);
  if (form !== Form.Strings && form !== Form.Dictionary && form !== Form.Dates) return readColumn(input, count);
  input.byte();
  if (form === Form.Dates) return new DateColumn(input, count);
  return form === Form.Strings ? new TextColumn(input, count) : new DictionaryColumn(input, count);
}

/** Puts the values of an optional field at the objects that have it. */
function spread(values: Column, field: number, order: Buffer, count: number): unknown[] {
  const column = new Array(count).fill(ABSENT);
  let object = 0;
  for (let at = 0, taken = 0; at < order.length; at++) {
    if (order[at] === END_OF_OBJECT) object++;
    else if (order[at] === field) column[object] = values[taken++];
  }
  if (object !== count) throw corrupt('their objects have the wrong number');
  return column;
}
