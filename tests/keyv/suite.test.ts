// Keyv's own published suite, against a store in a folder and against a client of it.
import keyvTestSuite, { keyvIteratorTests } from '@keyv/test-suite';
import Keyv from 'keyv';
import * as vitest from 'vitest';
import type { Store } from '../../src/index.ts';
import { KeyvBlockyard } from '../../src/integrations/keyv.ts';
import { connectAudited, openAudited, openMaster, tempDir } from '../helpers/index.ts';

const STORES = {
  embedded: () => openAudited({ dir: tempDir() }),
  client: async () => connectAudited(await openMaster()),
};

vitest.describe.each(Object.entries(STORES))('%s', (_name, open) => {
  let store: Store;
  vitest.beforeEach(async () => {
    store = await open();
  });
  keyvTestSuite(vitest, Keyv, () => new KeyvBlockyard(store));
  keyvIteratorTests(vitest, Keyv, () => new KeyvBlockyard(store));
});
