// Deep copies of records, taken while their source is paused, so that it may refill its objects and buffers afterwards.
// Taking one also weighs every part of the record, and frees its strings from the larger ones that they were cut from.
import { heapUse } from '../heap-use.ts';
import {
  type Binary,
  type BuiltIn,
  builtInOf,
  DATE,
  defineOwn,
  fillWithHoles,
  hasHoles,
  indexesOf,
  type PlainObject,
  rawBytesOf,
} from './built-ins.ts';
import { addedNamesOf, symbolKeysOf } from './extras.ts';
import { MIN_SLICE_LENGTH, unsliced } from './strings.ts';
import { MAX_DEPTH, NOT_A_TREE, TreeGuard } from './tree-guard.ts';

export const SLOT_BYTES = 16;
const OBJECT_BYTES = 32;
/** The heap is asked for its size, which takes about 600 ns, at one in this many objects that cannot be weighed. */
const HEAP_SAMPLE_INTERVAL = 4;
/** Most of what a source allocates is garbage by the time that its record arrives. */
const KEPT_SHARE_OF_ALLOCATION = 1 / 4;

/** Copies plain data at any depth. Any other object is kept by reference, unless a subclass knows better. */
export class Snapshots {
  /** About how much memory the copies take, with text at two bytes a character. Its user resets it. */
  sizeBytes = 0;
  /** Whether any copy so far may have extras. */
  mayHaveExtras = false;
  readonly #guard = new TreeGuard();
  /** While a record is copied as a graph: the copy of each object met so far. */
  #copies: Map<object, unknown> | undefined;
  #untilHeapSample = 0;
  #sampledHeapBytes = Infinity;

  take<T>(record: T): T {
    const { sizeBytes } = this;
    try {
      this.#guard.reset();
      return this.copy(record, 0) as T;
    } catch (error) {
      if (error !== NOT_A_TREE) throw error;
      this.sizeBytes = sizeBytes;
      return this.copyGraph(record as object) as T;
    }
  }

  /** For a record that has a cycle, is very deep, or shares so much that a tree would multiply its size. */
  protected copyGraph(record: object): unknown {
    this.#copies = new Map();
    try {
      return this.copy(record, 0);
    } finally {
      this.#copies = undefined;
    }
  }

  protected copy(value: unknown, depth: number): unknown {
    this.sizeBytes += SLOT_BYTES;
    if (typeof value === 'string') return this.copyString(value);
    if (typeof value === 'bigint' && BigInt.asIntN(64, value) !== value) this.sizeBytes += value.toString(16).length;
    if (typeof value !== 'object' || value === null) return value;
    this.sizeBytes += OBJECT_BYTES;
    if (depth >= MAX_DEPTH) return this.byReference(value, depth);
    return this.#copies?.get(value) ?? this.copyObject(value, builtInOf(value), depth);
  }

  protected copyString(text: string): string {
    this.sizeBytes += 2 * text.length;
    return unsliced(text);
  }

  protected copyObject(value: object, type: BuiltIn | undefined, depth: number): unknown {
    if (type === Object) return this.copyProperties(value, depth);
    if (type === Array) return this.#withExtras(value, this.#copyArray(value as unknown[], depth), depth);
    if (type === DATE) return this.#withExtras(value, this.enter(value, new Date(+(value as Date)), 1, depth), depth);
    if (type === Map) return this.#withExtras(value, this.#copyMap(value as Map<unknown, unknown>, depth), depth);
    if (type === Set) return this.#withExtras(value, this.#copySet(value as Set<unknown>, depth), depth);
    if (type === RegExp)
      return this.#withExtras(value, this.enter(value, copyRegExp(value as RegExp), 1, depth), depth);
    if (type === undefined) return this.byReference(value, depth);
    const bytes = rawBytesOf(value as Binary);
    this.sizeBytes += bytes.length;
    return this.enter(value, copyBinary(bytes, type), 1 + bytes.length / SLOT_BYTES, depth);
  }

  /** What such an object holds cannot be seen, so it is weighed by how the thread's memory has grown. */
  protected byReference(value: object, _depth: number): object {
    this.mayHaveExtras = true;
    if (--this.#untilHeapSample > 0) return value;
    const { heapUsed, external } = heapUse();
    const heapBytes = heapUsed + external;
    this.sizeBytes += Math.max(0, heapBytes - this.#sampledHeapBytes) * KEPT_SHARE_OF_ALLOCATION;
    this.#sampledHeapBytes = heapBytes;
    this.#untilHeapSample = HEAP_SAMPLE_INTERVAL;
    return value;
  }

  protected get isCopyingGraph(): boolean {
    return this.#copies !== undefined;
  }

  /** Call before copying the `count` values inside `original`, which may lead back to it. */
  protected enter<C>(original: object, copy: C, count: number, depth: number): C {
    if (this.#copies === undefined) this.#guard.enter(original, count, depth);
    else this.#copies.set(original, copy);
    return copy;
  }

  protected copyProperties(object: object, depth: number): PlainObject {
    const isBare = Object.getPrototypeOf(object) === null;
    const copy: PlainObject = isBare ? Object.assign(Object.create(null), object) : { ...object };
    this.enter(object, copy, 1, depth);
    let count = 0;
    for (const key in copy) {
      // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 removes this spelling from a for-in loop, but not hasOwn
      if (!Object.prototype.hasOwnProperty.call(copy, key)) continue;
      const value = copy[key];
      count++;
      if (typeof value === 'number') this.sizeBytes += SLOT_BYTES;
      else if (typeof value === 'string' && value.length < MIN_SLICE_LENGTH) this.sizeBytes += 2 * SLOT_BYTES;
      else copy[key] = this.copy(value, depth + 1);
      if (key.length >= MIN_SLICE_LENGTH) this.sizeBytes += key.length;
    }
    this.#guard.charge(count);
    this.#copyExtras(object, copy, symbolKeysOf(copy), depth);
    return copy;
  }

  #copyArray(array: readonly unknown[], depth: number): unknown[] {
    if (hasHoles(array)) return this.#copySparseArray(array, depth);
    const { length } = array;
    const copy = this.enter(array, new Array(length), length, depth);
    for (let i = 0; i < length; i++) copy[i] = this.copy(array[i], depth + 1);
    return copy;
  }

  #copySparseArray(array: readonly unknown[], depth: number): unknown[] {
    const indexes = indexesOf(array);
    const copy = this.enter<unknown[]>(array, [], indexes.length, depth);
    fillWithHoles(copy, array.length);
    for (const index of indexes) copy[index] = this.copy(array[index], depth + 1);
    return copy;
  }

  #copyMap(map: Map<unknown, unknown>, depth: number): Map<unknown, unknown> {
    const copy = this.enter(map, new Map(), map.size, depth);
    for (const [key, value] of map) copy.set(this.copy(key, depth + 1), this.copy(value, depth + 1));
    return copy;
  }

  #copySet(set: Set<unknown>, depth: number): Set<unknown> {
    const copy = this.enter(set, new Set(), set.size, depth);
    for (const item of set) copy.add(this.copy(item, depth + 1));
    return copy;
  }

  #withExtras(original: object, copy: object, depth: number): object {
    this.#copyExtras(original, copy, addedNamesOf(original), depth);
    this.#copyExtras(original, copy, symbolKeysOf(original), depth);
    return copy;
  }

  #copyExtras(original: object, copy: object, keys: readonly PropertyKey[], depth: number): void {
    for (let i = 0; i < keys.length; i++) {
      this.mayHaveExtras = true;
      defineOwn(copy, keys[i], this.copy(Reflect.get(original, keys[i]), depth + 1), true);
    }
  }
}

function copyRegExp(pattern: RegExp): RegExp {
  return Object.assign(new RegExp(pattern.source, pattern.flags), { lastIndex: pattern.lastIndex });
}

function copyBinary(bytes: Uint8Array, type: BuiltIn): Binary {
  if (type === Buffer) return Buffer.from(bytes);
  const { buffer } = new Uint8Array(bytes);
  return type === ArrayBuffer ? buffer : new (type as DataViewConstructor)(buffer);
}
