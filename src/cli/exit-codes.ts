import { CommanderError } from 'commander';
import { hasCode } from '../core/errors.ts';

const SUCCESS = 0;
const FAILURE = 1;
const USAGE = 2;
const NOT_FOUND = 3;

/** The exit code for what a command threw. Commander also throws once it has printed the help that was asked for. */
export function exitCodeOf(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? SUCCESS : USAGE;
  if (hasCode(error, 'ERR_INVALID_OPTION')) return USAGE;
  return hasCode(error, 'ERR_BLOCK_NOT_FOUND') ? NOT_FOUND : FAILURE;
}
