// Finds the secret and auto-executed files on disk, and quarantines auto-executed files that a command created.
import { randomUUID } from 'node:crypto';
// biome-ignore lint/style/noRestrictedImports: only sandboxed commands are quarantined, and Windows has no sandbox.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { ensureProjectDataPath, type Project } from '../../config/project.ts';
import { rmSync } from '../../util/file-operations.ts';
import { isDirectory, toPosixPath } from '../../util/path-resolution.ts';
import { runRipgrep } from '../../util/ripgrep.ts';
import { isSecretFile, SECRET_DIRECTORY_NAMES, SECRET_FILE_PATTERNS } from '../../util/secret-files.ts';
import { AUTO_EXECUTED_NAMES, isAutoExecutedPath, isSettingsFileWithCredentials } from './path-classifier.ts';

interface ProtectedPaths {
  secretFiles: string[];
  autoExecutedPaths: string[];
}

/** Installed packages are large, and the keys in them are public test data. */
export const SKIPPED_DIRECTORIES = ['node_modules/', 'site-packages/', '**/.git/*/'];

const RIPGREP_ARGS = [
  '--files',
  '--null',
  '--no-ignore',
  ...[...SECRET_FILE_PATTERNS, ...AUTO_EXECUTED_NAMES, '*.code-workspace'].map((name) => `--iglob=${name}`),
  `--iglob=**/{${[...SECRET_DIRECTORY_NAMES, ...AUTO_EXECUTED_NAMES].join()}}/**`,
  ...SKIPPED_DIRECTORIES.map((name) => `--iglob=!${name}`),
];

/** Searches `directories` recursively, including files that git ignores. */
export async function findProtectedPaths(directories: string[], signal: AbortSignal): Promise<ProtectedPaths> {
  const secretFiles = new Set(directories.flatMap(listSecretFiles));
  const autoExecutedPaths = new Set<string>();
  const uniqueDirectories = [...new Set(directories)].filter(isDirectory);
  // Longest first, so that a file belongs to its innermost directory.
  const prefixes = uniqueDirectories
    .map((directory) => toPosixPath(directory).replace(/\/?$/, '/'))
    .sort((first, second) => second.length - first.length);
  const isCovered = (prefix: string): boolean =>
    prefixes.some(
      (other) =>
        other !== prefix &&
        prefix.startsWith(other) &&
        !/(^|\/)(node_modules|site-packages|\.git)\//.test(prefix.slice(other.length)),
    );
  const onRecord = (record: string): boolean => {
    const directory = prefixes.find((prefix) => record.startsWith(prefix)) ?? '';
    const file = record.slice(directory.length);
    const segments = file.split('/');
    const segmentIndex = segments.findIndex(isAutoExecutedPath);
    if (segmentIndex >= 0) autoExecutedPaths.add(path.join(directory, ...segments.slice(0, segmentIndex + 1)));
    const isSecret = isSecretFile(file) ? mayContainSecrets(record) : isSettingsFileWithCredentials(record);
    if (isSecret) secretFiles.add(path.normalize(record));
    return true;
  };
  const [cwd] = uniqueDirectories;
  const args = [...RIPGREP_ARGS, '--', ...prefixes.filter((prefix) => !isCovered(prefix))];
  if (cwd) await runRipgrep({ args, cwd, signal, separator: '\0', onRecord });
  return { secretFiles: [...secretFiles], autoExecutedPaths: [...autoExecutedPaths] };
}

/** Lists the secret files that are direct children of `directory`. */
export function listSecretFiles(directory: string): string[] {
  try {
    return readdirSync(directory, { withFileTypes: true })
      .filter((entry) => (entry.isFile() || entry.isSymbolicLink()) && isSecretFile(entry.name))
      .map(({ name }) => path.join(directory, name))
      .filter(mayContainSecrets);
  } catch {
    return [];
  }
}

/** False only for an `.npmrc` without credentials: most contain only settings, which the project's commands need. */
export function mayContainSecrets(file: string): boolean {
  try {
    return path.basename(file) !== '.npmrc' || /_auth|_password|:\/\/.*@/i.test(readFileSync(file, 'utf8'));
  } catch {
    return true;
  }
}

/** Moves `files` to a new directory in the project's data directory, and returns that directory. */
export function quarantineFiles(project: Project, files: string[]): string {
  const directory = ensureProjectDataPath(project, 'set-aside', randomUUID());
  for (const [index, file] of files.entries()) {
    const destination = path.join(directory, `${index + 1}${path.basename(file)}`);
    cpSync(file, destination, { recursive: true, verbatimSymlinks: true });
    rmSync(file, { recursive: true });
  }
  return directory;
}
