import { Records } from 'blockyard';
import { Presets, SingleBar } from 'cli-progress';

/** The same records, with a progress bar on stderr while they are read. Outside a terminal it is a line a second. */
export function withProgress<T>(label: string, total: number, records: Records<T>): Records<T> {
  const isTerminal = process.stderr.isTTY;
  const format = `${label.padEnd(10)} ${isTerminal ? '{bar} ' : ''}{percentage}%  {value} of {total}`;
  const bar = new SingleBar(
    { format, noTTYOutput: true, notTTYSchedule: 1000, linewrap: true },
    Presets.shades_classic,
  );
  async function* batches() {
    bar.start(total, 0);
    try {
      for await (const batch of records.batches()) {
        bar.increment(batch.length);
        yield batch;
      }
    } finally {
      bar.stop();
    }
  }
  return Records.fromBatches(batches());
}
