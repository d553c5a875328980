// Finds the files on disk that deny rules cover, so that the sandbox can hide them or make them read-only.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { walkUpDirectories } from '../../config/project.ts';
import { isDirectory, isPathInside, resolveSymlinks } from '../../util/path-resolution.ts';
import { runRipgrep } from '../../util/ripgrep.ts';
import type { FileAccess, PermissionRules } from './permission-rules.ts';
import { SKIPPED_DIRECTORIES } from './protected-files.ts';

/** Real paths. A directory stands for all of its content. */
export interface DeniedPaths {
  unreadable: string[];
  /** Includes the unreadable paths. */
  unwritable: string[];
}

/**
 * Searches `directories`, and the paths that a rule names literally if `isVisible` accepts them. In installed packages,
 * it finds only what a rule names by its path.
 */
export async function findDeniedPaths(
  rules: PermissionRules | undefined,
  directories: string[],
  signal: AbortSignal,
  isVisible = (file: string): boolean => directories.some((directory) => isPathInside(directory, file)),
): Promise<DeniedPaths> {
  const patterns = rules?.deniedPatterns ?? [];
  if (!rules || patterns.length === 0) return { unreadable: [], unwritable: [] };
  const found: Record<FileAccess, Set<string>> = { read: new Set(), edit: new Set() };
  const addCandidate = (file: string): boolean => {
    for (const access of ['read', 'edit'] as const) {
      const ancestors = [...walkUpDirectories(file)];
      if (ancestors.some((ancestor) => found[access].has(ancestor)) || !rules.isPathDenied(access, file)) continue;
      // An exception such as `!sample.env` can exempt files in a directory only if the directory itself does not match.
      found[access].add(
        ancestors.findLast((ancestor) => isVisible(ancestor) && rules.isPathDenied(access, ancestor)) ?? file,
      );
    }
    return true;
  };
  const literalPaths = patterns
    .flatMap(({ literalPrefix }) => rules.listAliases(literalPrefix.file))
    .filter((file) => isVisible(file) && existsSync(file));
  for (const file of [...directories, ...literalPaths]) addCandidate(file);

  const searchRoots = [...new Set([...directories, ...literalPaths])].filter(
    (file) => isDirectory(file) && !found.read.has(file),
  );
  const names = new Set(
    patterns.map(({ pattern }) => pattern.slice(pattern.lastIndexOf('/') + 1).replaceAll(/[{}]/g, '?')),
  );
  const args = [
    ...['--files', '--null', '--no-ignore'],
    ...[...names].flatMap((name) => [`--iglob=**/${name}`, `--iglob=**/${name}/**`]),
    ...SKIPPED_DIRECTORIES.map((name) => `--iglob=!${name}`),
  ];
  const [cwd] = searchRoots;
  if (cwd) {
    const onRecord = (file: string): boolean => addCandidate(path.normalize(file));
    const stderr = await runRipgrep({ args: [...args, '--', ...searchRoots], cwd, signal, separator: '\0', onRecord });
    if (/^rg: error parsing glob/.test(stderr)) throw new Error(`A deny rule has an invalid pattern. ${stderr}`);
  }
  const toRealPaths = (files: Set<string>): string[] => [...files].map((file) => resolveSymlinks(file));
  return { unreadable: toRealPaths(found.read), unwritable: toRealPaths(found.edit) };
}
