import { checkText } from '../core/checks.ts';
import { BlockyardError, show } from '../core/errors.ts';
import { readTextFile } from '../core/text-file.ts';

/** Gives the rack of a host, if it knows one. The master asks it of each node that has no `rack` option. */
export type TopologyMapper = (host: string) => string | undefined;

/** Asks a mapper, which is the user's and may do anything. */
export function rackOf(mapper: TopologyMapper | undefined, host: string): string | undefined {
  try {
    const rack = mapper?.(host) ?? undefined;
    return rack === undefined ? undefined : checkText('rack', rack);
  } catch (cause) {
    throw new BlockyardError('ERR_INVALID_OPTION', `"topology" failed for the host ${show(host)}: ${cause}`, { cause });
  }
}

/** A name in quotes, or a bare one. That has no punctuation which could be meant as syntax, and no `//` after a space. */
const CURLY_QUOTES = '“”‘’';
const NAME = String.raw`"[^"]+"|'[^']+'|[^\s=#;,"'${CURLY_QUOTES}]+(?:\s+(?!//)[^\s=#;,"'${CURLY_QUOTES}]+)*`;
const COMMENT = '(?:#|;|//).*';
const SKIPPED = new RegExp(`^(?:${COMMENT})?$`);
const ENTRY = new RegExp(String.raw`^(${NAME})\s*=\s*(${NAME})\s*(?:${COMMENT})?$`);

const unquote = (name: string) => name.replace(/^(["'])(.*)\1$/, '$2').trim();

/**
 * Reads lines of `host=rack`, where the host is a machine's name or the host part of a node's address, in any letter
 * case. Either may be in quotes. Blank lines are skipped, and so are comments, which start with `#`, `;` or `//`.
 */
export function topologyFromFile(path: string): TopologyMapper {
  const racks = new Map<string, string>();
  const lines = readTextFile('topology file', path).split(/\r\n?|\n/);
  for (const [index, line] of lines.map((text) => text.trim()).entries()) {
    if (SKIPPED.test(line)) continue;
    const refusal = (fault: string) =>
      new BlockyardError('ERR_INVALID_OPTION', `Line ${index + 1} of ${path}, ${show(line)}, ${fault}.`);
    const [name, rack] = ENTRY.exec(line)?.slice(1).map(unquote) ?? [];
    if (!name || !rack || /\s/.test(name)) throw refusal('is not host=rack');
    if (/^(?:[^:]+|\[.+\]):\d+$/.test(name)) throw refusal('has a port. Give the host alone');
    const host = name.replace(/^\[(.+)\]$/, '$1').toLowerCase();
    const earlier = racks.get(host) ?? rack;
    if (earlier !== rack) throw refusal(`gives a second rack, after ${show(earlier)}`);
    racks.set(host, rack);
  }
  return (host) => racks.get(host.toLowerCase());
}
