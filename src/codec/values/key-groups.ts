import type { PlainObject } from './format.ts';
import { isPlainObject } from './kinds.ts';
import { MAX_FIELDS } from './shape.ts';

/** Rarer keys than this do not repay a column for each field. */
const MIN_GROUP_OBJECTS = 16;
/** Past these, the keys are taken to be data rather than structure. */
const MAX_BRANCHES = 32;
const MAX_NODES = 4096;

/** A trie of keys, in which the objects that have the same keys in the same order end at the same node. */
class KeyNode {
  readonly key: string;
  readonly keyCount: number;
  readonly sibling: KeyNode | undefined;
  child: KeyNode | undefined;
  objectCount = 0;
  group = 0;

  constructor(key: string, keyCount: number, sibling: KeyNode | undefined) {
    this.key = key;
    this.keyCount = keyCount;
    this.sibling = sibling;
  }
}

class KeyTrie {
  /** Also the node of the objects that do not fit. */
  readonly root = new KeyNode('', 0, undefined);
  #nodeCount = 0;

  nodeOf(object: PlainObject): KeyNode {
    let node = this.root;
    for (const key in object) {
      // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 removes this spelling from a for-in loop, but not hasOwn
      if (!Object.prototype.hasOwnProperty.call(object, key)) continue;
      let next = node.child;
      let branches = 0;
      for (; next !== undefined && next.key !== key; next = next.sibling) branches++;
      if (next === undefined) {
        if (branches === MAX_BRANCHES || node.keyCount === MAX_FIELDS || ++this.#nodeCount > MAX_NODES)
          return this.root;
        next = new KeyNode(key, node.keyCount + 1, node.child);
        node.child = next;
      }
      node = next;
    }
    return node;
  }
}

/**
 * Groups objects by their keys, and leaves the group of each in `groupOf`. The first group, which may be empty, holds
 * all those whose keys are rare. Gives `undefined` if a value is not a plain object.
 */
export function groupByKeys(values: readonly unknown[], groupOf: Float64Array): PlainObject[][] | undefined {
  const trie = new KeyTrie();
  const count = values.length;
  const nodes: KeyNode[] = new Array(count);
  for (let i = 0; i < count; i++) {
    const value = values[i];
    if (!isPlainObject(value)) return undefined;
    nodes[i] = trie.nodeOf(value);
    nodes[i].objectCount++;
  }
  const groups: PlainObject[][] = [[]];
  for (let i = 0; i < count; i++) {
    const node = nodes[i];
    if (node.group === 0 && node.objectCount >= MIN_GROUP_OBJECTS && node !== trie.root)
      node.group = groups.push([]) - 1;
    groupOf[i] = node.group;
    groups[node.group].push(values[i] as PlainObject);
  }
  return groups;
}
