#!/usr/bin/env node
// The `blockyard` command. Each file in commands/ declares one subcommand, and imports what does its work only when run.
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { addShuffleService } from './commands/shuffle-service.ts';
import { exitCodeOf } from './exit-codes.ts';
import { outputOf } from './output.ts';

const { description, version } = createRequire(import.meta.url)('../../package.json');

const program = new Command('blockyard')
  .description(description)
  .version(version)
  .option('--json', 'print results, logs and errors as JSON lines')
  .configureHelp({ showGlobalOptions: true })
  // Usage errors are thrown and printed below, so that they too obey --json.
  .exitOverride()
  .configureOutput({ outputError: () => {} })
  .addHelpText('after', '\nRun "blockyard help COMMAND" for its options and examples.')
  .addHelpText('after', 'Exit codes: 0 success, 1 failure, 2 wrong usage, 3 not found.');

addShuffleService(program);

try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = exitCodeOf(error);
  const printedHelp = error instanceof CommanderError && (error.exitCode === 0 || error.code === 'commander.help');
  if (!printedHelp) outputOf(program).error(error);
}
