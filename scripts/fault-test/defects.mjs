// Stores that are broken on purpose, to show that the test can fail. Each replaces some methods of a real one.

export const DEFECTS = {
  /** Answers every other read of an id from a cache. */
  'stale-reads'(store) {
    const get = store.get.bind(store);
    const cache = new Map();
    store.get = async (id) => {
      const cached = cache.get(id);
      cache.set(id, cached === undefined ? await get(id) : undefined);
      return cached ?? cache.get(id);
    };
  },

  /** Acknowledges the blocks that nobody reads until the end, and does not store them. */
  'lost-writes'(store) {
    const put = store.put.bind(store);
    store.put = async (id, ...rest) => id.startsWith('kept/') || put(id, ...rest);
  },

  /** Makes one copy, whatever was asked for. */
  'one-copy'(store) {
    const put = store.put.bind(store);
    store.put = (id, value, options) => put(id, value, { ...options, replicas: 1 });
  },
};
