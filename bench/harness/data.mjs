// The generators and checksums that bench/peers/README.md defines.
export const KIB = 1024;
export const MIB = 1 << 20;
export const BIG = 4 * MIB;
export const RECORDS_CHECKSUM = 22_001_625_595_304;

const COUNTRIES = 'US CN IN BR DE FR GB JP MX ID NG RU CA AU ES IT'.split(' ');
const TAGS = 'new sale mobile web promo gift repeat trial'.split(' ');

export function hash(i, k) {
  let x = (i * 8 + k + 0x9e3779b9) | 0;
  x = Math.imul(x ^ (x >>> 16), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
  return (x ^ (x >>> 16)) >>> 0;
}

let pool;

/** A view of block `i` in the shared pool; not a copy. */
export function block(i, size) {
  if (!pool) {
    const words = new Uint32Array(5 * MIB);
    for (let w = 0; w < words.length; w++) words[w] = hash(w, 0);
    pool = Buffer.from(words.buffer);
  }
  const from = 8 * ((i * 648391) % 2 ** 21);
  return pool.subarray(from, from + size);
}

export const readOrder = (step, count) => (step * 7919) % count;

/** Wrapping sum of the little-endian 32-bit words. The length is a multiple of 16. */
export function touch(bytes) {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let sum = 0;
  for (let at = 0, end = bytes.length; at < end; at += 16) {
    sum =
      (sum +
        view.getInt32(at, true) +
        view.getInt32(at + 4, true) +
        view.getInt32(at + 8, true) +
        view.getInt32(at + 12, true)) |
      0;
  }
  return sum;
}

/** Called only on long inputs, `touch` can be left in V8's mid-loop code, at a quarter of its speed, for many rounds. */
export function warmTouch() {
  for (let i = 0; i < 50_000; i++) touch(block(i, 64));
}

export function checksums(count, size) {
  warmTouch();
  return Int32Array.from({ length: count }, (_, i) => touch(block(i, size)));
}

export function record(i) {
  const tags = [];
  for (let t = 0, count = hash(i, 4) % 4; t < count; t++) tags.push(TAGS[hash(i, 5 + t) % 8]);
  return {
    id: i,
    user: `user-${String(hash(i, 0) % 100_000).padStart(7, '0')}`,
    country: COUNTRIES[hash(i, 1) % 16],
    ts: 1.7e12 + i * 10 + (hash(i, 2) % 1000) / 100,
    amount: (hash(i, 3) % 100_000) / 100,
    tags,
  };
}

export const recordBlocks = () =>
  Array.from({ length: 20 }, (_, b) => Array.from({ length: 100_000 }, (_, i) => record(b * 100_000 + i)));

const touchText = (text) => text.length + text.charCodeAt(text.length - 1);

export function touchRecords(records) {
  let sum = 0;
  for (const r of records) {
    sum += r.id + touchText(r.user) + touchText(r.country) + Math.floor(r.ts - 1.7e12) + Math.floor(r.amount);
    for (const tag of r.tags) sum += touchText(tag);
  }
  return sum;
}
