// The stages that give the records of several sources in turn.
import { adopt, andThen, type MaybePromise } from '../async/async.ts';
import { dismiss } from '../async/background.ts';
import { MAX_BATCH_RECORDS } from './batches.ts';
import { Feed } from './feed.ts';
import { IteratorPump, type Pump, type Sink } from './pumps.ts';

/** An iterable costs no promise to read, as a feed may. */
export type Expansion<U> = Feed<U> | Iterable<U>;

export function flatMap<T, U>(feed: Feed<T>, expand: (record: T) => MaybePromise<Expansion<U>>): Feed<U> {
  return new Feed('record', (sink) => new FlatteningPump(feed, expand, sink));
}

export function concat<T>(feeds: readonly Feed<T>[]): Feed<T> {
  return new Concatenation(feeds);
}

class Concatenation<T> extends Feed<T> {
  readonly parts: readonly Feed<T>[];

  constructor(parts: readonly Feed<T>[]) {
    const lifetime = parts.every((part) => part.lifetime === 'kept') ? 'kept' : 'record';
    super(lifetime, (sink) => openInTurn(leavesOf(parts), sink));
    this.parts = parts;
  }
}

/** Replaces each concatenation with its parts. It does not recurse, since a loop can nest them to any depth. */
function leavesOf<T>(feeds: readonly Feed<T>[]): Feed<T>[] {
  const leaves: Feed<T>[] = [];
  const stack = [...feeds];
  for (let last = stack.pop(); last !== undefined; last = stack.pop()) {
    if (last instanceof Concatenation) for (const part of last.parts) stack.push(part);
    else leaves.push(last);
  }
  return leaves.reverse();
}

function openInTurn<T>(feeds: readonly Feed<T>[], sink: Sink<T>): Pump {
  const unread = new Set(feeds);
  const start = (feed: Feed<T>) => {
    unread.delete(feed);
    return feed;
  };
  const pump = new FlatteningPump(Feed.of(feeds), start, sink);
  return {
    run: () => pump.run(),
    async close() {
      // Sources are left unread by an early end, whose reason matters more than their failure to close.
      for (const feed of unread) await start(feed).close().catch(dismiss);
      await pump.close();
    },
  };
}

/** The outer source stays paused at a record until all that it expands to has been read. */
class FlatteningPump<T, U> implements Pump {
  readonly #outer: Pump;
  readonly #sink: Sink<U>;
  #inner: Pump | undefined;
  #outerHasMore = true;
  /** How many more records this run may give. A pause that the sink asks for uses them up. */
  #left = 0;

  constructor(feed: Feed<T>, expand: (record: T) => MaybePromise<Expansion<U>>, sink: Sink<U>) {
    this.#sink = sink;
    this.#outer = feed.open((record) => andThen(expand(record), this.#start));
  }

  run(): MaybePromise<boolean> {
    this.#left = MAX_BATCH_RECORDS;
    if (this.#inner === undefined) return this.#runOuter();
    return andThen(this.#runInner(this.#inner), (isPaused) => isPaused || this.#runOuter());
  }

  async close(): Promise<void> {
    const inner = this.#inner;
    this.#inner = undefined;
    try {
      await inner?.close();
    } finally {
      await this.#outer.close();
    }
  }

  #runOuter(): MaybePromise<boolean> {
    if (!this.#outerHasMore) return false;
    return andThen(this.#outer.run(), (hasMore) => {
      this.#outerHasMore = hasMore;
      return hasMore || this.#inner !== undefined;
    });
  }

  /** Tells whether to pause. */
  #runInner(inner: Pump): MaybePromise<boolean> {
    return andThen(inner.run(), this.#afterInnerRun);
  }

  readonly #start = (source: Expansion<U>): MaybePromise<boolean> => {
    this.#inner =
      source instanceof Feed ? source.open(this.#pass) : new IteratorPump(source[Symbol.iterator](), this.#pass);
    return this.#runInner(this.#inner);
  };

  readonly #pass = (record: U): MaybePromise<boolean> => andThen(this.#sink(record), this.#count);

  readonly #count = (wantsPause: boolean): boolean => {
    this.#left = wantsPause ? 0 : this.#left - 1;
    return this.#isPaused();
  };

  readonly #isPaused = (): boolean => this.#left <= 0;

  readonly #afterInnerRun = (hasMore: boolean): MaybePromise<boolean> => {
    if (hasMore) return true;
    const inner = this.#inner;
    this.#inner = undefined;
    return andThen(adopt(inner?.close()), this.#isPaused);
  };
}
