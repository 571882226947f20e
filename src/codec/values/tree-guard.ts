import { MAX_TREE_DEPTH } from './format.ts';

/** Thrown when a value cannot, or should not, be walked as a tree. It never reaches the user. */
export const NOT_A_TREE = Symbol('not a tree');

/** Work is counted in values. An ordinary frame is finished before the first sample. */
const UNWATCHED_WORK = 65_536;
const SAMPLE_WORK = 256;
/** Sharing is cheaper to copy than to track, until it is both this much work and this many times all the rest. */
const MAX_REPEATED_WORK = 1_000_000;
const MAX_REPEATED_RATIO = 8;

/**
 * Remembering every object would triple the cost of a walk, so values are taken for trees. This guard notices when that
 * is a mistake: a cycle shows as depth, and references that multiply show as the same objects in a sample of the work.
 */
export class TreeGuard {
  #pendingWork = -UNWATCHED_WORK;
  #freshWork = 0;
  #repeatedWork = 0;
  #sampled: Set<unknown> | undefined;

  reset(): void {
    this.#pendingWork = -UNWATCHED_WORK;
    this.#freshWork = 0;
    this.#repeatedWork = 0;
    this.#sampled = undefined;
  }

  /** Call before walking the `work` values inside `container`. */
  enter(container: unknown, work: number, depth: number): void {
    if (depth >= MAX_TREE_DEPTH) throw NOT_A_TREE;
    this.#pendingWork += work;
    if (this.#pendingWork >= SAMPLE_WORK) this.#sample(container);
  }

  /** The same for many containers, which hold `work` values between them. */
  enterAll(containers: readonly unknown[], work: number, depth: number): void {
    const samples = Math.min(Math.ceil((work + 1) / SAMPLE_WORK), containers.length);
    for (let i = 0; i < samples; i++)
      this.enter(containers[Math.floor((i * containers.length) / samples)], Math.ceil(work / samples), depth);
  }

  #sample(container: unknown): void {
    this.#sampled ??= new Set();
    if (this.#sampled.has(container)) this.#repeatedWork += this.#pendingWork;
    else this.#freshWork += this.#pendingWork;
    this.#sampled.add(container);
    this.#pendingWork = 0;
    if (this.#repeatedWork > Math.max(MAX_REPEATED_WORK, this.#freshWork * MAX_REPEATED_RATIO)) throw NOT_A_TREE;
  }
}
