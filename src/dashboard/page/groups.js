// Datasets, shuffles and broadcasts.
import { h } from './dom.js';
import { formatCount, formatSize, plural, printable, sum } from './format.js';
import { badge, bar, inNodeOrder, muted, nodeLook, notice, searchLink, table } from './parts.js';

export function groupsView({ nodes, summary }) {
  if (summary === undefined) return notice('Only the master knows these.');
  const { groups, groupCount } = summary;
  if (groupCount === 0) return notice('None yet. persist(), createShuffle() and broadcast() make them.');
  const sizeIn = (tier) => (group) => formatSize(sum(group.placement, (share) => share[tier]));
  const columns = [
    { title: 'Name', style: 'id', cell: nameView },
    { title: 'Kind', style: 'wide', cell: ({ kind }) => muted(kind) },
    { title: 'Level', style: 'level wide', cell: ({ level }) => level },
    { title: 'Blocks', style: 'number wide', cell: ({ blocks }) => formatCount(blocks) },
    { title: 'Size', style: 'number', cell: ({ sizeBytes }) => formatSize(sizeBytes) },
    { title: 'In memory', style: 'number wide', cell: sizeIn('memoryBytes') },
    { title: 'On disk', style: 'number wide', cell: sizeIn('diskBytes') },
    { title: 'Replicas', style: 'number', cell: replicasView },
    { title: 'Placement', style: 'placement', cell: (group) => placementView(nodes, group) },
  ];
  const rest = groupCount - groups.length;
  return [
    table(columns, groups),
    rest > 0 && notice(`And ${formatCount(rest)} more, which the search below can find.`),
  ];
}

/** The search that finds the group's blocks. */
function searchOf({ kind, id }) {
  const blockKind = kind === 'dataset' ? 'rdd' : kind;
  return { kind: blockKind, text: `${blockKind}_${id}_` };
}

function nameView(group) {
  const name = group.name === undefined ? h('em', {}, 'being written or removed') : printable(group.name);
  return searchLink(searchOf(group), name);
}

function replicasView({ lost, underReplicated, replicas }) {
  if (lost > 0) return badge('bad', `${formatCount(lost)} lost`);
  return underReplicated > 0 ? badge('warning', `${formatCount(underReplicated)} short`) : String(replicas);
}

function placementView(nodes, { placement }) {
  const compare = inNodeOrder(nodes);
  const parts = placement
    .toSorted((a, b) => compare(a.nodeId, b.nodeId))
    .map(({ nodeId, blocks, memoryBytes, diskBytes }) => {
      const { name, colour } = nodeLook(nodes, nodeId);
      const sizes = `${formatSize(memoryBytes)} in memory, ${formatSize(diskBytes)} on disk`;
      return { colour, value: blocks, title: `${name}: ${plural(blocks, 'block')}, ${sizes}` };
    });
  const copies = sum(placement, ({ blocks }) => blocks);
  return bar(parts, copies);
}
