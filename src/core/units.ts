import { invalidOption } from './errors.ts';

/** Bytes, or text such as `'512MB'` or `'1.5 GiB'`. Both spellings count in 1024s. */
export type Size = number | string;
/** Milliseconds, or text such as `'250ms'`, `'30s'`, `'10m'`, `'1h'`, `'7d'` or `'1w'`. */
export type Duration = number | string;

export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;
export const SECOND_MS = 1000;
export const DAY_MS = 86_400 * SECOND_MS;

const SIZE_PREFIXES = ['', 'k', 'm', 'g', 't', 'p'];
const SIZE = /^(\d+(?:\.\d+)?)\s*(?:([kmgtp])(?:i?b)?|b)?$/i;
const DURATION = /^(\d+(?:\.\d+)?)\s*(ms|s|m|h|d|w)?$/i;
const DURATION_UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: DAY_MS, w: 7 * DAY_MS };

/** The bytes that the option `name` stands for. */
export function parseSize(name: string, value: unknown): number {
  const match = typeof value === 'string' ? SIZE.exec(value.trim()) : null;
  const bytes = match ? Number(match[1]) * KIB ** SIZE_PREFIXES.indexOf(match[2]?.toLowerCase() ?? '') : value;
  if (typeof bytes === 'number' && bytes >= 0 && bytes <= Number.MAX_SAFE_INTEGER) return Math.floor(bytes);
  throw invalidOption(name, "a number of bytes or a size such as '512MB'", value);
}

/** The milliseconds, above zero, that the option `name` stands for. */
export function parseDuration(name: string, value: unknown): number {
  const match = typeof value === 'string' ? DURATION.exec(value.trim()) : null;
  const ms = match ? Number(match[1]) * DURATION_UNITS[match[2]?.toLowerCase() ?? 'ms'] : value;
  if (typeof ms === 'number' && ms > 0 && ms <= Number.MAX_SAFE_INTEGER / 2) return Math.ceil(ms);
  throw invalidOption(name, "a positive number of milliseconds or a duration such as '10m'", value);
}

/** A size for people: `1536` gives `'1.5 KiB'`. */
export function formatSize(bytes: number): string {
  if (bytes < KIB) return `${bytes} B`;
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), SIZE_PREFIXES.length - 1);
  return `${Number((bytes / KIB ** power).toFixed(1))} ${SIZE_PREFIXES[power].toUpperCase()}iB`;
}
