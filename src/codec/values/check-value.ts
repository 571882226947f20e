import { BlockyardError, show } from '../../core/errors.ts';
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

function unsupported(what: string): Problem {
  return { complaint: `is ${what}, which cannot be stored. ${CONVERT}`, steps: [] };
}

function describeInstance(value: object): string {
  const prototype = Object.getPrototypeOf(value);
  const name = prototype && Object.hasOwn(prototype, 'constructor') && prototype.constructor?.name;
  return name ? `an instance of ${show(name)}` : 'an object with an unusual prototype';
}

/** Walks as a tree if it has a guard, and as a graph if it has the set of objects seen. */
class Walk {
  readonly #memory: TreeGuard | Set<object>;

  constructor(memory: TreeGuard | Set<object>) {
    this.#memory = memory;
  }

  value(value: unknown, depth: number): Problem | undefined {
    if (typeof value === 'object') return value === null ? undefined : this.#object(value, depth);
    return typeof value === 'function' || typeof value === 'symbol' ? unsupported(`a ${typeof value}`) : undefined;
  }

  #object(value: object, depth: number): Problem | undefined {
    if (!(this.#memory instanceof TreeGuard)) {
      if (this.#memory.has(value)) return undefined;
      this.#memory.add(value);
    }
    if (depth >= MAX_DEPTH) return { complaint: `is nested more than ${MAX_DEPTH} deep. Flatten it.`, steps: [] };
    switch (tagOfObject(value)) {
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
      case UNSUPPORTED:
        return unsupported(describeInstance(value));
      default:
        return undefined;
    }
  }

  #properties<T>(object: T, keys: readonly (keyof T & (string | number))[], depth: number): Problem | undefined {
    if (this.#memory instanceof TreeGuard) this.#memory.enter(object, keys.length, depth);
    for (const key of keys) {
      const problem = this.value(object[key], depth + 1);
      if (problem) return at(IDENTIFIER.test(String(key)) ? `.${key}` : `[${show(key)}]`, problem);
    }
    return undefined;
  }

  #items(container: object, items: readonly unknown[], accessor: string, depth: number): Problem | undefined {
    if (this.#memory instanceof TreeGuard) this.#memory.enter(container, items.length, depth);
    for (let i = 0; i < items.length; i++) {
      const problem = this.value(items[i], depth + 1);
      if (problem) return at(`${accessor}[${i}]`, problem);
    }
    return undefined;
  }
}

function findProblem(value: unknown): Problem | undefined {
  try {
    return new Walk(new TreeGuard()).value(value, 0);
  } catch (error) {
    if (error !== NOT_A_TREE) throw error;
    return new Walk(new Set()).value(value, 0);
  }
}

/** Throws `ERR_UNSUPPORTED_VALUE`, with a path that starts at `root`, unless all of `value` can be stored. */
export function checkValue(root: string, value: unknown): void {
  const problem = findProblem(value);
  if (problem === undefined) return;
  const steps = problem.steps.reverse();
  if (steps.length > SHOWN_STEPS) steps.splice(SHOWN_STEPS / 2, steps.length - SHOWN_STEPS, '…');
  throw new BlockyardError('ERR_UNSUPPORTED_VALUE', `${root}${steps.join('')} ${problem.complaint}`);
}
