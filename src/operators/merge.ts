import { KeyList, SIGN_BIT, WORD_BYTES } from '../codec/key.ts';
import { BatchBuilder, MAX_BATCH_RECORDS } from '../core/batches.ts';
import type { Entries } from './entries.ts';

/** A place in a stream of entries. */
export class Cursor<V> {
  keys = KeyList.allocate();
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
  const keys = KeyList.allocate();
  while (!tournament.winner.isDone) {
    keys.clear(MAX_BATCH_RECORDS);
    const values = new BatchBuilder<V>();
    for (let isFull = false; !isFull && !tournament.winner.isDone; ) {
      isFull = tournament.play(keys, values);
      const { winner } = tournament;
      if (winner.index === winner.values.length) await winner.nextBatch();
      tournament.replay(keys);
    }
    yield { keys, values: values.take() };
  }
}

/** The depth of a key that equals the one it is measured from. */
const EQUAL = 2 ** 30 - 1;
/** The depth of a cursor that has ended, and so loses to any other. */
const ENDED = -1;

/**
 * A tree of losers (Knuth, volume 3, 5.4.1): finding the next entry costs one match for each level.
 *
 * Few matches look at the keys, thanks to offset-value coding (Conner, 1977). Each cursor notes where its key first
 * differs from the one that last beat it, and its word there. Those on the winner's path were all beaten by the winner,
 * from which its successor is measured too. So of two that meet, the one that agrees for longer is the lesser.
 */
class Tournament<V> {
  readonly #cursors: readonly Cursor<V>[];
  /** The cursor that lost at each node. Node `n` has children `2n` and `2n + 1`, and the cursors are the leaves. */
  readonly #losers: Int32Array;
  readonly #depths: Int32Array;
  /** With the top bit flipped, so that they compare as signed numbers. */
  readonly #words: Int32Array;
  #winner: number;

  constructor(cursors: readonly Cursor<V>[]) {
    this.#cursors = cursors;
    this.#losers = new Int32Array(cursors.length);
    this.#depths = new Int32Array(cursors.length);
    this.#words = new Int32Array(cursors.length);
    for (const [id, { isDone }] of cursors.entries()) this.#note(id, isDone ? ENDED : 0);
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
      this.replay(keys);
    }
  }

  /** Finds the winner after the last one, whose key ends `taken`, has moved on. */
  replay(taken: KeyList): void {
    const losers = this.#losers;
    let winner = this.#winner;
    const { isDone, keys, index } = this.#cursors[winner];
    this.#note(winner, isDone ? ENDED : firstDifference(keys, index, taken, taken.count - 1, 0));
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
    const depths = this.#depths;
    const words = this.#words;
    const depth = depths[first];
    if (depth !== depths[second]) return depth > depths[second];
    if (words[first] !== words[second]) return words[first] < words[second];
    return depth === EQUAL || depth === ENDED ? first < second : this.#beatsFurtherOn(first, second, depth);
  }

  /** Compares keys that agree up to and including the word at `depth`, and measures the loser from the winner. */
  #beatsFurtherOn(first: number, second: number, depth: number): boolean {
    const a = this.#cursors[first];
    const b = this.#cursors[second];
    const differing = firstDifference(a.keys, a.index, b.keys, b.index, depth + WORD_BYTES);
    const firstWins = differing === EQUAL ? first < second : wordAt(a, differing) < wordAt(b, differing);
    this.#note(firstWins ? second : first, differing);
    return firstWins;
  }

  #note(id: number, depth: number): void {
    this.#depths[id] = depth;
    this.#words[id] = depth === EQUAL || depth === ENDED ? 0 : wordAt(this.#cursors[id], depth);
  }
}

function wordAt({ keys, index }: Cursor<unknown>, depth: number): number {
  return keys.view.getInt32(keys.offsets[index] + depth) ^ SIGN_BIT;
}

/** The depth of the first word, from `start` on, in which key `i` of `a` differs from key `j` of `b`; or `EQUAL`. */
function firstDifference(a: KeyList, i: number, b: KeyList, j: number, start: number): number {
  const offsetA = a.offsets[i];
  const offsetB = b.offsets[j];
  const sizeBytes = a.offsets[i + 1] - offsetA;
  const viewA = a.view;
  const viewB = b.view;
  for (let depth = start; depth < sizeBytes; depth += WORD_BYTES) {
    if (viewA.getInt32(offsetA + depth, true) !== viewB.getInt32(offsetB + depth, true)) return depth;
  }
  return EQUAL;
}
