// Merges sorted rows with a tree of losers and offset-value coding.
//
// Each contender has a code: the column of two bytes in which its key first differs from the key that last beat it, and
// that column's value. Of two that lost to the same key, the lower code comes first. So most matches compare two integers,
// with no branch to mispredict, and a prefix that the keys share is read once for each row, not once for each match.
import { firstDifference, WORD_BYTES } from '../../codec/key.ts';
import { KEY_OFFSET, keySizeOf, type RowBuffer, type RowCursor, sizeOf } from '../rows/rows.ts';

const COLUMN_BYTES = 2;
const VALUE_BITS = 8 * COLUMN_BYTES;
/** A code has room for this many columns. Keys that agree for longer tie, and are then compared in full. */
const MAX_COLUMNS = 2 ** (31 - VALUE_BITS) - 1;
/** The code of a key that equals the one before it, as far as codes go. */
const SAME = 0;

/**
 * The loser of each match, and its code. The matches below `n` are `2n` and `2n + 1`, and the cursors come after the
 * last match. Merging is synchronous, so all merges share these.
 */
let losers = new Int32Array(0);
let loserCodes = new Int32Array(0);

/** See `RowOrder.merge`. */
export function mergeByKey(cursors: readonly RowCursor[], out: RowBuffer, limitBytes: number): void {
  const count = cursors.length;
  if (losers.length < count) {
    losers = new Int32Array(2 * count);
    loserCodes = new Int32Array(2 * count);
  }
  for (let winner = playAll(cursors, 1); ; ) {
    const cursor = cursors[winner];
    const { view, position: row } = cursor;
    const next = row + sizeOf(view, row);
    out.append(cursor, row, next, 1);
    cursor.position = next;
    if (next === cursor.end || out.sizeBytes >= limitBytes) return;
    const keyBytes = keySizeOf(view, next);
    const depth = firstDifference(view, row + KEY_OFFSET, view, next + KEY_OFFSET, 0, keyBytes);
    const code = depth < keyBytes ? codeOf(wordOf(view, next, depth), wordOf(view, row, depth), depth) : SAME;
    winner = replay(cursors, winner, code);
  }
}

/** Plays the matches above a cursor that has moved on, and gives the winner. */
function replay(cursors: readonly RowCursor[], moved: number, movedCode: number): number {
  const loserOf = losers;
  const loserCodeOf = loserCodes;
  let winner = moved;
  let code = movedCode;
  for (let match = (cursors.length + moved) >> 1; match > 0; match >>= 1) {
    const rival = loserOf[match];
    const rivalCode = loserCodeOf[match];
    if (rivalCode === code) {
      winner = decide(cursors, match, winner, rival, depthOf(code));
      continue;
    }
    // All ones if the rival wins, and then the two change places.
    const mask = (rivalCode - code) >> 31;
    const indexChange = (rival ^ winner) & mask;
    const codeChange = (rivalCode ^ code) & mask;
    loserOf[match] = rival ^ indexChange;
    loserCodeOf[match] = rivalCode ^ codeChange;
    winner ^= indexChange;
    code ^= codeChange;
  }
  return winner;
}

/** Plays a match and all those below it, and gives its winner. */
function playAll(cursors: readonly RowCursor[], match: number): number {
  if (match >= cursors.length) return match - cursors.length;
  const a = playAll(cursors, 2 * match);
  const b = playAll(cursors, 2 * match + 1);
  return decide(cursors, match, a, b, 0);
}

/** Plays a match by the keys, which agree for `sharedBytes`. It records the loser, and gives the winner. */
function decide(cursors: readonly RowCursor[], match: number, a: number, b: number, sharedBytes: number): number {
  const { view: viewA, position: rowA } = cursors[a];
  const { view: viewB, position: rowB } = cursors[b];
  const keyBytes = keySizeOf(viewA, rowA);
  const depth = firstDifference(viewA, rowA + KEY_OFFSET, viewB, rowB + KEY_OFFSET, sharedBytes, keyBytes);
  if (depth >= keyBytes) return recordLoser(match, a, b, a < b, SAME);
  const wordA = wordOf(viewA, rowA, depth);
  const wordB = wordOf(viewB, rowB, depth);
  const isWonByA = wordA >>> 0 < wordB >>> 0;
  return recordLoser(match, a, b, isWonByA, isWonByA ? codeOf(wordB, wordA, depth) : codeOf(wordA, wordB, depth));
}

/** Gives the winner. It is picked by a mask, since a branch would be mispredicted every other time. */
function recordLoser(match: number, a: number, b: number, isWonByA: boolean, loserCode: number): number {
  const winner = b ^ ((a ^ b) & -Number(isWonByA));
  losers[match] = a ^ b ^ winner;
  loserCodes[match] = loserCode;
  return winner;
}

function wordOf(view: DataView, row: number, depth: number): number {
  return view.getInt32(row + KEY_OFFSET + depth);
}

/** The code of a key that first differs from an earlier one in its word at `depth`. */
function codeOf(word: number, earlierWord: number, depth: number): number {
  // A word is two columns. This is 16 if the first of them is shared, and otherwise 0.
  const sharedBits = Math.clz32(word ^ earlierWord) & VALUE_BITS;
  const column = (depth >> 1) + (sharedBits >> 4);
  const value = (word << sharedBits) >>> VALUE_BITS;
  // The later that a key departs from the earlier one, the sooner it comes.
  return column < MAX_COLUMNS ? ((MAX_COLUMNS - column) << VALUE_BITS) | value : SAME;
}

/** Keys with this code agree before the word at this depth. */
function depthOf(code: number): number {
  return ((MAX_COLUMNS - (code >> VALUE_BITS)) * COLUMN_BYTES) & -WORD_BYTES;
}
