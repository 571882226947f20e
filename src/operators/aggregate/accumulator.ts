import { DateColumn } from '../../codec/values/columns/number-columns.ts';
import { unpacked, type Vector, valueAt } from '../../codec/values/table.ts';
import { unsliced } from '../../core/values/strings.ts';
import { isNumberBefore, type Measure, type Operand } from './measure.ts';
import { groupOfRecord, numbers } from './scratch.ts';

/** A slot, and the header of a string or a bigint. */
const BOXED_BYTES = 40;

/** One measure's results so far, for groups that are numbered from 0. */
export class Accumulator {
  readonly measure: Measure;
  /** For each group, how many values it has had and their total. Side by side, they cost one cache miss. */
  #cells = new Float64Array(0);
  /** The totals, if they are bigints or strings. */
  readonly #boxed: Operand[] = [];
  #textBytes = 0;

  constructor(measure: Measure) {
    this.measure = measure;
  }

  get sizeBytes(): number {
    return this.#cells.byteLength + this.heapBytes;
  }

  get heapBytes(): number {
    return this.#boxed.length * BOXED_BYTES + this.#textBytes;
  }

  countOf(group: number): number {
    return this.#cells[2 * group];
  }

  totalOf(group: number): Operand {
    return this.#boxed[group] ?? this.#cells[2 * group + 1];
  }

  reserve(groupCount: number): void {
    const old = this.#cells;
    if (2 * groupCount <= old.length) return;
    this.#cells = new Float64Array(Math.max(2 * groupCount, 2 * old.length));
    this.#cells.set(old);
    for (let at = old.length + 1; at < this.#cells.length; at += 2) this.#cells[at] = this.measure.identity;
  }

  /** Adds `count` values, in order, each to its `groupOfRecord`. With no values, it counts the records. */
  add(vector: Vector | undefined, count: number): void {
    const { measure } = this;
    const column = vector instanceof DateColumn ? vector.times : vector;
    if (vector === undefined || (measure.function === 'count' && !Array.isArray(vector))) {
      addCounts(this.#cells, count);
    } else if (ArrayBuffer.isView(column)) {
      // They are all of one type, so the first is checked for all.
      measure.operandOf(valueAt(vector, 0));
      const addAll = measure.function === 'min' ? addLeast : measure.function === 'max' ? addGreatest : addSums;
      numbers.set(column);
      addAll(this.#cells, count);
    } else this.#addAny(unpacked(vector) as unknown[], count);
  }

  #addAny(values: readonly unknown[], count: number): void {
    const { measure } = this;
    const cells = this.#cells;
    for (let i = 0; i < count; i++) {
      const operand = measure.operandOf(values[i]);
      if (operand === undefined) continue;
      const cell = 2 * groupOfRecord[i];
      cells[cell]++;
      if (typeof operand === 'number') cells[cell + 1] = measure.combine(cells[cell + 1], operand);
      else this.#addBoxed(groupOfRecord[i], operand);
    }
  }

  #addBoxed(group: number, operand: bigint | string): void {
    const earlier = this.#boxed[group];
    const total = earlier === undefined ? operand : this.measure.combine(earlier, operand);
    if (total === earlier) return;
    if (typeof total === 'string') this.#textBytes += 2 * (total.length - ((earlier ?? '') as string).length);
    this.#boxed[group] = typeof total === 'string' ? unsliced(total) : total;
  }
}

function addCounts(cells: Float64Array, count: number): void {
  for (let i = 0; i < count; i++) cells[2 * groupOfRecord[i]]++;
}

function addSums(cells: Float64Array, count: number): void {
  for (let i = 0; i < count; i++) {
    const cell = 2 * groupOfRecord[i];
    cells[cell]++;
    cells[cell + 1] += numbers[i];
  }
}

function addLeast(cells: Float64Array, count: number): void {
  for (let i = 0; i < count; i++) {
    const cell = 2 * groupOfRecord[i];
    cells[cell]++;
    if (isNumberBefore(numbers[i], cells[cell + 1])) cells[cell + 1] = numbers[i];
  }
}

function addGreatest(cells: Float64Array, count: number): void {
  for (let i = 0; i < count; i++) {
    const cell = 2 * groupOfRecord[i];
    cells[cell]++;
    if (isNumberBefore(cells[cell + 1], numbers[i])) cells[cell + 1] = numbers[i];
  }
}
