// `npm start`: keeps three million flights under a memory budget that is too small for them, and finds the busiest routes.
import { openStore } from 'blockyard';
import { countFlights, readAirports, readFlights } from './flights-data.ts';
import { withProgress } from './progress.ts';

const number = (value: number | bigint) => value.toLocaleString('en');
const mib = (bytes: number) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

// What does not fit goes to a temporary folder, which is gone once the store closes.
await using store = await openStore({ memory: '16MB' });

const flights = await store.persist('flights', withProgress('Storing', await countFlights(), readFlights()));
const { memory, disk } = await store.stats();

const totals = store.reduceByKey(withProgress('Scanning', flights.count, flights.values()), {
  key: (flight) => [flight.origin, flight.destination],
  value: (flight) => ({ count: 1, delay: flight.delay }),
  reduce: (a, b) => ({ count: a.count + b.count, delay: a.delay + b.delay }),
});
// Records can be read once, and a dataset as often as needed.
const routes = await store.persist(
  'routes',
  totals.map(([[from, to], total]) => ({ from, to, ...total })),
);

let totalDelay = 0n;
for await (const route of routes.values()) totalDelay += route.delay;

const withOrigin = store.join(routes.values(), readAirports(), {
  leftKey: (route) => route.from,
  rightKey: (airport) => airport.iata,
});
const withBoth = store.join(withOrigin, readAirports(), {
  leftKey: ([route]) => route.to,
  rightKey: (airport) => airport.iata,
});
const busiest = store.sort(withBoth, { key: ([[route]]) => route.count, descending: true, limit: 10 });

console.log(
  `\n${number(flights.count)} flights on ${number(routes.count)} routes, ${number(totalDelay)} minutes late in all.`,
);
console.log(
  `Under a budget of ${mib(memory.maxBytes)}, ${mib(memory.usedBytes)} stayed in memory and ${mib(disk.usedBytes)} went to disk.`,
);
console.log('\nRoute       Flights  Mean delay  Airports');
for await (const [[{ from, to, count, delay }, origin], destination] of busiest) {
  const meanDelay = `${(Number(delay) / count).toFixed(1)} min`;
  console.log(
    `${from} to ${to} ${number(count).padStart(8)} ${meanDelay.padStart(11)}  ${origin.name} to ${destination.name}`,
  );
}
