import { h } from './dom.js';
import { formatCount, formatSize, plural, sum } from './format.js';
import { badge, muted, searchLink } from './parts.js';

/** The worst thing that is true of the cluster. */
export function verdictView({ nodes, summary }) {
  if (summary === undefined) return badge('bad', 'Master away');
  if (summary.lost > 0) return badge('bad', `${plural(summary.lost, 'block')} lost`);
  if (summary.underReplicated > 0) return badge('warning', `${formatCount(summary.underReplicated)} under-replicated`);
  const away = nodes.filter(({ state }) => state !== 'live').length;
  return away > 0 ? badge('warning', `${plural(away, 'node')} away`) : badge('good', 'Healthy');
}

export function totalsView({ nodes, summary }) {
  if (summary === undefined) return [];
  const live = nodes.filter(({ state }) => state === 'live');
  const useOf = (title, tier) => {
    const sizeOf = (field) => formatSize(sum(live, ({ stats }) => stats?.[tier][field] ?? 0));
    return total(title, sizeOf('usedBytes'), `of ${sizeOf('maxBytes')}`);
  };
  const shortfallOf = (title, shortfall, tone, meaning) => {
    const count = summary[shortfall];
    return total(
      title,
      count === 0 ? '0' : searchLink({ shortfall }, h('span', { class: tone }, formatCount(count))),
      meaning,
    );
  };
  return [
    total('Live nodes', formatCount(live.length), `of ${formatCount(nodes.length)}`),
    total('Blocks', formatCount(summary.blocks), formatSize(summary.sizeBytes)),
    useOf('Memory', 'memory'),
    useOf('Disk', 'disk'),
    shortfallOf('Under-replicated', 'underReplicated', 'warning', 'too few copies'),
    shortfallOf('Lost', 'lost', 'bad', 'no live copy'),
  ];
}

function total(title, figure, note) {
  return h('div', { class: 'total' }, h('h3', {}, title), h('strong', {}, figure), muted(note));
}
