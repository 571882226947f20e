import type { MaybePromise } from '../core/async/async.ts';
import type { ElectedLeader } from './format.ts';

/** The state that a journal's commands add up to, on one node. */
export interface Replica {
  /** Empties the state, before the journal is replayed into it. That happens again to a standby that falls far behind. */
  reset(): MaybePromise<void>;
  /** Takes each command in order, until this node leads. A leader applies its own. The bytes may be kept. */
  apply(command: Buffer): void;
  /**
   * Commands that rebuild the state from empty, each of which is copied before the next is asked for. Only a leader is
   * asked. They must cover every `append` that resolved in an earlier turn of the event loop. Appends go on meanwhile, and
   * are all replayed on top, so applying one to a state that already has it, or has later ones, must end in the same state.
   */
  snapshot(): Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
  /** The standby has caught up, and another node leads, or did until it died. `undefined` once that one has resigned. */
  follow(leader: ElectedLeader | undefined): void;
  /** Asked before each attempt to be elected. Without it, the node may always lead. */
  mayLead?(): boolean;
  /** Called at this node's election, if the journal cannot have lost any entry of the term before. */
  noteWholeTerm?(epoch: number): void;
}
