import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';

const GIT_CONFIG_ARGS = [
  'user.name=Test',
  'user.email=test@example.com',
  'commit.gpgsign=false',
  // Otherwise each commit spawns `git maintenance`.
  'maintenance.auto=false',
].flatMap((setting) => ['-c', setting]);

const createdDirectories = [];

export function removeTempDirectories() {
  for (const directory of createdDirectories.splice(0)) {
    try {
      rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
    } catch (error) {
      // Windows cannot delete the databases and lock files that this process still has open.
      if (process.platform !== 'win32') throw error;
    }
  }
}

export function writeFiles(directory, files) {
  for (const [name, content] of Object.entries(files)) {
    const file = path.join(directory, name);
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(file, content);
  }
}

/** Creates a temporary directory that contains `files` ({relative path: content}). */
export function createTempDirectory(files = {}) {
  const directory = realpathSync.native(mkdtempSync(path.join(tmpdir(), 'roundhouse-')));
  createdDirectories.push(directory);
  writeFiles(directory, files);
  return directory;
}

export function runGitSync(cwd, ...args) {
  return execFileSync('git', [...GIT_CONFIG_ARGS, ...args], { cwd, encoding: 'utf8', stdio: 'pipe' }).trim();
}

/** Creates a temporary git repository with `files` committed on `main`. */
export function createTempRepository(files = {}) {
  const directory = createTempDirectory(files);
  // The default template has 13 sample hooks, which triple the number of files to write and delete.
  runGitSync(directory, 'init', '-q', '-b', 'main', '--template=');
  for (const name of ['hooks', 'info']) mkdirSync(path.join(directory, '.git', name));
  writeFileSync(path.join(directory, '.git/info/exclude'), '');
  runGitSync(directory, 'add', '-A');
  runGitSync(directory, 'commit', '-q', '--allow-empty', '-m', 'Start');
  return directory;
}
