import { deferred, onAbort } from '../../core/async/async.ts';
import { dismiss } from '../../core/async/background.ts';
import { BlockyardError, hasCode } from '../../core/errors.ts';
import { SECOND_MS } from '../../core/units.ts';
import { isRefusal } from '../../node/remote/reconnecting-link.ts';
import { sleep } from '../../platform/clock.ts';
import type { LeaderMessages, Leadership } from '../../protocol/cluster.ts';
import { formatAddress, parseAddress } from '../../rpc/address.ts';
import type { Connection } from '../../rpc/connection.ts';
import { dial } from '../../rpc/dial.ts';
import type { PeerOptions } from '../settings.ts';

/** How often a node that does not lead is asked again. */
const POLL_MS = 100;
const REDIAL_MS = 250;
/** A name may come to stand for other hosts, as it does when a container is replaced. */
const RESOLVE_MS = SECOND_MS;

export interface FoundLeader {
  readonly connection: Connection;
  readonly address: string;
  readonly leadership: Leadership;
}

export interface SearchOptions {
  readonly peers: PeerOptions;
  readonly signal: AbortSignal;
  /** A leader of an earlier term is passed over. */
  readonly minTerm: number;
  /** Whether to give up if the node that is said to lead has another secret. */
  readonly endsIfRefused?: boolean;
  /** Hears why an address has not led to the leader. */
  onSetback(error: unknown): void;
}

/**
 * Asks every address at once who leads, and then the addresses that they name, so that one which is dead or hung costs
 * no time. It goes on for as long as any of them answers or may yet.
 */
export class LeaderSearch {
  readonly #options: SearchOptions;
  readonly #found = deferred<FoundLeader>();
  readonly #ended = new AbortController();
  /** The latest failure at each address, or `undefined` while it has had none since it last answered. */
  readonly #failures = new Map<string, unknown>();
  readonly #names = new Set<string>();
  #unresolvedNames = 0;
  #minTerm: number;

  constructor(options: SearchOptions) {
    this.#options = options;
    this.#minTerm = options.minTerm;
  }

  /** Once every address has failed, it rejects with an `AggregateError` of the failures, refusals first. */
  async run(addresses: Iterable<string>): Promise<FoundLeader> {
    const { signal } = this.#options;
    signal.throwIfAborted();
    const stopListening = onAbort(signal, () => this.#fail(signal.reason));
    for (const address of addresses) this.add(address);
    return this.#found.promise.finally(stopListening);
  }

  add(address: string): void {
    if (this.#names.has(address) || this.#ended.signal.aborted) return;
    this.#names.add(address);
    this.#keepResolving(address).catch(dismiss);
  }

  async #keepResolving(name: string): Promise<void> {
    this.#unresolvedNames++;
    const first = await this.#resolve(name);
    this.#unresolvedNames--;
    for (let addresses = first; ; addresses = await this.#resolve(name)) {
      for (const address of addresses) if (!this.#failures.has(address)) this.#keepAsking(address).catch(dismiss);
      this.#failIfHopeless();
      await this.#pause(RESOLVE_MS);
    }
  }

  /** A name of one host, or of none, is dialled as it is, so that messages show it. */
  async #resolve(name: string): Promise<string[]> {
    const { host, port } = parseAddress('address', name);
    const hosts = await this.#options.peers.platform.network.resolve(host).catch(() => []);
    return hosts.length > 1 ? hosts.map((each) => formatAddress({ host: each, port })) : [name];
  }

  async #keepAsking(address: string): Promise<void> {
    this.#failures.set(address, undefined);
    for (const { signal } = this.#ended; !signal.aborted; await this.#pause(REDIAL_MS)) {
      try {
        await this.#askUntilLeading(address);
      } catch (error) {
        if (signal.aborted) return;
        this.#failures.set(address, error);
        this.#options.onSetback(error);
        this.#failIfHopeless();
      }
    }
  }

  async #askUntilLeading(address: string): Promise<void> {
    const { signal } = this.#ended;
    const connection = await dial(address, { ...this.#options.peers, signal, ref: false });
    const stopListening = onAbort(signal, () => connection.drop('it is not the leader'));
    try {
      for (; ; await this.#pause(POLL_MS)) {
        signal.throwIfAborted();
        const leadership = await connection.remote<LeaderMessages>().call('findLeader', undefined);
        signal.throwIfAborted();
        if (leadership.isLeader && leadership.term >= this.#minTerm) {
          stopListening();
          this.#found.resolve({ connection, address, leadership });
          return this.#ended.abort();
        }
        this.#follow(address, leadership);
      }
    } catch (error) {
      stopListening();
      connection.close();
      throw error;
    }
  }

  #follow(address: string, { term, leader, masters }: Leadership): void {
    this.#failures.set(address, undefined);
    this.#minTerm = Math.max(this.#minTerm, term);
    const hearsay = leader === undefined ? 'knows of no leader' : `names ${leader} as the leader`;
    const failure = leader === undefined ? undefined : this.#failures.get(leader);
    const refusal = hasCode(failure, 'ERR_AUTH') ? failure : undefined;
    this.#options.onSetback(refusal ?? new BlockyardError('ERR_CONNECTION', `The node at ${address} ${hearsay}.`));
    if (refusal !== undefined && this.#options.endsIfRefused) this.#fail(refusal);
    for (const other of leader === undefined ? masters : [leader, ...masters]) this.add(other);
  }

  #failIfHopeless(): void {
    const failures = [...this.#failures.values()];
    if (this.#unresolvedNames > 0 || failures.includes(undefined)) return;
    this.#fail(new AggregateError(failures.sort((a, b) => Number(isRefusal(b)) - Number(isRefusal(a)))));
  }

  #fail(error: unknown): void {
    this.#found.reject(error);
    this.#ended.abort();
  }

  async #pause(delayMs: number): Promise<void> {
    await sleep(this.#options.peers.platform.clock, delayMs, { ref: false });
    this.#ended.signal.throwIfAborted();
  }
}
