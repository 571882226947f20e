// Checks for options, made where they enter. Each complaint names the option.
import { BlockyardError, invalidOption, show } from './errors.ts';

/** Refuses anything but an object that has only the `known` keys, and a `signal` that is unusable or has aborted. */
export function checkOptions(call: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null) {
    throw invalidOption(`${call} options`, 'an object', options, listOf(known));
  }
  for (const name in options) {
    if (known.includes(name)) continue;
    const message = `${call} has no option ${show(name)}. ${listOf(known)}`;
    throw new BlockyardError('ERR_INVALID_OPTION', message);
  }
  const { signal } = options as { signal?: unknown };
  if (signal === undefined) return;
  if (!(signal instanceof AbortSignal)) throw invalidOption('signal', 'an AbortSignal', signal);
  signal.throwIfAborted();
}

function listOf(known: readonly string[]): string {
  return `Its options are: ${known.join(', ')}.`;
}

export function checkInteger(name: string, value: unknown, min: number, max = Number.MAX_SAFE_INTEGER): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value;
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
  throw invalidOption(name, `a whole number ${range}`, value);
}

export function checkBoolean(name: string, value: unknown): boolean {
  if (typeof value === 'boolean') return value;
  throw invalidOption(name, 'true or false', value);
}

export function checkText(name: string, value: unknown): string {
  if (typeof value === 'string' && value !== '') return value;
  throw invalidOption(name, 'a string that is not empty', value);
}

export function checkFunction<F>(name: string, value: F): F {
  if (typeof value === 'function') return value;
  throw invalidOption(name, 'a function', value);
}

export function checkChoice<T extends string>(name: string, value: unknown, choices: readonly T[]): T {
  if (choices.includes(value as T)) return value as T;
  throw invalidOption(name, `one of ${choices.join(', ')}`, value);
}
