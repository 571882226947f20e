import { transitBuffers } from '../../../core/buffer-pool.ts';
import { KIB } from '../../../core/units.ts';
import type { Clock, Timer } from '../../../platform/clock.ts';
import { OBJECTS, PART_BYTES, sealChunks, storedBytesOf } from './format.ts';
import type { ObjectLeases, Uploaded } from './leases.ts';
import type { BucketPrefix } from './prefix.ts';

/** A pack goes once no block has joined it for this long, and no other is on its way. */
const QUIET_MS = 2;
const MAX_WAIT_MS = 250;
/** Copying this much costs less than another write to the socket. */
const MAX_JOINED_BYTES = 16 * KIB;

interface Waiting {
  readonly content: Uint8Array;
  resolve(uploaded: Uploaded): void;
  reject(error: unknown): void;
}

/** Gathers small blocks into packs, since it is requests that cost money and time. */
export class Packer {
  readonly #prefix: BucketPrefix;
  readonly #leases: ObjectLeases;
  readonly #clock: Clock;
  #pack: Waiting[] = [];
  #packBytes = 0;
  #timer: Timer | undefined;
  #packsUnderWay = 0;

  constructor(prefix: BucketPrefix, leases: ObjectLeases, clock: Clock) {
    this.#prefix = prefix;
    this.#leases = leases;
    this.#clock = clock;
  }

  /** The content is lent until this settles. */
  add(content: Uint8Array): Promise<Uploaded> {
    return new Promise((resolve, reject) => {
      this.#pack.push({ content, resolve, reject });
      this.#packBytes += content.length;
      if (this.#packBytes >= PART_BYTES) this.#flush();
      else this.#timer ??= this.#flushWhenQuiet();
    });
  }

  #flushWhenQuiet(): Timer {
    const deadline = this.#clock.monotonic() + MAX_WAIT_MS;
    let count = this.#pack.length;
    return this.#clock.every(QUIET_MS, () => {
      const isQuiet = count === this.#pack.length && this.#packsUnderWay === 0;
      count = this.#pack.length;
      if (isQuiet || this.#clock.monotonic() >= deadline) this.#flush();
    });
  }

  #flush(): void {
    const pack = this.#pack;
    this.#timer?.cancel();
    this.#timer = undefined;
    this.#pack = [];
    this.#packBytes = 0;
    this.#packsUnderWay++;
    void this.#prefix.uploads
      .run(() => this.#send(pack))
      .catch((error) => {
        for (const { reject } of pack) reject(error);
      })
      .finally(() => this.#packsUnderWay--);
  }

  async #send(pack: readonly Waiting[]): Promise<void> {
    const object = await this.#leases.create();
    try {
      const seal = this.#prefix.sealOf(object.name);
      const pieces: Uint8Array[] = [];
      let end = 0;
      const offsets = pack.map(({ content }) => {
        const offset = end;
        pieces.push(...sealChunks(seal, content, offset));
        end += storedBytesOf(content.length, seal);
        return offset;
      });
      const joined = transitBuffers.borrow(pieces.reduce((sum, piece) => sum + (isSmall(piece) ? piece.length : 0), 0));
      await this.#prefix.objects.put(OBJECTS + object.name, joinSmall(pieces, joined));
      transitBuffers.giveBack(joined);
      this.#prefix.uploadedBytes += end;
      pack.forEach(({ content, resolve }, index) => {
        const { name, release } = this.#leases.forWriting(object.name);
        resolve({ place: [name, offsets[index], content.length], release });
      });
    } finally {
      object.release();
    }
  }
}

function isSmall(piece: Uint8Array): boolean {
  return piece.length <= MAX_JOINED_BYTES;
}

/** The same bytes in fewer pieces. Each run of small ones is copied into `joined`, and the others stay where they lie. */
function joinSmall(pieces: readonly Uint8Array[], joined: Buffer): Uint8Array[] {
  const fewer: Uint8Array[] = [];
  let [runStart, runEnd] = [0, 0];
  for (const piece of pieces) {
    if (isSmall(piece)) {
      joined.set(piece, runEnd);
      runEnd += piece.length;
    } else {
      fewer.push(joined.subarray(runStart, runEnd), piece);
      runStart = runEnd;
    }
  }
  return [...fewer, joined.subarray(runStart, runEnd)].filter((piece) => piece.length > 0);
}
