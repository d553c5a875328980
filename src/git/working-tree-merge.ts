// Computes the merge of a branch into a working tree, as a set of file replacements. The working tree does not change.

import path from 'node:path';
import { chmodSync, encodePathRecords, lstatSync, readFileSync, writeFileSync } from '../util/byte-paths.ts';
import { commitTree, diffTrees } from './commits.ts';
import { type FileReplacement, getFileVersion } from './file-transaction.ts';
import { type GitOptions, readGitRecords, runGit } from './runner.ts';
import {
  createUntrackedFileFilter,
  isStageableFile,
  type SnapshotSource,
  stageAllAndWriteTree,
  withIndexCopy,
} from './snapshot.ts';
import { mergeTrees, type TreeMergeResult } from './tree-merge.ts';

interface WorkingTreeMergeOptions extends SnapshotSource {
  /** A checkout of the repository that has `branch`. */
  repository: string;
  base: string;
  branch: string;
  /** The label of `branch` in conflict markers. The working tree's side is labelled `yours`. */
  branchLabel: string;
  /** Receives the merged files. */
  outputDirectory: string;
  /** Called if there are conflicts. If it throws, the merge is aborted. */
  onConflicts(conflicts: MergeConflict[]): void;
}

export interface MergeConflict {
  path: string;
  /**
   * Only a `content` conflict has markers. `binary` and `deleted_on_branch` keep the working tree's file, and
   * `deleted_locally` gets the branch's. `path` is any other conflict, such as between renames or file types.
   */
  kind: 'content' | 'binary' | 'deleted_locally' | 'deleted_on_branch' | 'path';
}

/** `files` and `conflicts` are relative to the checkout. */
export interface WorkingTreeMerge {
  /** The files that the merge changes. */
  files: string[];
  conflicts: MergeConflict[];
  replacements: FileReplacement[];
}

const READ_TREE_ARGS = ['read-tree', '--no-recurse-submodules', '--no-sparse-checkout'];

/** Merges the changes from `base` to `branch` with the working tree, and writes the result to `outputDirectory`. */
export async function prepareWorkingTreeMerge(options: WorkingTreeMergeOptions): Promise<WorkingTreeMerge> {
  const { checkout, repository, base, branch, branchLabel, outputDirectory } = options;
  return withIndexCopy(options, async (gitOptions) => {
    // An ignored or secret file that the branch also changes must take part in the merge, or it would be overwritten.
    const forcedFiles = (await diffTrees(repository, base, branch))
      .map((change) => change.path)
      .filter((file) => isStageableFile(checkout, file));
    await clearUnchangedFlags(gitOptions, forcedFiles);
    const includeUntracked = createUntrackedFileFilter(checkout);
    const { tree } = await stageAllAndWriteTree(gitOptions, { includeUntracked, forcedFiles });
    const currentCommit = await commitTree(gitOptions, tree, [base], 'The files before accepting');
    const merge = await mergeTrees(repository, currentCommit, branch);
    const mergedTree = merge.tree;
    const conflicts = await classifyConflicts(options, currentCommit, merge);
    if (conflicts.length > 0) options.onConflicts(conflicts);

    const changes = await diffTrees(repository, tree, mergedTree);
    const replacements = changes.map(({ path: file, status }) => ({
      target: path.join(checkout, file),
      expectedVersion: status === 'added' ? undefined : getFileVersion(path.join(checkout, file)),
      stagedFile: status === 'deleted' ? undefined : path.join(outputDirectory, file),
    }));
    // The dry run fails if a file has changed since `tree` was written, so each `expectedVersion` is the merged one.
    await runGit([...READ_TREE_ARGS, '--dry-run', '-m', '-u', tree, mergedTree], gitOptions);

    const writtenFiles = changes.filter(({ status }) => status !== 'deleted').map((change) => change.path);
    await runGit([...READ_TREE_ARGS, mergedTree], gitOptions);
    const checkoutArgs = [
      'checkout-index',
      '--ignore-skip-worktree-bits',
      `--prefix=${outputDirectory}/`,
      '-z',
      '--stdin',
    ];
    await runGit(checkoutArgs, { ...gitOptions, input: encodePathRecords(writtenFiles) });
    for (const { path: file } of conflicts) {
      transformLatin1File(path.join(outputDirectory, file), (text) =>
        text
          .replaceAll(`<<<<<<< ${currentCommit}`, '<<<<<<< yours')
          .replaceAll(`>>>>>>> ${branch}`, `>>>>>>> ${branchLabel}`),
      );
    }
    for (const { path: file } of changes.filter(({ status }) => status === 'modified')) {
      const [currentFile, mergedFile] = [path.join(checkout, file), path.join(outputDirectory, file)];
      await preserveLineEndings(currentFile, mergedFile, async () => {
        // A process argument cannot hold a name that is not UTF-8. Such a file keeps the user's line endings.
        if (!file.isWellFormed()) return readFileSync(mergedFile);
        return (await runGit(['cat-file', '--filters', `${tree}:${file}`], gitOptions)).stdout;
      });
      preservePermissions(currentFile, mergedFile);
    }
    return { files: changes.map((change) => change.path), conflicts, replacements };
  });
}

async function classifyConflicts(
  { repository, base, branch }: WorkingTreeMergeOptions,
  currentCommit: string,
  { tree, conflicts, binaryConflicts }: TreeMergeResult,
): Promise<MergeConflict[]> {
  if (conflicts.length === 0) return [];
  const listDeletedFiles = async (commit: string): Promise<Set<string>> => {
    const changes = await diffTrees(repository, base, commit);
    return new Set(changes.filter(({ status }) => status === 'deleted').map((change) => change.path));
  };
  // Exit code 1: no file matches.
  const grepArgs = ['grep', '-lzF', '--no-color', '--no-recurse-submodules', `<<<<<<< ${currentCommit}`, tree];
  const [markedFiles, deletedLocally, deletedOnBranch] = await Promise.all([
    readGitRecords(grepArgs, { cwd: repository, allowedExitCodes: [1] }),
    listDeletedFiles(currentCommit),
    listDeletedFiles(branch),
  ]);
  const getKind = (file: string): MergeConflict['kind'] => {
    if (markedFiles.includes(`${tree}:${file}`)) return 'content';
    if (binaryConflicts.includes(file) && !deletedLocally.has(file) && !deletedOnBranch.has(file)) return 'binary';
    if (deletedLocally.has(file) === deletedOnBranch.has(file)) return 'path';
    return deletedLocally.has(file) ? 'deleted_locally' : 'deleted_on_branch';
  };
  return conflicts.map((file) => ({ path: file, kind: getKind(file) }));
}

/** Clears the assume-unchanged and skip-worktree flags of `files`, which would hide local changes from the merge. */
async function clearUnchangedFlags(options: GitOptions, files: string[]): Promise<void> {
  const fileSet = new Set(files);
  const entries = await readGitRecords(['ls-files', '-z', '-v'], options);
  const flaggedFiles = entries.filter((entry) => /^[hSs] /.test(entry)).map((entry) => entry.slice(2));
  const input = flaggedFiles.filter((file) => fileSet.has(file)).join('\0');
  if (!input) return;
  for (const flag of ['--no-assume-unchanged', '--no-skip-worktree']) {
    await runGit(['update-index', flag, '-z', '--stdin'], { ...options, input });
  }
}

/** Decodes as `latin1`, which round-trips every byte. Returns undefined unless `file` is a regular file. */
const readLatin1File = (file: string): string | undefined =>
  lstatSync(file, { throwIfNoEntry: false })?.isFile() ? readFileSync(file, 'latin1') : undefined;

function transformLatin1File(file: string, transform: (text: string) => string): void {
  const text = readLatin1File(file);
  if (text !== undefined) writeFileSync(file, transform(text), 'latin1');
}

/** Returns undefined if `text` is binary, has no line endings or mixes LF and CRLF. */
function detectUniformLineEnding(text = ''): string | undefined {
  const hasCrlf = text.includes('\r\n');
  const hasLf = /(?<!\r)\n/.test(text);
  if (hasCrlf === hasLf || text.includes('\0')) return undefined;
  return hasCrlf ? '\r\n' : '\n';
}

/**
 * With line-ending conversion enabled, git writes the configured line endings, which may differ from those that the
 * user saved. `checkOutCurrent` returns the content of `currentFile` as git would check it out.
 */
async function preserveLineEndings(
  currentFile: string,
  mergedFile: string,
  checkOutCurrent: () => Promise<Buffer>,
): Promise<void> {
  const currentEnding = detectUniformLineEnding(readLatin1File(currentFile));
  const mergedEnding = detectUniformLineEnding(readLatin1File(mergedFile));
  if (!currentEnding || !mergedEnding || currentEnding === mergedEnding) return;
  // If git would check out the current version with the new line endings too, the conversion changed them, not the branch.
  if (detectUniformLineEnding((await checkOutCurrent()).toString('latin1')) !== mergedEnding) return;
  transformLatin1File(mergedFile, (text) => text.replaceAll(mergedEnding, currentEnding));
}

/** Git records only the executable bit, so a private file would otherwise become readable by everyone. */
function preservePermissions(currentFile: string, mergedFile: string): void {
  const [current, merged] = [currentFile, mergedFile].map((file) => lstatSync(file, { throwIfNoEntry: false }));
  if (process.platform === 'win32' || !current?.isFile() || !merged?.isFile()) return;
  const executableBits = merged.mode & 0o100 ? current.mode & 0o111 || (current.mode & 0o444) >> 2 : 0;
  chmodSync(mergedFile, (current.mode & 0o666) | executableBits);
}
