import { hostname } from 'node:os';
import { BlockyardError } from '../../core/errors.ts';
import type { Locks } from '../locks.ts';
import type { Network } from '../network.ts';
import type { Platform } from '../platform.ts';
import { nodeClock } from './clock.ts';
import { nodeFiles } from './files.ts';
import { acquire, dialOwner } from './folder-lock.ts';
import { dialLocal, listenLocal } from './local-sockets.ts';
import { checkNetAllowed, withDenialsExplained } from './permissions.ts';
import { nodeRandom } from './random.ts';
import { RUNTIME } from './system.ts';

/** Loaded only by a store that uses the network. */
function tls(): Promise<typeof import('./tls.ts')> {
  checkNetAllowed();
  if (RUNTIME === 'Node') return import('./tls.ts');
  const problem = `A cluster needs TLS with pre-shared keys, which ${RUNTIME} lacks.`;
  throw new BlockyardError('ERR_INVALID_OPTION', `${problem} Run this on Node, or use a store on this machine.`);
}

/** The real machine, through Node's own modules. */
export const nodePlatform: Platform = {
  clock: nodeClock,
  random: nodeRandom,
  files: withDenialsExplained(nodeFiles),
  locks: withDenialsExplained<Locks>({ acquire, dialOwner }),
  network: withDenialsExplained<Network>({
    hostname,
    resolve: async (host) => (await tls()).resolve(host),
    listen: async (address, options) => (await tls()).listen(address, options),
    dial: async (address, secret) => (await tls()).dial(address, secret),
    listenLocal,
    dialLocal,
  }),
};
