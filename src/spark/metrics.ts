import { Counter, Gauge, Registry } from 'prom-client';
import { COUNTER_HELP, type ShuffleCounters } from './counters.ts';
import type { Page } from './http-server.ts';
import type { ShuffleServiceStats } from './shuffle-service.ts';

const GAUGE_HELP = { registeredExecutors: 'Executors that are registered.', openConnections: 'Connections now open.' };

function metricName(field: string): string {
  return `blockyard_shuffle_${field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)}`;
}

/** The figures in Prometheus's text format. */
export async function metricsPage(stats: ShuffleServiceStats): Promise<Page> {
  const registry = new Registry();
  const registers = [registry];
  for (const [field, help] of Object.entries(COUNTER_HELP)) {
    new Counter({ name: `${metricName(field)}_total`, help, registers }).inc(stats[field as keyof ShuffleCounters]);
  }
  for (const [field, help] of Object.entries(GAUGE_HELP)) {
    new Gauge({ name: metricName(field), help, registers }).set(stats[field as keyof typeof GAUGE_HELP]);
  }
  return { contentType: registry.contentType, body: await registry.metrics() };
}
