import { compareKeys, KeyList } from '../codec/key.ts';
import { BatchBuilder, MAX_BATCH_RECORDS } from '../core/batches.ts';
import type { Entries } from './entries.ts';

/** A place in a stream of entries. */
export class Cursor<V> {
  keys = KeyList.allocate(0);
  values: V[] = [];
  index = 0;
  isDone = false;
  readonly #source: AsyncIterator<Entries<V>>;

  /** It has no place until the first `nextBatch`. */
  constructor(source: AsyncIterator<Entries<V>>) {
    this.#source = source;
  }

  async nextBatch(): Promise<void> {
    const { done, value } = await this.#source.next();
    this.isDone = done === true;
    this.values = done ? [] : value.values;
    if (!done) this.keys = value.keys;
    this.index = 0;
  }
}

/** Merges sorted streams into one. Equal keys come in the order of their streams, which keeps a sort stable. */
export async function* mergeEntries<V>(sources: readonly AsyncGenerator<Entries<V>>[]): AsyncGenerator<Entries<V>> {
  if (sources.length === 1) return yield* sources[0];
  const cursors = sources.map((source) => new Cursor(source));
  for (const cursor of cursors) await cursor.nextBatch();
  const tournament = new Tournament(cursors);
  while (!tournament.winner.isDone) {
    const keys = KeyList.allocate(MAX_BATCH_RECORDS);
    const values = new BatchBuilder<V>();
    for (let isFull = false; !isFull && !tournament.winner.isDone; ) {
      isFull = tournament.play(keys, values);
      const { winner } = tournament;
      if (winner.index === winner.values.length) await winner.nextBatch();
      tournament.replay();
    }
    yield { keys, values: values.take() };
  }
}

/** A tree of losers (Knuth, volume 3, 5.4.1): finding the next entry costs one comparison for each level. */
class Tournament<V> {
  readonly #cursors: readonly Cursor<V>[];
  /** The cursor that lost at each node. Node `n` has children `2n` and `2n + 1`, and the cursors are the leaves. */
  readonly #losers: Int32Array;
  #winner: number;

  constructor(cursors: readonly Cursor<V>[]) {
    this.#cursors = cursors;
    this.#losers = new Int32Array(cursors.length);
    this.#winner = this.#build(1);
  }

  get winner(): Cursor<V> {
    return this.#cursors[this.#winner];
  }

  /** Takes entries until the batch is full, which returns true, or the winner's own is used up. `replay` must follow. */
  play(keys: KeyList, values: BatchBuilder<V>): boolean {
    for (;;) {
      const { winner } = this;
      keys.append(winner.keys, winner.index);
      const isFull = values.add(winner.values[winner.index]) || keys.fillsBatch;
      if (++winner.index === winner.values.length || isFull) return isFull;
      this.replay();
    }
  }

  /** Finds the winner after the last one has moved on. */
  replay(): void {
    const losers = this.#losers;
    let winner = this.#winner;
    for (let node = (winner + losers.length) >> 1; node > 0; node >>= 1) {
      const rival = losers[node];
      if (this.#beats(winner, rival)) continue;
      losers[node] = winner;
      winner = rival;
    }
    this.#winner = winner;
  }

  #build(node: number): number {
    if (node >= this.#cursors.length) return node - this.#cursors.length;
    const left = this.#build(2 * node);
    const right = this.#build(2 * node + 1);
    const leftWins = this.#beats(left, right);
    this.#losers[node] = leftWins ? right : left;
    return leftWins ? left : right;
  }

  #beats(first: number, second: number): boolean {
    const a = this.#cursors[first];
    const b = this.#cursors[second];
    if (a.isDone || b.isDone) return b.isDone;
    return (compareKeys(a.keys, a.index, b.keys, b.index) || first - second) < 0;
  }
}
