import { ignore } from '../../core/async/async.ts';
import { dismiss } from '../../core/async/background.ts';
import { SECOND_MS } from '../../core/units.ts';
import { isRefusal } from '../../node/remote/reconnecting-link.ts';
import type { LeaderMessages, Leadership } from '../../protocol/cluster.ts';
import type { Connection } from '../../rpc/connection.ts';
import type { PeerOptions } from '../settings.ts';
import { type FoundLeader, LeaderSearch, type SearchOptions } from './leader-search.ts';

/** The leader is asked this often whether it still leads. If it has not answered by the next time, so are the others. */
const WATCH_MS = SECOND_MS / 2;

/** Finds the leader among the addresses that it was given and those that it has learned, and sees when another leads. */
export class LeaderFinder {
  /** What the latest leader last said of itself. */
  leadership: Leadership | undefined;
  /** Hears the address of a leader that was left because it had stalled, or was cut off. */
  onStalled: (address: string) => void = ignore;
  readonly #given: readonly string[];
  readonly #peers: PeerOptions;
  #suggested: string | undefined;
  #search: LeaderSearch | undefined;
  /** Found while the last leader was silent. */
  #successor: FoundLeader | undefined;

  constructor(addresses: readonly string[], peers: PeerOptions) {
    this.#given = addresses;
    this.#peers = peers;
  }

  /** Adds an address where the leader is said to be now. */
  suggest(address: string): void {
    this.#suggested = address;
    this.#search?.add(address);
  }

  async connect(signal: AbortSignal, onSetback: (error: unknown) => void): Promise<Connection> {
    const endsIfRefused = this.leadership === undefined;
    const leader = this.#successor ?? (await this.#find({ signal, minTerm: 0, onSetback, endsIfRefused }));
    this.#successor = undefined;
    this.leadership = { leader: leader.address, ...leader.leadership };
    if (leader.leadership.term > 0) this.#watch(leader);
    return leader.connection;
  }

  close(): void {
    this.#successor?.connection.close();
  }

  async #find(options: Omit<SearchOptions, 'peers'>): Promise<FoundLeader> {
    const search = new LeaderSearch({ ...options, peers: this.#peers });
    this.#search = search;
    const addresses = [this.#given, this.leadership?.masters, this.#suggested].flatMap((known) => known ?? []);
    return search.run(addresses).catch((error) => {
      if (!(error instanceof AggregateError)) throw error;
      // Once there has been a leader, one address that refuses us is no reason to stop waiting for the others.
      throw this.leadership === undefined || isRefusal(error.errors.at(-1)) ? error.errors[0] : error.errors.at(-1);
    });
  }

  #watch(leader: FoundLeader): void {
    const { connection } = leader;
    let isAsking = false;
    let doubt: AbortController | undefined;
    const endDoubt = () => {
      doubt?.abort();
      doubt = undefined;
    };
    const onAnswer = (leadership: Leadership) => {
      isAsking = false;
      endDoubt();
      if (leadership.isLeader) this.leadership = { leader: leader.address, ...leadership };
      else connection.drop('the other end has ceased to lead');
    };
    const check = () => {
      if (!isAsking) {
        isAsking = true;
        connection.remote<LeaderMessages>().call('findLeader', undefined).then(onAnswer, dismiss);
      } else if (doubt === undefined) {
        const own = new AbortController();
        doubt = own;
        this.#replace(leader, own.signal).catch(() => doubt === own && endDoubt());
      }
    };
    const timer = connection.clock.every(WATCH_MS, check).unref();
    connection.onClose(() => {
      timer.cancel();
      endDoubt();
    });
  }

  /** Leaves a silent leader once one of a later term is found. Until then it may only be slow, so it is kept. */
  async #replace({ connection, address, leadership }: FoundLeader, signal: AbortSignal): Promise<void> {
    const successor = await this.#find({ signal, minTerm: leadership.term + 1, onSetback: ignore });
    if (signal.aborted) return successor.connection.close();
    this.#successor = successor;
    connection.drop('another node leads now');
    this.onStalled(leadership.leader ?? address);
  }
}
