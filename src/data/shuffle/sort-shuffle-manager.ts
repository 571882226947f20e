import type { Key } from '../../codec/key.ts';
import { Records } from '../../core/records.ts';
import { Operation } from '../../operators/operation.ts';
import type { DataContext } from '../context.ts';
import { findMapOutputs, sizeOfRange } from './map-output.ts';
import { MapWriter } from './map-writer.ts';
import { PartitionReader } from './partition-reader.ts';
import type { Shuffle } from './shuffle.ts';
import type { ReadShuffleOptions, ShuffleManager, WriteShuffleOptions } from './shuffle-manager.ts';

/** The default: each map sorts its records by partition and key into one block, and readers merge the segments. */
export class SortShuffleManager implements ShuffleManager {
  readonly name = 'sort';
  readonly #context: DataContext;

  constructor(context: DataContext) {
    this.#context = context;
  }

  write<T, V>(shuffle: Shuffle, mapIndex: number, records: Records<T>, options: WriteShuffleOptions<T, V>) {
    return MapWriter.write(this.#context, shuffle, mapIndex, records, options);
  }

  read<V>(shuffle: Shuffle, partition: number, options: ReadShuffleOptions<V>): Records<[Key, V]> {
    const read = (operation: Operation) =>
      new PartitionReader<V>(this.#context, operation, shuffle).read(partition, options);
    return Records.fromBatches(Operation.run(this.#context, options, read));
  }

  async sizes(shuffle: Shuffle, start: number, end: number, signal?: AbortSignal): Promise<(number | undefined)[]> {
    const outputs = await findMapOutputs(this.#context, shuffle, signal);
    return outputs.map((output) => output && sizeOfRange(output, start, end));
  }
}
