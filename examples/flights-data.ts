// Three million US flights of 2001, and the airports that they name, from the vega-datasets package.
import { createReadStream } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Records } from 'blockyard';
import { parse } from 'csv-parse';
import { asyncBufferFromFile, parquetMetadataAsync, parquetScan } from 'hyparquet';
import { compressors } from 'hyparquet-compressors';

export interface Flight {
  date: Date;
  /** Minutes late; negative if early. */
  delay: bigint;
  /** Miles. */
  distance: bigint;
  origin: string;
  destination: string;
}

export interface Airport {
  iata: string;
  name: string;
  city: string;
  state: string;
}

const dataPath = (name: string) => fileURLToPath(new URL(`../data/${name}`, import.meta.resolve('vega-datasets')));
const FLIGHTS_PATH = dataPath('flights-3m.parquet');
const COLUMNS = ['date', 'delay', 'distance', 'origin', 'destination'];

export async function countFlights(): Promise<number> {
  return Number((await parquetMetadataAsync(await asyncBufferFromFile(FLIGHTS_PATH))).num_rows);
}

/**
 * Every flight, or one of several parts that are each about as large. The columns of one row group of the file are in
 * memory at a time, and rows are made as they are read.
 */
export function readFlights(part = 0, parts = 1): Records<Flight> {
  return Records.fromBatches(flightBatches(part, parts));
}

async function* flightBatches(part: number, parts: number): AsyncGenerator<Flight[]> {
  const scan = await parquetScan({ file: await asyncBufferFromFile(FLIGHTS_PATH), compressors });
  for (const range of scan.ranges.filter((_, index) => index % parts === part)) {
    const columns = await Promise.all(COLUMNS.map((column) => scan.readColumn({ column, ...range })));
    yield* Records.from(toRows(columns)).batches();
  }
}

function* toRows([date, delay, distance, origin, destination]: ArrayLike<unknown>[]): Generator<Flight> {
  for (let i = 0; i < date.length; i++) {
    yield {
      date: date[i],
      delay: delay[i],
      distance: distance[i],
      origin: origin[i],
      destination: destination[i],
    } as Flight;
  }
}

export function readAirports(): Records<Airport> {
  const file = createReadStream(dataPath('airports.csv'));
  return Records.from(file.compose(parse({ columns: true })));
}
