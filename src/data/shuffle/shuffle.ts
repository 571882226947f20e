import type { Key } from '../../codec/key.ts';
import type { StorageLevelName } from '../../core/storage-level.ts';
import type { Description, Reference } from '../references.ts';
import { encodedAlone, HashPartitioner, type Partitioner, RangePartitioner } from './partitioner.ts';
import type { ShuffleHandle } from './shuffle-manager.ts';

export interface ShuffleDescription extends Description {
  readonly manager: string;
  readonly maps: number;
  readonly partitions: number;
  readonly level: StorageLevelName;
  readonly replicas: number;
  /** Given if the partitions are ranges of keys. */
  readonly bounds?: readonly string[];
}

/** A shuffle as its description has it. */
export class Shuffle implements ShuffleHandle {
  readonly id: number;
  readonly maps: number;
  readonly partitions: number;
  readonly level: StorageLevelName;
  readonly replicas: number;
  readonly reference: Reference<'shuffle'>;
  readonly #bounds: readonly string[] | undefined;
  #partitioner: Partitioner | undefined;

  constructor(reference: Reference<'shuffle'>, { maps, partitions, level, replicas, bounds }: ShuffleDescription) {
    this.id = reference.id;
    this.maps = maps;
    this.partitions = partitions;
    this.level = level;
    this.replicas = replicas;
    this.reference = reference;
    this.#bounds = bounds;
  }

  /** Made when first needed, since readers have no use for it. */
  get partitioner(): Partitioner {
    this.#partitioner ??= this.#bounds ? new RangePartitioner(this.#bounds) : new HashPartitioner(this.partitions);
    return this.#partitioner;
  }

  partitionOf(key: Key): number {
    return this.partitioner.partitionOf(encodedAlone(key), 0);
  }
}
