// Commits the changes in a subtask's worktree, recovers them after a failure or crash, and applies a task's branch to
// a checkout. These functions need only the stored task, so any process can run them.

import { existsSync, readdirSync, realpathSync } from 'node:fs';
import path from 'node:path';
import { ensureProjectDataPath, type Project } from '../../config/project.ts';
import { commitTree } from '../../git/commits.ts';
import {
  isStageableFile,
  type SnapshotSource,
  stageAllAndWriteTree,
  stageFilesAndWriteTree,
} from '../../git/snapshot.ts';
import { listChangedSubmodules } from '../../git/submodules.ts';
import { type MergeConflict, prepareWorkingTreeMerge, type WorkingTreeMerge } from '../../git/working-tree-merge.ts';
import { getWorktreeGitOptions, removeWorktree, setBranch, type Worktree } from '../../git/worktree.ts';
import { getErrorMessage, RoundhouseError } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import { createPrivateDirectory } from '../../util/paths.ts';
import { isUnderAnyDirectory } from '../../util/relative-paths.ts';
import { truncateLine } from '../../util/text.ts';
import type { SwarmStore } from '../state/store.ts';
import { getTaskBranchName, type Subtask, type SwarmTask, type WorktreeChangeScope } from '../state/task.ts';

interface SubtaskCommit {
  /** Undefined if no file changed. */
  commit: string | undefined;
  /** Submodules and nested repositories with changes, which a commit in the outer repository cannot include. */
  skippedRepositories: string[];
}

interface BranchMergeOptions {
  source: SnapshotSource;
  /** Receives the merged files. It must be on the file system of `source`. */
  transactionDirectory: string;
  base: string;
  branch: string;
  /** Writes conflicts into the files with markers instead of throwing `accept_conflict`. */
  writeConflictMarkers?: boolean;
}

/** Returns the parent directory of the project's worktrees. Each worktree's name starts with its task's id. */
export const getWorktreesDirectory = (project: Project): string =>
  realpathSync(createPrivateDirectory(ensureProjectDataPath(project, 'worktrees')));

export const getSnapshotSource = (project: Project, checkout: string, gitDirectory?: string): SnapshotSource => ({
  checkout,
  gitDirectory,
  temporaryDirectory: ensureProjectDataPath(project),
});

export function createNestedRepositoryError(repositories: string[], keptDirectory?: string): RoundhouseError {
  const keptNote = keptDirectory ? ` They are kept in ${keptDirectory}.` : '';
  return new RoundhouseError(
    'nested_repository',
    `The worker changed files in ${repositories.join(', ')}, a submodule or nested repository, which cannot be committed to this repository's branch.${keptNote}`,
  );
}

/** Stages the changes that `changeScope` covers, and writes the worktree's index as a tree. */
export async function writeWorktreeTree(
  worktree: Worktree,
  startCommit: string,
  { writtenFiles, needsFullScan, excludedDirectories }: WorktreeChangeScope,
): Promise<{ tree: string; skippedRepositories: string[] }> {
  const gitOptions = getWorktreeGitOptions(worktree);
  const forcedFiles = writtenFiles.filter((file) => isStageableFile(worktree.directory, file));
  if (!needsFullScan) return { tree: await stageFilesAndWriteTree(gitOptions, forcedFiles), skippedRepositories: [] };
  const includeUntracked = (file: string): boolean => !isUnderAnyDirectory(excludedDirectories, file);
  const { tree, nestedRepositories } = await stageAllAndWriteTree(gitOptions, { includeUntracked, forcedFiles });
  const changedSubmodules = await listChangedSubmodules(gitOptions, startCommit);
  return { tree, skippedRepositories: [...nestedRepositories, ...changedSubmodules] };
}

export const formatSubtaskCommitMessage = ({ id, task }: Pick<Subtask, 'id' | 'task'>): string =>
  `${truncateLine(task, 72)}\n\nSubtask: ${truncateLine(id, 60)}`;

/** Commits the subtask's worktree on top of its start commit, regardless of where the worker left HEAD. */
export async function commitSubtaskChanges({ id, task, worktree }: Subtask): Promise<SubtaskCommit> {
  if (!worktree) return { commit: undefined, skippedRepositories: [] };
  const { startCommit, startTree, changeScope } = worktree;
  const { tree, skippedRepositories } = await writeWorktreeTree(worktree, startCommit, changeScope);
  if (tree === startTree) return { commit: undefined, skippedRepositories };
  const message = formatSubtaskCommitMessage({ id, task });
  const commit = await commitTree(getWorktreeGitOptions(worktree), tree, [startCommit], message);
  return { commit, skippedRepositories };
}

/** Creates a branch at `commit`, which has the changes of an incomplete attempt, and records it in `subtask`. */
export async function keepPartialCommit(
  project: Project,
  task: SwarmTask,
  subtask: Subtask,
  commit: string,
): Promise<void> {
  const branch = `${getTaskBranchName(task)}-subtask-${subtask.number}-${subtask.keptBranches.length + 1}`;
  await setBranch(project.checkout, branch, commit);
  subtask.keptBranches.push(branch);
}

/** Commits an incomplete subtask's changes to a new branch. Its worktree is kept if any cannot be committed. */
export async function savePartialChanges(project: Project, task: SwarmTask, subtask: Subtask): Promise<void> {
  const { worktree } = subtask;
  if (worktree && existsSync(worktree.directory)) {
    try {
      const { commit, skippedRepositories } = await commitSubtaskChanges(subtask);
      if (commit) await keepPartialCommit(project, task, subtask, commit);
      if (skippedRepositories.length > 0) subtask.keptDirectories.push(worktree.directory);
      else await removeWorktree(project.checkout, worktree.directory, worktree.gitDirectory);
    } catch (error) {
      log.warn(`The changes of subtask ${subtask.id} remain in ${worktree.directory}: ${getErrorMessage(error)}`);
      subtask.keptDirectories.push(worktree.directory);
    }
  }
  subtask.worktree = undefined;
}

/** Saves the changes in the worktrees that a crash left behind, and removes them. The caller holds the task's lock. */
export async function recoverWorktrees(store: SwarmStore, rootTask: SwarmTask): Promise<void> {
  const { project } = store;
  for (const task of [...store.listChildTasks(rootTask.id), rootTask]) {
    for (const subtask of task.subtasks.filter(({ worktree }) => worktree)) {
      await savePartialChanges(project, task, subtask);
      store.saveSubtask(task, subtask);
    }
    const keptDirectories = task.subtasks.flatMap((subtask) => subtask.keptDirectories);
    const staleDirectories = listTaskWorktrees(project, task.id).filter((entry) => !keptDirectories.includes(entry));
    await Promise.all(staleDirectories.map((directory) => removeWorktree(project.checkout, directory)));
  }
}

/** Lists the worktree directories of `taskId` that exist on disk, whether or not the store records them. */
function listTaskWorktrees(project: Project, taskId: string): string[] {
  const parentDirectory = getWorktreesDirectory(project);
  const names = readdirSync(parentDirectory).filter((name) => name.startsWith(`${taskId}-`));
  return names.map((name) => path.join(parentDirectory, name));
}

export class AcceptConflictError extends RoundhouseError {
  readonly conflicts: MergeConflict[];

  constructor(conflicts: MergeConflict[]) {
    const files = conflicts.map((conflict) => conflict.path).join(', ');
    super(
      'accept_conflict',
      `Changes made since the task started conflict with its work in ${files}. No file was changed.`,
    );
    this.conflicts = conflicts;
  }
}

/** Computes the merge of the changes from `base` to `branch` into the files of `source`, without changing them. */
export function prepareBranchMerge(
  project: Project,
  { source, writeConflictMarkers, transactionDirectory, ...range }: BranchMergeOptions,
): Promise<WorkingTreeMerge> {
  const onConflicts = (conflicts: MergeConflict[]): void => {
    if (!writeConflictMarkers) throw new AcceptConflictError(conflicts);
  };
  const outputDirectory = path.join(createPrivateDirectory(transactionDirectory), 'files');
  const repository = project.checkout;
  return prepareWorkingTreeMerge({
    ...source,
    ...range,
    repository,
    outputDirectory,
    branchLabel: 'swarm',
    onConflicts,
  });
}
