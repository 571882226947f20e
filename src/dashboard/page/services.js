// What the cluster keeps outside its nodes: the journal, through which they elect a leader, and the bucket.
import { h } from './dom.js';
import { formatCount, formatSize, plural, printable } from './format.js';
import { bucketFailureOf, nodeLook } from './node-look.js';
import { badge } from './parts.js';

export function servicesView({ nodes, leadership, bucket }) {
  const cards = [leadership && journalCard(leadership, nodes), bucket && bucketCard(bucket, nodes)];
  return cards.some(Boolean) ? h('div', { class: 'services' }, cards) : [];
}

function journalCard({ journal, epoch, leader, standbys }, nodes) {
  const nameOf = (nodeId) => nodeLook(nodes, nodeId).name;
  const state =
    standbys.length > 0 ? badge('good', plural(standbys.length, 'standby')) : badge('warning', 'no standby');
  return card('Journal', journal, state, [
    ['Leader', nameOf(leader)],
    ['Standbys', standbys.map(nameOf).join(', ') || 'None, so no node could take over'],
    ['Epoch', formatCount(epoch)],
  ]);
}

function bucketCard({ url, blocks, sizeBytes, objects, storedBytes, objectsInDoubt }, nodes) {
  const failing = nodes.filter(bucketFailureOf);
  const state = [
    failing.length > 0 && badge('bad', 'failing'),
    objectsInDoubt > 0 && badge('warning', `${plural(objectsInDoubt, 'object')} in doubt`),
  ];
  const failureView = (status) =>
    h(
      'p',
      { class: 'explanation' },
      printable(`${nodeLook(nodes, status.node.id).name}: ${bucketFailureOf(status).message}`),
    );
  const facts = [
    ['Blocks', `${formatCount(blocks)}, of ${formatSize(sizeBytes)}`],
    ['Objects', formatCount(objects)],
    ['Stored, with dead space', formatSize(storedBytes)],
  ];
  return card('Bucket', url, state, facts, failing.map(failureView));
}

function card(title, url, state, facts, remarks = []) {
  const factView = ([name, value]) => h('div', {}, h('dt', { class: 'muted' }, name), h('dd', {}, value));
  return h(
    'article',
    { class: 'card service', 'aria-label': title },
    h('header', {}, h('h2', {}, title), state),
    h('p', { class: 'muted' }, printable(url)),
    h('dl', {}, facts.map(factView)),
    remarks,
  );
}
