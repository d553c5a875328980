// Installs external programs for tests and benchmarks once, and keeps them between runs.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';

const cacheRoot = process.env.ROUNDHOUSE_TEST_CACHE ?? path.join(homedir(), '.cache/roundhouse-dev');

/** Runs `callback` in one process at a time. SQLite's lock is released when its holder exits. */
function withFileLock(lockFile, callback) {
  const lock = new (process.getBuiltinModule('node:sqlite').DatabaseSync)(lockFile, { timeout: 3_600_000 });
  try {
    lock.exec('BEGIN EXCLUSIVE');
    callback();
  } finally {
    lock.close();
  }
}

/** Returns the cache directory `name`. `populate(directory)` creates it once, even under concurrent callers. */
export function getCachedDirectory(name, populate) {
  const directory = path.join(cacheRoot, name);
  const marker = `${directory}.ready`;
  if (existsSync(marker)) return directory;
  mkdirSync(cacheRoot, { recursive: true });
  withFileLock(`${directory}.lock`, () => {
    if (existsSync(marker)) return;
    rmSync(directory, { recursive: true, force: true });
    populate(directory);
    writeFileSync(marker, '');
  });
  return directory;
}

export const runQuietly = (program, args, options = {}) =>
  execFileSync(program, args, { stdio: ['ignore', 'ignore', 'inherit'], ...options });

/** Returns the directory whose `node_modules` contains `spec`, such as `@anthropic-ai/claude-code@2.1.358`. */
export const installNpmTool = (spec) =>
  getCachedDirectory(spec.replaceAll(/[^\w.-]/g, '_'), (directory) => {
    mkdirSync(directory);
    writeFileSync(path.join(directory, 'package.json'), '{}');
    runQuietly('npm', ['install', '--no-audit', '--no-fund', '--prefix', directory, spec], { cwd: directory });
  });

/** Returns the directory whose `bin` contains a conda-forge package's programs. */
export const installCondaTool = (name, spec = name) =>
  getCachedDirectory(name, (directory) =>
    runQuietly('micromamba', ['create', '-y', '-q', '-p', directory, '-c', 'conda-forge', spec]),
  );
