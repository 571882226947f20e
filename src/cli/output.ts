import { promisify } from 'node:util';
import { type Command, CommanderError } from 'commander';
import { printable } from './format.ts';

/** Results go to stdout. Everything else goes to stderr, so that results can be piped. */
export interface Output {
  /** One JSON line, with or without `--json`. */
  json(value: object): void;
  /** A result as one JSON line with `--json`, and otherwise as `describe` puts it. */
  result<T extends object>(value: T, describe: (value: T) => string): Promise<void>;
  /** The same for several. It resolves once stdout can take more. */
  results<T extends object>(values: readonly T[], describe: (value: T) => string): Promise<void>;
  log(message: string): void;
  error(error: unknown): void;
}

function describe(error: unknown): { code: string | undefined; message: string } {
  if (error instanceof CommanderError) {
    return { code: 'ERR_USAGE', message: error.message.replace(/^error: /, '').replace('\n(Did you', ' (Did you') };
  }
  const { code, message } = error as NodeJS.ErrnoException;
  return { code, message };
}

export function outputOf(command: Command): Output {
  const { json } = command.optsWithGlobals<{ json?: boolean }>();
  const results: Output['results'] = async (values, describe) => {
    const text = values.map((value) => `${json ? JSON.stringify(value) : describe(value)}\n`).join('');
    await promisify<string, void>(process.stdout.write.bind(process.stdout))(text);
  };
  return {
    results,
    result: (value, describe) => results([value], describe),
    json: (value) => console.log(JSON.stringify(value)),
    log(message) {
      const time = new Date().toISOString();
      console.error(json ? JSON.stringify({ time, message }) : `${time} ${printable(message)}`);
    },
    error(error) {
      const { code, message } = describe(error);
      console.error(json ? JSON.stringify({ error: { code, message } }) : `blockyard: ${printable(message)}`);
    },
  };
}
