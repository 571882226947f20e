import { copyRows, sizeOf } from '../rows/rows.ts';
import { mergeByKey } from './loser-tree.ts';
import { sortRows } from './radix-sort.ts';
import type { RowOrder } from './row-order.ts';

export const BY_KEY: RowOrder = {
  arrange(rows, target) {
    const { view, count } = rows;
    const sorted = sortRows(rows);
    for (let i = 0, position = 0; i < count; i++) {
      const rowBytes = sizeOf(view, sorted[i]);
      copyRows(rows, sorted[i], sorted[i] + rowBytes, target, position);
      position += rowBytes;
    }
  },
  merge: mergeByKey,
};
