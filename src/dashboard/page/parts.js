// The small pieces that several views use.
import { h } from './dom.js';
import { printable } from './format.js';

const NODE_COLOURS = 6;

/** `tone` is `good`, `warning`, `bad` or `plain`. */
export const badge = (tone, text) => h('span', { class: `badge ${tone}` }, text);
export const swatch = (colour) => h('i', { class: `swatch ${colour}` });
export const muted = (text) => h('span', { class: 'muted' }, text);
export const notice = (text) => h('p', { class: 'notice muted' }, text);

/** A link that fills in the search of the block list. */
export const searchLink = (search, ...children) => h('a', { href: `#${new URLSearchParams(search)}` }, ...children);

/** A stacked bar of `{ colour, value, title }` parts. What they leave of `total` is empty. */
export function bar(parts, total) {
  const drawn = parts.filter(({ value }) => value > 0);
  const widthOf = (value) => `${((100 * value) / total).toFixed(1)}%`;
  return h(
    'div',
    { class: 'bar' },
    drawn.map(({ colour, value, title }) => h('i', { class: colour, title, style: { width: widthOf(value) } })),
  );
}

/** Each column is `{ title, cell, style }`, where `cell` gives a row's content and `style` names classes. */
export function table(columns, rows) {
  const headings = columns.map(({ title, style = '' }) => h('th', { class: style, scope: 'col' }, title));
  const cellsOf = (row) => columns.map(({ cell, style = '' }) => h('td', { class: style }, cell(row)));
  const lines = rows.map((row) => h('tr', {}, cellsOf(row)));
  return h('table', {}, h('thead', {}, h('tr', {}, headings)), h('tbody', {}, lines));
}

const placeOf = (nodes, nodeId) => nodes.findIndex(({ node }) => node.id === nodeId);
/** Compares node ids by the order of their cards. */
export const inNodeOrder = (nodes) => (a, b) => placeOf(nodes, a) - placeOf(nodes, b);

/** The name and colour by which a node is known all over the page. */
export function nodeLook(nodes, nodeId) {
  const index = placeOf(nodes, nodeId);
  const { node, state } = nodes[index] ?? { node: { id: nodeId } };
  const name = printable(node.address ?? node.id);
  return state === 'live'
    ? { name, colour: `node-${index % NODE_COLOURS}` }
    : { name: `${name} (away)`, colour: 'away' };
}
