// @module-tag slow
// What becomes of the copies that a leader had yet to have deleted when it stopped.
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { statusOfNode, untilCopies } from '../cluster/support.ts';
import { eventually, tempDir } from '../helpers/index.ts';
import { cuttable, MemoryJournal, openCandidate, untilLeading } from './support.ts';

/** A way to the journal that is cut just as the removal of 'removed' has been written, so that the reply is lost. */
function cutAtRemoval() {
  const way = cuttable();
  const { around } = way;
  way.around = (name, perform, [, entry]) => {
    if (name === 'append' && entry.includes('\x02removed') && !way.isCut) way.isCut = perform();
    return around(name, perform);
  };
  return way;
}

/** The leader logs a removal, and is never heard from again. Its node, which has the copy, then starts afresh. */
async function failOverDuringRemoval({ failedReads }) {
  const [journal, dir, way] = [new MemoryJournal(), tempDir(), cutAtRemoval()];
  const failAfterCut = (_name, perform) =>
    way.isCut && failedReads-- > 0 ? Promise.reject(new Error('It is away.')) : perform();
  const leader = await openCandidate(journal, { dir, leaderTimeout: '2s' }, way);
  const standby = await openCandidate(journal, { leaderTimeout: '2s' }, { around: failAfterCut });
  const errors = [];
  leader.on('error', () => {});
  standby.on('error', ({ code }) => errors.push(code));
  await Promise.all([leader.put('kept', 1), leader.put('removed', 2)]);
  const removal = standby.remove('removed');
  await eventually(() => expect(way.isCut).toBe(true));
  await Promise.all([leader.close(), untilLeading(standby, standby)]);
  expect(await removal).toBe(true);
  return { standby, errors, node: await openCandidate(journal, { dir }) };
}

test('a standby that saw where the leader stopped has them deleted, with no error', async () => {
  const { standby, errors, node } = await failOverDuringRemoval({ failedReads: 0 });
  await untilCopies(node, 1);
  expect(await standby.getMany(['kept', 'removed'])).toEqual([1, undefined]);
  expect(errors).not.toContain('ERR_CLUSTER_MISMATCH');
});

test('so has a leader that is elected after an outage of the journal, however long', async () => {
  const way = cutAtRemoval();
  const node = await openCandidate(new MemoryJournal(), { leaderTimeout: '500ms' }, way);
  const errors = [];
  node.on('error', ({ code }) => errors.push(code));
  await node.put('removed', 1);
  const removal = node.remove('removed');
  await eventually(() => expect(way.isCut).toBe(true));
  // Long enough for the leader to stop serving.
  await setTimeout(2000);
  way.isCut = false;
  expect(await removal).toBe(true);
  await untilCopies(node, 0);
  expect(errors).not.toContain('ERR_CLUSTER_MISMATCH');
});

test('one that lost the journal meanwhile keeps them in doubt, since the journal may have lost commits', async () => {
  const { standby, node } = await failOverDuringRemoval({ failedReads: 1 });
  expect(await statusOfNode(standby, node)).toMatchObject({ blocks: 1, copiesInDoubt: 1 });
});
