import type { Key } from '../codec/key.ts';
import { checkFunction } from '../core/checks.ts';
import { BlockyardError, show } from '../core/errors.ts';
import { Records, type Source } from '../core/records.ts';
import { itself, toEntries } from './entries.ts';
import { ExternalCollection } from './external-collection.ts';
import { GroupBuffer } from './group-buffer.ts';
import { GroupReader } from './group-reader.ts';
import { checkOperatorOptions, Operation, type OperatorContext, type OperatorOptions } from './operation.ts';

/** The options of `groupByKey`. */
export interface GroupByKeyOptions<T, K extends Key> extends OperatorOptions {
  /** What to group by. */
  readonly key: (record: T) => K;
}

/** Each key, with its records in the order they came. A group can be read only until the next is asked for. */
export function groupByKey<T, K extends Key>(
  context: OperatorContext,
  source: Source<T>,
  options: GroupByKeyOptions<T, K>,
): Records<[K, Records<T>]> {
  checkOperatorOptions('groupByKey', options, ['key']);
  const key = checkFunction('key', options.key);
  const input = Records.from(source).batches();
  const batches = Operation.run(context, options, async function* (operation) {
    const collection = await ExternalCollection.open(operation, () => new GroupBuffer<T>());
    await collection.addAll(toEntries(operation, input, { key, value: itself<T> }));
    const reader = new GroupReader(collection.drain({ isSorted: false, withKeys: true }));
    while (await reader.nextGroup()) {
      const groups = loadedGroups(reader, operation.signal);
      try {
        yield groups.map((group): [K, Group<T>] => [group.key as K, group]);
      } finally {
        for (const group of groups) group.expire();
      }
    }
  });
  return new Groups(batches);
}

/** The groups that start in the reader's batch. All but the last end there too. */
function loadedGroups<T>(reader: GroupReader<T>, signal: AbortSignal): Group<T>[] {
  const groups: Group<T>[] = [];
  for (;;) {
    const records = reader.takeValues() as T[];
    groups.push(new Group(reader.key, records, reader.needsBatch ? reader : undefined, signal));
    if (reader.needsBatch) return groups;
    reader.nextGroup();
  }
}

/** Groups expire a batch at a time, except in a loop over single groups, where each expires as the loop leaves it. */
class Groups<K, T> extends Records<[K, Group<T>]> {
  constructor(batches: AsyncIterable<[K, Group<T>][]>) {
    super(() => batches);
  }

  override [Symbol.asyncIterator](): AsyncIterator<[K, Group<T>]> {
    const pairs = super[Symbol.asyncIterator]();
    let current: Group<T> | undefined;
    const remember = (result: IteratorResult<[K, Group<T>]>) => {
      current = result.value?.[1];
      return result;
    };
    return {
      next: () => {
        current?.expire();
        return pairs.next().then(remember);
      },
      return: pairs.return?.bind(pairs),
    };
  }
}

class Group<T> extends Records<T> {
  readonly key: Key;
  /** The records that are in memory, until they are read. */
  #first: T[] | undefined;
  /** Where any more of them are. */
  readonly #rest: GroupReader<T> | undefined;
  readonly #signal: AbortSignal;
  #hasExpired = false;

  constructor(key: Key, first: T[], rest: GroupReader<T> | undefined, signal: AbortSignal) {
    super(() => this.#read());
    this.key = key;
    this.#first = first;
    this.#rest = rest;
    this.#signal = signal;
  }

  expire(): void {
    this.#hasExpired = true;
  }

  /** Most groups are small, and a generator for each would cost more than all else that is done to them. */
  override async toArray(): Promise<T[]> {
    return this.#rest === undefined ? this.#takeFirst() : super.toArray();
  }

  async *#read(): AsyncGenerator<T[]> {
    yield this.#takeFirst();
    while (this.#rest !== undefined) {
      this.#checkReadable();
      await this.#rest.load();
      this.#checkReadable();
      const records = this.#rest.takeValues();
      if (records === undefined) return;
      yield records;
    }
  }

  #takeFirst(): T[] {
    this.#checkReadable();
    const records = this.#first;
    if (records === undefined) throw this.#misuse('has been read already');
    this.#first = undefined;
    return records;
  }

  #checkReadable(): void {
    if (this.#hasExpired) throw this.#misuse('was read after the loop over the groups had moved on');
    if (this.#signal.aborted) throw this.#signal.reason;
  }

  #misuse(what: string): BlockyardError {
    const advice = 'Read each group once, before asking for the next, or keep it with "await group.toArray()".';
    return new BlockyardError('ERR_INVALID_STATE', `The group of ${show(this.key)} ${what}. ${advice}`);
  }
}
