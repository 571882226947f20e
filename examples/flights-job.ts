// The job that flights-piscina.ts and flights-bullmq.ts both run: the busiest routes between states.
import type { BroadcastRef, Records, Task } from 'blockyard';
import { readAirports, readFlights } from './flights-data.ts';

export const MAPS = 4;
export const PARTITIONS = 3;

export type Route = [from: string | null, to: string | null];
export interface Input {
  part: number;
  states: BroadcastRef<Map<string, string>>;
}

/** The state of each airport. It is broadcast, so each thread or process decodes it once. */
export async function readStates(): Promise<Map<string, string>> {
  return new Map((await readAirports().toArray()).map(({ iata, state }) => [iata, state]));
}

export async function map({ part, states }: Input, { task }: { task: Task }) {
  const stateOf = await task.readBroadcast(states);
  return readFlights(part, MAPS).map(({ origin, destination }): [Route, number] => [
    [stateOf.get(origin) ?? null, stateOf.get(destination) ?? null],
    1,
  ]);
}

export const combine = (a: number, b: number) => a + b;

export function reduce(counts: Records<[Route, number]>) {
  return counts.toArray();
}

export function print(partitions: [Route, number][][]): void {
  const counts = partitions.flat().sort(([, a], [, b]) => b - a);
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  console.log(`${total.toLocaleString('en')} flights between ${counts.length.toLocaleString('en')} pairs of states.`);
  for (const [[from, to], count] of counts.slice(0, 5))
    console.log(`${from} to ${to} ${count.toLocaleString('en').padStart(8)}`);
}
