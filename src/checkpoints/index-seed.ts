// Reuses the index and objects of the user's repository, so that a large one is not read and copied in full.
import path from 'node:path';
import { runGit } from '../git/runner.ts';
import { decodePath, decodePathRecords, statSync } from '../util/byte-paths.ts';
import { getErrorMessage } from '../util/errors.ts';
import { copyFileWithTimestamps, rmSync } from '../util/file-operations.ts';
import { log } from '../util/logger.ts';
import type { CheckpointStore } from './store.ts';

/** The index size for about 2,000 files. A smaller repository is copied, so its checkpoints do not depend on it. */
const MIN_REUSED_INDEX_BYTES = 200_000;
const SUBMODULE_MODE = '160000';
/** One entry of `git ls-files -v --stage --debug -z`: status tag, mode, blob id, stage, path and size. */
const INDEX_ENTRY = /(\S) (\d+) (\w+) (\d)\t([^\0]*)\0[^\0]*?size: (\d+).*\n/gy;

/**
 * Initializes the first index from the user's repository.
 * Returns the tracked files that still have to be stored. They are included even in a regenerable directory.
 */
export async function seedIndex(store: CheckpointStore, indexPath: string): Promise<string[]> {
  const { userRepository } = store;
  const indexSize = userRepository && statSync(userRepository.indexPath, { throwIfNoEntry: false })?.size;
  if (!userRepository || !indexSize) return [];
  if (indexSize >= MIN_REUSED_INDEX_BYTES) {
    try {
      return await copyUserIndex(store, userRepository.indexPath, indexPath);
    } catch (error) {
      log.debug("The repository's index cannot be reused", { reason: getErrorMessage(error) });
      rmSync(indexPath, { force: true });
    }
  }
  return decodePathRecords((await runGit(['ls-files', '-z'], { cwd: userRepository.topLevel })).stdout);
}

/** Copies the user's index without the entries whose blob can differ from the file. Returns those entries' paths. */
async function copyUserIndex(store: CheckpointStore, userIndexPath: string, indexPath: string): Promise<string[]> {
  copyFileWithTimestamps(userIndexPath, indexPath);
  const listing = decodePath(await store.runGit(['ls-files', '-v', '--stage', '--debug', '-z'], { indexPath }));
  const entries = [...listing.matchAll(INDEX_ENTRY)];
  const parsedLength = entries.reduce((length, [entry]) => length + entry.length, 0);
  if (parsedLength !== listing.length) throw new Error('The output of git ls-files --debug has an unknown format');
  const blobSizes = await store.readBlobSizes(
    entries.map((entry) => entry[3] ?? ''),
    { useUserObjects: true },
  );
  // A blob whose size differs from its file's was converted (line endings, Git LFS), so it is not an exact copy.
  const unreliablePaths = entries
    .filter(
      ([, tag, mode, , stage, , fileSize], index) =>
        tag !== 'H' || mode === SUBMODULE_MODE || stage !== '0' || Number(fileSize) !== blobSizes[index],
    )
    .map((entry) => entry[5] ?? '');
  await store.removeIndexEntries(indexPath, unreliablePaths);
  return unreliablePaths;
}

/** Returns a value that changes whenever `git gc` may have deleted objects from the user's repository. */
export function getUserPackVersion({ userRepository }: CheckpointStore): string {
  const packDirectory = userRepository && path.join(userRepository.objectDirectory, 'pack');
  return String(packDirectory && statSync(packDirectory, { throwIfNoEntry: false })?.mtimeMs);
}

/** Removes the entries whose blob no longer exists, so that the scan stores those files again. Returns their paths. */
export async function removeDanglingEntries(store: CheckpointStore, indexPath: string): Promise<string[]> {
  const rows = decodePathRecords(await store.runGit(['ls-files', '--stage', '-z'], { indexPath }));
  const getBlobId = (row: string): string => row.split(' ', 2)[1] ?? '';
  const sizes = await store.readBlobSizes(rows.map(getBlobId), { useUserObjects: true });
  const paths = rows.filter((_, index) => sizes[index] === undefined).map((row) => row.slice(row.indexOf('\t') + 1));
  await store.removeIndexEntries(indexPath, paths);
  return paths;
}
