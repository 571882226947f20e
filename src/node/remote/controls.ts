// `store.master`, `store.stats()` and the events, over a connection.
import { ignore, type MaybePromise } from '../../core/async.ts';
import type { StoreStats } from '../../core/stats.ts';
import type { AskMaster, MasterCalls } from '../../master/block-manager-master.ts';
import { EventBus, type EventListener, type EventSource, type StoreEvent } from '../../master/events.ts';
import type { Connection } from '../../network/connection.ts';
import type { ControlMessages, EventMessages } from '../../network/messages/directory.ts';
import type { Link } from './link.ts';

/** How a store is observed and managed, as opposed to how its blocks are used. */
export interface Controls {
  readonly askMaster: AskMaster;
  readonly events: EventSource;
  stats(): MaybePromise<StoreStats>;
}

/** A question changes nothing, so it is safe to ask again after a lost connection. */
const isQuestion = (name: keyof MasterCalls): boolean => /^(get|has|find)/.test(name);

export function serveControls(connection: Connection, controls: Controls): void {
  let unsubscribe = ignore;
  connection.onClose(() => unsubscribe());
  const subscriber = connection.remote<EventMessages>();
  // A subscriber that has stopped reading, as an idle thread of a pool has, must not fill this process's memory.
  const forward: EventListener = (event) => {
    if (!connection.isCongested) subscriber.notify('event', event);
  };
  connection.serve<ControlMessages>({
    askMaster: ({ name, args }, { signal }) => controls.askMaster(name as keyof MasterCalls, args as never, signal),
    stats: () => controls.stats(),
    setSubscribed: (isSubscribed) => {
      unsubscribe();
      unsubscribe = isSubscribed ? controls.events.subscribe(forward) : ignore;
    },
  });
}

/** The other side of `serveControls`. Events travel only while somebody listens, and not while the link is down. */
export class RemoteControls implements Controls {
  readonly events: EventSource = { subscribe: (listener) => this.#subscribe(listener) };
  readonly #link: Link;
  readonly #bus = new EventBus();

  constructor(link: Link) {
    this.#link = link;
    link.onConnection((connection) => {
      connection.serve<EventMessages>({ event: (event) => this.#bus.emit(...(event as StoreEvent)) });
      if (this.#bus.isObserved) this.#announceSubscription(connection);
    });
  }

  readonly askMaster: AskMaster = (name, args, signal) => {
    const ask = (connection: Connection) =>
      connection.remote<ControlMessages>().call('askMaster', { name, args }, { signal });
    return this.#link.run(ask, isQuestion(name) ? 'repeat' : 'once', signal) as Promise<never>;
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
