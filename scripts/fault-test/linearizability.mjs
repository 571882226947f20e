// Decides whether the calls on one id could have happened one at a time, each between its start and its end.
//
// This is just-in-time linearization (Lowe, "Testing for linearizability", 2017). It walks through time keeping every
// state that the register could be in, and applies a call only once it, or one that overlaps it, has to end.
//
// A call is { type: 'put' | 'remove' | 'get', start, end, value, result }. Each put has a value of its own; a get's
// `value` is what it read, or null; a remove's `result` says whether there was a block. A write with no `end` has an
// unknown outcome: it may take effect at any time after its start, or never. Trying each subset of those would never
// finish, and need not be done. A put whose value was read did happen, before that read ended. The rest are spares:
// any unread put is as good as another, as is any remove, so a state only counts how many of each it has used.

const ABSENT = null;

/** The first call that no order can explain, or `undefined` if the history is linearizable. */
export function findViolation(calls) {
  const spares = { put: 0, remove: 0 };
  const pending = new Set();
  let states = [{ value: ABSENT, applied: [], used: { put: 0, remove: 0 } }];
  for (const { call, edge } of eventsOf(calls)) {
    if (edge === 'spare') spares[call.type]++;
    else if (edge === 'start') pending.add(call);
    else {
      states = statesAfter(call, states, pending, spares);
      if (states.length === 0) return call;
      pending.delete(call);
    }
  }
  return undefined;
}

function eventsOf(calls) {
  const firstReadAt = new Map();
  for (const { type, value, end } of calls) {
    if (type === 'get') firstReadAt.set(value, Math.min(end, firstReadAt.get(value) ?? end));
  }
  const events = calls.flatMap((original, index) => {
    const call = { ...original, index };
    const end = call.end ?? (call.type === 'put' ? firstReadAt.get(call.value) : undefined);
    if (end === undefined) return [{ call, edge: 'spare', time: call.start }];
    return [
      { call, edge: 'start', time: call.start },
      { call, edge: 'end', time: Math.max(end, call.start) },
    ];
  });
  // Calls that touch are taken to overlap.
  return events.sort((a, b) => a.time - b.time || (a.edge === 'end') - (b.edge === 'end'));
}

/** Every state in which `ending` has been applied, after any of the other pending calls. */
function statesAfter(ending, states, pending, spares) {
  const seen = new StateSet();
  const reached = new StateSet();
  const queue = [...states];
  for (const state of queue) {
    if (!seen.add(state)) continue;
    if (state.applied.includes(ending.index)) {
      reached.add({ ...state, applied: state.applied.filter((index) => index !== ending.index) });
      continue;
    }
    for (const call of pending) {
      const next = state.applied.includes(call.index) ? undefined : apply(call, state, spares);
      if (next !== undefined) queue.push(next);
    }
  }
  return reached.all();
}

/** The state after the call, with a spare write just before it if that is what its answer needs. */
function apply(call, { value, applied, used }, spares) {
  const after = { value: call.value ?? ABSENT, applied: [...applied, call.index].sort(), used };
  if (call.type === 'put' || (call.type === 'get' ? call.value === value : call.result === (value !== ABSENT))) {
    return after;
  }
  if (call.type === 'get' && call.value !== ABSENT) return undefined;
  const needed = value === ABSENT ? 'put' : 'remove';
  return used[needed] < spares[needed] ? { ...after, used: { ...used, [needed]: used[needed] + 1 } } : undefined;
}

/** Of states that differ only in the spares that they have used, it keeps the thriftiest. */
class StateSet {
  #states = new Map();

  /** False if it has a state that is as good. */
  add(state) {
    const key = JSON.stringify([state.value, state.applied]);
    const alike = this.#states.get(key) ?? [];
    const isAsGood = (a, b) => a.used.put <= b.used.put && a.used.remove <= b.used.remove;
    if (alike.some((other) => isAsGood(other, state))) return false;
    this.#states.set(key, [...alike.filter((other) => !isAsGood(state, other)), state]);
    return true;
  }

  all() {
    return [...this.#states.values()].flat();
  }
}
