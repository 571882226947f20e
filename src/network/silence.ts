// Time is counted in turns of a timer rather than read from a clock. A stall of this process, however long, is then one
// turn, and what arrived meanwhile is read before the next.
const TURNS = 4;
const MAX_TIMER_MS = 2 ** 31 - 1;

export interface SilentPeer {
  /** Whether anything is expected of the peer now. */
  isOwed(): boolean;
  /** Asks for a sign of life. */
  probe(): void;
  giveUp(): void;
}

export interface SilenceWatch {
  heard(): void;
  stop(): void;
}

function everyTurn(timeoutMs: number, onTurn: () => void): () => void {
  const timer = setInterval(onTurn, Math.min(Math.ceil(timeoutMs / TURNS), MAX_TIMER_MS)).unref();
  return () => clearInterval(timer);
}

/** Gives up on a peer that owes something and has been silent for `timeoutMs`, or up to a quarter longer. */
export function watchSilence(timeoutMs: number, peer: SilentPeer): SilenceWatch {
  let silentTurns = 0;
  const stop = everyTurn(timeoutMs, () => {
    if (!peer.isOwed()) silentTurns = 0;
    else if (++silentTurns > TURNS) peer.giveUp();
    else peer.probe();
  });
  const heard = () => {
    silentTurns = 0;
  };
  return { heard, stop };
}

/** Calls `onExpiry` after `timeoutMs`, unless the function that it returns is called first. */
export function startDeadline(timeoutMs: number, onExpiry: () => void): () => void {
  let turns = 0;
  const stop = everyTurn(timeoutMs, () => {
    if (++turns < TURNS) return;
    stop();
    onExpiry();
  });
  return stop;
}
