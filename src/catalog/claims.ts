import { abortable, type Deferred, deferred, ignore, type MaybePromise } from '../core/async/async.ts';
import { type BlockKey, showKey } from '../core/block-id.ts';
import type { ClaimName, ClaimRequest, Hold } from '../core/blocks.ts';
import { BlockyardError } from '../core/errors.ts';
import { TransientMap } from '../core/transient-map.ts';
import { RemovedTags } from './removed-tags.ts';

interface Claim extends ClaimName {
  /** By the clock of `RemovedTags`. */
  readonly grantedAt: number;
  /** A put or a removal has come in between, and wins over the build. */
  isOvertaken: boolean;
  /** Made by the first caller to wait. */
  changed: Deferred<void> | undefined;
  /** What its build is waiting for, or is building in turn. */
  requests: Set<ClaimRequest> | undefined;
}

/** Hears what a later run of the catalog has to know, to judge the builds that are under way now. */
export interface ClaimObserver {
  onOvertaken(claimId: number): void;
  onTagRemoved(tag: string): void;
}

/**
 * Who is building which block, so that each is built once across all threads and nodes. The builds that ask for other
 * blocks form a wait-for graph. Only asking adds an edge, so that is where a cycle is refused.
 */
export class Claims {
  readonly #claims = new TransientMap<BlockKey, Claim>();
  readonly #removedTags = new RemovedTags();
  readonly #nextId: () => number;
  readonly #observer: ClaimObserver;

  constructor(nextId: () => number, observer: ClaimObserver) {
    this.#nextId = nextId;
    this.#observer = observer;
  }

  /** Waits until nobody else is building the block, or gives `undefined` as soon as `isBuilt`. */
  claim(request: ClaimRequest, isBuilt: () => boolean, signal?: AbortSignal): MaybePromise<Hold | undefined> {
    if (isBuilt()) return undefined;
    if (this.#claims.has(request.key)) return this.#claimWhenFree(request, isBuilt, signal);
    return this.grant(request.key, undefined, this.#noteRequest(request));
  }

  async #claimWhenFree(request: ClaimRequest, isBuilt: () => boolean, signal: AbortSignal | undefined) {
    const endRequest = this.#noteRequest(request);
    let granted: Hold | undefined;
    try {
      do {
        const other = this.#claims.get(request.key);
        if (other === undefined) {
          granted = this.grant(request.key, undefined, endRequest);
          return granted;
        }
        other.changed ??= deferred();
        await abortable(other.changed.promise, signal);
      } while (!isBuilt());
      return undefined;
    } finally {
      if (granted === undefined) endRequest();
    }
  }

  /** Nobody else may hold the block's claim. `id` is given for one that an earlier run of the catalog granted. */
  grant(key: BlockKey, id = this.#nextId(), onRelease = ignore): Hold {
    const grantedAt = this.#removedTags.now;
    const claim: Claim = { key, id, grantedAt, isOvertaken: false, changed: undefined, requests: undefined };
    this.#claims.set(key, claim);
    const release = () => {
      if (this.#claims.get(key) === claim) this.#claims.delete(key);
      if (this.#claims.size === 0) this.#removedTags.clear();
      onRelease();
      wakeWaiters(claim);
    };
    return { id, release };
  }

  /** Whether its build may still store a block that has these tags. */
  isValid(key: BlockKey, claimId: number, tags: readonly string[] = []): boolean {
    const claim = this.#claims.get(key);
    return claim?.id === claimId && !claim.isOvertaken && !this.#removedTags.anySince(claim.grantedAt, tags);
  }

  overtake(key: BlockKey): void {
    const claim = this.#claims.size === 0 ? undefined : this.#claims.get(key);
    if (claim === undefined) return;
    this.#observer.onOvertaken(claim.id);
    claim.isOvertaken = true;
    wakeWaiters(claim);
  }

  overtakeAll(matches: (key: BlockKey) => boolean): void {
    for (const key of this.#claims.keys()) if (matches(key)) this.overtake(key);
  }

  /** Overtakes the builds under way that turn out to have this tag. */
  overtakeTag(tag: string): void {
    if (this.#claims.size === 0) return;
    this.#removedTags.add(tag);
    this.#observer.onTagRemoved(tag);
  }

  /** If a build is asking, it waits for the block until the function that is given is called. */
  #noteRequest(request: ClaimRequest): () => void {
    const asker = request.asker && this.#claims.get(request.asker.key);
    if (asker === undefined || asker.id !== request.asker?.id) return ignore;
    const path = this.#pathOfWaits(request.key, asker.key);
    if (path !== undefined) {
      const cycle = [asker.key, ...path].map(showKey).join(' -> ');
      const message = `The build of ${showKey(asker.key)} would wait for itself: ${cycle}. Give each step an id of its own.`;
      throw new BlockyardError('ERR_INVALID_STATE', message);
    }
    const edge = { ...request };
    asker.requests = (asker.requests ?? new Set<ClaimRequest>()).add(edge);
    return () => void asker.requests?.delete(edge);
  }

  /** The builds from `first` to `last`, each of which waits for the next. A breadth-first search. */
  #pathOfWaits(first: BlockKey, last: BlockKey): BlockKey[] | undefined {
    const reachedFrom = new Map<BlockKey, BlockKey | undefined>([[first, undefined]]);
    for (const waiting of reachedFrom.keys()) {
      for (const { key } of this.#claims.get(waiting)?.requests ?? []) {
        if (!reachedFrom.has(key)) reachedFrom.set(key, waiting);
      }
    }
    if (!reachedFrom.has(last)) return undefined;
    const path: BlockKey[] = [];
    for (let key: BlockKey | undefined = last; key !== undefined; key = reachedFrom.get(key)) path.push(key);
    return path.reverse();
  }
}

function wakeWaiters(claim: Claim): void {
  claim.changed?.resolve();
  claim.changed = undefined;
}
