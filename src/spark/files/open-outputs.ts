import { SECOND_MS } from '../../core/units.ts';
import type { ExecutorDirs } from './layout.ts';
import type { MapOutput } from './map-output.ts';

const MAX_OPEN_OUTPUTS = 2048;
/** Short, because a file that is kept open keeps its disk space after Spark has deleted it. */
const KEEP_MS = SECOND_MS;

/**
 * Keeps maps' outputs open for a moment, since all of a stage's reducers read the same ones. When full it keeps what
 * it has: reducers go round the maps in order, so dropping the oldest would drop each just before its next use.
 */
export class OpenOutputs {
  readonly #outputs = new Map<ExecutorDirs, Map<string, MapOutput>>();
  #count = 0;
  #timer: NodeJS.Timeout | undefined;

  /** Good until the next `await`. */
  get(executor: ExecutorDirs, map: string): MapOutput | undefined {
    return this.#outputs.get(executor)?.get(map);
  }

  /** Takes over the duty to release `output`. */
  add(executor: ExecutorDirs, map: string, output: MapOutput): void {
    const outputs = this.#outputs.get(executor) ?? new Map<string, MapOutput>();
    if (this.#count === MAX_OPEN_OUTPUTS || outputs.has(map)) {
      output.release();
      return;
    }
    this.#outputs.set(executor, outputs.set(map, output));
    if (this.#count++ === 0) this.#timer = setTimeout(() => this.releaseAll(), KEEP_MS).unref();
  }

  releaseAll(): void {
    for (const outputs of this.#outputs.values()) for (const output of outputs.values()) output.release();
    this.#outputs.clear();
    this.#count = 0;
    clearTimeout(this.#timer);
  }
}
