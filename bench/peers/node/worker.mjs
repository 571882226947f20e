// Touches each value it is sent, and answers `null` with the total so far.
import { parentPort } from 'node:worker_threads';
import { touch, touchRecords, warmTouch } from '../../harness/data.mjs';

warmTouch();

let total = 0;
parentPort.on('message', (value) => {
  if (value === null) {
    parentPort.postMessage(total);
    total = 0;
  } else {
    total += Array.isArray(value) ? touchRecords(value) : touch(value);
  }
});
