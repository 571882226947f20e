import { type Command, Option } from 'commander';
import { BLOCK_KINDS, type BlockKind } from '../../core/block-id.ts';
import { BlockyardError, show } from '../../core/errors.ts';
import { formatSize } from '../../core/units.ts';
import { listingLine, table } from '../format.ts';
import { storeCommand, withTarget } from '../target.ts';

export function noSuchBlock(...ids: string[]): BlockyardError {
  return new BlockyardError('ERR_BLOCK_NOT_FOUND', `There is no block ${ids.map(show).join(' or ')}.`);
}

export function addBlockCommands(program: Command): void {
  storeCommand(program, 'ls [prefix]', 'list blocks: size, copies of replicas, level and id', [
    'blockyard ls videos/ --dir ./blocks',
    'blockyard ls --kind dataset --json',
    'blockyard ls --tag user:42',
  ])
    .addOption(new Option('--kind <kind>', 'which blocks').choices(BLOCK_KINDS).default('block'))
    .option('--tag <tag>', 'only blocks that have this tag')
    .action(list);
  storeCommand(program, 'stat <id>', 'show a block, and where its copies are', [
    'blockyard stat report --dir ./blocks',
  ]).action(stat);
  storeCommand(program, 'rm [id...]', 'remove blocks', ['blockyard rm report draft', 'blockyard rm --prefix tmp/'])
    .option('--prefix <prefix>', 'remove every block whose id starts with this')
    .action(remove);
}

function list(
  prefix: string | undefined,
  { kind, tag }: { kind: BlockKind; tag?: string },
  command: Command,
): Promise<void> {
  return withTarget(command, async ({ store, output, signal }) => {
    for await (const page of store.list({ prefix, kind, tag, signal }).batches())
      await output.results(page, listingLine);
  });
}

function stat(id: string, _options: unknown, command: Command): Promise<void> {
  return withTarget(command, async ({ store, output, signal }) => {
    const status = await store.status(id, { signal });
    if (status === undefined) throw noSuchBlock(id);
    const locations = await store.master.getBlockStatus(id, { signal });
    const { sizeBytes, level, copies, replicas, evictable, expiresAt } = status;
    await output.result({ ...status, locations }, () =>
      table([
        ['id', id],
        ['size', `${formatSize(sizeBytes)} (${sizeBytes} bytes)`],
        ['level', evictable ? `${level}, evictable` : level],
        ['expires', expiresAt === undefined ? 'never' : new Date(expiresAt).toISOString()],
        ['copies', status.inBucket ? `${copies}, and in the bucket` : `${copies} of ${replicas}`],
        ...locations.map(({ node, memoryBytes, diskBytes }) => {
          const tiers = [memoryBytes > 0 && 'memory', diskBytes > 0 && 'disk'].filter(Boolean).join(' and ');
          return ['', `${node.id}  ${node.address ?? node.host}  ${tiers}`];
        }),
      ]),
    );
  });
}

function remove(ids: string[], { prefix }: { prefix?: string }, command: Command): Promise<void> {
  if (ids.length > 0 === (prefix !== undefined)) command.error('Give either ids or --prefix.');
  // In a shell script an empty prefix is far more often an unset variable than a wish to remove everything.
  if (prefix === '') command.error('--prefix is empty, which would remove every block.');
  return withTarget(command, async ({ store, output, signal }) => {
    const distinctIds = [...new Set(ids)];
    const wasThere = await Promise.all(distinctIds.map((id) => store.remove(id, { signal })));
    const missing = distinctIds.filter((_, index) => !wasThere[index]);
    const removed =
      prefix === undefined ? distinctIds.length - missing.length : await store.removeAll({ prefix, signal });
    await output.result({ removed }, () => `Removed ${removed} ${removed === 1 ? 'block' : 'blocks'}.`);
    if (missing.length > 0) throw noSuchBlock(...missing);
  });
}
