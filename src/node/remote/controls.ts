// `store.master`, `store.stats()`, backups and the events, over a connection.

import type { TakeBackup } from '../../backup/order.ts';
import { EventBus, type EventListener, type EventSource, type StoreEvent } from '../../catalog/events.ts';
import type { AskMaster, MasterCalls } from '../../catalog/queries/block-manager-master.ts';
import { ignore, type MaybePromise } from '../../core/async/async.ts';
import type { StoreStats } from '../../core/stats.ts';
import type { Timer } from '../../platform/clock.ts';
import type { ControlMessages, EventMessages } from '../../protocol/directory.ts';
import type { Connection } from '../../rpc/connection.ts';
import { remoteBackups, serveBackups } from './backup.ts';
import type { Link, Retry } from './link.ts';

/** How a store is observed and managed, as opposed to how its blocks are used. */
export interface Controls {
  readonly askMaster: AskMaster;
  readonly events: EventSource;
  readonly backup: TakeBackup;
  stats(): MaybePromise<StoreStats>;
}

const GAP_WATCH_MS = 50;

/** Made again, these would delete copies that only the master's loss has put in doubt, or stop the next leader too. */
const UNREPEATABLE: (keyof MasterCalls)[] = ['discardCopiesInDoubt', 'stop'];

function retryOf(name: keyof MasterCalls): Retry {
  if (UNREPEATABLE.includes(name)) return 'once';
  return /^(get|has|find)/.test(name) ? 'repeat' : 'patient';
}

export function serveControls(connection: Connection, controls: Controls): void {
  let unsubscribe = ignore;
  connection.onClose(() => unsubscribe());
  const forward = forwarderTo(connection);
  serveBackups(connection, (order) => controls.backup(order));
  connection.serve<ControlMessages>({
    askMaster: ({ name, args }, { signal }) => controls.askMaster(name as keyof MasterCalls, args as never, signal),
    stats: () => controls.stats(),
    setSubscribed: (isSubscribed) => {
      unsubscribe();
      unsubscribe = isSubscribed ? controls.events.subscribe(forward) : ignore;
    },
  });
}

/**
 * A subscriber that has stopped reading, as an idle thread of a pool has, must not fill this process's memory. Its
 * events are dropped, and it is told so once it reads again: after the last that was lost, and before any that follows.
 */
function forwarderTo(connection: Connection): EventListener {
  const subscriber = connection.remote<EventMessages>();
  let gapWatch: Timer | undefined;
  const endGap = () => {
    if (gapWatch === undefined || connection.isCongested) return;
    gapWatch.cancel();
    gapWatch = undefined;
    subscriber.notify('event', ['missed', 'they came faster than it read them'] satisfies StoreEvent);
  };
  connection.onClose(() => gapWatch?.cancel());
  return (event) => {
    if (connection.isClosed) return;
    endGap();
    if (connection.isCongested) gapWatch ??= connection.clock.every(GAP_WATCH_MS, endGap).unref();
    else subscriber.notify('event', event);
  };
}

/** The other side of `serveControls`. Events travel only while somebody listens, and not while the link is down. */
export class RemoteControls implements Controls {
  readonly events: EventSource = { subscribe: (listener) => this.#subscribe(listener) };
  readonly backup: TakeBackup;
  readonly #link: Link;
  readonly #bus = new EventBus();

  constructor(link: Link) {
    this.#link = link;
    this.backup = remoteBackups(link);
    link.onConnection((connection) => {
      connection.serve<EventMessages>({ event: (event) => this.#bus.emit(...(event as StoreEvent)) });
      if (!this.#bus.isObserved) return;
      this.#announceSubscription(connection);
      this.#bus.emit('missed', 'it was not connected to the master');
    });
  }

  readonly askMaster: AskMaster = (name, args, signal) => {
    const ask = (connection: Connection) =>
      connection.remote<ControlMessages>().call('askMaster', { name, args }, { signal });
    return this.#link.run(ask, retryOf(name), signal) as Promise<never>;
  };

  stats(): Promise<StoreStats> {
    return this.#link.run((connection) => connection.remote<ControlMessages>().call('stats', undefined), 'repeat');
  }

  #subscribe(listener: EventListener): () => void {
    const unsubscribe = this.#bus.subscribe(listener);
    this.#announceSubscription(this.#link.current);
    return () => {
      unsubscribe();
      this.#announceSubscription(this.#link.current);
    };
  }

  #announceSubscription(connection: Connection | undefined): void {
    connection?.remote<ControlMessages>().notify('setSubscribed', this.#bus.isObserved);
  }
}
