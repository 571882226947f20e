import { openStore } from 'blockyard';
import { hash, record, touchRecords } from '../harness/data.mjs';
import { check, loadPeer, loopDelayMs, measure, peakRssMiB, quick, report, since, timed } from '../harness/measure.mjs';

export const title = 'Operators';
export const description = `
Each operator takes an array of 5M rows \`{ id, user, amount }\` over 1M users, within a budget that holds them, and every
result is read and checked. \`sort\` is by \`amount\` and \`sort-text\` by \`user\`; the others are by \`user\`, and \`join\` matches
each row with one of 1M user rows. \`-few\` has 1,000 users, \`-prefix\` puts the same 64 characters before each, \`-skew\` draws
them from a power law, and \`-sorted\` has them in order. \`-100\` is the time for 100 rows. The plain versions use
\`Array.prototype.toSorted\`, \`Map\` and \`Set\`. DuckDB has one thread, and its time includes taking the rows from JavaScript and
giving the results back. \`sort-1gb\` sorts 10M records of 110 bytes as JSON, and \`reduce-20m\` counts 20M distinct keys, each
from a generator, with a budget of 64 MiB and \`--max-old-space-size=128\`.`.trim();

const ROWS = quick ? 1_000_000 : 5_000_000;
const ROWS_PER_USER = 5;
const DUCKDB_CHUNK_ROWS = 2048;

const user = (row) => row.user;
const amount = (row) => row.amount;
const anyUser = (i, users) => hash(i, 0) % users;

const INPUTS = {
  '': {},
  '-few': { userCount: 1000 },
  '-prefix': { prefix: 'https://example.com/a/path/that/every/single/one/of/these/shares' },
  '-skew': { pick: (i, users) => Math.floor(users ** (hash(i, 0) / 2 ** 32)) - 1 },
  '-sorted': { pick: (i) => Math.floor(i / ROWS_PER_USER) },
};

function makeInput(count, { userCount = count / ROWS_PER_USER, prefix = '', pick = anyUser } = {}) {
  // Through bytes, so that each is a flat string of its own, as a parser would give.
  const name = (n) => Buffer.from(`${prefix}user-${String(n).padStart(7, '0')}`).toString();
  const row = (id) => ({ id, user: name(pick(id, userCount)), amount: (hash(id, 3) % 40_000_000) / 4 });
  return {
    rows: Array.from({ length: count }, (_, id) => row(id)),
    users: Array.from({ length: userCount }, (_, n) => ({ user: name(n), age: n % 80 })),
  };
}

/** Takes every result, in a way that no version can skip and all must agree on. */
class Tally {
  count = 0;
  sum = 0;

  add(number) {
    this.count++;
    this.sum += number;
  }

  /** For results whose order is fixed. */
  addInOrder(id) {
    this.count++;
    this.sum = (Math.imul(this.sum, 31) + id) | 0;
  }
}

async function each(records, visit) {
  for await (const batch of records.batches()) for (const result of batch) visit(result);
}

const blockyard = (store) => ({
  sort: ({ rows }, tally) => each(store.sort(rows, { key: amount }), (row) => tally.addInOrder(row.id)),
  'sort-text': ({ rows }, tally) => each(store.sort(rows, { key: user }), (row) => tally.addInOrder(row.id)),
  reduce: ({ rows }, tally) =>
    each(store.reduceByKey(rows, { key: user, value: amount, reduce: (a, b) => a + b }), ([, sum]) => tally.add(sum)),
  distinct: ({ rows }, tally) => each(store.distinct(rows, { key: user }), (row) => tally.add(row.id)),
  async group({ rows }, tally) {
    for await (const [, group] of store.groupByKey(rows, { key: user })) tally.add(sumOfIds(await group.toArray()));
  },
  join: ({ rows, users }, tally) =>
    each(store.join(rows, users, { leftKey: user, rightKey: user }), ([row, { age }]) => tally.add(row.id + age)),
});

function sumOfIds(rows) {
  let sum = 0;
  for (const row of rows) sum += row.id;
  return sum;
}

function groupByUser(rows) {
  const groups = new Map();
  for (const row of rows) {
    const group = groups.get(row.user);
    if (group === undefined) groups.set(row.user, [row]);
    else group.push(row);
  }
  return groups;
}

const plain = {
  sort({ rows }, tally) {
    for (const row of rows.toSorted((a, b) => a.amount - b.amount)) tally.addInOrder(row.id);
  },
  'sort-text'({ rows }, tally) {
    for (const row of rows.toSorted((a, b) => (a.user < b.user ? -1 : a.user > b.user ? 1 : 0)))
      tally.addInOrder(row.id);
  },
  reduce({ rows }, tally) {
    const sums = new Map();
    for (const row of rows) sums.set(row.user, (sums.get(row.user) ?? 0) + row.amount);
    for (const sum of sums.values()) tally.add(sum);
  },
  distinct({ rows }, tally) {
    const seen = new Set();
    for (const row of rows) if (seen.size < seen.add(row.user).size) tally.add(row.id);
  },
  group({ rows }, tally) {
    for (const group of groupByUser(rows).values()) tally.add(sumOfIds(group));
  },
  join({ rows, users }, tally) {
    const groups = groupByUser(users);
    for (const row of rows) for (const { age } of groups.get(row.user) ?? []) tally.add(row.id + age);
  },
};

async function duckdb() {
  const { DuckDBInstance, DuckDBDataChunk, DOUBLE, INTEGER, VARCHAR } = loadPeer('@duckdb/node-api');
  const connection = await (await DuckDBInstance.create(':memory:', { threads: '1' })).connect();
  const COLUMNS = { rows: { id: INTEGER, user: VARCHAR, amount: DOUBLE }, users: { user: VARCHAR, age: INTEGER } };

  async function load(table, rows) {
    const columns = Object.entries(COLUMNS[table]);
    await connection.run(`create or replace table "${table}" (${columns.map(([name, type]) => `"${name}" ${type}`)})`);
    const appender = await connection.createAppender(table);
    for (let start = 0; start < rows.length; start += DUCKDB_CHUNK_ROWS) {
      const part = rows.slice(start, start + DUCKDB_CHUNK_ROWS);
      const chunk = DuckDBDataChunk.create(Object.values(COLUMNS[table]), part.length);
      chunk.setColumns(columns.map(([name]) => part.map((row) => row[name])));
      appender.appendDataChunk(chunk);
    }
    appender.closeSync();
  }

  const query = (sql, visit) => async (input, tally) => {
    await load('rows', input.rows);
    if (sql.includes('users')) await load('users', input.users);
    const result = await connection.stream(sql);
    for (let chunk = await result.fetchChunk(); chunk?.rowCount > 0; chunk = await result.fetchChunk()) {
      for (const row of chunk.getRows()) visit(tally, row);
    }
  };
  // Whole rows need not come back: an id is enough to find the one that JavaScript still has.
  return {
    sort: query('select id from rows order by amount, id', (tally, [id]) => tally.addInOrder(id)),
    'sort-text': query('select id from rows order by "user", id', (tally, [id]) => tally.addInOrder(id)),
    reduce: query('select "user", sum(amount) from rows group by 1', (tally, [, sum]) => tally.add(sum)),
    distinct: query('select min(id) from rows group by "user"', (tally, [id]) => tally.add(id)),
    group: query('select "user", list(id) from rows group by 1', (tally, [, ids]) =>
      tally.add(ids.items.reduce((a, b) => a + b)),
    ),
    join: query('select id, age from rows join users using ("user")', (tally, [id, age]) => tally.add(id + age)),
  };
}

/** One operator on one input, `repeats` times a round. `sample` turns the seconds for one run into a figure. */
function inMemory(workload, name, createInput, repeats, sample, withDuckDb) {
  async function run(versions) {
    const input = createInput();
    const tallies = [];
    await measure(async () => {
      const seconds = await timed(repeats, 1, () => versions[name](input, tallies[tallies.push(new Tally()) - 1]));
      return [[workload, ...sample(seconds / repeats)]];
    });
    const expected = new Tally();
    plain[name](input, expected);
    const isRight = ({ count, sum }) => count === expected.count && sum === expected.sum;
    check(tallies.every(isRight), workload);
  }
  return {
    workloads: [workload],
    async run() {
      const store = await openStore({ memory: { offHeap: '4GB', heap: '1.5GB' } });
      await run(blockyard(store));
      await store.close();
    },
    peers: { node: () => run(plain), ...(withDuckDb && { duckdb: async () => run(await duckdb()) }) },
  };
}

function large(name, suffix) {
  const createInput = () => makeInput(ROWS, INPUTS[suffix]);
  return inMemory(`op-${name}${suffix}`, name, createInput, 1, (seconds) => ['records/s', ROWS / seconds], !suffix);
}

function small(name) {
  const sample = (seconds) => ['ms', seconds * 1000];
  return inMemory(`op-${name}-100`, name, () => makeInput(100), 200, sample, false);
}

function* generate(count, make) {
  for (let i = 0; i < count; i++) yield make(i);
}

/** Run once, since the peak of memory belongs to the whole process. */
function outOfCore(workload, count, work) {
  return {
    workloads: [workload, `${workload}-rss`, `${workload}-delay`],
    nodeFlags: ['--max-old-space-size=128'],
    async run() {
      const store = await openStore({ memory: '64MB' });
      const start = performance.now();
      const delayMs = await loopDelayMs(() => work(store, count));
      report(workload, 'records/s', count / since(start));
      report(`${workload}-rss`, 'MiB', peakRssMiB());
      report(`${workload}-delay`, 'ms', delayMs);
      await store.close();
    },
  };
}

async function sortRecords(store, count) {
  let balance = 0;
  const weighed = (i) => {
    const row = record(i);
    balance += touchRecords([row]);
    return row;
  };
  let last = { user: '' };
  await each(store.sort(generate(count, weighed), { key: user }), (row) => {
    check(last.user < row.user || (last.user === row.user && last.id < row.id), 'order');
    balance -= touchRecords([row]);
    last = row;
  });
  check(balance === 0, 'content');
}

async function countKeys(store, count) {
  // The hash is one to one, so every key differs.
  const keys = generate(count, (i) => `user-${hash(i, 0)}`);
  const counts = store.reduceByKey(keys, { key: (key) => key, value: () => 1, reduce: (a, b) => a + b });
  const tally = new Tally();
  await each(counts, ([, times]) => tally.add(times));
  check(tally.count === count && tally.sum === count, 'counts');
}

const OPERATORS = Object.keys(plain);
const AWKWARD = ['sort-text', 'reduce'].flatMap((name) => ['-prefix', '-skew', '-sorted'].map((kind) => [name, kind]));
const OUT_OF_CORE = [outOfCore('op-sort-1gb', 2 * ROWS, sortRecords), outOfCore('op-reduce-20m', 4 * ROWS, countKeys)];

export const scenarios = [
  ...OPERATORS.map((name) => large(name, '')),
  ...AWKWARD.map(([name, suffix]) => large(name, suffix)),
  large('reduce', '-few'),
  ...OPERATORS.map(small),
  ...OUT_OF_CORE,
];

export const targets = Object.fromEntries([
  ...OPERATORS.map((name) => [`op-${name}`, [{ peer: 'node', atLeast: 2 }]]),
  ...OPERATORS.map((name) => [`op-${name}-100`, [{ atMost: 1 }]]),
  ...AWKWARD.map(([name, suffix]) => [`op-${name}${suffix}`, [{ workload: `op-${name}`, atLeast: 0.5 }]]),
  ...OUT_OF_CORE.flatMap(({ workloads: [, rss, delay] }) => [
    [rss, [{ atMost: 64 + 128 }]],
    [delay, [{ atMost: 20 }]],
  ]),
]);
