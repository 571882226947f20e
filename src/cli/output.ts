import { type Command, CommanderError } from 'commander';

/** Results go to stdout. Everything else goes to stderr, so that results can be piped. */
export interface Output {
  /** One JSON line, with or without `--json`. */
  json(value: object): void;
  log(message: string): void;
  error(error: unknown): void;
}

function describe(error: unknown): { code: string | undefined; message: string } {
  if (error instanceof CommanderError) return { code: 'ERR_USAGE', message: error.message.replace(/^error: /, '') };
  const { code, message } = error as NodeJS.ErrnoException;
  return { code, message };
}

export function outputOf(command: Command): Output {
  const { json } = command.optsWithGlobals<{ json?: boolean }>();
  return {
    json: (value) => console.log(JSON.stringify(value)),
    log(message) {
      const time = new Date().toISOString();
      console.error(json ? JSON.stringify({ time, message }) : `${time} ${message}`);
    },
    error(error) {
      const { code, message } = describe(error);
      console.error(json ? JSON.stringify({ error: { code, message } }) : `blockyard: ${message}`);
    },
  };
}
