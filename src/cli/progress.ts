import { formatSize, SECOND_MS } from '../core/units.ts';

/** A transfer that ends sooner than this shows no bar. */
const QUIET_MS = SECOND_MS / 2;

/** Passes chunks on, and shows a progress bar for them on stderr if that is a terminal and the transfer is long. */
export async function* withProgress(
  chunks: AsyncIterable<Buffer>,
  totalBytes: number | undefined,
): AsyncGenerator<Buffer> {
  if (!process.stderr.isTTY) return yield* chunks;
  const { SingleBar } = (await import('cli-progress')).default;
  const format = totalBytes ? '{bar} {percentage}%  {done} of {all}  {eta_formatted} left' : '{done}';
  const bar = new SingleBar({ format, stream: process.stderr, clearOnComplete: true, etaBuffer: 1000 });
  let doneBytes = 0;
  const labels = () => ({ done: formatSize(doneBytes), all: formatSize(totalBytes ?? 0) });
  const timer = setTimeout(() => bar.start(totalBytes || Number.MAX_SAFE_INTEGER, doneBytes, labels()), QUIET_MS);
  try {
    for await (const chunk of chunks) {
      doneBytes += chunk.length;
      if (bar.isActive) bar.update(doneBytes, labels());
      yield chunk;
    }
  } finally {
    clearTimeout(timer);
    bar.stop();
  }
}
