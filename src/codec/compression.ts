import { loadLz4, loadSnappy } from '#addons';
import { asBuffer } from '../core/bytes.ts';
import { checkChoice } from '../core/checks.ts';
import { BlockyardError } from '../core/errors.ts';
import { corrupt } from './corrupt.ts';
import { afterLabel, checkOutput, checkPlugin } from './plugin.ts';

/** A way to compress bytes. Each method may keep or change its input, and reuse the memory of its result. */
export interface Compression {
  /** Stored with the compressed bytes, which only a compression of the same name may read. */
  readonly name: string;
  /** The compressed form of `bytes`. */
  compress(bytes: Uint8Array): Uint8Array;
  /** The original bytes, of which there are `sizeBytes`. */
  decompress(bytes: Uint8Array, sizeBytes: number): Uint8Array;
}

interface Codec extends Compression {
  /** `compress` in the thread pool. Decompressing is too quick to gain by that. */
  compressAsync?(bytes: Uint8Array): Promise<Uint8Array>;
}

/** What `node:zlib` has from Node 22.15. */
interface Zstd {
  zstdCompressSync(bytes: Uint8Array): Buffer;
  zstdDecompressSync(bytes: Uint8Array, options: { maxOutputLength: number }): Buffer;
}

/** Less than this rarely shrinks. */
const MIN_INPUT_BYTES = 64;
/** Bytes that shrink by less than an eighth are not worth decompressing at every read. */
const MAX_RATIO = 7 / 8;

// Both libraries allocate the size that their input declares, so it is checked before they see it.
function checkSize(actualBytes: number, sizeBytes: number): void {
  if (actualBytes !== sizeBytes) throw corrupt(`they expand to ${actualBytes} bytes instead of ${sizeBytes}`);
}

function lz4Compression(): Codec {
  const lz4 = loadLz4();
  return {
    name: 'lz4',
    compress: (bytes) => lz4.compressSync(asBuffer(bytes)),
    compressAsync: (bytes) => lz4.compress(bytes),
    decompress(bytes, sizeBytes) {
      checkSize(asBuffer(bytes).readUInt32LE(0), sizeBytes);
      return lz4.uncompressSync(bytes);
    },
  };
}

function snappyCompression(): Codec {
  const snappy = loadSnappy();
  return {
    name: 'snappy',
    compress: (bytes) => snappy.compressSync(bytes),
    compressAsync: (bytes) => snappy.compress(bytes),
    decompress(bytes, sizeBytes) {
      let declaredBytes = 0;
      for (let i = 0; i === 0 || bytes[i - 1] >= 0x80; i++) declaredBytes += (bytes[i] & 0x7f) * 0x80 ** i;
      checkSize(declaredBytes, sizeBytes);
      return snappy.uncompressSync(bytes, { asBuffer: true }) as Buffer;
    },
  };
}

function zstdCompression(): Compression {
  const zlib = process.getBuiltinModule('node:zlib') as unknown as Zstd;
  if (!('zstdCompressSync' in (zlib as object))) {
    const message = `It needs Node 22.15 or later, and this is ${process.version}.`;
    throw new Error(`${message} Upgrade Node, or write with 'lz4' or 'snappy'.`);
  }
  return {
    name: 'zstd',
    compress: (bytes) => zlib.zstdCompressSync(bytes),
    decompress: (bytes, sizeBytes) => zlib.zstdDecompressSync(bytes, { maxOutputLength: sizeBytes }),
  };
}

/** The input may be a stored block itself, so a user's compression works on copies. */
function isolated(custom: Compression): Compression {
  return {
    name: custom.name,
    compress: (bytes) => checkOutput('compression.compress', custom.compress(Buffer.from(bytes))),
    decompress: (bytes, sizeBytes) =>
      Buffer.from(checkOutput('compression.decompress', custom.decompress(Buffer.from(bytes), sizeBytes))),
  };
}

/** The first byte of compressed bytes is an index into this list, or `CUSTOM`. It is stored on disk: only append. */
const BUILT_IN_NAMES = ['lz4', 'snappy', 'zstd'] as const;
const LOADERS = [lz4Compression, snappyCompression, zstdCompression];
const CUSTOM = 0xff;
const loaded: Codec[] = [];

function builtIn(id: number): Codec {
  if (LOADERS[id] === undefined) throw corrupt('their compression is unknown');
  try {
    loaded[id] ??= LOADERS[id]();
  } catch (cause) {
    const message = `The compression '${BUILT_IN_NAMES[id]}' cannot be loaded. ${(cause as Error).message}`;
    throw new BlockyardError('ERR_INVALID_OPTION', message, { cause });
  }
  return loaded[id];
}

/** Compresses as the `compression` option says, and decompresses as the bytes say. */
export class Compressor {
  readonly isEnabled: boolean;
  readonly builtInName: (typeof BUILT_IN_NAMES)[number] | undefined;
  /** Names the compression, at the start of all that is written. */
  readonly #header: Buffer = Buffer.alloc(0);
  readonly #custom: Compression | undefined;

  constructor(option: unknown) {
    this.isEnabled = option !== undefined;
    if (typeof option === 'object' && option !== null) {
      this.#header = Buffer.of(CUSTOM, ...checkPlugin('compression', option, ['compress', 'decompress']));
      this.#custom = isolated(option as Compression);
    } else if (this.isEnabled) {
      const name = checkChoice('compression', option, BUILT_IN_NAMES);
      this.builtInName = name;
      this.#header = Buffer.of(BUILT_IN_NAMES.indexOf(name));
      // Where it cannot load, the option is refused, and not the first write.
      builtIn(this.#header[0]);
    }
  }

  /** Fresh bytes that name their compression, or `undefined` if it is off or would not pay. */
  compress(bytes: Uint8Array): Uint8Array | undefined {
    const codec = this.#codecFor(bytes);
    return codec && this.#labelIfWorthIt(codec.compress(bytes), bytes);
  }

  /** `compress`, in the thread pool if the compression can work there. */
  async compressAsync(bytes: Uint8Array): Promise<Uint8Array | undefined> {
    const codec = this.#codecFor(bytes);
    return codec?.compressAsync ? this.#labelIfWorthIt(await codec.compressAsync(bytes), bytes) : this.compress(bytes);
  }

  /** The `sizeBytes` original bytes, in memory of their own. */
  decompress(packed: Uint8Array, sizeBytes: number): Buffer {
    let body = asBuffer(packed).subarray(1);
    if (packed[0] === CUSTOM) body = afterLabel('compression', body, this.#custom && this.#header.subarray(1));
    const compression = packed[0] === CUSTOM && this.#custom ? this.#custom : builtIn(packed[0]);
    try {
      const bytes = compression.decompress(body, sizeBytes);
      checkSize(bytes.length, sizeBytes);
      return asBuffer(bytes);
    } catch (error) {
      throw error instanceof BlockyardError ? error : corrupt(`${compression.name} rejects them`, error);
    }
  }

  #codecFor(bytes: Uint8Array): Codec | undefined {
    if (!this.isEnabled || bytes.length < MIN_INPUT_BYTES) return undefined;
    return this.#custom ?? builtIn(this.#header[0]);
  }

  #labelIfWorthIt(body: Uint8Array, original: Uint8Array): Uint8Array | undefined {
    const isWorthIt = this.#header.length + body.length <= original.length * MAX_RATIO;
    return isWorthIt ? Buffer.concat([this.#header, body]) : undefined;
  }
}
