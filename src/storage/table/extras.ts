// A version's extras are spread over its row: the times as numbers, and the rest as JSON.
import type { BlockExtras } from '../version.ts';
import type { BlockTable } from './block-table.ts';
import type { Row } from './layout.ts';

export function readExtras(table: BlockTable, row: Row): BlockExtras | undefined {
  const properties = table.details.propertiesOf(row);
  const expiresAt = table.expiresAtOf(row) || undefined;
  const writtenAt = table.details.writtenAtOf(row) || undefined;
  if (properties === undefined && expiresAt === undefined && writtenAt === undefined) return undefined;
  return { expiresAt, writtenAt, ...properties };
}

export function writeExtras(table: BlockTable, row: Row, extras: BlockExtras): void {
  table.setExpiresAt(row, extras.expiresAt ?? 0);
  table.details.setWrittenAt(row, extras.writtenAt ?? 0);
  table.details.setPropertiesJson(row, propertiesJsonOf(extras));
}

/** These have places of their own. `isFetched` is a field of format 1 that means nothing now. */
const NOT_PROPERTIES = new Set(['expiresAt', 'writtenAt', 'holders', 'isFetched']);

export function propertiesJsonOf(extras: BlockExtras): string {
  let properties: Record<string, unknown> | undefined;
  for (const name in extras) {
    const value = extras[name as keyof BlockExtras];
    if (value === undefined || NOT_PROPERTIES.has(name)) continue;
    properties ??= {};
    properties[name] = value;
  }
  return properties === undefined ? '' : JSON.stringify(properties);
}
