// Bundles the modules of build/ into dist/, in two formats.
import { basename, isAbsolute } from 'node:path';
import { build } from 'rolldown';

/** What Node and bundlers load, whether by `import` or by `require`. */
export function bundleEsModules(names) {
  return bundle(names, { format: 'esm', chunkFileNames: 'chunks/[name].js' });
}

/** For loaders that cannot `require` an ES module, such as Jest's. That one has no `import()` either. */
export function bundleCommonJs(names) {
  const output = {
    format: 'cjs',
    entryFileNames: '[name].cjs',
    chunkFileNames: 'chunks/[name].cjs',
    strict: true,
    exports: 'named',
    dynamicImportInCjs: false,
    postFooter: pathForTracers,
  };
  // The driver comes only as an ES module.
  return bundle(names, output, ['postgres']);
}

function bundle(names, output, inlined = []) {
  return build({
    input: Object.fromEntries(names.map((name) => [name, `build/${name}.js`])),
    platform: 'node',
    external: (id) => !id.startsWith('.') && !isAbsolute(id) && !inlined.includes(id),
    plugins: [inlineDashboardPage],
    output: {
      dir: 'dist',
      // Every thread holds the source on its heap, and at twice the size if one character is beyond Latin-1.
      charset: 'ascii',
      comments: { jsdoc: false },
      minifyInternalExports: false,
      // All that importing the library loads is one file.
      codeSplitting: { groups: [{ name: 'library', test: /build[\\/]index\.js$/ }] },
      ...output,
    },
  });
}

const inlineDashboardPage = {
  name: 'inline-dashboard-page',
  load: {
    filter: { id: /dashboard[\\/]page-files\.js$/ },
    async handler() {
      const { PAGE_FILES } = await import('../build/dashboard/page-files.js');
      return `export const PAGE_FILES = ${JSON.stringify(PAGE_FILES)};`;
    },
  },
};

/** A file tracer may follow `require` to this file, while Node itself goes to the ES module beside it. */
function pathForTracers({ isEntry, name }) {
  return isEntry ? `function pathForTracers() { return require.resolve('./${basename(name)}.js'); }` : '';
}
