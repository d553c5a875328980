// `npm run package`: builds the .vsix for one target platform.
import { execSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { createVSIX } from '@vscode/vsce';
import { buildSync } from 'esbuild';
import JSZip from 'jszip';
import { buildAll } from '../esbuild.mjs';
import { addOnnxRuntime, hostTarget, isRuntimeFile, root, writeNotices } from './distribution.ts';

const TARGETS = ['linux', 'darwin', 'win32'].flatMap((system) => [`${system}-x64`, `${system}-arm64`]);
const STATIC_ENTRIES = ['README.md', 'CHANGELOG.md', 'LICENSE', 'THIRD_PARTY_NOTICES.md', 'docs', 'media'];

const SANDBOX_LIBRARY = '@anthropic-ai/sandbox-runtime';

const copyEntry = (source, destination, entry, filter) =>
  cpSync(path.join(source, entry), path.join(destination, entry), { recursive: true, filter });

/** Installs the locked runtime dependencies, with the target's own binaries. */
function addDependencies(dist, target, tempDirectory) {
  const [system, cpu] = target.split('-');
  for (const file of ['package.json', 'package-lock.json']) copyEntry(root, tempDirectory, file);
  const flags = `--omit=dev --ignore-scripts --prefer-offline --no-audit --no-fund --os=${system} --cpu=${cpu}`;
  execSync(`npm ci ${flags} --prefix .`, { cwd: tempDirectory, stdio: 'pipe' });
  const ripgrep = ['@vscode/ripgrep', `@vscode/ripgrep-${target}`];
  // The sandbox library's other binaries and its dependencies serve modules that are never loaded.
  const sandbox = ['package.json', 'LICENSE', ...(system === 'linux' ? [`vendor/seccomp/${cpu}`] : [])];
  for (const part of [...ripgrep, ...sandbox.map((name) => `${SANDBOX_LIBRARY}/${name}`)]) {
    copyEntry(tempDirectory, dist, `node_modules/${part}`, isRuntimeFile);
  }
}

/** Adds the sandbox library's modules that `builds` import, minified. They find its binaries by a relative path. */
function addSandboxModules(dist, builds) {
  const importedFiles = builds
    .flatMap(({ metafile }) => Object.values(metafile.outputs).flatMap(({ imports }) => imports))
    .filter((imported) => imported.path.startsWith(`${SANDBOX_LIBRARY}/`))
    .map((imported) => `./node_modules/${imported.path}`);
  const options = { absWorkingDir: root, platform: 'node', format: 'esm', outbase: root, outdir: dist };
  const { metafile } = buildSync({
    ...options,
    entryPoints: [...new Set(importedFiles)],
    bundle: true,
    packages: 'external',
    metafile: true,
    write: false,
  });
  buildSync({ ...options, entryPoints: Object.keys(metafile.inputs), minify: true });
}

/** Node's zlib is tuned for speed at every level. JSZip has the original algorithm, whose output is 0.5 MB smaller. */
async function recompressPackage(packagePath) {
  const source = await JSZip.loadAsync(readFileSync(packagePath));
  const archive = new JSZip();
  for (const entry of Object.values(source.files)) {
    const { name, date, unixPermissions } = entry;
    archive.file(name, await entry.async('nodebuffer'), { date, unixPermissions, createFolders: false });
  }
  const options = { type: 'nodebuffer', platform: 'UNIX', compression: 'DEFLATE', compressionOptions: { level: 8 } };
  writeFileSync(packagePath, await archive.generateAsync(options));
}

async function createPackage(target, outputFile, tempDirectory) {
  const stagingDirectory = path.join(tempDirectory, 'extension');
  const dist = path.join(stagingDirectory, 'dist');
  const builds = await buildAll(dist);
  for (const entry of STATIC_ENTRIES) copyEntry(root, stagingDirectory, entry);
  // The editor's page for an extension shows no image from inside the package.
  rmSync(path.join(stagingDirectory, 'docs/screenshot.png'));
  const readme = path.join(stagingDirectory, 'README.md');
  writeFileSync(readme, readFileSync(readme, 'utf8').replace(/^!\[.*\n\n/m, ''));
  addDependencies(dist, target, path.join(tempDirectory, 'dependencies'));
  addSandboxModules(dist, builds);
  const hasOnnx = addOnnxRuntime(dist, target);
  writeNotices(dist, builds);

  const { scripts, devDependencies, dependencies, allowScripts, files, ...manifest } = JSON.parse(
    readFileSync(path.join(root, 'package.json'), 'utf8'),
  );
  writeFileSync(
    path.join(stagingDirectory, 'package.json'),
    JSON.stringify({ ...manifest, files: ['dist', ...STATIC_ENTRIES] }, null, 2),
  );
  const packagePath = outputFile ?? path.join(root, `${manifest.name}-${target}-${manifest.version}.vsix`);
  const options = { dependencies: false, allowMissingRepository: true, rewriteRelativeLinks: false };
  await createVSIX({ cwd: stagingDirectory, target, packagePath, ...options });
  await recompressPackage(packagePath);
  if (!hasOnnx) console.log(`There is no ONNX runtime for ${target}, so this package has no local models.`);
  return packagePath;
}

const { values } = parseArgs({ options: { target: { type: 'string', default: hostTarget }, out: { type: 'string' } } });
if (!TARGETS.includes(values.target)) {
  console.error(`Unknown target "${values.target}". Choose one of: ${TARGETS.join(', ')}.`);
  process.exit(2);
}
const tempDirectory = mkdtempSync(path.join(tmpdir(), 'roundhouse-package-'));
try {
  const file = await createPackage(values.target, values.out && path.resolve(values.out), tempDirectory);
  console.log(`${file}: ${(statSync(file).size / 1e6).toFixed(1)} MB`);
} finally {
  rmSync(tempDirectory, { recursive: true, force: true });
}
