import { getJson } from './api.js';
import { BlockList } from './blocks.js';
import { chartsView } from './charts.js';
import { h, show } from './dom.js';
import { groupsView } from './groups.js';
import { nodesView } from './nodes.js';
import { badge } from './parts.js';
import { totalsView, verdictView } from './totals.js';

const POLL_MS = 1000;
const MASTER_AWAY = 'The master does not answer, so only this node’s own figures are known.';

const blockList = new BlockList();
let summaryTakenAt;

function showOverview(overview) {
  const { nodes, summary } = overview;
  show('problem', !overview.isMasterUp && h('p', { class: 'problem' }, MASTER_AWAY));
  show('verdict', verdictView(overview));
  show('totals', totalsView(overview));
  show('charts', chartsView(overview));
  show('nodes', nodesView(overview));
  show('groups', groupsView(overview));
  // A search costs as much as a summary, so it keeps to the pace that the server sets for those.
  if (summary !== undefined && summary.takenAt !== summaryTakenAt) blockList.refresh(nodes);
  summaryTakenAt = summary?.takenAt;
}

function showFailure(error) {
  show('problem', h('p', { class: 'problem' }, `${error.message} The figures below are the last that it gave.`));
  show('verdict', badge('bad', 'Disconnected'));
}

async function poll() {
  if (!document.hidden) await getJson('api/overview').then(showOverview).catch(showFailure);
  setTimeout(poll, POLL_MS);
}

poll();
