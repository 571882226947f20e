// What the dashboard's page says, in a real browser, when a part of the cluster fails.
import { expect, test } from 'vitest';
import { openDashboard, startServe, TOKEN } from '../dashboard/support.ts';
import { MemoryJournal, openCandidate, openCandidates } from '../failover/support.ts';
import { startHttpProxy } from '../helpers/http-proxy.ts';
import {
  atEnd,
  connectAudited,
  expectCode,
  joinAudited,
  openAudited,
  openCluster,
  openMaster,
  tempDir,
} from '../helpers/index.ts';
import { expectTexts, useBrowser } from './dashboard-page.ts';
import { startS3 } from './s3.ts';

const openPage = useBrowser();

test('a server that stands still is "Disconnected", and since when, until it moves again', async () => {
  const { child, dashboardUrl } = await startServe(['--dashboard', '127.0.0.1:0']);
  const page = await openPage(dashboardUrl, { timezoneId: 'UTC' });
  await expectTexts(page, '#verdict, #results p', ['Healthy', 'No block matches.']);
  const stoppedAt = Date.now();
  child.kill('SIGSTOP');
  await expectTexts(page, '#verdict, #results p', ['Disconnected', /^Waiting for the dashboard’s server/]);
  const [, since] = /since (.* UTC)/.exec(await page.getByRole('alert').textContent());
  expect(Math.abs(Date.parse(since.replace(' at', '')) - stoppedAt)).toBeLessThan(4000);
  expect(await page.title()).toBe('Disconnected · Blockyard');
  child.kill('SIGCONT');
  await expectTexts(page, '#verdict, #problem, #results p', ['Healthy', '', 'No block matches.']);
});

test('after its server restarts, a page with a token recovers, and one with a key says what to open', async () => {
  const store = await openAudited();
  for (const [token, texts] of [
    [TOKEN, ['Healthy', '']],
    [undefined, ['Disconnected', /new at each start.*dashboard\.url/]],
  ] as const) {
    const dashboard = await openDashboard(store, { token });
    const page = await openPage(dashboard.url, { httpCredentials: { username: 'anyone', password: TOKEN } });
    await expectTexts(page, '#verdict', ['Healthy']);
    await dashboard.close();
    await expectTexts(page, '#verdict', ['Disconnected']);
    await openDashboard(store, { listen: dashboard.address, token });
    await expectTexts(page, '#verdict, #problem', texts);
  }
});

test('while the master is away no old row or rate passes for current, and a search runs once it is back', async () => {
  const master = await startServe([]);
  const member = await joinAudited(master);
  for (const id of ['apple', 'pear']) await member.put(id, 1);
  const page = await openPage(`${(await openDashboard(member)).url}#order=id`);
  await expectTexts(page, '#blocks td.id', ['apple', 'pear']);
  master.child.kill('SIGSTOP');
  await page.getByLabel('Search ids').fill('pe');
  expect(await page.locator('#blocks td, #range:not(:empty)').count()).toBe(0);
  await expectTexts(page, '#verdict, .node h3, #results p', ['Master away', member.address, /^Waiting for the master/]);
  await expectTexts(page, '#problem', [/has not answered since \d/]);
  await expectTexts(page, '.legend b', Array(6).fill('–'));
  await page.getByLabel('Search ids').fill('app');
  master.child.kill('SIGCONT');
  await expectTexts(page, '#verdict, #blocks td.id, #results p', ['Healthy', 'apple']);
});

test('served from connect({ dir }), it recovers once the store has restarted', async () => {
  const dir = tempDir();
  const first = await startServe(['--dir', dir]);
  const client = await connectAudited({ dir }, { timeout: '1s' });
  await client.put('kept', 1, { level: 'DISK_ONLY' });
  const page = await openPage((await openDashboard(client)).url);
  await expectTexts(page, '#verdict, #blocks td.id', ['Healthy', 'kept']);
  first.child.kill('SIGKILL');
  await expectTexts(page, '#verdict, #blocks td.id', ['Master away']);
  await startServe(['--dir', dir]);
  await expectTexts(page, '#verdict, #blocks td.id', ['Healthy', 'kept']);
});

test('a node that holds nothing is shown when it stalls and when it dies, until it is back', async () => {
  const master = await openMaster();
  const { child, closed, address } = await startServe(['--join', master.address]);
  const page = await openPage((await openDashboard(master)).url);
  const signs = '#verdict, .total:first-child dd, .node + .node :is(.badge, .explanation)';
  await expectTexts(page, signs, ['Healthy', '2 of 2', 'live']);
  child.kill('SIGSTOP');
  await expectTexts(page, signs, ['1 node away', '1 of 2', 'stalled', /not answered for \d+ s/]);
  child.kill('SIGKILL');
  await closed;
  await expectTexts(page, signs, ['1 node away', '1 of 2', 'gone', /^It left on \d/]);
  await joinAudited(master, { listen: address });
  await expectTexts(page, signs, ['Healthy', '2 of 2', 'live']);
});

test('the loss of a node leads to the blocks that it costs', async () => {
  const [master, member] = await openCluster(2);
  await member.put('only', 1);
  await member.put('both', 2, { replicas: 2 });
  const page = await openPage((await openDashboard(master)).url);
  await expectTexts(page, '.node .badge', ['master', 'live', 'live']);
  await member.close();
  await expectTexts(page, '#verdict, .node .badge', ['1 block lost', 'master', 'live', 'gone']);
  await page.getByRole('link', { name: '1 Under-replicated' }).click();
  await expectTexts(page, '#blocks td.id, #blocks .badge', ['both', '1 of 2']);
  await page.getByRole('link', { name: '1 Lost' }).click();
  await expectTexts(page, '#blocks td.id, #blocks .holder', ['only', `${member.address} (away)`]);
});

test("a standby's page shows who leads, follows a takeover, and warns once no standby is left", async () => {
  const [first, second] = await openCandidates(new MemoryJournal(), 2, { leaderTimeout: '1m' });
  const spare = await joinAudited(first, { join: [first.address, second.address], holdsBlocks: false });
  const page = await openPage((await openDashboard(second)).url);
  const journal = '[aria-label=Journal] :is(.badge, dd)';
  await expectTexts(page, journal, ['1 standby', first.address, second.address, '1']);
  await expectTexts(page, '.node .badge.plain', ['leader', 'standby', 'no blocks']);
  await first.close();
  await expectTexts(page, journal, ['no standby', second.address, /^None/, '2']);
  await expectTexts(page, '.node:has(.badge.plain) :is(h3, .badge.plain)', [
    second.address,
    'leader',
    spare.address,
    'no blocks',
  ]);
});

test('a bucket that is down, though the store is idle, or that refuses only writes, is shown until it works', async () => {
  const server = await startS3();
  atEnd(() => server.stop());
  const proxy = await startHttpProxy(server.endpoint);
  const store = await openCandidate(new MemoryJournal(), { bucket: server.bucket(proxy.endpoint) });
  const { url } = await openDashboard(store);
  const page = await openPage(url);
  const signs = '#verdict, #problem, [aria-label=Bucket] :is(.badge, .explanation)';
  const failing = (reason) => ['Bucket failing', /have failed since \d/, 'failing', reason];
  await expectTexts(page, signs, ['Healthy', '']);

  proxy.fault = () => 'slow-down';
  await expectTexts(page, signs, failing(new RegExp(`^${store.address}: Could not .* It answered 503`)));
  expect(await (await fetch(`${url}metrics`)).text()).toContain(`blockyard_bucket_failing{node="${store.id}"} 1`);
  proxy.fault = () => undefined;
  await expectTexts(page, signs, ['Healthy', '']);

  proxy.fault = ({ method }) => (method === 'PUT' ? { status: 403 } : undefined);
  await expectCode(store.put('cold', 1, { inBucket: true }), 'ERR_BUCKET_REFUSED');
  await expectTexts(page, signs, failing(/Could not write .* do not allow this/));
  proxy.fault = () => undefined;
  await store.put('cold', 1, { inBucket: true });
  await expectTexts(page, signs, ['Healthy', '']);
});
