// A reader that wants only some fields of records that are held elsewhere has their holder leave the others out.
import { yieldIfBusy } from '../core/async/async.ts';
import { type Excerpt, type ManagedBuffer, MemoryBuffer } from '../core/managed-buffer.ts';
import { FRAME_HEADER_BYTES, FrameReader } from './frames.ts';
import { Decoder } from './values/decoder.ts';
import { Encoder, NO_CUSTOM_TYPES } from './values/encoder.ts';
import { Layout } from './values/format.ts';
import { keepFields } from './values/keep-fields.ts';

/** An excerpt that is larger than this part of its source saves too little for the holder's work. */
const MAX_USEFUL_FRACTION = 1 / 2;

/** The holder's side: as many frames from `position` on as fit `maxBytes`, which may be none. It runs no user's code. */
export async function cutExcerpt(
  source: ManagedBuffer,
  position: number,
  names: readonly string[],
  maxBytes: number,
): Promise<Excerpt> {
  const frames = new FrameReader(source, position, source.sizeBytes);
  const out = Encoder.acquire(NO_CUSTOM_TYPES);
  try {
    while (!frames.isDone && out.position + (frames.nextLength ?? 0) <= maxBytes) {
      const frame = frames.next();
      if (frame === undefined) await frames.fill();
      else if (!tryCutFrame(frame, names, out)) out.raw(frame);
      await yieldIfBusy();
    }
  } finally {
    frames.close();
  }
  return { frames: out.bytes.subarray(0, out.position), end: frames.position, release: () => out.release() };
}

/** False, with nothing written, for a frame that has to go whole. */
function tryCutFrame(frame: Buffer, names: readonly string[], out: Encoder): boolean {
  if (frame[FRAME_HEADER_BYTES] !== Layout.Columns) return false;
  const input = new Decoder(NO_CUSTOM_TYPES, frame, FRAME_HEADER_BYTES + 1);
  const start = out.advance(FRAME_HEADER_BYTES);
  out.byte(Layout.Columns);
  let isCut = false;
  try {
    isCut = keepFields(input, names, out);
  } catch {
    // It has a type that only the reader knows, or damage, which the reader will report.
  }
  input.release();
  if (isCut) out.view.setUint32(start, out.position - start - FRAME_HEADER_BYTES, true);
  else out.position = start;
  return isCut;
}

/** The reader's side: `FrameReader.drive`, with frames that may lack all fields but these. */
export async function* driveExcerpts(
  source: ManagedBuffer,
  names: readonly string[],
  add: (frame: Buffer) => boolean,
): AsyncGenerator<void> {
  let position = 0;
  for (let isUseful = true; isUseful && position < source.sizeBytes; ) {
    const excerpt = await source.readExcerpt(position, names);
    if (excerpt === undefined) break;
    const { frames, end } = excerpt;
    try {
      yield* new FrameReader(new MemoryBuffer(frames), 0, frames.length).drive(add);
    } finally {
      excerpt.release();
    }
    isUseful = frames.length < (end - position) * MAX_USEFUL_FRACTION;
    position = end;
  }
  yield* new FrameReader(source, position, source.sizeBytes).drive(add);
}
