// The tasks of flights-piscina.ts.
import { attach } from 'blockyard';
import { Piscina } from 'piscina';
import { tsImport } from 'tsx/esm/api';

// A thread does not inherit the loader that runs TypeScript.
const { map, combine, reduce } = await tsImport('./flights-job.ts', import.meta.url);
const store = await attach(Piscina.workerData);

export function runMap({ shuffle, ...input }) {
  return store.task(async (task) => {
    const options = { key: ([route]) => route, value: ([, count]) => count, reduce: combine };
    await task.writeShuffle(shuffle, input.part, await map(input, { task }), options);
  });
}

export function runReduce({ shuffle, partition }) {
  return reduce(store.readShuffle(shuffle, partition, { reduce: combine }));
}
