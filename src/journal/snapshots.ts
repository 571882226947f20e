import assert from 'node:assert';
import { CommandBatch, commandsIn } from './command-batch.ts';
import { JournalDamage, jsonBody, Kind, parseBody, type SnapshotManifest } from './format.ts';
import { History } from './history.ts';
import type { Log } from './log.ts';
import type { Replica } from './replica.ts';

/**
 * Writes a snapshot at the history's position, and trims what the one before it covers. The entries between the two stay,
 * for a standby that lags, and in case the new snapshot is damaged.
 */
export async function writeSnapshot(log: Log, history: History, replica: Replica, signal: AbortSignal): Promise<void> {
  const { position, election, fences } = history;
  assert(election !== undefined);
  const { termId } = election;
  history.beginSnapshot();
  // The callers of the appends that have just resolved apply them in this turn.
  await log.platform.clock.nextTurn();
  signal.throwIfAborted();

  let parts = 0;
  let sizeBytes = 0;
  for await (const body of inBatches(replica.snapshot())) {
    await log.writePart(position, ++parts, { kind: Kind.commands, termId, body }, signal);
    sizeBytes += body.length;
  }
  const body = jsonBody({ election, fences, parts, sizeBytes });
  await log.writePart(position, 0, { kind: Kind.manifest, termId, body }, signal);
  history.endSnapshot(sizeBytes);

  const previous = (await log.snapshots(signal)).find((other) => other < position);
  if (previous !== undefined) await log.trim(previous, fences, signal);
}

async function* inBatches(commands: ReturnType<Replica['snapshot']>): AsyncGenerator<Buffer> {
  let batch = new CommandBatch();
  for await (const command of commands) {
    batch.add(command);
    if (!batch.isFull) continue;
    yield batch.bytes;
    batch = new CommandBatch();
  }
  if (batch.bytes.length > 0) yield batch.bytes;
}

/** Puts the newest snapshot that is whole into the replica, which is left empty if none has been taken. */
export async function loadSnapshot(log: Log, replica: Replica, signal: AbortSignal): Promise<History> {
  const history = new History(log.backend.entryCostBytes);
  let damage: JournalDamage | undefined;
  for (const position of await log.snapshots(signal)) {
    try {
      history.startFrom(position, await replay(log, position, replica, signal));
      return history;
    } catch (error) {
      if (!(error instanceof JournalDamage)) throw error;
      damage ??= error;
    }
  }
  // Until there is a second snapshot nothing has been trimmed, so the entries alone will do.
  if (damage !== undefined && (await log.read(1, signal)).entries.length < 2) throw damage;
  await replica.reset();
  return history;
}

async function replay(log: Log, position: number, replica: Replica, signal: AbortSignal): Promise<SnapshotManifest> {
  const manifest = parseBody<SnapshotManifest>(await log.readPart(position, 0, signal));
  await replica.reset();
  for (let part = 1; part <= manifest.parts; part++) {
    const { body } = await log.readPart(position, part, signal);
    for (const command of commandsIn(body)) replica.apply(command);
  }
  return manifest;
}
