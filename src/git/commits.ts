// Git plumbing for commits and trees. Nothing here reads or changes an index or a working tree.
import { decodePathRecords } from '../util/byte-paths.ts';
import { type GitOptions, readGitText, runGit } from './runner.ts';

export interface TreeChange {
  /** Relative to the repository root, with forward slashes. */
  path: string;
  status: 'added' | 'modified' | 'deleted';
}

const STATUS_BY_LETTER: Record<string, TreeChange['status']> = { A: 'added', D: 'deleted' };

/** Returns the commit id that `branch` points to, or undefined if the branch does not exist. */
export async function resolveBranch(cwd: string, branch: string): Promise<string | undefined> {
  const args = ['rev-parse', '--quiet', '--verify', `refs/heads/${branch}`];
  return (await readGitText(args, { cwd, allowedExitCodes: [1] })) || undefined;
}

/** Creates a commit object for `tree` and returns its id. No ref moves. */
export function commitTree(options: GitOptions, tree: string, parents: string[], message: string): Promise<string> {
  const args = ['commit-tree', tree, ...parents.flatMap((parent) => ['-p', parent])];
  return readGitText(args, { ...options, input: `${message.replaceAll('\0', '')}\n` });
}

/** Lists the files that differ between the commits or trees `before` and `after`. */
export async function diffTrees(cwd: string, before: string, after: string): Promise<TreeChange[]> {
  const fields = decodePathRecords(
    (await runGit(['diff-tree', '-r', '-z', '--name-status', before, after], { cwd })).stdout,
  );
  return fields.flatMap((letter, index) =>
    index % 2 ? [] : [{ path: fields[index + 1] as string, status: STATUS_BY_LETTER[letter] ?? 'modified' }],
  );
}

export interface PatchOptions {
  /** If false, a binary file is only named, so the patch is readable but `git apply` rejects it. */
  includesBinaryData: boolean;
}

/** Returns git's patch between two commits or trees. Unlike `git diff`, it runs no diff driver and keeps the prefixes. */
export async function createTreePatch(
  options: GitOptions,
  before: string,
  after: string,
  { includesBinaryData }: PatchOptions,
): Promise<Buffer> {
  const args = ['diff-tree', '-r', '--find-renames', includesBinaryData ? '--binary' : '--patch', before, after];
  return (await runGit(args, options)).stdout;
}

/** Returns an empty string for a detached HEAD. */
export const readCurrentBranch = (cwd: string, signal?: AbortSignal): Promise<string> =>
  readGitText(['branch', '--show-current'], { cwd, signal });
