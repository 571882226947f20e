import { BlockyardError, show } from '../../core/errors.ts';
import { ABSENT, type Table, type Vector } from './table.ts';

/** Of the fields that were asked for, those that no record has had so far. They are most likely misspelt. */
export class UnseenFields {
  readonly #wanted: readonly string[];
  /** Unset until there has been a record. */
  #names: readonly string[] | undefined;

  constructor(wanted: readonly string[]) {
    this.#wanted = wanted;
  }

  get names(): readonly string[] {
    return this.#names ?? [];
  }

  /** Takes a table of the wanted fields. */
  note({ vectors, hasGaps }: Table): void {
    if (this.#names?.length === 0) return;
    const isMissing = (vector: Vector) => hasGaps && Array.isArray(vector) && vector.every((value) => value === ABSENT);
    this.#names = (this.#names ?? this.#wanted).filter((name) => isMissing(vectors[this.#wanted.indexOf(name)]));
  }

  /** Call once every record has been noted. */
  throwIfAny(): void {
    if (this.names.length === 0) return;
    const message = `No record has the field ${this.names.map(show).join(' or ')}. Check its spelling and case.`;
    throw new BlockyardError('ERR_INVALID_OPTION', message);
  }
}
