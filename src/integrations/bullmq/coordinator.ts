import { type Job, type Queue, type RedisClient, UnrecoverableError, WaitingChildrenError } from 'bullmq';
import { dismiss } from '../../core/async/background.ts';
import { hasCode } from '../../core/errors.ts';
import type { Store } from '../../store/store.ts';
import { MAX_RECOVERIES, retryDelayMs } from '../map-reduce/steps.ts';
import { type CoordinatorData, MAP, REDUCE, type Report, type TaskData, taskOptions } from './jobs.ts';
import { createFromRecipe } from './shuffle-recipe.ts';

/** Two waves, of maps and then of reducers, for the first try and for each recovery. */
const MAX_WAVES = 2 * (1 + MAX_RECOVERIES);

/** One start of a map-reduce's own job. jobs.ts has the plan. */
export class Coordinator {
  readonly #store: Store;
  readonly #queue: Queue;
  readonly #job: Job<CoordinatorData>;

  constructor(store: Store, queue: Queue, job: Job<CoordinatorData>) {
    this.#store = store;
    this.#queue = queue;
    this.#job = job;
  }

  /** Takes the job as far as it can go without waiting for its children. */
  async advance(token: string): Promise<unknown[]> {
    const job = this.#job;
    if (job.data.hasFailed) await this.#startAfresh();
    const partitions = Array.from({ length: job.data.shuffle.partitions }, (_, partition) => partition);
    for (;;) {
      await this.#checkChildren();
      await forgetStarts(this.#queue, job);
      if (await job.moveToWaitingChildren(token)) throw new WaitingChildrenError();
      // The last child may have failed in between.
      await this.#checkChildren();
      const reports = this.#ofThisRun(await job.getChildrenValues<Report>());
      const results = new Map(reports.flatMap(({ reduced }) => (reduced ? [[reduced.partition, reduced.result]] : [])));
      const unreduced = partitions.filter((partition) => !results.has(partition));
      if (unreduced.length === 0) {
        await this.#removeShuffle();
        return partitions.map((partition) => results.get(partition));
      }
      await this.#addNextWave(reports, unreduced);
    }
  }

  async #addNextWave(reports: readonly Report[], unreduced: readonly number[]): Promise<void> {
    const wave = 1 + reports.reduce((last, report) => Math.max(last, report.wave), -1);
    const fetchFailure = reports.find((report) => report.wave === wave - 1 && report.fetchFailure)?.fetchFailure;
    if (wave >= MAX_WAVES) {
      await this.#fail(`Map output was still lost after ${MAX_RECOVERIES} reruns. ${fetchFailure ?? ''}`);
    }
    const missingMaps = await this.#store.missingMaps(this.#job.data.shuffle).catch((error) => {
      if (hasCode(error, 'ERR_BLOCK_NOT_FOUND')) return this.#fail(error.message);
      throw error;
    });
    if (missingMaps.length > 0) return this.#addTasks(MAP, wave, missingMaps, 0);
    // Output that could not be fetched, and yet is not missing, is on a node that the master is still waiting for.
    return this.#addTasks(REDUCE, wave, unreduced, fetchFailure === undefined ? 0 : retryDelayMs(wave));
  }

  async #addTasks(name: string, wave: number, indexes: readonly number[], delay: number): Promise<void> {
    const job = this.#job;
    const { shuffle, inputs } = job.data;
    const opts = { ...taskOptions(job.opts), delay, parent: { id: job.id as string, queue: job.queueQualifiedName } };
    const tasks = indexes.map((index) => {
      const data: TaskData = { shuffle, wave, index, input: name === MAP ? inputs[index] : undefined };
      return { name, data, opts: { ...opts, jobId: `${this.#taskIdPrefix}${wave}-${name}-${index}` } };
    });
    await this.#queue.addBulk(tasks);
  }

  get #taskIdPrefix(): string {
    const { id, data } = this.#job;
    return data.retries ? `${id}-retry${data.retries}-` : `${id}-`;
  }

  /** BullMQ also keeps what the children of earlier runs left. The first run's maps have ids of BullMQ's choosing. */
  #ofThisRun<T>(byChildKey: Record<string, T>): T[] {
    const keyPrefix = this.#job.data.retries ? `${this.#job.queueQualifiedName}:${this.#taskIdPrefix}` : '';
    return Object.entries(byChildKey).flatMap(([key, value]) => (key.startsWith(keyPrefix) ? [value] : []));
  }

  async #checkChildren(): Promise<void> {
    const [reason] = this.#ofThisRun(await this.#job.getIgnoredChildrenFailures());
    if (reason !== undefined) await this.#fail(`A task of the map-reduce failed: ${reason}`);
  }

  async #fail(reason: string): Promise<never> {
    await this.#job.removeUnprocessedChildren();
    await this.#job.updateData({ ...this.#job.data, hasFailed: true });
    await this.#removeShuffle();
    throw new UnrecoverableError(reason);
  }

  async #startAfresh(): Promise<void> {
    const { data } = this.#job;
    await this.#job.removeUnprocessedChildren();
    const shuffle = await createFromRecipe(this.#store, data.recipe);
    await this.#job.updateData({ ...data, shuffle, retries: (data.retries ?? 0) + 1, hasFailed: false });
  }

  /** A shuffle that cannot be removed expires, which is better than losing the job's result or its reason. */
  async #removeShuffle(): Promise<void> {
    await this.#store.removeShuffle(this.#job.data.shuffle).catch(dismiss);
  }
}

interface RedisOwner {
  readonly client?: Promise<RedisClient>;
}

/**
 * BullMQ counts each waking from a wave as a start, so a worker's `maxStartedAttempts` would fail a healthy job. This
 * does to Redis what `job.retry` does for `resetAttemptsStarted`, which BullMQ offers only for a job that has ended.
 */
async function forgetStarts(queue: Queue, job: Job): Promise<void> {
  // The client belongs to the backend in BullMQ 6, and to the queue in 5.
  const client = await ((queue.backend ?? queue) as RedisOwner).client;
  await client?.hdel(queue.toKey(job.id as string), 'ats');
}
