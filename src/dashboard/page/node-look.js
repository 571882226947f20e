// How a node is known all over the page.
import { printable } from './format.js';

const NODE_COLOURS = 6;
/** A node sends a heartbeat every second. The master takes much longer to call one silent. */
const STALLED_MS = 3000;

export const isAnswering = ({ state, silentMs }) => state === 'live' && silentMs < STALLED_MS;

const placeOf = (nodes, nodeId) => nodes.findIndex(({ node }) => node.id === nodeId);
/** Compares node ids by the order of their cards. */
export const inNodeOrder = (nodes) => (a, b) => placeOf(nodes, a) - placeOf(nodes, b);

/** A node's `{ name, colour }`. */
export function nodeLook(nodes, nodeId) {
  const index = placeOf(nodes, nodeId);
  const status = nodes[index] ?? { node: { id: nodeId } };
  const name = printable(status.node.address ?? nodeId);
  return isAnswering(status)
    ? { name, colour: `node-${index % NODE_COLOURS}` }
    : { name: `${name} (away)`, colour: 'away' };
}

/** Why the node's requests to the bucket fail, if they do. A node that is away has only old figures. */
export const bucketFailureOf = (status) => (isAnswering(status) ? status.stats?.bucket?.failure : undefined);
