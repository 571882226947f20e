import { readFileSync } from 'node:fs';
import { checkText } from '../core/checks.ts';
import { BlockyardError, show } from '../core/errors.ts';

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

/**
 * Reads lines of `host=rack`, where the host is a machine's name or the host part of a node's address, in any letter
 * case. Blank lines and those that start with `#` are skipped.
 */
export function topologyFromFile(path: string): TopologyMapper {
  const racks = new Map<string, string>();
  for (const [index, text] of read(path)
    .split(/\r\n?|\n/)
    .entries()) {
    const line = text.trim();
    if (line === '' || line.startsWith('#')) continue;
    const [, host, rack] = /^([^\s=]+)\s*=\s*([^\s=#][^=#]*?)\s*(?:#.*)?$/.exec(line) ?? [];
    const earlier = racks.get(host?.toLowerCase());
    if (host === undefined || (earlier !== undefined && earlier !== rack)) {
      const fault = host === undefined ? 'is not host=rack' : `gives a second rack, after ${show(earlier)}`;
      throw new BlockyardError('ERR_INVALID_OPTION', `Line ${index + 1} of ${path}, ${show(line)}, ${fault}.`);
    }
    racks.set(host.toLowerCase(), rack);
  }
  return (host) => racks.get(host.toLowerCase());
}

function read(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (cause) {
    throw new BlockyardError('ERR_INVALID_OPTION', `The topology file ${show(path)} cannot be read: ${cause}`, {
      cause,
    });
  }
}
