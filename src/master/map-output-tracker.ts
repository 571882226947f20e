import type { GroupIndex } from '../core/blocks.ts';
import type { Catalog } from './catalog.ts';
import { isExpired } from './context-cleaner.ts';
import type { Members } from './members.ts';

/**
 * Tells readers which members of a group can be read, with the note that each was committed with: for a shuffle, the
 * exact size of every partition of every map. Readers cache the answer, and are sent it again only in a new epoch.
 */
export class MapOutputTracker {
  readonly #catalog: Catalog;
  readonly #members: Members;

  constructor(catalog: Catalog, members: Members) {
    this.#catalog = catalog;
    this.#members = members;
  }

  indexOf(groupId: number, knownEpoch: number | undefined): GroupIndex | undefined {
    const group = this.#catalog.groups.get(groupId);
    if (group === undefined || (group.owner !== undefined && isExpired(group.owner))) return undefined;
    if (group.owner !== undefined) this.#catalog.cleaner.noteUse(group.owner);
    if (group.epoch === knownEpoch) return { epoch: group.epoch };
    const members = [...group.members.values()]
      .filter((block) => this.#members.copiesOf(block).some(({ member }) => member.isPresent))
      .map(({ key, writeId, extras }) => ({ key, writeId, note: extras?.note }));
    return { epoch: group.epoch, members };
  }
}
