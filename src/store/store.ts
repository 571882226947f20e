import { EventEmitter, once, setMaxListeners } from 'node:events';
import type { BackupResult } from '../backup/order.ts';
import type { BackupPlace } from '../backup/targets/open-target.ts';
import type { StoreEvent } from '../catalog/events.ts';
import { BlockManagerMaster } from '../catalog/queries/block-manager-master.ts';
import { ignore, withEither } from '../core/async/async.ts';
import { NO_OPTIONS, signalOf, type WaitOptions } from '../core/async/wait-options.ts';
import type { StoreEvents } from '../core/block-status.ts';
import { checkChoice, checkFunction } from '../core/checks.ts';
import { BlockyardError, invalidOption, storeClosed } from '../core/errors.ts';
import type { StoreStats } from '../core/stats.ts';
import type { Backend } from '../node/backend.ts';
import { type BackupOptions, backup } from './backup-calls.ts';
import { contextOf } from './call-context.ts';
import type { Plugins } from './options.ts';
import type { BacklogSettings } from './scheduling/backlog-files.ts';
import { Scope } from './scope.ts';
import { runTask, type Task } from './task.ts';
import { hostThreads, type StoreHandle, type ThreadHost } from './thread-host.ts';

const EVENT_NAMES = ['blockUpdated', 'blockRemoved', 'blockManagerAdded', 'blockManagerRemoved', 'error'] as const;

/** Blocks under one memory budget. `openStore`, `attach` and `connect` each give one, and all behave alike. */
export class Store extends Scope implements AsyncDisposable {
  /** This node's id. A thread has its owner's. */
  readonly id: string;
  /** The `host:port` that others give as `join`, or to `connect`. Only a node of a cluster has one. */
  readonly address: string | undefined;
  /** The cluster's master. An embedded store is a cluster of one. */
  readonly master: BlockManagerMaster;
  readonly #backend: Backend;
  readonly #backlog: BacklogSettings;
  readonly #closing: AbortController;
  readonly #listeners = new EventEmitter().setMaxListeners(0);
  #unsubscribe: (() => void) | undefined;
  #threads: ThreadHost | undefined;
  #handle: StoreHandle | undefined;
  #closed: Promise<void> | undefined;

  /** @internal */
  constructor(backend: Backend, plugins: Plugins, backlog: BacklogSettings, attachedBy?: StoreHandle) {
    const closing = new AbortController();
    setMaxListeners(0, closing.signal);
    super(contextOf(backend, plugins, backlog, closing.signal, () => this));
    this.id = backend.id;
    this.address = backend.address;
    this.master = new BlockManagerMaster(
      this.context.askMaster,
      (key, signal) => this.call(({ blocks }) => blocks.directory.remove(key, signal)),
      backend.id,
      backend.background,
    );
    this.#backend = backend;
    this.#backlog = backlog;
    this.#closing = closing;
    this.#handle = attachedBy;
    backend.onStopRequest = () => this.close().catch(backend.background.reporter('close the store'));
    backend.background.deliverTo(
      (error) => this.#listeners.listenerCount('error') > 0 && this.#listeners.emit('error', error),
    );
  }

  /** Resolves once the store has begun to close, by `close()` or by `master.stop()`. */
  get closing(): Promise<void> {
    const { signal } = this.#closing;
    return signal.aborted ? Promise.resolve() : once(signal, 'abort').then(ignore);
  }

  /** Runs `work` in a scope of its own, and then releases every pin, lock and page that it took through `task`. */
  task<T>(work: (task: Task) => T | PromiseLike<T>, options: WaitOptions = NO_OPTIONS): Promise<T> {
    return this.call((context) => {
      checkFunction('work', work);
      return withEither(context.closed, signalOf('task', options), (signal) => runTask(context, work, signal));
    });
  }

  /** What another thread gives to `attach`, to work on this store's blocks under its budget. */
  handle(): StoreHandle {
    const { serializers } = this.usable();
    if (this.#handle === undefined) {
      this.#threads = hostThreads(this.#backend, serializers.compressor.builtInName, this.#backlog);
      this.#handle = this.#threads.handle;
    }
    return this.#handle;
  }

  /** This node's memory, disk and counters. A thread or a `shared` store gets its owner's, and a client its own. */
  stats(): Promise<StoreStats> {
    return this.call(() => this.#backend.stats());
  }

  /** Copies one moment of the whole store or cluster to a folder or a bucket. A repeat copies only what has changed. */
  backup(place: BackupPlace, options: BackupOptions = NO_OPTIONS): Promise<BackupResult> {
    return this.call((context) => backup(context, this.#backend.backup, place, options));
  }

  /** Listens to the cluster, or for this store's errors. A listener runs after the change, and what it throws is an uncaught exception. */
  on<Name extends keyof StoreEvents>(name: Name, listener: (...event: StoreEvents[Name]) => void): this {
    this.usable();
    this.#listeners.on(checkChoice('event', name, EVENT_NAMES), checkFunction('listener', listener) as () => void);
    if (name !== 'error') this.#unsubscribe ??= this.#backend.events.subscribe((event) => this.#deliver(event));
    return this;
  }

  /** Removes a listener that `on` added. */
  off<Name extends keyof StoreEvents>(name: Name, listener: (...event: StoreEvents[Name]) => void): this {
    this.#listeners.off(name, listener as () => void);
    if (this.#listeners.eventNames().some((heard) => heard !== 'error')) return this;
    this.#unsubscribe?.();
    this.#unsubscribe = undefined;
    return this;
  }

  /** Finishes the puts and removals that have been called, fails whatever else is, and frees the folder. It does not drain a node. */
  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  /** The same as `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #deliver([name, details]: StoreEvent): void {
    if (name !== 'missed') return void this.#listeners.emit(name, details);
    const message = `This store has missed events, since ${details}. Read afresh whatever its listeners keep track of.`;
    this.#backend.background.report(new BlockyardError('ERR_EVENTS_MISSED', message));
  }

  async #close(): Promise<void> {
    this.#closing.abort(storeClosed());
    this.#unsubscribe?.();
    const finishing = this.context.scheduler.close(this.#closing.signal.reason);
    if (finishing !== undefined) await finishing;
    if (this.#threads !== undefined) await this.#threads.close();
    // The handle holds the store's memory.
    this.#threads = this.#handle = undefined;
    await this.#backend.close();
  }
}

/** @internal For the integrations, whose likeliest mistake is to be given the promise that `openStore` returns. */
export function checkStore(store: Store): Store {
  if (typeof store?.getOrCompute === 'function') return store;
  throw invalidOption('store', 'a Store, from "await openStore()", "await connect()" or "await attach()"', store);
}
