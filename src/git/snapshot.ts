// Records the files of a working tree as a git tree or commit, without changing the user's index or HEAD.
import { mkdtempSync, realpathSync } from 'node:fs';
import path from 'node:path';
import { decodePathRecords, encodePathRecords, existsSync, lstatSync } from '../util/byte-paths.ts';
import { copyFileWithTimestamps, rmSync } from '../util/file-operations.ts';
import { getDataDirectory } from '../util/paths.ts';
import { getRelativePathInside, isUnderAnyDirectory } from '../util/relative-paths.ts';
import { isSecretFile } from '../util/secret-files.ts';
import { commitTree } from './commits.ts';
import { type GitOptions, readGitText, runGit } from './runner.ts';
import { getWorktreeGitOptions } from './worktree.ts';

/** `ls-files` options that exclude ignored files, and installed packages even if no ignore rule covers them. */
export const LS_FILES_EXCLUDE_ARGS = ['--exclude-standard', '--exclude=node_modules', '--exclude=.venv'];

const DISABLE_SAFE_CRLF_ARGS = ['-c', 'core.safecrlf=false'];

export interface SnapshotSource {
  /** The root of the working tree. */
  checkout: string;
  /** Set for a worker's worktree, whose `.git` may have been replaced. */
  gitDirectory?: string;
  /** An existing private directory in which the temporary index is created. */
  temporaryDirectory: string;
}

interface StagingOptions {
  /** Whether to stage a file that is neither tracked nor ignored. */
  includeUntracked(file: string): boolean;
  /** Existing files to stage even if they are ignored. */
  forcedFiles: string[];
}

/** Whether git can stage `file`: a regular file or symlink with no symlink or nested repository among its parents. */
export function isStageableFile(checkout: string, file: string): boolean {
  const segments = file.split('/');
  return segments.every((_, index) => {
    const prefixPath = path.join(checkout, ...segments.slice(0, index + 1));
    const isDirectory = lstatSync(prefixPath, { throwIfNoEntry: false })?.isDirectory();
    if (index === segments.length - 1) return isDirectory === false;
    return isDirectory && !existsSync(path.join(prefixPath, '.git'));
  });
}

/** Stages `files` in the index that `options` selects, and returns the id of that index's tree. */
export async function stageFilesAndWriteTree(options: GitOptions, files: string[]): Promise<string> {
  if (files.length > 0) {
    const input = encodePathRecords(files);
    // `--remove` tolerates a file that was deleted after it was listed.
    const args = ['update-index', '--add', '--remove', '--replace', '-z', '--stdin'];
    await runGit([...DISABLE_SAFE_CRLF_ARGS, ...args], { ...options, input });
  }
  return readGitText(['write-tree'], options);
}

/** Stages every change and writes the tree. Untracked nested repositories cannot be staged, and are returned. */
export async function stageAllAndWriteTree(
  options: GitOptions,
  { includeUntracked, forcedFiles }: StagingOptions,
): Promise<{ tree: string; nestedRepositories: string[] }> {
  await runGit([...DISABLE_SAFE_CRLF_ARGS, 'add', '--update', '--sparse'], options);
  const { stdout } = await runGit(['ls-files', '-z', '--others', ...LS_FILES_EXCLUDE_ARGS], options);
  const untrackedPaths = decodePathRecords(stdout).filter((file) => includeUntracked(file));
  const isRepository = (untrackedPath: string): boolean => untrackedPath.endsWith('/');
  const untrackedFiles = untrackedPaths.filter((untrackedPath) => !isRepository(untrackedPath));
  const tree = await stageFilesAndWriteTree(options, [...untrackedFiles, ...forcedFiles]);
  return { tree, nestedRepositories: untrackedPaths.filter(isRepository) };
}

const getSourceGitOptions = ({ checkout, gitDirectory }: SnapshotSource): GitOptions =>
  gitDirectory ? getWorktreeGitOptions({ directory: checkout, gitDirectory }) : { cwd: checkout };

/** Runs `operation` with git options that select a temporary copy of the checkout's index. */
export async function withIndexCopy<Result>(
  source: SnapshotSource,
  operation: (options: GitOptions) => Promise<Result>,
): Promise<Result> {
  const options = getSourceGitOptions(source);
  const indexFile = path.resolve(source.checkout, await readGitText(['rev-parse', '--git-path', 'index'], options));
  const copyDirectory = mkdtempSync(path.join(source.temporaryDirectory, 'index-'));
  const indexCopy = path.join(copyDirectory, 'index');
  try {
    // Git trusts the cached stat data only of entries that are older than the index file, so keep its mtime.
    if (existsSync(indexFile)) copyFileWithTimestamps(indexFile, indexCopy);
    return await operation({ ...options, env: { ...options.env, GIT_INDEX_FILE: indexCopy } });
  } finally {
    rmSync(copyDirectory, { recursive: true, force: true });
  }
}

/** Returns a filter for untracked files that excludes secrets, and the data directory if it is inside `checkout`. */
export function createUntrackedFileFilter(checkout: string): StagingOptions['includeUntracked'] {
  const dataDirectory = getRelativePathInside(checkout, realpathSync(getDataDirectory()));
  return (file) => !isSecretFile(file) && !(dataDirectory && isUnderAnyDirectory([dataDirectory], file));
}

/** Commits the working tree, without untracked secrets, on top of HEAD. Returns HEAD if nothing is uncommitted. */
export async function createSnapshotCommit(source: SnapshotSource, message: string): Promise<string> {
  const { checkout } = source;
  const [revisions, { tree }] = await Promise.all([
    // Prints nothing in a repository without commits.
    readGitText(['rev-parse', '--revs-only', 'HEAD', 'HEAD^{tree}'], getSourceGitOptions(source)),
    withIndexCopy(source, (options) =>
      stageAllAndWriteTree(options, { includeUntracked: createUntrackedFileFilter(checkout), forcedFiles: [] }),
    ),
  ]);
  const [head, headTree] = revisions.split('\n');
  if (head && tree === headTree) return head;
  return commitTree(getSourceGitOptions(source), tree, head ? [head] : [], message);
}
