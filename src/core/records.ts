import { breathe, type MaybePromise } from './async.ts';
import { BatchBuilder, checkIterable, gather, gatherAsync, MAX_BATCH_RECORDS, slices } from './batches.ts';
import { checkFunction, checkInteger } from './checks.ts';
import { BlockyardError, invalidOption } from './errors.ts';

/** Anything that records can be read from. */
export type Source<T> = Iterable<T> | AsyncIterable<T>;

/** Starts the work. `limit` is the most records that will be wanted, for a source that can save by knowing. */
type Opener<T> = (limit: number) => Source<readonly T[]>;

/**
 * A lazy sequence of records that can be read once. Nothing runs until it is read, and leaving a loop early frees all
 * that it held. Records move between stages in batches, so `batches()` is the quickest way to read.
 */
export class Records<T> implements AsyncIterable<T> {
  #open: Opener<T> | undefined;

  protected constructor(open: Opener<T>) {
    this.#open = open;
  }

  /** The records of any iterable or async iterable. */
  static from<T>(source: Source<T>): Records<T> {
    if (source instanceof Records) return source;
    checkIterable('source', source);
    if (Array.isArray(source)) return new Records(() => slices(source));
    if (!(Symbol.asyncIterator in source)) return new Records((limit) => gather(source, limit));
    // Taken now, though nothing is read yet: a source such as `readline` drops whatever arrives before it has an iterator.
    const iterator = source[Symbol.asyncIterator]();
    return new Records((limit) => gatherAsync({ [Symbol.asyncIterator]: () => iterator }, limit));
  }

  /** The records of a source that gives arrays of them, which saves an `await` for each record. */
  static fromBatches<T>(batches: Source<readonly T[]>): Records<T> {
    checkIterable('batches', batches);
    return new Records(() => batches);
  }

  /** The records in arrays, none of them empty. */
  batches(): AsyncGenerator<T[], void, undefined> {
    return readBatches(this.#claim(), Infinity);
  }

  /** Each record as `transform` changes it. A promise is awaited before the next record is taken. */
  map<U>(transform: (record: T) => MaybePromise<U>): Records<U> {
    checkFunction('transform', transform);
    const open = this.#claim();
    return new Records(async function* (limit) {
      const builder = new BatchBuilder<U>();
      for await (const batch of readBatches(open, limit)) {
        for (let i = 0; i < batch.length; i++) {
          const result = transform(batch[i]);
          if (builder.add(result instanceof Promise ? await result : result)) yield builder.take();
        }
        yield builder.take();
      }
    });
  }

  /** The records that `keep` accepts. A promise is awaited before the next record is taken. */
  filter<U extends T>(keep: (record: T) => record is U): Records<U>;
  filter(keep: (record: T) => unknown): Records<T>;
  filter(keep: (record: T) => unknown): Records<T> {
    checkFunction('keep', keep);
    const open = this.#claim();
    return new Records(async function* () {
      for await (const batch of readBatches(open, Infinity)) {
        const kept: T[] = [];
        for (let i = 0; i < batch.length; i++) {
          const verdict = keep(batch[i]);
          if (verdict instanceof Promise ? await verdict : verdict) kept.push(batch[i]);
        }
        yield kept;
      }
    });
  }

  /** The first `count` records. The source is closed after them. */
  take(count: number): Records<T> {
    checkInteger('count', count, 0);
    const open = this.#claim();
    return new Records((limit) => readBatches(open, Math.min(limit, count)));
  }

  /** Every record in one array, which is outside the memory budget. */
  async toArray(): Promise<T[]> {
    const all: T[] = [];
    for await (const batch of this.batches()) all.push(...batch);
    return all;
  }

  /** Reads one record at a time. */
  [Symbol.asyncIterator](): AsyncIterator<T> {
    return new RecordIterator(this.batches());
  }

  #claim(): Opener<T> {
    const open = this.#open;
    if (open === undefined) {
      const message = 'These records have been read already. Ask for them again, or persist them to read them twice.';
      throw new BlockyardError('ERR_INVALID_STATE', message);
    }
    this.#open = undefined;
    return open;
  }
}

/** Gives at most `limit` records, in batches of a bounded length, and lets the event loop run between them. */
async function* readBatches<T>(open: Opener<T>, limit: number): AsyncGenerator<T[], void, undefined> {
  let left = limit;
  if (left === 0) return;
  for await (const batch of open(limit)) {
    if (!Array.isArray(batch)) throw invalidOption('each batch', 'an array', batch);
    const wanted: T[] = batch.length > left ? batch.slice(0, left) : batch;
    left -= wanted.length;
    for (const part of wanted.length > MAX_BATCH_RECORDS ? slices(wanted) : [wanted]) {
      if (part.length > 0) yield part;
      await breathe();
    }
    if (left === 0) return;
  }
}

/** Written out because an async generator costs three promises a record, and this costs one. */
class RecordIterator<T> implements AsyncIterator<T> {
  readonly #batches: AsyncGenerator<T[], void, undefined>;
  #batch: T[] = [];
  #position = 0;
  #refill: Promise<boolean> | undefined;

  constructor(batches: AsyncGenerator<T[], void, undefined>) {
    this.#batches = batches;
  }

  next(): Promise<IteratorResult<T>> {
    if (this.#position < this.#batch.length)
      return Promise.resolve({ done: false, value: this.#batch[this.#position++] });
    this.#refill ??= this.#nextBatch();
    return this.#refill.then((hasMore) => (hasMore ? this.next() : { done: true, value: undefined }));
  }

  async return(): Promise<IteratorResult<T>> {
    this.#batch = [];
    await this.#batches.return();
    return { done: true, value: undefined };
  }

  async #nextBatch(): Promise<boolean> {
    const { done, value } = await this.#batches.next();
    this.#batch = done ? [] : value;
    this.#position = 0;
    this.#refill = undefined;
    return !done;
  }
}
