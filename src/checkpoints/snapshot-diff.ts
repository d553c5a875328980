// Compares two snapshots of one root.

import path from 'node:path';
import { decodePathRecords, lstatSync } from '../util/byte-paths.ts';
import { EXECUTABLE_MODE, REGULAR_MODE } from './blobs.ts';
import type { FileTransition, FileVersion } from './change-log-format.ts';
import { findExcludingEntry } from './excluded-paths.ts';
import { findMoves, isPartOfMove } from './moves.ts';
import type { CheckpointStore, Snapshot } from './store.ts';

interface SnapshotDiff {
  /** The changes whose two sides are both known. */
  transitions: FileTransition[];
  /** Files that the first snapshot has and the second excludes, as after growing over the size limit. */
  newlyExcluded: FileTransition[];
  /** The absolute paths of the excluded files and directories that changed. Directories end in a separator. */
  excludedPaths: string[];
}

const ABSENT_MODE = '000000';

const toFileVersion = (mode = '', blobId = ''): FileVersion | undefined =>
  mode === ABSENT_MODE ? undefined : { mode, blobId };

/** A file is not reported as added if it only stopped being excluded, or if it is in a regenerable directory. */
export async function diffSnapshots(store: CheckpointStore, first: Snapshot, second: Snapshot): Promise<SnapshotDiff> {
  const args = ['diff-tree', '-r', '-z', '--no-renames', first.treeId, second.treeId];
  const records = first.treeId === second.treeId ? [] : decodePathRecords(await store.runGit(args));
  const changedExcluded = new Set(
    Object.keys({ ...first.excludedPaths, ...second.excludedPaths }).filter(
      (entry) => first.excludedPaths[entry] !== second.excludedPaths[entry],
    ),
  );
  const transitions: FileTransition[] = [];
  const newlyExcluded: FileTransition[] = [];
  for (let index = 0; index < records.length; index += 2) {
    const [modeBefore, modeAfter, blobBefore, blobAfter] = (records[index] ?? '').slice(1).split(' ');
    const gitPath = records[index + 1] ?? '';
    const before = toFileVersion(modeBefore, blobBefore);
    const after = toFileVersion(modeAfter, blobAfter);
    if (!before && [first, second].some(({ excludedPaths }) => findExcludingEntry(excludedPaths, gitPath))) continue;
    const list = !after && Object.hasOwn(second.excludedPaths, gitPath) ? newlyExcluded : transitions;
    list.push({ path: path.join(store.workTree, gitPath), root: store.root, before, after });
    if (list === transitions) changedExcluded.delete(gitPath);
  }
  const excludedPaths = [...changedExcluded].map((gitPath) => path.join(store.workTree, gitPath));
  return { transitions, newlyExcluded, excludedPaths };
}

/**
 * Like `diffSnapshots` for a `second` snapshot that was just created, and makes every change restorable from the store
 * alone: it stores the newly excluded files, and copies the blobs that only the user's repository has.
 */
export async function captureChanges(
  store: CheckpointStore,
  first: Snapshot,
  second: Snapshot,
): Promise<Omit<SnapshotDiff, 'newlyExcluded'>> {
  const { transitions, newlyExcluded, excludedPaths } = await diffSnapshots(store, first, second);
  for (const transition of newlyExcluded) {
    const output = await store.runGit(['hash-object', '-w', '--', transition.path], { allowedExitCodes: [128] });
    if (output.length === 0) continue;
    const mode = lstatSync(transition.path).mode & 0o100 ? EXECUTABLE_MODE : REGULAR_MODE;
    transitions.push({ ...transition, after: { mode, blobId: output.toString().trim() } });
  }
  if (store.userRepository) await copyUserBlobs(store, transitions);
  const moves = findMoves(store, { before: first.excludedPaths, after: second.excludedPaths }, transitions);
  transitions.push(...moves);
  const capturedPaths = new Set(transitions.flatMap((transition) => [transition.path, transition.movedFrom]));
  return {
    transitions: transitions.filter((transition) => !moves.some((move) => isPartOfMove(transition, move))),
    excludedPaths: excludedPaths.filter((file) => !capturedPaths.has(path.resolve(file))),
  };
}

async function copyUserBlobs(store: CheckpointStore, transitions: FileTransition[]): Promise<void> {
  const blobIds = [...new Set(transitions.flatMap(({ before }) => before?.blobId ?? []))];
  const localSizes = await store.readBlobSizes(blobIds);
  const missingIds = blobIds.filter((_, index) => localSizes[index] === undefined);
  const userSizes = await store.readBlobSizes(missingIds, { useUserObjects: true });
  await store.packObjects(missingIds.filter((_, index) => userSizes[index] !== undefined));
}
