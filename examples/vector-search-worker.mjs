// The task of vector-search.ts: finds the vector from `start` up to `end` that is nearest to `query`.
import { attach } from 'blockyard';

export default async function search({ handle, query, start, end }) {
  const store = await attach(handle);
  const pin = await store.pin('vectors');
  try {
    const { buffer, byteOffset, length } = pin.bytes;
    return nearest(new Float32Array(buffer, byteOffset, length / Float32Array.BYTES_PER_ELEMENT), query, start, end);
  } finally {
    pin.release();
  }
}

function nearest(table, query, start, end) {
  const dimensions = query.length;
  let best = { index: -1, distance: Infinity };
  for (let index = start; index < end; index++) {
    let squares = 0;
    for (let d = 0; d < dimensions; d++) {
      const difference = table[index * dimensions + d] - query[d];
      squares += difference * difference;
    }
    const distance = Math.sqrt(squares);
    if (distance < best.distance) best = { index, distance };
  }
  return best;
}
