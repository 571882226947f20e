// Rows name an object's properties by the number of its shape: its keys, in order. The code that writes and reads a
// common shape is generated for it, so that V8 sees one hidden class and a constant name at each property access.
import { compile } from '../../codec/compile.ts';
import { constructorSource } from '../../codec/values/shape.ts';
import { KIB } from '../../core/units.ts';
import { defineOwn, isPlainObject, type PlainObject, setOwn } from '../../core/values/built-ins.ts';

/** Compiling costs about as much as this many objects in the general loops. */
const COMPILE_AFTER_OBJECTS = 512;
const MAX_KEYS = 1024;
/** Bounds the signatures of one table, and those of all the shapes that are kept compiled. */
export const MAX_SIGNATURE_BYTES = 64 * KIB;

/** Each call writes one value at `position`, and gives the position after it. */
export interface FieldWriter {
  number(position: number, value: number): number;
  text(position: number, value: string): number;
  any(position: number, value: unknown, depth: number): number;
  /** For an object that has the keys of a shape, but is not plain. */
  giveUp(position: number): number;
}

export interface FieldReader {
  any(): unknown;
}

type Write = (writer: FieldWriter, position: number, object: PlainObject, depth: number) => number;
type Read = (reader: FieldReader) => PlainObject;

const knownShapes = new Map<string, Shape>();
let knownBytes = 0;

class Shape {
  readonly keys: readonly string[];
  write: Write;
  read: Read;
  #usesUntilCompiled = COMPILE_AFTER_OBJECTS;

  /** Shapes outlive operators, so that code which V8 has optimized is used again. */
  static of(keys: readonly string[], signature: string): Shape {
    const known = knownShapes.get(signature);
    if (known !== undefined) return known;
    knownBytes += signature.length;
    if (knownBytes > MAX_SIGNATURE_BYTES) {
      knownShapes.clear();
      knownBytes = signature.length;
    }
    const shape = new Shape(keys);
    knownShapes.set(signature, shape);
    return shape;
  }

  private constructor(keys: readonly string[]) {
    this.keys = keys;
    this.write = (writer, start, object, depth) => {
      this.#countUse();
      if (!isPlainObject(object)) return writer.giveUp(start);
      return keys.reduce((position, key) => writer.any(position, object[key], depth), start);
    };
    this.read = (reader) => {
      this.#countUse();
      const object = {};
      for (const key of keys) setOwn(object, key, reader.any());
      return object;
    };
  }

  /** A key enters the source only as a JSON string, which JavaScript reads as the same text. */
  #countUse(): void {
    if (--this.#usesUntilCompiled !== 0) return;
    const names = this.keys.map((key) => JSON.stringify(key));
    const writes = names.map(
      (name) => `value = object[${name}];
        if (typeof value === 'number') position = writer.number(position, value);
        else if (typeof value === 'string') position = writer.text(position, value);
        else position = writer.any(position, value, depth);`,
    );
    const readSource = `${constructorSource(this.keys)}
      return (reader) => new Plain(${names.map(() => 'reader.any()').join(', ')});`;
    // Reading a property first tells V8 the hidden class, from which it knows the prototype without a call.
    const writeSource = `let value = object.constructor;
      if (Object.getPrototypeOf(object) !== Object.prototype) return writer.giveUp(position);
      ${writes.join('\n')}
      return position;`;
    this.write = compile<Write>(['writer', 'position', 'object', 'depth'], writeSource) ?? this.write;
    this.read = compile<(define: typeof defineOwn) => Read>(['defineOwn'], readSource)?.(defineOwn) ?? this.read;
  }
}

/** A node of a trie of keys. Records repeat, so the step that was taken last is tried first. */
class KeyPath {
  shapeNumber = -1;
  #lastKey = '';
  #lastStep: KeyPath | undefined;
  #steps: Map<string, KeyPath> | undefined;

  step(key: string): KeyPath | undefined {
    if (key !== this.#lastKey) {
      this.#lastKey = key;
      this.#lastStep = this.#steps?.get(key);
    }
    return this.#lastStep;
  }

  extend(key: string): KeyPath {
    this.#lastStep = this.step(key) ?? new KeyPath();
    this.#steps ??= new Map();
    this.#steps.set(key, this.#lastStep);
    return this.#lastStep;
  }
}

/** The shapes of one operator's or one map's rows, numbered as they are met. */
export class ShapeTable {
  readonly shapes: Shape[] = [];
  readonly #root = new KeyPath();
  #freeBytes: number;
  #json: Buffer | undefined;

  constructor(maxSignatureBytes = MAX_SIGNATURE_BYTES) {
    this.#freeBytes = maxSignatureBytes;
  }

  /** The number of an object's shape, or -1 if the table has no room for it. */
  numberOf(object: PlainObject): number {
    let path: KeyPath | undefined = this.#root;
    for (const key in object) {
      // biome-ignore lint/suspicious/noPrototypeBuiltins: in this form, and inside `for…in`, V8 makes the check free
      if (Object.prototype.hasOwnProperty.call(object, key)) path = path.step(key);
      if (path === undefined) break;
    }
    return path !== undefined && path.shapeNumber >= 0 ? path.shapeNumber : this.#add(Object.keys(object));
  }

  get count(): number {
    return this.shapes.length;
  }

  /** The keys of each shape, which `adopt` takes once they are parsed. */
  toJson(): Buffer {
    this.#json ??= Buffer.from(JSON.stringify(this.shapes.map((shape) => shape.keys)));
    return this.#json;
  }

  /** Takes on another table's shapes under the same numbers. False if some number means another shape here. */
  adopt(list: readonly (readonly string[])[]): boolean {
    return list.every((keys, number) => {
      const own = this.shapes[number]?.keys;
      if (own === undefined) return this.#add(keys) === number;
      return own.length === keys.length && own.every((key, i) => key === keys[i]);
    });
  }

  #add(keys: readonly string[]): number {
    if (keys.length > MAX_KEYS || this.#freeBytes <= 0) return -1;
    const signature = JSON.stringify(keys);
    if (signature.length > this.#freeBytes) return -1;
    this.#freeBytes -= signature.length;
    this.#json = undefined;
    const path = keys.reduce((before, key) => before.extend(key), this.#root);
    path.shapeNumber = this.shapes.push(Shape.of(keys, signature)) - 1;
    return path.shapeNumber;
  }
}
