import { types } from 'node:util';
import { BlockyardError, show } from '../../core/errors.ts';
import { isDetached } from './binary.ts';
import { extraKeysOf, symbolKeyOf } from './extras.ts';
import { MAX_DEPTH, type PlainObject, Tag } from './format.ts';
import { hasHoles, indexesOf, tagOfObject, UNSUPPORTED } from './kinds.ts';
import { NOT_A_TREE, TreeGuard } from './tree-guard.ts';

const SHOWN_STEPS = 12;
const IDENTIFIER = /^[A-Za-z_$][\w$]{0,79}$/;
const CONVERT = 'Convert it to plain data, or give the store a "serializer".';

/** What is wrong, and the way to it, which is gathered innermost first as the walk unwinds. */
interface Problem {
  readonly complaint: string;
  readonly steps: string[];
}

function at(step: string, problem: Problem): Problem {
  problem.steps.push(step);
  return problem;
}

function unsupported(what: string, advice = CONVERT): Problem {
  return { complaint: `is ${what}, which cannot be stored. ${advice}`, steps: [] };
}

function refusalOf(value: object): Problem {
  if ((ArrayBuffer.isView(value) || types.isArrayBuffer(value)) && isDetached(value))
    return { complaint: 'has lost its memory, which was transferred. Store it before that, or a copy.', steps: [] };
  return unsupported(
    types.isProxy(value) ? `a proxy for ${describeInstance(value)}` : describeInstance(value),
    adviceOn(value),
  );
}

/** No serializer helps with a value that has yet to arrive. */
function adviceOn(value: object): string {
  if (types.isPromise(value)) return 'Await it first. The callbacks of an operator cannot be async.';
  const isSource = Symbol.asyncIterator in value || types.isGeneratorObject(value);
  return isSource ? 'Give it to putStream() if it yields bytes, or to putValues() or persist() if records.' : CONVERT;
}

function describeInstance(value: object): string {
  if (types.isGeneratorObject(value)) return 'a generator';
  const prototype = Object.getPrototypeOf(value);
  const name = prototype && Object.hasOwn(prototype, 'constructor') && prototype.constructor?.name;
  return name ? `an instance of ${show(name)}` : 'an object with an unusual prototype';
}

/** Walks as a tree while it has a guard. If that objects, it starts again as a graph, with the set of objects seen. */
class Walk {
  hasMetExtras = false;
  #memory: TreeGuard | Set<object> = new TreeGuard();
  readonly #seeksExtras: boolean;

  constructor(seeksExtras: boolean) {
    this.#seeksExtras = seeksExtras;
  }

  findProblem(root: unknown): Problem | undefined {
    try {
      return this.#value(root, 0);
    } catch (error) {
      if (error !== NOT_A_TREE) throw error;
      this.#memory = new Set();
      return this.#value(root, 0);
    }
  }

  #value(value: unknown, depth: number): Problem | undefined {
    if (typeof value === 'object') return value === null ? undefined : this.#object(value, depth);
    return typeof value === 'function' || typeof value === 'symbol' ? unsupported(`a ${typeof value}`) : undefined;
  }

  #object(value: object, depth: number): Problem | undefined {
    if (!(this.#memory instanceof TreeGuard)) {
      if (this.#memory.has(value)) return undefined;
      this.#memory.add(value);
    }
    if (depth >= MAX_DEPTH) return { complaint: `is nested more than ${MAX_DEPTH} deep. Flatten it.`, steps: [] };
    const tag = tagOfObject(value);
    if (tag === UNSUPPORTED) return refusalOf(value);
    return (this.#seeksExtras ? this.#extras(value, tag, depth) : undefined) ?? this.#contents(value, tag, depth);
  }

  #extras(value: object, tag: number, depth: number): Problem | undefined {
    const symbol = symbolKeyOf(value, tag);
    if (symbol) return { complaint: `has the key ${show(symbol)}, which cannot be stored. ${CONVERT}`, steps: [] };
    const keys = extraKeysOf(value, tag);
    if (keys.length === 0) return undefined;
    this.hasMetExtras = true;
    return this.#properties(value as PlainObject, keys, depth);
  }

  #contents(value: object, tag: number, depth: number): Problem | undefined {
    switch (tag) {
      case Tag.Object:
      case Tag.BareObject:
        return this.#properties(value as PlainObject, Object.keys(value), depth);
      case Tag.Array: {
        const array = value as unknown[];
        return hasHoles(array)
          ? this.#properties(array, indexesOf(array), depth)
          : this.#items(array, array, '', depth);
      }
      case Tag.Set:
        return this.#items(value, [...(value as Set<unknown>)], '.values()', depth);
      case Tag.Map: {
        const map = value as Map<unknown, unknown>;
        const problem = this.#items(map, [...map.keys()], '.keys()', depth);
        return problem ?? this.#items(map, [...map.values()], '.values()', depth);
      }
      default:
        return undefined;
    }
  }

  #properties<T>(object: T, keys: readonly (keyof T & (string | number))[], depth: number): Problem | undefined {
    if (this.#memory instanceof TreeGuard) this.#memory.enter(object, keys.length, depth);
    for (const key of keys) {
      const problem = this.#value(object[key], depth + 1);
      if (problem) return at(IDENTIFIER.test(String(key)) ? `.${key}` : `[${show(key)}]`, problem);
    }
    return undefined;
  }

  #items(container: object, items: readonly unknown[], accessor: string, depth: number): Problem | undefined {
    if (this.#memory instanceof TreeGuard) this.#memory.enter(container, items.length, depth);
    for (let i = 0; i < items.length; i++) {
      const problem = this.#value(items[i], depth + 1);
      if (problem) return at(`${accessor}[${i}]`, problem);
    }
    return undefined;
  }
}

/** Whether to search a batch for extras: only if its first record has some, at any depth, or is to be refused. */
export function suggestsExtras(records: readonly unknown[]): boolean {
  const walk = new Walk(true);
  return walk.findProblem(records[0]) !== undefined || walk.hasMetExtras;
}

/** Throws `ERR_UNSUPPORTED_VALUE`, with a path that starts at `root`, unless all of `value` can be stored. */
export function checkValue(root: string, value: unknown, seeksExtras: boolean): void {
  const problem = new Walk(seeksExtras).findProblem(value);
  if (problem === undefined) return;
  const steps = problem.steps.reverse();
  if (steps.length > SHOWN_STEPS) steps.splice(SHOWN_STEPS / 2, steps.length - SHOWN_STEPS, '…');
  throw new BlockyardError('ERR_UNSUPPORTED_VALUE', `${root}${steps.join('')} ${problem.complaint}`);
}
