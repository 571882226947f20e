import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { type Command, Option } from 'commander';
import { dismiss } from '../core/async/background.ts';
import { BlockyardError, show } from '../core/errors.ts';
import { connect, openStore, type Store } from '../index.ts';
import { nodePlatform } from '../platform/node/platform.ts';
import { MANIFEST_NAMES } from '../storage/tiers/disk/folder/manifest.ts';
import { addressList } from './arguments.ts';
import { type Output, outputOf } from './output.ts';
import { ASK_FOR_SECRET, readSecret, readVariable, type SecretOptions, secretFileOption } from './secret.ts';
import { stopSignal } from './signals.ts';

/** A command moves one block at a time, through streams. */
const MEMORY = '64MB';

export interface TargetOptions extends SecretOptions {
  readonly address?: string;
  readonly dir?: string;
  readonly timeout?: string;
  readonly bucket?: string;
}

export interface Session {
  readonly store: Store;
  readonly output: Output;
  /** Aborts when the process is asked to stop. */
  readonly signal: AbortSignal;
}

/** Declares a command that works on a store, with the options that say which. */
export function storeCommand(
  program: Command,
  usage: string,
  description: string,
  examples: readonly string[],
): Command {
  return program
    .command(usage)
    .description(description)
    .addOption(
      new Option('--address <host:port,…>', 'one or more nodes of a cluster (default: BLOCKYARD_ADDRESS)')
        .argParser(addressList)
        .conflicts('dir'),
    )
    .option('--dir <dir>', "a store's folder: its running owner is used, or else it is opened")
    .addOption(bucketOption("with --dir: the store's bucket, if the folder must be opened"))
    .addOption(secretFileOption())
    .option('--timeout <duration>', 'how long to wait for the master (default: 30s)')
    .addHelpText('after', helpWith(examples));
}

export function bucketOption(description: string): Option {
  return new Option('--bucket <s3://name/prefix>', description).env('BLOCKYARD_BUCKET');
}

export function helpWith(examples: readonly string[]): string {
  return `\nExamples:\n${examples.map((example) => `  ${example}`).join('\n')}`;
}

export const readEncryptionKey = (): string | undefined => readVariable('BLOCKYARD_ENCRYPTION_KEY');

/** Runs `work` on the command's target. Only with `mayCreate` is a new or empty folder made into a store. */
export async function withTarget(
  command: Command,
  work: (session: Session) => Promise<void>,
  mayCreate = false,
): Promise<void> {
  const signal = stopSignal();
  await using store = await openTarget(command, signal, mayCreate);
  // Closing also ends a transfer that is waiting for a silent node. If that fails, `await using` reports it.
  signal.addEventListener('abort', () => void store.close().catch(dismiss));
  await work({ store, output: outputOf(command), signal }).catch((error) => {
    throw signal.aborted ? signal.reason : error;
  });
}

async function openTarget(command: Command, signal: AbortSignal, mayCreate: boolean): Promise<Store> {
  const options = command.opts<TargetOptions>();
  const { dir, timeout, address = process.env.BLOCKYARD_ADDRESS } = options;
  if (dir === undefined) {
    if (!address) command.error('Say which store: --address (or BLOCKYARD_ADDRESS), or --dir.');
    const secret = await readSecret(options);
    if (secret === undefined) command.error(ASK_FOR_SECRET);
    return connect(address, { secret, timeout, memory: MEMORY, signal });
  }
  if (!mayCreate && !MANIFEST_NAMES.some((name) => existsSync(join(dir, name)))) {
    throw new BlockyardError('ERR_STORE_FORMAT', `There is no store in ${show(dir)}. Check the path.`);
  }
  if (await hasOwner(dir)) return connect({ dir, timeout, memory: MEMORY, signal });
  return openStore({
    dir,
    bucket: options.bucket || undefined,
    memory: MEMORY,
    encryptionKey: readEncryptionKey(),
    signal,
  });
}

/** `connect` would wait for one. Whatever makes the folder unusable, opening it explains. */
async function hasOwner(dir: string): Promise<boolean> {
  const socket = await nodePlatform.locks.dialOwner(dir).catch(dismiss);
  socket?.destroy();
  return socket !== undefined;
}
