// `openStore({ dir, shared: true })`. Whoever gets the folder's lock is its owner, and the others are that owner's
// clients. When it ends they all try the lock. The winner opens the folder in the memory that it already has, so that its
// pins, operators and threads notice nothing, and resumes its session like any other, over a connection to itself. Only
// then do its new calls go straight to the store.
import { andThen, ignore } from '../../core/async/async.ts';
import { dismiss } from '../../core/async/background.ts';
import { type Blocks, bytesOf, type Directory } from '../../core/blocks.ts';
import { BlockyardError, hasCode, show } from '../../core/errors.ts';
import type { Backend } from '../../node/backend.ts';
import { LocalNode, openEmbedded, type StorageOptions } from '../../node/local-node.ts';
import type { ControlMessages } from '../../protocol/directory.ts';
import type { SessionMessages } from '../../protocol/session.ts';
import { keyDigestOf } from '../key-digest.ts';
import { serveFolder } from '../owner/serve-session.ts';
import type { OwnerIdentity } from '../protocol.ts';
import { clientBackend, type FolderTarget } from './connect-folder.ts';
import { FolderSession } from './folder-session.ts';

export async function openSharedFolder(target: FolderTarget, options: StorageOptions): Promise<Backend> {
  // A takeover may come after the working directory has changed.
  const storage = { ...options, disk: { ...options.disk, dir: target.dir } };
  const owner = await ownIfFree(storage);
  if (owner !== undefined) return { ...owner, blocks: serializedBlocks(() => owner.blocks) };
  const scratch = { ...storage, disk: { ...storage.disk, dir: undefined, fsync: false } };
  return LocalNode.open(scratch, (node) => new Standby(node, target, storage).start());
}

async function ownIfFree(storage: StorageOptions): Promise<Backend | undefined> {
  try {
    return serveFolder(await openEmbedded(storage), storage);
  } catch (error) {
    if (!hasCode(error, 'ERR_STORE_LOCKED')) throw error;
  }
}

/** A client that becomes the owner when the folder has none. */
class Standby {
  readonly #node: LocalNode;
  readonly #target: FolderTarget;
  readonly #storage: StorageOptions;
  readonly #session: FolderSession;
  #owning: Promise<Backend | undefined> = Promise.resolve(undefined);
  #owner: Backend | undefined;
  /** The owner in this process, once the session has resumed with it. */
  #direct: Backend | undefined;
  #stopReporting = ignore;

  constructor(node: LocalNode, target: FolderTarget, storage: StorageOptions) {
    this.#node = node;
    this.#target = target;
    this.#storage = storage;
    this.#session = new FolderSession({
      platform: storage.platform,
      dir: target.dir,
      timeoutMs: target.timeoutMs,
      takeOver: () => this.#takeOver(),
      checkOwner: (owner) => this.#checkKey(owner),
      onResumed: () => {
        this.#direct = this.#owner;
        // Its memory is now the owner's, which the dashboard would show twice.
        if (this.#direct !== undefined) this.#stopReporting();
      },
    });
  }

  async start(): Promise<Backend> {
    const session = this.#session;
    const owner = await session.open(this.#target.signal).catch(async (error) => {
      await this.#giveUpFolder();
      throw error;
    });
    const { stopReporting, ...client } = clientBackend(this.#node, session, owner);
    this.#stopReporting = stopReporting;
    if (this.#direct !== undefined) stopReporting();
    const current = () => this.#direct ?? client;
    return {
      ...client,
      id: owner.nodeId,
      blocks: serializedBlocks(() => current().blocks),
      spill: { createRun: () => current().spill.createRun() },
      // Threads whose handle was made before this process took over get no index, and keep reading through messages.
      shareIndex: () => this.#direct?.shareIndex?.(),
      stats: () => session.run((connection) => connection.remote<ControlMessages>().call('stats', undefined), 'repeat'),
      close: () => this.#close().finally(client.close),
    };
  }

  async #takeOver(): Promise<boolean> {
    if (this.#owner !== undefined) return true;
    const { background, memory } = this.#node.storage;
    this.#owning = ownIfFree({ ...this.#storage, memory: memory.manager });
    const owner = await this.#owning;
    owner?.background.deliverTo((error) => {
      background.report(error);
      return true;
    });
    this.#owner = owner;
    return owner !== undefined;
  }

  async #close(): Promise<void> {
    // The next owner would otherwise wait for this session to come back.
    const toItself = this.#direct && this.#session.current;
    await toItself?.remote<SessionMessages>().call('session.close', undefined).catch(dismiss);
    this.#session.close();
    await this.#giveUpFolder();
  }

  /** The session must be closed, so that no takeover begins after this. */
  async #giveUpFolder(): Promise<void> {
    // An opening that failed has been reported, and has left nothing open.
    await (await this.#owning.catch(dismiss))?.close();
  }

  #checkKey({ keyDigest }: OwnerIdentity): void {
    if (keyDigest === keyDigestOf(this.#storage.disk.encryptionKey)) return;
    const message = `The store in ${show(this.#target.dir)} is open with another "encryptionKey", or with none. Give every process the same one.`;
    throw new BlockyardError('ERR_ENCRYPTION_KEY', message);
  }
}

/** The blocks of whichever store is current. They keep no live objects, so that every process reads the same. */
function serializedBlocks(current: () => Blocks): Blocks {
  return {
    directory: forwardingDirectory(() => current().directory),
    put: (key, encoding, content, policy) => current().put(key, encoding, bytesOf(content), policy),
    stage: (key, encoding, policy) =>
      andThen(current().stage(key, encoding, policy), (writer) => ({
        write: (content) => writer.write(bytesOf(content)),
        commit: (note) => writer.commit(note),
        abort: () => writer.abort(),
      })),
    open: (key, signal, mode) => current().open(key, signal, mode),
    getResident: (key, decoder) => current().getResident?.(key, decoder),
  };
}

function forwardingDirectory(current: () => Directory): Directory {
  return new Proxy({} as Directory, { get: (_, name: keyof Directory) => current()[name]?.bind(current()) });
}
