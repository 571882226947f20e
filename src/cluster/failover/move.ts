// Moves the catalog in a master's folder into a journal, after which the folder is that of a plain node.
//
// It may be interrupted anywhere, and is then done again. The order keeps one catalog in charge throughout:
//   1. The journal is claimed, so that no new node founds a cluster in it.
//   2. The folder is marked, so that it never again serves as a catalog.
//   3. The entries are copied, and last the master's state. That makes the journal the cluster's.
//   4. The folder is marked as copied, its entries are erased, and its copies stay.

import { Lineage } from '../../catalog/lineage/lineage.ts';
import { CatalogReplica } from '../../catalog/log/catalog-replica.ts';
import { Command, endEntry, entryCommand, jsonCommand } from '../../catalog/log/commands.ts';
import { FolderLog } from '../../catalog/log/folder-log.ts';
import type { CatalogMove } from '../../catalog/log/folder-state.ts';
import type { MasterState } from '../../catalog/log/master-state.ts';
import { abortable, ignore } from '../../core/async/async.ts';
import { dismiss } from '../../core/async/background.ts';
import { BlockyardError } from '../../core/errors.ts';
import { Term } from '../../journal/term.ts';
import type { LocalNode } from '../../node/local-node.ts';
import type { Address } from '../../platform/network.ts';
import { OWN_NODE } from '../../storage/holders.ts';
import { NO_ROW, type Row } from '../../storage/table/layout.ts';
import type { JournalSettings } from '../settings.ts';
import { openJournal } from './journal-master.ts';

const BATCH_ROWS = 8192;

/** The folder must hold a catalog. One that was never used is left as it is, if the journal has a cluster already. */
export async function moveToJournal(
  node: LocalNode,
  settings: JournalSettings,
  address: Address,
  signal?: AbortSignal,
) {
  const { folder } = node;
  if (!folder.saved.move?.isCopied) await copyCatalog(node, settings, address, signal);
  const { move } = folder.saved;
  if (move === undefined) return;
  move.isCopied = true;
  await folder.save();
  await eraseEntries(node);
  Object.assign(folder.saved, { master: undefined, move: undefined, position: move.position, usesJournal: true });
  await folder.save();
}

async function copyCatalog(node: LocalNode, settings: JournalSettings, address: Address, signal?: AbortSignal) {
  const journal = await openJournal(node, settings);
  const mayLead = (): boolean => replica.state === undefined;
  const replica = new CatalogReplica(node.platform.random, node.options.maxIndexBytes, { follow: ignore, mayLead });
  try {
    for (;;) {
      const election = journal.standBy(node.identity.id, address, replica);
      election.catch(dismiss);
      const outcome = await abortable(Promise.race([election, replica.founded]), signal);
      if (!(outcome instanceof Term)) return checkIsOwn(node, outcome, journal.name);
      try {
        return await abortable(copyInto(outcome, replica, node), signal);
      } catch (error) {
        if (error !== outcome.signal.reason) throw error;
      }
    }
  } finally {
    await journal.close();
    replica.close();
  }
}

function checkIsOwn({ folder, storage }: LocalNode, { clusterId }: MasterState, journalName: string): void {
  const own = folder.openMasterState();
  const isMarked = folder.saved.move !== undefined;
  if (isMarked ? own.clusterId === clusterId : own.members.length === 0 && storage.table.blockCount === 0) return;
  const problem =
    own.clusterId === clusterId
      ? 'already has the catalog that this folder holds an older copy of. Start this node with an empty folder'
      : `holds cluster ${clusterId}, and this folder the catalog of cluster ${own.clusterId}. Give it an empty journal`;
  throw new BlockyardError('ERR_CLUSTER_MISMATCH', `The journal ${journalName} ${problem}. Nothing was changed.`);
}

async function copyInto(term: Term, replica: CatalogReplica, node: LocalNode): Promise<void> {
  const { folder, storage } = node;
  // The journal asks for snapshots meanwhile, and those are taken from the replica.
  const write = async (commands: Buffer[]) => {
    await Promise.all(new Set(commands.map((command) => term.append(command))));
    for (const command of commands) replica.apply(command);
  };
  const log = new FolderLog(storage);
  const state = folder.openMasterState();
  const lineage = new Lineage(node.platform, state, () => log.position);
  lineage.checkNotHalted();
  await write([jsonCommand(Command.Move, null)]);
  folder.saved.move ??= beginMove(lineage, state);
  await folder.save();

  // Loading fills in each entry's holders, and so whether this node has a copy.
  log.loadSnapshot(ignore);
  for (const rows of entriesOf(node)) await write(rows.map((row) => Buffer.from(entryCommand(storage.table, row))));
  await write([jsonCommand(Command.State, stateInJournal(node, state, log.isDamaged))]);
}

/** A journal numbers its changes from zero, so the move begins a new run in the lineage, and gives the node its start. */
function beginMove(lineage: Lineage, state: MasterState): CatalogMove {
  lineage.beginRun(state.writeIdMark);
  return { position: { ...lineage.position, sequence: 0, session: state.sessions ?? 0 }, isCopied: false };
}

/** The master's own node becomes a member, under the number that the entries have for it. */
function stateInJournal({ identity }: LocalNode, state: MasterState, isDamaged: boolean): MasterState {
  const members = [{ number: OWN_NODE, node: identity, isDurable: true }, ...state.members];
  const unproven = state.members.map(({ node: { id: nodeId } }) => {
    const account = state.accounts.find((other) => other.nodeId === nodeId);
    return { nodeId, inDoubt: {}, ...account, isUnproven: true };
  });
  return { ...state, members, accounts: isDamaged ? unproven : state.accounts };
}

async function eraseEntries(node: LocalNode): Promise<void> {
  const { table, disk } = node.storage;
  for (const rows of entriesOf(node)) {
    await Promise.all(rows.filter((row) => !table.isCopy(row)).map((row) => disk.erase(row)));
    for (const row of rows) endEntry(table, row);
  }
  await disk.sync();
}

function* entriesOf({ storage: { table } }: LocalNode): Generator<Row[]> {
  for (let row = NO_ROW + 1; row < table.endRow; ) {
    const rows: Row[] = [];
    for (; row < table.endRow && rows.length < BATCH_ROWS; row++) if (table.isEntry(row)) rows.push(row);
    yield rows;
  }
}
