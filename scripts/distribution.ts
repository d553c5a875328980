// Completes `dist` for distribution: the ONNX runtime and the third-party licences.
import { cpSync, existsSync, globSync, readFileSync, writeFileSync } from 'node:fs';
import { findPackageJSON } from 'node:module';
import path from 'node:path';
import { buildAll } from '../esbuild.mjs';

export const root = path.resolve(import.meta.dirname, '..');
export const hostTarget = `${process.platform}-${process.arch}`;

const getPackageDirectory = (name) => path.dirname(findPackageJSON(name, import.meta.url));

/** False for a library's source maps, type declarations and README. */
export const isRuntimeFile = (file) => !/\.(map|[cm]?ts)$|[\\/]README\.md$/.test(file);

/**
 * Copies the ONNX runtime for one target to where the bundles find it. As a dependency it would bring every
 * platform's binaries, and its install script would download a GPU build. Returns false if the target has none.
 */
export function addOnnxRuntime(dist, target) {
  const binaries = path.join('bin/napi-v6', ...target.split('-'));
  if (!existsSync(path.join(getPackageDirectory('onnxruntime-node'), binaries))) return false;
  const packageEntries = {
    'onnxruntime-node': ['package.json', 'dist', binaries],
    'onnxruntime-common': ['package.json', 'dist'],
  };
  for (const [name, entries] of Object.entries(packageEntries)) {
    for (const entry of entries) {
      cpSync(path.join(getPackageDirectory(name), entry), path.join(dist, 'node_modules', name, entry), {
        recursive: true,
        filter: isRuntimeFile,
      });
    }
  }
  return true;
}

function formatLicenseNotice(directory) {
  const { name, version, license, repository } = JSON.parse(readFileSync(path.join(directory, 'package.json'), 'utf8'));
  const files = globSync('{LICEN[CS]E,licen[cs]e,NOTICE,dist/licenses/}*', { cwd: directory });
  const texts = files.map((file) => readFileSync(path.join(directory, file), 'utf8').trim());
  return [`${name} ${version} (${license})`, repository?.url ?? repository, ...texts].filter(Boolean).join('\n\n');
}

/** Writes the licence of each library that is bundled by `builds` or copied into `dist`. */
export function writeNotices(dist, builds) {
  const bundledFiles = builds
    .flatMap(({ metafile }) => Object.keys(metafile.inputs))
    .map((file) => path.resolve(root, file));
  const copiedFiles = globSync('node_modules/**/package.json', { cwd: dist }).map((file) => path.join(dist, file));
  // The price table is generated from this package's data.
  const priceSource = path.join(root, 'node_modules/@pydantic/genai-prices/package.json');
  const packageDirectories = [...bundledFiles, ...copiedFiles, priceSource].flatMap(
    (file) => file.replaceAll('\\', '/').match(/.*\/node_modules\/(?:@[^/]+\/)?[^/]+/) ?? [],
  );
  const notices = new Set([...new Set(packageDirectories)].map(formatLicenseNotice).sort());
  writeFileSync(path.join(dist, 'LICENSES.txt'), `${[...notices].join(`\n\n${'-'.repeat(80)}\n\n`)}\n`);
}

// npm runs this before it packs the project, or installs it from git.
if (import.meta.main) {
  const builds = await buildAll();
  addOnnxRuntime(path.join(root, 'dist'), hostTarget);
  writeNotices(path.join(root, 'dist'), builds);
}
