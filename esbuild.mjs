import { globSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';

const root = import.meta.dirname;

/** `src/any/NAME.SUFFIX` becomes `dist/NAME.js`. */
const findEntryPoints = (suffix) =>
  globSync(`src/**/*${suffix}`, { cwd: root }).map((file) => ({ in: file, out: path.basename(file, suffix) }));

/** An ES import of a Node built-in evaluates all its lazy getters, which loads a WebSocket client and more. */
const lazyBuiltInsPlugin = {
  name: 'lazy-built-ins',
  setup(bundler) {
    const namespace = 'built-in';
    bundler.onResolve({ filter: /^node:/ }, ({ path, kind }) =>
      kind === 'import-statement' ? { path, namespace } : null,
    );
    bundler.onLoad({ filter: /./, namespace }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule(${JSON.stringify(path)})`,
    }));
  },
};

/** In CommonJS each `import * as vscode` copies the whole editor API. A shared re-export makes that one copy. */
const sharedEditorApiPlugin = {
  name: 'shared-editor-api',
  setup(bundler) {
    const namespace = 'editor-api';
    bundler.onResolve({ filter: /^vscode$/, namespace: 'file' }, ({ path }) => ({ path, namespace }));
    bundler.onLoad({ filter: /./, namespace }, () => ({ contents: "export * from 'vscode'" }));
  },
};

/** Large, lazily loaded libraries. Each is built once, to `dist/libraries/`, instead of into every program. */
const SHARED_LIBRARIES = [
  'unpdf',
  'undici',
  'pac-resolver',
  '@tootallnate/quickjs-emscripten',
  'html-to-text',
  'yaml',
  'pg',
  'pg-boss',
];

/** Import them statically: a dynamic import of a CommonJS module has no named exports in a split build. */
const sharedLibrariesPlugin = {
  name: 'shared-libraries',
  setup(bundler) {
    const namespace = 'shared-library';
    const filter = new RegExp(`^(${SHARED_LIBRARIES.join('|')})$`);
    bundler.onResolve({ filter }, ({ path, kind }) => (kind === 'entry-point' ? null : { path, namespace }));
    bundler.onLoad({ filter, namespace }, ({ path: name }) => ({
      contents: `module.exports = require("#dist/libraries/${path.basename(name)}.cjs")`,
    }));
  },
};

/** Omits PDF.js's image decoders for runtimes without WebAssembly, and pg-boss's parser for recurring schedules. */
const omitUnusedModulesPlugin = {
  name: 'omit-unused-modules',
  setup(bundler) {
    bundler.onLoad({ filter: /_nowasm_fallback\.mjs$/ }, () => ({ contents: '' }));
    bundler.onLoad({ filter: /[\\/]rrule-temporal[\\/]/ }, () => ({ contents: 'export let RRuleTemporal' }));
  },
};

const baseOptions = { absWorkingDir: root, bundle: true, minify: true, logLevel: 'warning', metafile: true };
const nodeOptions = {
  ...baseOptions,
  platform: 'node',
  target: 'node22',
  mainFields: ['module', 'main'],
  external: ['#dist/*', 'vscode', '@vscode/ripgrep', '@anthropic-ai/sandbox-runtime', 'onnxruntime-node', 'pg-native'],
  // Transformers.js imports these for image models and browsers, neither of which is used.
  alias: { sharp: './scripts/empty-module.mjs', 'onnxruntime-web': './scripts/empty-module.mjs' },
};

/** Each dynamic import is its own chunk, so large modules load on first use. */
const splitOptions = { ...nodeOptions, format: 'esm', splitting: true, chunkNames: 'chunks/[name]-[hash]' };
const commonJsOptions = { format: 'cjs', define: { 'import.meta.url': '__filename' } };

/**
 * The editor loads ES modules through a separate thread, which alone exceeds the activation time target. esbuild
 * splits only ES modules into chunks, so a second pass converts each chunk to CommonJS, and `import()` to `require()`.
 */
async function buildExtension(outdir) {
  const output = { outdir, outExtension: { '.js': '.cjs' } };
  const result = await build({
    ...splitOptions,
    ...output,
    entryPoints: ['src/extension/extension.ts'],
    plugins: [sharedEditorApiPlugin, sharedLibrariesPlugin],
  });
  await build({
    ...nodeOptions,
    ...commonJsOptions,
    ...output,
    entryPoints: Object.keys(result.metafile.outputs),
    outbase: outdir,
    allowOverwrite: true,
    external: ['*.cjs', ...nodeOptions.external],
    supported: { 'dynamic-import': false },
  });
  return result;
}

/**
 * The CLI starts faster from one file in the code cache than from many chunks; dynamic imports stay lazy. The file is
 * ASCII, which loads 6 ms sooner. esbuild escapes neither regular expressions nor the raw text of tagged templates.
 */
async function buildCommands(outfile) {
  const result = await build({
    ...nodeOptions,
    ...commonJsOptions,
    entryPoints: ['src/cli/main.ts'],
    outfile,
    supported: { 'dynamic-import': false, 'template-literal': false },
    plugins: [sharedLibrariesPlugin],
  });
  const escapeCodeUnit = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  writeFileSync(outfile, readFileSync(outfile, 'utf8').replace(/[\u0080-\uffff]/g, escapeCodeUnit));
  return result;
}

export async function buildAll(dist = path.join(root, 'dist')) {
  rmSync(dist, { recursive: true, force: true });
  return Promise.all([
    build({
      ...splitOptions,
      entryPoints: findEntryPoints('.entry.ts').filter(({ out }) => out !== 'cli'),
      outdir: dist,
      plugins: [lazyBuiltInsPlugin, sharedLibrariesPlugin],
      // Bundled CommonJS libraries call `require` for Node's own modules.
      banner: { js: 'const require=process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
    }),
    build({
      ...nodeOptions,
      format: 'esm',
      entryPoints: ['src/cli/cli.entry.ts'],
      outfile: path.join(dist, 'cli.js'),
      plugins: [lazyBuiltInsPlugin],
    }),
    buildCommands(path.join(dist, 'commands.cjs')),
    build({
      ...nodeOptions,
      ...commonJsOptions,
      entryPoints: SHARED_LIBRARIES.map((name) => ({ in: name, out: path.basename(name) })),
      outdir: path.join(dist, 'libraries'),
      outExtension: { '.js': '.cjs' },
      plugins: [omitUnusedModulesPlugin, sharedLibrariesPlugin],
    }),
    buildExtension(dist),
    build({
      ...baseOptions,
      entryPoints: findEntryPoints('.page.tsx'),
      outdir: path.join(dist, 'pages'),
      format: 'esm',
      loader: { '.ttf': 'file' },
    }),
  ]);
}

if (import.meta.main) await buildAll();
