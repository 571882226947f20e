import { andThen, ignore, type MaybePromise, withEither } from '../../core/async/async.ts';
import { type BlockKey, groupOf } from '../../core/block-id.ts';
import type { BlockManagerId } from '../../core/block-status.ts';
import type { Directory, ReadMode } from '../../core/blocks.ts';
import type { Counters } from '../../core/counters.ts';
import { hasCode } from '../../core/errors.ts';
import { SECOND_MS } from '../../core/units.ts';
import { IdLeases, type LeasedId } from '../../node/session/id-leases.ts';
import type { SessionLink } from '../../node/session/session-link.ts';
import { type Clock, timeoutSignal } from '../../platform/clock.ts';
import type { Platform } from '../../platform/platform.ts';
import type { Random } from '../../platform/random.ts';
import type { BlockMessages, CommitRequest, Location, Targets } from '../../protocol/cluster.ts';
import type { Connection } from '../../rpc/connection.ts';
import type { BlockSession } from '../master/block-session.ts';
import { type Found, Lookups } from './lookups.ts';
import { RemoteTickets, type WriteTicket } from './write-ticket.ts';

type Withdrawal = Parameters<BlockMessages['withdrawCopy']>[0];

/** What writers and readers ask of the master. */
export interface MasterClient {
  takeTicket(key: BlockKey, signal?: AbortSignal): MaybePromise<WriteTicket>;
  getTargets(signal?: AbortSignal): MaybePromise<Targets>;
  locate(key: BlockKey, signal?: AbortSignal, mode?: ReadMode): MaybePromise<Found>;
  /** The holders that `locate` gave have failed, so the next one must ask the master, however long that takes. */
  forgetLocation(key: BlockKey): void;
  withdrawCopy(withdrawal: Withdrawal): Promise<void>;
}

/** For the master's own node. Its calls end with the master, so its tickets never become void. */
export function localMasterClient(random: Random, session: BlockSession): MasterClient {
  let leases: IdLeases | undefined;
  const commit = (request: CommitRequest) => session.commit(request);
  const ticketOf = ({ id, release }: LeasedId): WriteTicket => {
    return { writeId: id as number, masterId: undefined, isVoid: false, isSent: false, commit, release };
  };
  return {
    takeTicket: () => {
      leases ??= new IdLeases(random, () => session.leaseOwn());
      return andThen(leases.take(), ticketOf);
    },
    getTargets: () => session.getTargets(),
    locate: (key, _signal, mode) => session.locate(key, mode),
    forgetLocation: ignore,
    withdrawCopy: (withdrawal) => session.withdrawCopy(withdrawal),
  };
}

const MAX_REMEMBERED_LOCATIONS = 100_000;
/** How long a read whose location is remembered waits for a master that does not answer. */
const PATIENCE_MS = SECOND_MS;

export class RemoteMasterClient implements MasterClient {
  readonly directory: Directory;
  readonly #clock: Clock;
  readonly #link: SessionLink;
  readonly #lookups: Lookups;
  readonly #tickets: RemoteTickets;
  /** Where the members of groups were last found. Their ids are never reused, so this is safe without the master. */
  readonly #remembered = new Map<BlockKey, Location>();

  constructor({ clock }: Platform, link: SessionLink, self: BlockManagerId, counters: Counters) {
    this.#clock = clock;
    this.#link = link;
    this.#lookups = new Lookups(link, self, counters);
    this.#tickets = new RemoteTickets(link);
    this.directory = this.#tickets.directory;
  }

  takeTicket(key: BlockKey, signal?: AbortSignal): Promise<WriteTicket> {
    return this.#tickets.take(key, signal);
  }

  getTargets(signal?: AbortSignal): Promise<Targets> {
    return this.#link.run(
      (connection) => masterAt(connection).call('getTargets', undefined, { signal }),
      'repeat',
      signal,
    );
  }

  locate(key: BlockKey, signal?: AbortSignal, mode?: ReadMode): MaybePromise<Found> {
    const mayRemember = groupOf(key) !== 0 && !mode?.withStatus && mode?.writeId === undefined;
    return mayRemember ? this.#locateMember(key, signal) : this.#lookups.ask(key, signal, mode);
  }

  forgetLocation(key: BlockKey): void {
    this.#remembered.delete(key);
  }

  withdrawCopy(withdrawal: Withdrawal): Promise<void> {
    const connection = this.#link.current;
    return connection === undefined ? Promise.resolve() : masterAt(connection).call('withdrawCopy', withdrawal);
  }

  async #locateMember(key: BlockKey, signal: AbortSignal | undefined): Promise<Found> {
    const remembered = this.#remembered.get(key);
    if (remembered !== undefined && this.#link.current === undefined) return remembered;
    const patience = remembered && timeoutSignal(this.#clock, PATIENCE_MS);
    const found = await (patience
      ? withEither(patience, signal, (either) => this.#lookups.ask(key, either))
      : this.#lookups.ask(key, signal)
    ).catch((error) => {
      if (remembered !== undefined && (error === patience?.reason || hasCode(error, 'ERR_MASTER_UNAVAILABLE')))
        return remembered;
      throw error;
    });
    this.#remembered.delete(key);
    if (found !== undefined && 'holders' in found) this.#remembered.set(key, found);
    if (this.#remembered.size > MAX_REMEMBERED_LOCATIONS) this.#forgetOlderHalf();
    return found;
  }

  #forgetOlderHalf(): void {
    for (const key of this.#remembered.keys()) {
      if (this.#remembered.size <= MAX_REMEMBERED_LOCATIONS / 2) return;
      this.#remembered.delete(key);
    }
  }
}

const masterAt = (connection: Connection) => connection.remote<BlockMessages>();
