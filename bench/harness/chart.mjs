// Draws Blockyard's advantage over Spark as bars on a logarithmic scale, wins to the right of 1x and losses to the left.
import { advantage, OURS } from './suites.mjs';
import { showRatio } from './table.mjs';

const WIDTH = 760;
const PLOT = { left: 250, right: 690, top: 64 };
const ROW_HEIGHT = 22;
const STYLE = `
  text { font: 13px system-ui, sans-serif; fill: #1f2328; }
  .page { fill: #ffffff; } .win { fill: #0969da; } .loss { fill: #bc4c00; } line { stroke: #d1d9e0; } .par { stroke: #59636e; }
  @media (prefers-color-scheme: dark) {
    text { fill: #f0f6fc; }
    .page { fill: #0d1117; } .win { fill: #4493f8; } .loss { fill: #f0883e; } line { stroke: #3d444d; } .par { stroke: #9198a1; }
  }`;

export function drawChart(results, workloads) {
  const bars = workloads
    .filter((workload) => results[workload].spark !== undefined)
    .map((workload) => ({ workload, ratio: advantage(results[workload][OURS], results[workload].spark) }))
    .filter(({ ratio }) => ratio > 0 && Number.isFinite(ratio))
    .sort((a, b) => b.ratio - a.ratio);
  const powers = bars.map(({ ratio }) => Math.log2(ratio));
  const [lowest, highest] = [Math.floor(Math.min(0, ...powers)), Math.ceil(Math.max(1, ...powers))];
  const x = (power) => Math.round(PLOT.left + ((power - lowest) / (highest - lowest)) * (PLOT.right - PLOT.left));
  const bottom = PLOT.top + bars.length * ROW_HEIGHT;
  const title = 'How many times better than Spark: faster, or smaller';

  const shapes = [`<text x="16" y="26" style="font-weight: 600">${title}</text>`];
  for (let power = lowest; power <= highest; power++) {
    const kind = power === 0 ? ' class="par"' : '';
    shapes.push(`<line${kind} x1="${x(power)}" x2="${x(power)}" y1="${PLOT.top - 4}" y2="${bottom}"/>`);
    shapes.push(`<text x="${x(power)}" y="${PLOT.top - 10}" text-anchor="middle">${showRatio(2 ** power)}</text>`);
  }
  for (const [i, { workload, ratio }] of bars.entries()) {
    const y = PLOT.top + i * ROW_HEIGHT;
    const [from, to] = [x(Math.min(0, powers[i])), x(Math.max(0, powers[i]))];
    shapes.push(
      `<text x="${PLOT.left - 12}" y="${y + 14}" text-anchor="end">${workload}</text>`,
      `<rect class="${ratio >= 1 ? 'win' : 'loss'}" x="${from}" y="${y + 2}" width="${Math.max(1, to - from)}" height="15"/>`,
      `<text x="${to + 6}" y="${y + 14}">${showRatio(ratio)}</text>`,
    );
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 16}" width="${WIDTH}" role="img">
<title>${title}</title>
<style>${STYLE}
</style>
<rect class="page" width="100%" height="100%" rx="6"/>
${shapes.join('\n')}
</svg>
`;
}
