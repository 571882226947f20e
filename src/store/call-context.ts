import { abortable, withEither } from '../core/async.ts';
import { checkFunction, checkText } from '../core/checks.ts';
import type { DataContext } from '../data/context.ts';
import type { ShuffleManager } from '../data/shuffle/shuffle-manager.ts';
import type { AskMaster } from '../master/block-manager-master.ts';
import type { Backend } from '../node/backend.ts';
import type { Plugins } from './options.ts';
import type { Store } from './store.ts';

/** What the calls of a store work with. A task has a copy, with blocks, memory and an end of its own. */
export interface CallContext extends DataContext {
  /** A question that is still open when the store closes fails. */
  readonly askMaster: AskMaster;
  /** The manager that the `shuffleManager` option makes, if there is one. */
  userShuffleManager(): ShuffleManager | undefined;
}

/** `store` is called only later, since the store does not exist until it has its context. */
export function contextOf(backend: Backend, plugins: Plugins, closed: AbortSignal, store: () => Store): CallContext {
  const { id: nodeId, clusterId, blocks, pages, spill } = backend;
  const { serializers, createShuffleManager } = plugins;
  const askMaster: AskMaster = (name, args, signal) =>
    withEither(closed, signal, (either) => Promise.resolve(abortable(backend.askMaster(name, args, either), either)));
  let shuffleManager: ShuffleManager | undefined;
  return {
    blocks,
    pages,
    spill,
    serializers,
    nodeId,
    clusterId,
    closed,
    askMaster,
    keepCopy: (key, signal) => askMaster('keepCopy', { key, nodeId }, signal),
    dropCopies: (groupId, signal) => askMaster('removeFetchedCopies', groupId, signal),
    userShuffleManager() {
      shuffleManager ??= createShuffleManager && checkShuffleManager(createShuffleManager(store()));
      return shuffleManager;
    },
  };
}

function checkShuffleManager(manager: ShuffleManager): ShuffleManager {
  checkText('shuffleManager().name', manager?.name);
  for (const name of ['write', 'read', 'sizes'] as const) checkFunction(`shuffleManager().${name}`, manager[name]);
  return manager;
}
