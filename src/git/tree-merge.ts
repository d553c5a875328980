// Three-way merges of two commits with `git merge-tree`.
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { decodePath } from '../util/byte-paths.ts';
import { rmSync } from '../util/file-operations.ts';
import { readGitRecords, readGitText, runGit } from './runner.ts';

export interface TreeMergeResult {
  /** The merged tree. Conflicting text files contain conflict markers. */
  tree: string;
  conflicts: string[];
  /** The conflicts in binary and Git LFS files, which keep the first side and get no markers. */
  binaryConflicts: string[];
  /** Git's description of each conflict. */
  messages: string[];
}

/** Merges the commits `ours` and `theirs` without touching any file or index. Requires git 2.38. */
export async function mergeTrees(cwd: string, ours: string, theirs: string): Promise<TreeMergeResult> {
  const args = ['merge-tree', '--write-tree', '--name-only', '-z', ours, theirs];
  const { stdout } = await runGit(args, { cwd, allowedExitCodes: [1] });
  const [resultSection = '', messageSection = ''] = decodePath(stdout).split('\0\0');
  const [tree, ...conflicts] = resultSection.split('\0').filter(Boolean);
  if (!tree) throw new Error(`Git could not merge ${theirs} into ${ours}.`);
  // Each record of the message section consists of paths, a conflict type and a message.
  const fields = messageSection.split('\0');
  const binaryFiles = fields.filter((_, index) => fields[index + 1] === 'CONFLICT (binary)');
  const lfsFiles = await listLfsFiles(cwd, conflicts);
  const binaryConflicts = [...new Set([...binaryFiles, ...lfsFiles])];
  const messages = fields.filter((field) => /^CONFLICT .*: |Cannot merge binary/.test(field));
  const result = { tree, conflicts, binaryConflicts, messages: messages.map((message) => message.trim()) };
  return { ...result, tree: await takeFilesFromCommit(cwd, tree, ours, lfsFiles) };
}

/** Git merges the pointers of these files as text, and a pointer with conflict markers refers to no content. */
export async function listLfsFiles(cwd: string, files: string[]): Promise<string[]> {
  if (files.length === 0) return [];
  const fields = await readGitRecords(['check-attr', '-z', '--stdin', 'filter'], { cwd, input: files.join('\0') });
  return fields.filter((_, index) => index % 3 === 0 && fields[index + 2] === 'lfs');
}

/** Returns a copy of `tree` in which each of `files` that exists in `commit` has its content from there. */
async function takeFilesFromCommit(cwd: string, tree: string, commit: string, files: string[]): Promise<string> {
  if (files.length === 0) return tree;
  const { stdout: entries } = await runGit(['--literal-pathspecs', 'ls-tree', '-z', commit, '--', ...files], { cwd });
  return replaceTreeEntries(cwd, tree, entries);
}

/** Returns a copy of `tree` with `entries`, which are in the format of `git update-index -z --index-info`. */
export async function replaceTreeEntries(cwd: string, tree: string, entries: Buffer): Promise<string> {
  const indexDirectory = mkdtempSync(path.join(tmpdir(), 'roundhouse-index-'));
  const options = { cwd, env: { GIT_INDEX_FILE: path.join(indexDirectory, 'index') } };
  try {
    await runGit(['read-tree', '--no-sparse-checkout', tree], options);
    await runGit(['update-index', '-z', '--index-info'], { ...options, input: entries });
    return await readGitText(['write-tree'], options);
  } finally {
    rmSync(indexDirectory, { recursive: true, force: true });
  }
}
