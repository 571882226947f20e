// The charts' past. It is recorded whether or not anyone looks, since the question is usually "what just happened?".
import { setTimeout as sleep } from 'node:timers/promises';
import type { Totals } from '../core/stats.ts';
import { SECOND_MS } from '../core/units.ts';
import type { NodeStatus } from '../master/master-queries.ts';
import type { Monitor } from './monitor.ts';

const INTERVAL_MS = SECOND_MS;
const KEPT_INTERVALS = 300;
/** A read from another node is also a hit on the node that served it, so `remoteHits` would count it twice. */
const COUNTS = ['memoryHits', 'diskHits', 'misses', 'putBytes', 'spilledBytes', 'sentBytes', 'receivedBytes'] as const;

/** What all nodes together did in one interval. */
export type Activity = Pick<Totals, (typeof COUNTS)[number]> & { endedAt: number; durationMs: number };

/** Keeps `history` filled with the latest intervals, oldest first. It rejects once `signal` aborts. */
export async function recordActivity(monitor: Monitor, history: Activity[], signal: AbortSignal): Promise<never> {
  let last: { nodes: NodeStatus[]; at: number } | undefined;
  for (; ; await sleep(INTERVAL_MS, undefined, { signal })) {
    const nodes = await monitor.nodes({ askNodes: true });
    if (nodes === undefined) continue;
    const at = performance.now();
    if (last !== undefined) history.push(activityBetween(last.nodes, nodes, at - last.at));
    if (history.length > KEPT_INTERVALS) history.shift();
    last = { nodes, at };
  }
}

export function activityBetween(before: NodeStatus[], after: NodeStatus[], durationMs: number): Activity {
  const earlierStats = new Map(before.map(({ node, stats }) => [node.id, stats]));
  const growthOf = (count: keyof Totals) =>
    after.reduce((sum, { node, stats }) => {
      const earlier = earlierStats.get(node.id);
      // A node that has restarted counts from zero again, and one that is new has nothing to compare with.
      return stats === undefined || earlier === undefined ? sum : sum + Math.max(stats[count] - earlier[count], 0);
    }, 0);
  const counts = Object.fromEntries(COUNTS.map((count) => [count, growthOf(count)]));
  return { ...counts, endedAt: Date.now(), durationMs: Math.ceil(durationMs) } as Activity;
}
