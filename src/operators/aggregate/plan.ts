import type { Table, Vector } from '../../codec/values/table.ts';
import { BlockyardError, invalidOption, show } from '../../core/errors.ts';
import { checkFieldNames, MAX_FIELDS } from '../../core/records/field-names.ts';
import { isPlainObject } from '../../core/values/built-ins.ts';
import { type AggregateFunction, FUNCTIONS, Measure } from './measure.ts';

/** What one aggregation reads and gives. */
export class Plan {
  readonly by: readonly string[];
  readonly measures: readonly Measure[];
  /** The fields to read, which start with those of `by`. */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];

  constructor(by: unknown, fields: unknown) {
    this.by = checkFieldNames('by', by, 0);
    if (!isPlainObject(fields)) throw invalidOption('fields', "an object such as { total: { sum: 'amount' } }", fields);
    this.measures = Object.entries(fields).map(([name, formula]) => measureOf(name, formula));
    this.inputs = [...new Set([...this.by, ...this.measures.flatMap(({ field }) => field ?? [])])];
    this.outputs = [...this.by, ...Object.keys(fields)];
    const clash = this.by.find((name) => Object.hasOwn(fields, name));
    if (clash !== undefined)
      throw new BlockyardError('ERR_INVALID_OPTION', `"by" and "fields" both give ${show(clash)}. Rename the second.`);
    if (this.outputs.length === 0 || this.outputs.length > MAX_FIELDS)
      throw new BlockyardError('ERR_INVALID_OPTION', `"by" and "fields" must give 1 to ${MAX_FIELDS} fields in all.`);
  }

  /** The column of a table that a measure takes, if it takes one. */
  vectorFor({ field }: Measure, table: Table): Vector | undefined {
    return field === undefined ? undefined : table.vectors[this.inputs.indexOf(field)];
  }
}

function measureOf(name: string, formula: unknown): Measure {
  if (formula === 'count') return new Measure(name, 'count', undefined);
  const entries = isPlainObject(formula) ? Object.entries(formula) : [];
  const [aggregateFunction, field] = (entries[0] ?? []) as [AggregateFunction, unknown];
  if (entries.length === 1 && FUNCTIONS.includes(aggregateFunction) && typeof field === 'string')
    return new Measure(name, aggregateFunction, field);
  const expected = `'count', or one of ${FUNCTIONS.join(', ')} with a field, as in { sum: 'amount' }`;
  throw invalidOption(`fields.${name}`, expected, formula);
}
