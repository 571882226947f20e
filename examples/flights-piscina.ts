// `npx tsx examples/flights-piscina.ts`: a map-reduce on a pool of threads, which share one store and one budget.
import { openStore } from 'blockyard';
import { Piscina } from 'piscina';
import { MAPS, PARTITIONS, print, readStates } from './flights-job.ts';

const times = <T>(count: number, run: (index: number) => Promise<T>) =>
  Promise.all(Array.from({ length: count }, (_, index) => run(index)));

await using store = await openStore({ memory: '64MB' });
const filename = new URL('./flights-piscina-worker.mjs', import.meta.url).href;
const pool = new Piscina({ filename, workerData: store.handle(), maxThreads: MAPS });

const states = await store.broadcast(await readStates());
const shuffle = await store.createShuffle({ maps: MAPS, partitions: PARTITIONS });
await times(MAPS, (part) => pool.run({ shuffle, part, states }, { name: 'runMap' }));
print(await times(PARTITIONS, (partition) => pool.run({ shuffle, partition }, { name: 'runReduce' })));
await pool.destroy();
