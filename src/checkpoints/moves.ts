// A checkpoint has no copy of an excluded path or a nested `.git`, but if a command only moved it, undo moves it back.

import path from 'node:path';
import { existsSync, mkdirSync } from '../util/byte-paths.ts';
import { renameSync } from '../util/file-operations.ts';
import { computeVersion, isSameVersion, readFileContent } from './blobs.ts';
import type { ChangeStep, FileTransition, FileVersion, RevertDirection } from './change-log-format.ts';
import { isBelowSymlink, removeEmptyDirectories } from './restore-file.ts';
import type { CheckpointStore, ExcludedPaths } from './store.ts';

/** Stands for the content of a moved path, which is not stored. */
const MOVED_VERSION: FileVersion = { mode: 'moved', blobId: '0'.repeat(40) };

/** Returns one transition for the new path of each moved entry. `transitions` are the changes to included files. */
export function findMoves(
  store: CheckpointStore,
  excluded: { before: ExcludedPaths; after: ExcludedPaths },
  transitions: FileTransition[],
): FileTransition[] {
  const sourceByTarget = findMovedGitDirectories(store.root, transitions);
  const listOnlyIn = (side: ExcludedPaths, other: ExcludedPaths): { file: string; fingerprint: string }[] =>
    Object.entries(side)
      .filter(([gitPath]) => !Object.hasOwn(other, gitPath))
      .map(([gitPath, fingerprint]) => ({ file: path.resolve(store.workTree, gitPath), fingerprint }));
  // A move keeps the sizes and modification times of which a fingerprint consists.
  const vanished = listOnlyIn(excluded.before, excluded.after).filter(({ file }) => !existsSync(file));
  const sourcesByFingerprint = Map.groupBy(vanished, ({ fingerprint }) => fingerprint);
  for (const { file, fingerprint } of listOnlyIn(excluded.after, excluded.before)) {
    const sources = sourcesByFingerprint.get(fingerprint) ?? [];
    const sameNameIndex = sources.findIndex((source) => path.basename(source.file) === path.basename(file));
    const [source] = sources.splice(Math.max(sameNameIndex, 0), 1);
    if (source) sourceByTarget.set(file, source.file);
  }
  return [...sourceByTarget].map(([file, movedFrom]) => ({
    path: file,
    root: store.root,
    after: MOVED_VERSION,
    movedFrom,
  }));
}

/** Returns true if `transition` is the deletion of a file that `move` took, unchanged, into an excluded directory. */
export function isPartOfMove({ path: file, before, after }: FileTransition, move: FileTransition): boolean {
  if (after || !move.movedFrom || !file.startsWith(move.movedFrom + path.sep)) return false;
  const content = readFileContent(move.path + file.slice(move.movedFrom.length));
  return isSameVersion(content && computeVersion(content), before);
}

/** Snapshots do not list a nested `.git`, so its move is inferred from the files that moved with it. */
function findMovedGitDirectories(root: string, transitions: FileTransition[]): Map<string, string> {
  const getKey = ({ path: file, before, after }: FileTransition): string =>
    `${(before ?? after)?.blobId} ${path.basename(file)}`;
  const deletedByKey = new Map(
    transitions.filter(({ after }) => !after).map((deleted) => [getKey(deleted), deleted.path]),
  );
  const sourceByTarget = new Map<string, string>();
  for (const added of transitions.filter(({ before }) => !before)) {
    let [source, target] = [deletedByKey.get(getKey(added)), added.path];
    while (source && path.basename(source) === path.basename(target)) {
      [source, target] = [path.dirname(source), path.dirname(target)];
      if (target === root || existsSync(source)) break;
      if (existsSync(path.join(target, '.git')))
        sourceByTarget.set(path.join(target, '.git'), path.join(source, '.git'));
    }
  }
  return sourceByTarget;
}

/** Never overwrites. The message of a thrown error is the reason shown to the user. */
export function revertMove({ root, path: file, movedFrom = file }: ChangeStep, direction: RevertDirection): void {
  const [source, target] = direction === 'undo' ? [file, movedFrom] : [movedFrom, file];
  if (isBelowSymlink(source) || isBelowSymlink(target)) throw new Error('Its directory is now a symlink.');
  if (existsSync(source) && existsSync(target)) throw new Error(`It was moved, and ${target} exists again.`);
  if (existsSync(target)) return;
  if (!existsSync(source)) throw new Error('It no longer exists.');
  mkdirSync(path.dirname(target), { recursive: true });
  renameSync(source, target);
  removeEmptyDirectories(root, path.dirname(source));
}
