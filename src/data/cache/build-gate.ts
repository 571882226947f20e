import { onAbort } from '../../core/async/async.ts';
import { Queue } from '../../core/async/queue.ts';
import { TransientSet } from '../../core/transient-map.ts';
import type { Clock, Timer } from '../../platform/clock.ts';
import { hasHeapToSpare } from '../live-objects.ts';

const PLACES = 1024;
const CHECK_MS = 100;
/** If fewer builds than this end between two checks, they are waiting for something other than this thread. */
const MIN_ENDED = 64;
const FREED_BY_STALL = 256;

/** Frees a place at the gate. */
export type Leave = () => void;

/** Callers who came one after another with the same signal. They share a listener, which is larger than a caller. */
interface Party {
  readonly signal: AbortSignal;
  readonly callers: Queue<(admission: Leave | Promise<never>) => void>;
  readonly stopListening: () => void;
}

/**
 * Runs a burst of builds about a thousand at a time, since one that runs takes ten times the heap of one that waits. When
 * they stall, the oldest give up their places, so slow builds, or ones that wait for each other, hold nobody up for long.
 */
export class BuildGate {
  readonly #clock: Clock;
  /** The party that is being let in, those behind it, and the one that a new caller may join. */
  #first: Party | undefined;
  readonly #parties = new Queue<Party>();
  #last: Party | undefined;
  readonly #places = new TransientSet<Leave>();
  #endedCount = 0;
  #checks: Timer | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** A place, if there is one now. */
  tryEnter(): Leave | undefined {
    return this.#places.size < PLACES ? this.#enter() : undefined;
  }

  /** For a caller that `tryEnter` has refused. */
  wait(signal: AbortSignal): Promise<Leave> {
    this.#checks ??= this.#clock.every(CHECK_MS, () => this.#freeIfStalled());
    if (this.#last?.signal !== signal) this.#last = this.#addParty(signal);
    const { callers } = this.#last;
    return new Promise((resolve) => callers.push(resolve));
  }

  #addParty(signal: AbortSignal): Party {
    const party: Party = { signal, callers: new Queue(), stopListening: onAbort(signal, () => this.#turnAway(party)) };
    this.#parties.push(party);
    return party;
  }

  #turnAway(party: Party): void {
    while (!party.callers.isEmpty) party.callers.shift()?.(Promise.reject(party.signal.reason));
    this.#dismiss(party);
    this.#admitNext();
  }

  #dismiss(party: Party): void {
    party.stopListening();
    if (this.#first === party) this.#first = undefined;
    if (this.#last === party) this.#last = undefined;
  }

  #enter(): Leave {
    const leave = () => {
      this.#endedCount++;
      if (this.#places.delete(leave)) this.#admitNext();
    };
    this.#places.add(leave);
    return leave;
  }

  #freeIfStalled(): void {
    if (this.#endedCount < MIN_ENDED && hasHeapToSpare()) {
      for (const oldest of [...this.#places].slice(0, FREED_BY_STALL)) this.#places.delete(oldest);
      this.#admitNext();
    }
    this.#endedCount = 0;
  }

  #admitNext(): void {
    for (let party = this.#firstParty(); party !== undefined; party = this.#firstParty()) {
      if (this.#places.size >= PLACES) return;
      party.callers.shift()?.(this.#enter());
      if (party.callers.isEmpty) this.#dismiss(party);
    }
    this.#checks?.cancel();
    this.#checks = undefined;
  }

  /** Passes over those that have been turned away. */
  #firstParty(): Party | undefined {
    while (this.#first === undefined && !this.#parties.isEmpty) {
      const party = this.#parties.shift();
      if (!party?.callers.isEmpty) this.#first = party;
    }
    return this.#first;
  }
}
