// Decides whether a directory is part of the git repository that contains it.

import { existsSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { runGitSync } from '../git/runner.ts';
import { isPathInside, toPosixPath } from '../util/path-resolution.ts';

const MAX_OUTPUT_BYTES = 4096;

/** By directory. A project's identity must not change while a process works in it. */
const cachedResults = new Map<string, boolean>();

/**
 * False if the repository tracks no file in `directory`, and either ignores it or contains the home directory, as a
 * repository of dotfiles does. Both paths are real paths. Git runs only if they differ.
 */
export function belongsToCheckout(directory: string, checkout: string): boolean {
  if (directory === checkout) return true;
  const result = cachedResults.get(directory) ?? queryMembership(directory, checkout);
  cachedResults.set(directory, result);
  return result;
}

function queryMembership(directory: string, checkout: string): boolean {
  const relativePath = `./${toPosixPath(path.relative(checkout, directory))}`;
  const runQuery = (...args: string[]): ReturnType<typeof runGitSync> =>
    runGitSync([...args, '--', relativePath], checkout, MAX_OUTPUT_BYTES);
  const containsHome = existsSync(homedir()) && isPathInside(checkout, realpathSync.native(homedir()));
  if (!containsHome && runQuery('check-ignore', '--quiet', '--no-index').code !== 0) return true;
  return runQuery('--literal-pathspecs', 'ls-files').stdout !== '';
}
