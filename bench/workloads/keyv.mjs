import { openStore } from 'blockyard';
import { KeyvBlockyard } from 'blockyard/keyv';
import Keyv from 'keyv';
import { key } from '../harness/blocks.mjs';
import { readOrder, record } from '../harness/data.mjs';
import { check, loadPeer, measure, rate, scratch, timed } from '../harness/measure.mjs';

export const title = 'Behind Keyv';
export const description =
  'Keyv sets and then gets 50,000 records, 64 at a time, with its own serializer. `node` is its default `Map`, which ' +
  'has no bound. The `durable` rows use a store with `dir`; beside them lmdb stands behind the same Keyv, without ' +
  'syncing, as Blockyard does not.';

const COUNT = 50_000;
const WIDTH = 64;

function setAndGet(workloads, openAdapter) {
  return async () => {
    const keyv = new Keyv({ store: await openAdapter(), throwOnErrors: true });
    await measure(async () => {
      const set = await timed(COUNT, WIDTH, (i) => keyv.set(key(i), record(i)));
      const get = await timed(COUNT, WIDTH, async (step) => {
        const i = readOrder(step, COUNT);
        check((await keyv.get(key(i))).id === record(i).id, 'value');
      });
      await keyv.clear();
      return [rate(workloads[0], COUNT, 0, set), rate(workloads[1], COUNT, 0, get)];
    });
  };
}

function lmdbAdapter() {
  const db = loadPeer('lmdb').open({ path: scratch(), encoding: 'string', noSync: true });
  return {
    get: (id) => db.get(id),
    set: (id, value) => db.put(id, value),
    delete: (id) => db.remove(id),
    clear: () => db.clearAsync(),
  };
}

const ours = async (options) => new KeyvBlockyard(await openStore({ memory: '256MB', ...options }));
const VOLATILE = ['keyv-set', 'keyv-get'];
const DURABLE = ['keyv-set-durable', 'keyv-get-durable'];

export const scenarios = [
  { workloads: VOLATILE, run: setAndGet(VOLATILE, ours), peers: { node: setAndGet(VOLATILE, () => new Map()) } },
  {
    workloads: DURABLE,
    run: setAndGet(DURABLE, () => ours({ dir: scratch() })),
    peers: { lmdb: setAndGet(DURABLE, lmdbAdapter) },
  },
];
