import type { BlockStatus } from '../core/block-status.ts';
import { formatSize } from '../core/units.ts';

/** Users' text with its control characters spelt out, so that an id can neither forge a line nor drive the terminal. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (character) => `\\u{${character.charCodeAt(0).toString(16)}}`,
  );
}

/** Rows in columns that line up. */
export function table(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map(printable));
  const widths = cells[0].map((_, column) => Math.max(...cells.map((row) => row[column].length)));
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column]))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

/** One line of a listing. The id comes last and the other columns have fixed widths, so that it can be streamed. */
export function listingLine({ id, sizeBytes, copies, replicas, level }: BlockStatus): string {
  return `${formatSize(sizeBytes).padStart(10)}  ${`${copies}/${replicas}`.padStart(5)}  ${level.padEnd(21)}  ${printable(id)}`;
}
