// A pool of threads searches one table of 300,000 vectors. The table is in memory once, however many threads there are.
// Run it with: npx tsx examples/vector-search.ts
import { openStore } from 'blockyard';
import { Piscina } from 'piscina';

const VECTORS = 300_000;
const DIMENSIONS = 128;
const SHARDS = 8;

interface Match {
  readonly index: number;
  readonly distance: number;
}

await using store = await openStore({ memory: '256MB' });

const table = new Float32Array(VECTORS * DIMENSIONS).map(Math.random);
await store.put('vectors', table);

const pool = new Piscina({ filename: new URL('./vector-search-worker.mjs', import.meta.url).href });
const handle = store.handle();

async function nearest(query: Float32Array): Promise<Match> {
  const searches = Array.from({ length: SHARDS }, (_, shard): Promise<Match> => {
    const [start, end] = [shard, shard + 1].map((edge) => Math.floor((edge * VECTORS) / SHARDS));
    return pool.run({ handle, query, start, end });
  });
  return (await Promise.all(searches)).reduce((best, match) => (match.distance < best.distance ? match : best));
}

for (const index of [7, 123_456, 299_999]) {
  const query = table.slice(index * DIMENSIONS, (index + 1) * DIMENSIONS).map((x) => x + Math.random() / 10);
  const match = await nearest(query);
  console.log(`A blurred copy of vector ${index} is nearest to vector ${match.index} (${match.distance.toFixed(2)}).`);
}

const { memory } = await store.stats();
console.log(`${pool.threads.length} threads shared ${Math.round(memory.usedBytes / 2 ** 20)} MiB.`);
await pool.destroy();
