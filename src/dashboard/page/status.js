// The page's headline: `{ tone, verdict, problem }`. A screen reader announces each change, so no text here ticks.
import { formatCount, formatTime, plural } from './format.js';
import { bucketFailureOf, isAnswering } from './node-look.js';

/** The worst thing that is true of the cluster. */
export function statusOf({ isMasterUp, masterSeenAt, nodes, departures, summary }) {
  if (!isMasterUp) {
    const since = masterSeenAt === undefined ? '' : ` since ${formatTime(masterSeenAt)}`;
    const problem = `The master has not answered${since}, so the cluster’s figures are unknown.`;
    return { tone: 'bad', verdict: 'Master away', problem };
  }
  const { lost, underReplicated } = summary ?? {};
  const away = nodes.filter((status) => !isAnswering(status)).length + departures.length;
  const failure = nodes.map(bucketFailureOf).find(Boolean);
  if (lost > 0) return { tone: 'bad', verdict: `${plural(lost, 'block')} lost` };
  if (failure !== undefined) {
    const problem = `Requests to the bucket have failed since ${formatTime(failure.since)}.`;
    return { tone: 'bad', verdict: 'Bucket failing', problem };
  }
  if (underReplicated > 0) return { tone: 'warning', verdict: `${formatCount(underReplicated)} under-replicated` };
  if (away > 0) return { tone: 'warning', verdict: `${plural(away, 'node')} away` };
  return summary === undefined ? { tone: 'plain', verdict: 'Counting blocks' } : { tone: 'good', verdict: 'Healthy' };
}

export function disconnectedStatus({ message }, answeredAt) {
  const since =
    answeredAt === undefined ? '' : `Disconnected since ${formatTime(answeredAt)}, when the figures below were taken. `;
  return { tone: 'bad', verdict: 'Disconnected', problem: since + message };
}
