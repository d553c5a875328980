// Records the current files of a directory as a git tree. A `gitPath` is relative to the store's work tree.
import { randomUUID } from 'node:crypto';
import { constants } from 'node:fs';
import path from 'node:path';
import {
  accessSync,
  decodePathRecords,
  encodePathRecords,
  existsSync,
  linkSync,
  lstatSync,
} from '../util/byte-paths.ts';
import { getErrorCode } from '../util/errors.ts';
import { copyFileWithTimestamps, renameSync, rmSync } from '../util/file-operations.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';
import { isPathInside, resolveSymlinks, toPosixPath } from '../util/path-resolution.ts';
import { getDataDirectory } from '../util/paths.ts';
import { createExactNameCheck, hasCaseAlias } from './case-aliases.ts';
import { fingerprintGitHistory, fingerprintPaths, MAX_FILE_BYTES } from './excluded-paths.ts';
import { getUserPackVersion, removeDanglingEntries, seedIndex } from './index-seed.ts';
import { updatePrivateFiles } from './private-files.ts';
import type { CheckpointStore, Snapshot } from './store.ts';
import { UntrackedFileScanner, type UntrackedPaths } from './untracked-files.ts';

/** A snapshot, with the reason for each exclusion. */
export type DetailedSnapshot = Snapshot & Omit<UntrackedPaths, 'files'>;

/** From this number of files, one packfile is much faster to write than loose objects. */
const MIN_FILE_COUNT_FOR_PACK = 200;

/** For each store, the tree of the index file that this process last saw. It saves a git process per snapshot. */
const treeCache = new Map<string, { indexVersion: string; treeId: string }>();

/** Reads only the files that have changed. Retries once: a build can delete a file after git has listed it. */
export const createSnapshot = (store: CheckpointStore): Promise<DetailedSnapshot> =>
  scanRoot(store).catch(() => scanRoot(store));

/** Returns the tree of the latest snapshot, or undefined if there is none. */
export const readLatestTree = (store: CheckpointStore): Promise<string | undefined> =>
  withIndexCopy(store, async (indexPath) => (existsSync(indexPath) ? writeTree(store, indexPath) : undefined));

function scanRoot(store: CheckpointStore): Promise<DetailedSnapshot> {
  return withIndexCopy(store, async (indexPath) => {
    const initialVersion = getIndexVersion(indexPath);
    const isIndexable = createIndexableFilter(store);
    const packVersionPath = path.join(store.gitDirectory, 'user-pack-version');
    const packVersion = getUserPackVersion(store);
    const hasNewPacks = readTextIfExists(packVersionPath) !== packVersion;
    if (!initialVersion) await updateIndex(store, indexPath, (await seedIndex(store, indexPath)).filter(isIndexable));
    else if (hasNewPacks) await updateIndex(store, indexPath, await removeDanglingEntries(store, indexPath));

    const { changedPaths, untrackedEntries } = await listChangedPaths(store, indexPath);
    const { files, ...exclusions } = await new UntrackedFileScanner(store, isIndexable).scan(untrackedEntries);
    const renamedPaths = new Set(await findRenamedByCase(store, indexPath, files));
    await store.removeIndexEntries(indexPath, [...renamedPaths]);
    const indexedPaths = changedPaths.filter((gitPath) => isIndexable(gitPath) && !renamedPaths.has(gitPath));
    const skippedPaths = await updateIndex(store, indexPath, indexedPaths, files);
    const { regenerableDirectories, emptyDirectories } = exclusions;
    const uncoveredPaths = [...exclusions.uncoveredPaths, ...skippedPaths];
    const excludedPaths = {
      ...fingerprintPaths(store, [...uncoveredPaths, ...regenerableDirectories]),
      ...fingerprintGitHistory(store),
    };
    const treeId = await writeTree(store, indexPath);
    if (getIndexVersion(indexPath) !== initialVersion) renameSync(indexPath, getCachedIndexPath(store));
    if (hasNewPacks) writePrivateFile(packVersionPath, packVersion);
    return { treeId, excludedPaths, uncoveredPaths, regenerableDirectories, emptyDirectories };
  });
}

const getCachedIndexPath = (store: CheckpointStore): string => path.join(store.gitDirectory, 'index');

/** Git replaces an index file instead of modifying it, so these fields identify its content. */
function getIndexVersion(indexPath: string): string | undefined {
  const stats = lstatSync(indexPath, { throwIfNoEntry: false, bigint: true });
  return stats && `${stats.ino} ${stats.mtimeNs} ${stats.size}`;
}

/** Each snapshot uses a separate index file, so neither another process nor a crash can leave it locked. */
async function withIndexCopy<Result>(
  store: CheckpointStore,
  callback: (indexPath: string) => Promise<Result>,
): Promise<Result> {
  const indexPath = path.join(store.gitDirectory, `index-${randomUUID()}`);
  try {
    // Git compares the index's timestamp with those of its entries to detect a change within the same second.
    try {
      linkSync(getCachedIndexPath(store), indexPath);
    } catch (error) {
      if (getErrorCode(error) !== 'ENOENT') copyFileWithTimestamps(getCachedIndexPath(store), indexPath);
    }
    return await callback(indexPath);
  } finally {
    rmSync(indexPath, { force: true });
  }
}

/** The filter rejects paths outside the root, the data directory if it is in the workspace, `.git` and `.DS_Store`. */
function createIndexableFilter({ workTree, rootPrefix }: CheckpointStore): (gitPath: string) => boolean {
  const dataDirectory = resolveSymlinks(getDataDirectory());
  const dataPrefix = isPathInside(workTree, dataDirectory)
    ? `${toPosixPath(path.relative(workTree, dataDirectory))}/`
    : '/';
  return (gitPath) =>
    gitPath.startsWith(rootPrefix) && !gitPath.startsWith(dataPrefix) && !/(^|\/)\.(git|DS_Store)(\/|$)/i.test(gitPath);
}

/** The two halves of `git status`, in parallel. No ignore rule applies, and git enters no untracked directory. */
async function listChangedPaths(
  store: CheckpointStore,
  indexPath: string,
): Promise<{ changedPaths: string[]; untrackedEntries: string[] }> {
  const pathspec = store.rootPrefix ? ['--', store.rootPrefix] : [];
  const listPaths = async (...args: string[]): Promise<string[]> =>
    decodePathRecords(await store.runGit([...args, '-z', ...pathspec], { indexPath }));
  const [changedPaths, untrackedEntries] = await Promise.all([
    listPaths('diff-files', '--name-only'),
    listPaths('ls-files', '--others', '--directory'),
  ]);
  // Git does not list a directory that has replaced an indexed file.
  const newDirectories = changedPaths.filter((gitPath) => isRealDirectory(path.join(store.workTree, gitPath)));
  return {
    changedPaths,
    untrackedEntries: [...new Set([...untrackedEntries, ...newDirectories.map((gitPath) => `${gitPath}/`)])],
  };
}

function isRealDirectory(file: string): boolean {
  try {
    return lstatSync(file).isDirectory() && resolveSymlinks(file) === file;
  } catch {
    return false;
  }
}

/** Returns the indexed paths that were renamed to one of `newPaths` by a change of case only. */
async function findRenamedByCase(store: CheckpointStore, indexPath: string, newPaths: string[]): Promise<string[]> {
  const aliasedPaths = newPaths.filter((gitPath) => hasCaseAlias(store.workTree, gitPath));
  if (aliasedPaths.length === 0) return [];
  const foldedPaths = new Set(aliasedPaths.map((gitPath) => gitPath.toLowerCase()));
  const hasExactName = createExactNameCheck();
  return decodePathRecords(await store.runGit(['ls-files', '-z'], { indexPath })).filter(
    (gitPath) =>
      foldedPaths.has(gitPath.toLowerCase()) && !hasExactName(store.root, path.join(store.workTree, gitPath)),
  );
}

/** Stores the current content of both lists of paths. Returns those that it skipped as too large or unreadable. */
async function updateIndex(
  store: CheckpointStore,
  indexPath: string,
  gitPaths: string[],
  untrackedPaths: string[] = [],
): Promise<string[]> {
  const hasSymlinkByDirectory = new Map<string, boolean>();
  const {
    included = [],
    absent = [],
    skipped = [],
  } = Object.groupBy([...gitPaths, ...untrackedPaths], (gitPath) => {
    const file = path.join(store.workTree, gitPath);
    const directory = path.dirname(file);
    if (!hasSymlinkByDirectory.has(directory)) {
      hasSymlinkByDirectory.set(directory, resolveSymlinks(directory) !== directory);
    }
    return hasSymlinkByDirectory.get(directory) ? 'absent' : classifyFile(store.root, file);
  });
  const possiblyIndexed = new Set(gitPaths);
  await store.removeIndexEntries(
    indexPath,
    [...absent, ...skipped].filter((gitPath) => possiblyIndexed.has(gitPath)),
  );
  updatePrivateFiles(
    store.gitDirectory,
    included.map((gitPath) => path.join(store.workTree, gitPath)),
  );
  const packArgs = included.length >= MIN_FILE_COUNT_FOR_PACK ? ['-c', 'core.bigFileThreshold=1'] : [];
  if (included.length > 0) {
    const args = [...packArgs, 'update-index', '--add', '--remove', '--replace', '-z', '--stdin'];
    await store.runGit(args, { indexPath, input: encodePathRecords(included) });
  }
  return skipped;
}

function classifyFile(root: string, file: string): 'included' | 'absent' | 'skipped' {
  try {
    const stats = lstatSync(file);
    if (stats.isSymbolicLink()) return 'included';
    if (!stats.isFile()) return 'absent';
    accessSync(file, constants.R_OK);
    // A skipped file is protected by a mount of itself or of a directory below the root, whose path must be UTF-8.
    const isSkipped = stats.size > MAX_FILE_BYTES && path.relative(root, file).split(path.sep)[0]?.isWellFormed();
    return isSkipped ? 'skipped' : 'included';
  } catch (error) {
    return getErrorCode(error) === 'EACCES' ? 'skipped' : 'absent';
  }
}

async function writeTree(store: CheckpointStore, indexPath: string): Promise<string> {
  const cached = treeCache.get(store.gitDirectory);
  if (cached && cached.indexVersion === getIndexVersion(indexPath)) return cached.treeId;
  const treeId = (await store.runGit(['write-tree', '--missing-ok'], { indexPath })).toString().trim();
  const indexVersion = getIndexVersion(indexPath);
  if (indexVersion) treeCache.set(store.gitDirectory, { indexVersion, treeId });
  return treeId;
}
