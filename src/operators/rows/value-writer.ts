import { Buffer } from 'node:buffer';
import { isDate } from 'node:util/types';
import type { SerializerManager } from '../../codec/serializer-manager.ts';
import { isBinaryTag, Tag } from '../../codec/values/format.ts';
import { extraKeysOf, symbolKeyOf, tagOfObject, UNSUPPORTED } from '../../codec/values/kinds.ts';
import type { Type } from '../../codec/values/types.ts';
import { MIB } from '../../core/units.ts';
import { type Binary, type PlainObject, rawBytesOf } from '../../core/values/built-ins.ts';
import { addedNamesOf, symbolKeysOf } from '../../core/values/extras.ts';
import type { RowBuffer } from './rows.ts';
import type { FieldWriter, ShapeTable } from './shapes.ts';
import { LONG_LENGTH, MAX_HEADER_BYTES, ValueTag } from './value-format.ts';

/** A value that is deeper or larger may be a cycle, or share its parts many times over, as the general form allows. */
const MAX_DEPTH = 16;
const MAX_TREE_BYTES = MIB;
/** Up to this length, a loop in JavaScript beats a call into Node. */
const SHORT_TEXT_LENGTH = 48;
const SCALAR_BYTES = 9;
const BEYOND_LATIN1 = /[\u0100-\uffff]/;

/** Writes the values of rows. */
export class ValueWriter implements FieldWriter {
  readonly #serializers: SerializerManager;
  readonly #shapes: ShapeTable;
  #out!: RowBuffer;
  #start = 0;
  /** Set by the first part of a value that has no form here. What has been written of the value is then dropped. */
  #needsGeneral = false;
  /** Once set, lone numbers are all doubles: a mix of forms is a branch that no later step can predict. */
  #hasMetDouble = false;

  constructor(serializers: SerializerManager, shapes: ShapeTable) {
    this.#serializers = serializers;
    this.#shapes = shapes;
  }

  /** Writes `value` at `start`, and gives its end. */
  write(out: RowBuffer, start: number, value: unknown): number {
    this.#out = out;
    if (this.#serializers.isBuiltIn) {
      if (typeof value === 'number') return this.#loneNumber(start, value);
      this.#start = start;
      this.#needsGeneral = false;
      const end = this.any(start, value, 0);
      if (!this.#needsGeneral) return end;
    }
    return this.#bytes(start, ValueTag.General, this.#serializers.encodeRow(value));
  }

  any(position: number, value: unknown, depth: number): number {
    if (typeof value === 'string') return this.text(position, value);
    if (typeof value === 'number') return this.number(position, value);
    if (typeof value === 'object') {
      return value === null ? this.#tag(position, ValueTag.Null) : this.#object(position, value, depth);
    }
    if (typeof value === 'boolean') return this.#tag(position, value ? ValueTag.True : ValueTag.False);
    if (value === undefined) return this.#tag(position, ValueTag.Undefined);
    if (typeof value !== 'bigint' || BigInt.asIntN(64, value) !== value) return this.giveUp(position);
    this.#scalar(position, ValueTag.BigInt64).setBigInt64(position + 1, value, true);
    return position + SCALAR_BYTES;
  }

  number(position: number, value: number): number {
    return isInt32(value) ? this.#int32(position, value) : this.#double(position, value);
  }

  #loneNumber(position: number, value: number): number {
    this.#hasMetDouble ||= !isInt32(value);
    return this.#hasMetDouble ? this.#double(position, value) : this.#int32(position, value);
  }

  #int32(position: number, value: number): number {
    this.#scalar(position, ValueTag.Int32).setInt32(position + 1, value, true);
    return position + 5;
  }

  #double(position: number, value: number): number {
    this.#scalar(position, ValueTag.Double).setFloat64(position + 1, value, true);
    return position + SCALAR_BYTES;
  }

  text(position: number, text: string): number {
    const { length } = text;
    if (length > SHORT_TEXT_LENGTH) return this.#longText(position, text);
    const out = this.#out;
    const start = position + 2;
    out.reserve(start + 2 * length);
    const { view } = out;
    let allBits = 0;
    for (let i = 0; i < length; i++) {
      const unit = text.charCodeAt(i);
      allBits |= unit;
      view.setUint8(start + i, unit);
    }
    const isWide = allBits > 0xff;
    view.setUint8(position, isWide ? ValueTag.Utf16 : ValueTag.Latin1);
    view.setUint8(position + 1, length);
    if (!isWide) return start + length;
    for (let i = 0; i < length; i++) view.setUint16(start + 2 * i, text.charCodeAt(i), true);
    return start + 2 * length;
  }

  #longText(position: number, text: string): number {
    if (this.#isTooLarge(position)) return this.giveUp(position);
    const isWide = BEYOND_LATIN1.test(text);
    const sizeBytes = isWide ? 2 * text.length : text.length;
    const start = this.#header(position, isWide ? ValueTag.Utf16 : ValueTag.Latin1, text.length);
    this.#out.reserve(start + sizeBytes);
    return start + this.#out.bytes.write(text, start, sizeBytes, isWide ? 'utf16le' : 'latin1');
  }

  #object(position: number, value: object, depth: number): number {
    const isHopeless = this.#needsGeneral || depth === MAX_DEPTH || this.#isTooLarge(position);
    if (isHopeless) return this.giveUp(position);
    const { types } = this.#serializers;
    const custom = types.hasCustom ? types.find(value, tagOfObject(value) !== UNSUPPORTED) : undefined;
    if (custom !== undefined) return this.#instance(position, custom, value, depth + 1);
    const type = value.constructor;
    if (type === Buffer && ArrayBuffer.isView(value) && value.byteLength > 0) {
      return this.#bytes(position, ValueTag.Buffer, value as Buffer);
    }
    const isArray = type === Array && Array.isArray(value);
    if (!(type === Object || isArray || (type === Date && isDate(value))))
      return this.#rareObject(position, value, depth + 1);
    if (symbolKeysOf(value).length > 0) return this.giveUp(position);
    if (type === Object) return this.#fields(position, value as PlainObject, depth + 1);
    if (addedNamesOf(value).length > 0) return this.giveUp(position);
    if (isArray) return this.#items(position, value, depth + 1);
    this.#scalar(position, ValueTag.Date).setFloat64(position + 1, (value as Date).getTime(), true);
    return position + SCALAR_BYTES;
  }

  #rareObject(position: number, value: object, depth: number): number {
    const tag = tagOfObject(value);
    if (isBinaryTag(tag)) return this.#tag(this.#bytes(position, ValueTag.Binary, rawBytesOf(value as Binary)), tag);
    if (tag === UNSUPPORTED || symbolKeyOf(value, tag) || extraKeysOf(value, tag).length > 0)
      return this.giveUp(position);
    switch (tag) {
      case Tag.BareObject: {
        const number = this.#shapes.numberOf(value as PlainObject);
        if (number < 0) return this.giveUp(position);
        const fields = this.#shapes.shapes[number].keys.map((key) => (value as PlainObject)[key]);
        return this.#all(this.#header(position, ValueTag.BareObject, number), fields, depth);
      }
      case Tag.Set: {
        const items = [...(value as Set<unknown>)];
        return this.#all(this.#header(position, ValueTag.Set, items.length), items, depth);
      }
      case Tag.Map: {
        const entries = [...(value as Map<unknown, unknown>)];
        const start = this.#header(position, ValueTag.Map, entries.length);
        return entries.reduce((end, entry) => this.#all(end, entry, depth), start);
      }
      default:
        return this.giveUp(position);
    }
  }

  /** An instance that may contain itself is left to the general form. */
  #instance(position: number, type: Type, value: object, depth: number): number {
    if (type.create !== undefined) return this.giveUp(position);
    return this.any(this.text(this.#tag(position, ValueTag.Instance), type.name), type.encode(value), depth);
  }

  #all(start: number, values: readonly unknown[], depth: number): number {
    return values.reduce((position: number, value) => this.any(position, value, depth), start);
  }

  #fields(position: number, object: PlainObject, depth: number): number {
    const number = this.#shapes.numberOf(object);
    if (number < 0) return this.giveUp(position);
    return this.#shapes.shapes[number].write(this, this.#header(position, ValueTag.Object, number), object, depth);
  }

  #items(start: number, items: readonly unknown[], depth: number): number {
    const { length } = items;
    let position = this.#header(start, ValueTag.Array, length);
    for (let i = 0; i < length; i++) {
      const item = items[i];
      if (item === undefined && !(i in items)) return this.giveUp(position);
      position = this.any(position, item, depth);
    }
    return position;
  }

  #bytes(position: number, tag: number, content: Uint8Array): number {
    const start = this.#header(position, tag, content.length);
    this.#out.reserve(start + content.length);
    this.#out.bytes.set(content, start);
    return start + content.length;
  }

  #header(position: number, tag: number, length: number): number {
    const view = this.#scalar(position, tag);
    view.setUint8(position + 1, Math.min(length, LONG_LENGTH));
    if (length < LONG_LENGTH) return position + 2;
    view.setUint32(position + 2, length, true);
    return position + MAX_HEADER_BYTES;
  }

  #tag(position: number, tag: number): number {
    this.#scalar(position, tag);
    return position + 1;
  }

  /** Writes a tag, and gives a view with room for 64 bits after it. */
  #scalar(position: number, tag: number): DataView {
    const out = this.#out;
    out.reserve(position + SCALAR_BYTES);
    out.view.setUint8(position, tag);
    return out.view;
  }

  #isTooLarge(position: number): boolean {
    return position - this.#start > MAX_TREE_BYTES;
  }

  giveUp(position: number): number {
    this.#needsGeneral = true;
    return position;
  }
}

function isInt32(value: number): boolean {
  return (value | 0) === value && !Object.is(value, -0);
}
