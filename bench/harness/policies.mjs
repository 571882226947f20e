// Other eviction policies, for blocks of one size. Each gives its hits on a trace, with room for `capacity` blocks.

/** Removes and returns the oldest key of a Map or Set. An iterator that is kept does not pass the same gaps again. */
function shifter(collection) {
  const keys = collection.keys();
  return () => {
    const key = keys.next().value;
    collection.delete(key);
    return key;
  };
}

/** Spark's policy. */
export function lru(trace, capacity) {
  const cached = new Set();
  const shift = shifter(cached);
  let hits = 0;
  for (const key of trace) {
    if (cached.delete(key)) hits++;
    else if (cached.size === capacity) shift();
    cached.add(key);
  }
  return hits;
}

/** Yang et al., "FIFO queues are all you need for cache eviction", SOSP 2023. */
export function s3Fifo(trace, capacity) {
  const [small, main, ghost] = [new Set(), new Set(), new Set()];
  const [shiftSmall, shiftMain, shiftGhost] = [small, main, ghost].map(shifter);
  const reads = new Map();
  function step() {
    const isSmall = small.size >= capacity / 10 || main.size === 0;
    const key = isSmall ? shiftSmall() : shiftMain();
    if (reads.get(key) > (isSmall ? 1 : 0)) {
      reads.set(key, isSmall ? 0 : reads.get(key) - 1);
      main.add(key);
      return;
    }
    reads.delete(key);
    if (isSmall && ghost.add(key).size > 0.9 * capacity) shiftGhost();
  }
  let hits = 0;
  for (const key of trace) {
    if (reads.has(key)) {
      hits++;
      reads.set(key, Math.min(reads.get(key) + 1, 3));
      continue;
    }
    const queue = ghost.delete(key) ? main : small;
    while (reads.size >= capacity) step();
    queue.add(key);
    reads.set(key, 0);
  }
  return hits;
}

/** Belady's: evicts the block whose next use is furthest off. */
export function optimum(trace, capacity) {
  const nextUse = new Int32Array(trace.length);
  const seenAt = new Map();
  for (let at = trace.length - 1; at >= 0; at--) {
    nextUse[at] = seenAt.get(trace[at]) ?? trace.length + at;
    seenAt.set(trace[at], at);
  }
  /** The next use of each cached block, in order. */
  const uses = [];
  let hits = 0;
  for (let at = 0; at < trace.length; at++) {
    if (uses[0] === at) {
      hits++;
      uses.shift();
    } else if (uses.length === capacity) uses.pop();
    uses.splice(uses.findLastIndex((use) => use < nextUse[at]) + 1, 0, nextUse[at]);
  }
  return hits;
}
