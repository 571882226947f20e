// The dashboard's page, in a real browser.
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { openDashboard, TOKEN } from '../dashboard/support.ts';
import { atEnd, bytesFor, eventually, MIB, openAudited, openCluster, range } from '../helpers/index.ts';
import { launchChromium } from './chromium.ts';

let browser: Browser;
beforeAll(async () => {
  browser = await launchChromium();
});
afterAll(() => browser.close());

/** The test fails if the page throws, breaks its content policy, or asks for anything from another origin. */
async function openPage(url: string, options = {}): Promise<Page> {
  const page = await browser.newPage(options);
  const complaints: string[] = [];
  page.on('pageerror', (error) => complaints.push(error.message));
  page.on('console', (message) => /Failed to load resource/.test(message.text()) || complaints.push(message.text()));
  page.on('request', (request) => new URL(request.url()).host === new URL(url).host || complaints.push(request.url()));
  atEnd(async () => {
    await page.close();
    expect(complaints).toEqual([]);
  });
  await page.goto(url);
  return page;
}

const expectTexts = (page: Page, selector: string, texts: unknown[]) =>
  eventually(async () => expect(await page.locator(selector).allTextContents()).toEqual(texts));

test("it follows a node's memory as it changes, without a reload", async () => {
  const store = await openAudited({ memory: '16MB' });
  const page = await openPage((await openDashboard(store)).url);
  await expectTexts(page, '#verdict', ['Healthy']);
  await expectTexts(page, '#blocks', ['No block matches.']);
  await store.put('k', bytesFor('k', 3 * MIB));
  await expectTexts(page, '.gauge:first-of-type dl div', ['cached3 MiB', 'unrolling0 B', 'execution0 B', 'free13 MiB']);
  await expectTexts(page, '#blocks td.id', ['k']);
  await eventually(async () => {
    await store.get('k');
    expect(await page.locator('.chart .legend b').first().textContent()).toBe('100%');
  });
  expect(await page.locator('.chart .line').first().getAttribute('d')).toMatch(/^M[\d.]+,0\.00/);
});

test('the block list is searched, sorted and paged, and a dataset links to its partitions', async () => {
  const store = await openAudited();
  const ids = range(60).map((index) => `item ${String(index).padStart(2, '0')}`);
  for (const [index, id] of ids.entries()) await store.put(id, Buffer.alloc(index));
  const { rddId } = await store.persist('rows', range(1000));
  const page = await openPage((await openDashboard(store)).url);
  await page.getByLabel('Search ids').fill('tem ');
  await expectTexts(page, '#blocks td.id', ids.toReversed().slice(0, 25));
  await page.getByLabel('Order').selectOption('id');
  await expectTexts(page, '#blocks td.id', ids.slice(0, 25));
  for (const [button, start, range] of [
    ['Next', 25, '26–50 of 60'],
    ['Next', 50, '51–60 of 60'],
    ['Previous', 25, '26–50 of 60'],
  ] as const) {
    await page.getByRole('button', { name: button }).click();
    await expectTexts(page, '#blocks td.id, #range', [...ids.slice(start, start + 25), range]);
    expect(await page.locator('#next').isDisabled()).toBe(start === 50);
  }
  await page.reload();
  await expectTexts(page, '#range', ['1–25 of 60']);
  await page.getByRole('link', { name: 'rows' }).click();
  await expectTexts(page, '#blocks td.id', [`rdd_${rddId}_0`]);
});

test('ids, names and racks are shown as text, and never widen a narrow window', async () => {
  const markup = '<b id="made">&amp;</b>';
  const [master] = await openCluster(1, { rack: markup });
  for (const id of [markup, 'a\n\u202eb', 'w'.repeat(1024)]) await master.put(id, 1);
  await master.persist(markup, [1]);
  const { url } = await openDashboard(master);
  const page = await openPage(`${url}#kind=block&order=id`, { viewport: { width: 360, height: 800 } });
  await expectTexts(page, '#blocks td.id', [markup, 'a\\u{a}\\u{202e}b', 'w'.repeat(1024)]);
  await expectTexts(page, '#groups td.id', [markup]);
  expect(await page.locator('.node').textContent()).toContain(`rack ${markup}`);
  expect(await page.locator('#made').count()).toBe(0);
  const overflows = (elements) => elements.map(({ scrollWidth, clientWidth }) => scrollWidth > clientWidth);
  expect(await page.locator('html, .listing').evaluateAll(overflows)).toEqual([false, false, false]);
});

test('the loss of a node leads to the blocks that it costs', async () => {
  const [master, member] = await openCluster(2);
  await member.put('only', 1);
  await member.put('both', 2, { replicas: 2 });
  const page = await openPage((await openDashboard(master)).url);
  await expectTexts(page, '.node .badge', ['master', 'live', 'live']);
  await member.close();
  await expectTexts(page, '#verdict, .node .badge', ['1 block lost', 'master', 'live', 'gone']);
  await page.locator('.total', { hasText: 'Under-replicated' }).getByRole('link').click();
  await expectTexts(page, '#blocks td.id, #blocks .badge', ['both', '1 of 2']);
  await page.locator('.total', { hasText: 'Lost' }).getByRole('link').click();
  await expectTexts(page, '#blocks td.id, #blocks .holder', ['only', `${member.address} (away)`]);
});

test('it says when its server or the master is away, and recovers when the server is back', async () => {
  const [master, member] = await openCluster(2, { timeout: '1s' });
  const dashboard = await openDashboard(member);
  const page = await openPage(dashboard.url);
  await expectTexts(page, '#verdict', ['Healthy']);
  await dashboard.close();
  await expectTexts(page, '#verdict', ['Disconnected']);
  await openDashboard(member, { listen: dashboard.address });
  await expectTexts(page, '#verdict, #problem', ['Healthy', '']);
  await master.close();
  await expectTexts(page, '#verdict, .node h3', ['Master away', member.address]);
});

test('a token in the address opens it, and its colours follow the system', async () => {
  const { address } = await openDashboard(await openAudited(), { token: TOKEN });
  const page = await openPage(`http://anyone:${encodeURIComponent(TOKEN)}@${address}/`, { colorScheme: 'dark' });
  await expectTexts(page, '#verdict', ['Healthy']);
  const backgroundRed = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  expect(await backgroundRed()).toBeLessThan(40);
  await page.emulateMedia({ colorScheme: 'light' });
  expect(await backgroundRed()).toBeGreaterThan(215);
});
