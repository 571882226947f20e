import type { GroupIndex, Note } from '../core/blocks.ts';
import type { Catalog } from './catalog.ts';
import { isExpired } from './context-cleaner.ts';
import type { Group } from './groups.ts';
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

  ownerNoteOf(groupId: number): Note | undefined {
    return this.#use(groupId)?.owner?.extras?.note;
  }

  indexOf(groupId: number, knownEpoch: number | undefined): GroupIndex | undefined {
    const group = this.#use(groupId);
    if (group === undefined) return undefined;
    if (group.epoch === knownEpoch) return { epoch: group.epoch };
    const members = [...group.members.values()]
      .filter((block) => this.#members.copiesOf(block).some(({ member }) => member.isPresent))
      .map(({ key, writeId, extras }) => ({ key, writeId, note: extras?.note }));
    return { epoch: group.epoch, members, ownerNote: group.owner?.extras?.note };
  }

  #use(groupId: number): Group | undefined {
    const group = this.#catalog.groups.get(groupId);
    if (group?.owner === undefined) return group;
    if (isExpired(group.owner)) return undefined;
    this.#catalog.cleaner.noteUse(group.owner);
    return group;
  }
}
