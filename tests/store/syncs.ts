// Tells a test of each fsync and fdatasync of this process. Import it before the product, which keeps what it finds.
import fs from 'node:fs';
import { open } from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';

/** Each is called as a sync of this inode starts, and what it returns is called once that has succeeded. */
export const syncWatchers = new Set<(inode: number) => (() => void) | undefined>();

function begin(fd: number): () => void {
  const endings = [...syncWatchers].map((watcher) => watcher(fs.fstatSync(fd).ino));
  return () => {
    for (const end of endings) end?.();
  };
}

for (const name of ['fsync', 'fdatasync']) {
  const sync = fs[name];
  fs[name] = (fd, callback) => {
    const end = begin(fd);
    sync(fd, (error) => {
      if (!error) end();
      callback(error);
    });
  };
}
syncBuiltinESMExports();

const handle = await open(new URL(import.meta.url));
const handlePrototype = Object.getPrototypeOf(handle);
await handle.close();
for (const name of ['sync', 'datasync']) {
  const sync = handlePrototype[name];
  handlePrototype[name] = function () {
    const end = begin(this.fd);
    return sync.call(this).then(end);
  };
}
