import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { type DashboardOptions, serveDashboard } from '../../src/dashboard/index.ts';
import type { Store } from '../../src/index.ts';
import { atEnd } from '../helpers/index.ts';

export const TOKEN = 'a-token:for-one-test';

/** A dashboard on a free port of the loopback interface, which is closed when the test ends. */
export async function openDashboard(store: Store, options: DashboardOptions = {}) {
  const dashboard = await serveDashboard(store, { listen: '127.0.0.1:0', ...options });
  atEnd(() => dashboard.close());
  return dashboard;
}

/** Unlike `fetch`, this can send any Host header and any path. */
export async function ask({ address }: { address: string }, path: string, options = {}) {
  const [response] = await once(request(`http://${address}`, { path, ...options }).end(), 'response');
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}
