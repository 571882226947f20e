// Adding a table is synchronous, so all aggregations share their scratch arrays. Hot loops name these rather than take
// them as arguments: V8 then knows each one's address and length, and the loop runs two or three times as fast.
import { CHUNK_VALUES } from '../../codec/values/format.ts';

/** The group of each record of the table that is being added. */
export const groupOfRecord = new Int32Array(CHUNK_VALUES);
/** The group of each row of keys that has been made from that table. */
export const groupOfRow = new Int32Array(CHUNK_VALUES);
/** A copy of the column of numbers that is being read. */
export const numbers = new Float64Array(CHUNK_VALUES);
