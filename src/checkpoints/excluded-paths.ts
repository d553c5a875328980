// Fingerprints the paths that a snapshot does not include, so that a rollback can report which of them changed.
import { hash } from 'node:crypto';
import { lstatSync, readdirSync } from 'node:fs';
import path from 'node:path';
import type { CheckpointStore, ExcludedPaths } from './store.ts';

/** The entry, relative to the root, that represents the commits and checkouts of the user's repository. */
const GIT_HISTORY_ENTRY = '.git/';
/** A larger file is excluded. */
export const MAX_FILE_BYTES = 20 * 2 ** 20;
const MAX_SAMPLED_ENTRIES = 100;

/** Hashes sizes and modification times. A large directory, such as node_modules, is sampled breadth-first. */
function computeFingerprint(startPath: string): string {
  const queue = [startPath];
  const samples: string[] = [];
  for (const file of queue) {
    try {
      const stats = lstatSync(file);
      samples.push(`${stats.size} ${stats.mtimeMs}`);
      const names = stats.isDirectory() && queue.length < MAX_SAMPLED_ENTRIES ? readdirSync(file) : [];
      for (const name of names.slice(0, MAX_SAMPLED_ENTRIES - queue.length)) queue.push(path.join(file, name));
    } catch {
      samples.push('unreadable');
    }
  }
  return hash('sha1', samples.join()).slice(0, 12);
}

export const fingerprintPaths = ({ workTree }: CheckpointStore, gitPaths: string[]): ExcludedPaths =>
  Object.fromEntries(gitPaths.toSorted().map((gitPath) => [gitPath, computeFingerprint(path.join(workTree, gitPath))]));

/** Uses the reflog of HEAD, to which git appends each commit, checkout and reset. */
export function fingerprintGitHistory({ userRepository, rootPrefix }: CheckpointStore): ExcludedPaths {
  if (!userRepository) return {};
  const reflogPath = path.join(path.dirname(userRepository.indexPath), 'logs', 'HEAD');
  return { [rootPrefix + GIT_HISTORY_ENTRY]: computeFingerprint(reflogPath) };
}

/** Returns the entry for `gitPath` or an ancestor. With one, the snapshot does not even record if the file existed. */
export function findExcludingEntry(excludedPaths: ExcludedPaths, gitPath: string): string | undefined {
  const ancestors = [...gitPath.matchAll(/\//g)].map(({ index }) => gitPath.slice(0, index + 1));
  return [gitPath, ...ancestors].find((entry) => Object.hasOwn(excludedPaths, entry));
}
