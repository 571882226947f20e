import { compareKeys, type Key, type KeyList } from '../codec/key.ts';
import { decodeKey } from '../codec/key-decoder.ts';
import { andThen, breathe, type MaybePromise } from '../core/async.ts';
import type { Entries } from './entries.ts';
import { Cursor } from './merge.ts';

/** Reads entries whose equal keys come together as groups, holding one batch at a time however large a group is. */
export class GroupReader<V> {
  readonly #cursor: Cursor<V>;
  /** Where the current group's key is. */
  #keys: KeyList | undefined;
  #keyIndex = 0;
  #loading: Promise<void> | undefined;

  constructor(source: AsyncIterator<Entries<V>>) {
    this.#cursor = new Cursor(source);
  }

  get key(): Key {
    return decodeKey(this.#keys as KeyList, this.#keyIndex);
  }

  /** Compares the keys of the two readers' current groups. */
  compare(other: GroupReader<unknown>): number {
    return compareKeys(this.#keys as KeyList, this.#keyIndex, other.#keys as KeyList, other.#keyIndex);
  }

  /** Moves to the next group, past what is unread of this one. False if there is none. */
  nextGroup(): MaybePromise<boolean> {
    const cursor = this.#cursor;
    this.#skipValues();
    if (this.needsBatch) return this.#skipBatches();
    this.#keys = cursor.keys;
    this.#keyIndex = cursor.index;
    return !cursor.isDone;
  }

  /** More of the current group's values, or `undefined` after the last. */
  nextValues(): MaybePromise<V[] | undefined> {
    return andThen(this.load(), () => this.takeValues());
  }

  /** Makes sure that there is a batch to take from. Overlapping calls share one read. */
  load(): MaybePromise<void> {
    if (!this.needsBatch) return;
    // The next batch overwrites this one's keys.
    this.#keys = this.#keys?.copyOf(this.#keyIndex);
    this.#keyIndex = 0;
    this.#loading ??= this.#cursor.nextBatch().then(() => {
      this.#loading = undefined;
    });
    return this.#loading;
  }

  /** The current group's values in the loaded batch, if it has any more. */
  takeValues(): V[] | undefined {
    const from = this.#cursor.index;
    this.#skipValues();
    return this.#cursor.index > from ? this.#cursor.values.slice(from, this.#cursor.index) : undefined;
  }

  /** Whether the loaded batch is used up, so that the current group may go on in the next. */
  get needsBatch(): boolean {
    return !this.#cursor.isDone && this.#cursor.index === this.#cursor.values.length;
  }

  async #skipBatches(): Promise<boolean> {
    for (; this.needsBatch; this.#skipValues()) {
      // Batches that come from memory never wait, and any number may be skipped.
      await breathe();
      await this.load();
    }
    return this.nextGroup();
  }

  #skipValues(): void {
    const groupKeys = this.#keys;
    if (groupKeys === undefined) return;
    const { keys, values } = this.#cursor;
    let { index } = this.#cursor;
    while (index < values.length && compareKeys(groupKeys, this.#keyIndex, keys, index) === 0) index++;
    this.#cursor.index = index;
  }
}
