// Lists, accepts and discards a task's changes. None of this needs a model or the process that ran the task.
import { openCheckpoints } from '../checkpoints/checkpoints.ts';
import type { Project } from '../config/project.ts';
import { diffTrees, readCurrentBranch, type TreeChange } from '../git/commits.ts';
import { runGit } from '../git/runner.ts';
import type { MergeConflict } from '../git/working-tree-merge.ts';
import { flushWorktreeDeletions } from '../git/worktree.ts';
import { RoundhouseError } from '../util/errors.ts';
import { acceptTaskBranch, endAccept } from './accept.ts';
import type { TaskRevertResult } from './applied-changes.ts';
import {
  importStoredCheckpoints,
  listAppliedChanges,
  readAppliedFile,
  revertAppliedChanges,
} from './applied-changes.ts';
import { listAcceptWarnings } from './format.ts';
import type { SwarmStore } from './state/store.ts';
import {
  endTask,
  getParentTaskId,
  getTaskBranchName,
  getTaskRoot,
  listUnappliedWork,
  type SwarmTask,
} from './state/task.ts';
import {
  deleteExpiredWorktrees,
  deleteSupersededWork,
  deleteUnappliedWork,
  getBranchRange,
  listTaskBranches,
  restoreBranches,
} from './task-branches.ts';
import { recoverWorktrees } from './workspaces/worktree-changes.ts';

export interface TaskChanges {
  /** The directory to which the paths in `files` are relative. */
  root: string;
  /** `before` and `after` are versions for `readTaskFile`. */
  before: string;
  after: string;
  files: TreeChange[];
}

export interface AcceptTaskOptions {
  /** Writes conflicts into the files with markers instead of throwing `accept_conflict`. */
  writeConflictMarkers?: boolean;
  /** Called if the work may be incomplete or wrong. Unless it resolves to true, `not_confirmed` is thrown. */
  confirm(warnings: string[]): Promise<boolean>;
}

export interface AcceptTaskResult {
  files: string[];
  /** Files that need a manual merge. */
  conflicts: MergeConflict[];
  /** The branches and worktrees that remain, because they have changes that were not applied. */
  unappliedWork: string[];
}

export interface DiscardTaskOptions {
  /** Writes markers into a file whose lines the user has changed since, instead of leaving it as it is. */
  writeConflictMarkers?: boolean;
  /** Called before anything changes. Unless it resolves to true, `not_confirmed` is thrown. */
  confirm(preview: DiscardPreview): Promise<boolean>;
}

export interface DiscardPreview {
  /** The task's changes to the user's files, which the discard reverts. */
  appliedChanges: TreeChange[];
  /** The changes on the task's branch, which the discard deletes. */
  branchChanges: TreeChange[];
  /** Worktrees with uncommitted work. They are deleted later, unless the discard is reversed first. */
  keptDirectories: string[];
}

export async function getTaskChanges(project: Project, task: SwarmTask): Promise<TaskChanges> {
  const root = getTaskRoot(task);
  if (task.changeLogIds)
    return { root, before: 'before', after: 'after', files: await listAppliedChanges(project, task) };
  if (!task.checkpoints) {
    const { base, tip } = await getBranchRange(project, task);
    return { root, before: base, after: tip, files: await diffTrees(project.checkout, base, tip) };
  }
  const checkpoints = openCheckpoints(project, root);
  const { before, after = await checkpoints.create() } = task.checkpoints;
  return { root, before, after, files: await checkpoints.listChanges(before, after) };
}

export async function readTaskFile(
  project: Project,
  task: SwarmTask,
  version: string,
  file: string,
): Promise<Uint8Array> {
  if (version === 'before' || version === 'after') return readAppliedFile(project, task, file, version);
  if (task.checkpoints)
    return (await openCheckpoints(project, getTaskRoot(task)).readFile(version, file)) ?? new Uint8Array();
  // Exit code 128: the file does not exist in that version.
  const options = { cwd: project.checkout, allowedExitCodes: [128] };
  return (await runGit(['cat-file', 'blob', `${version}:${file}`], options)).stdout;
}

/** Extends `listAcceptWarnings` with a warning if the checkout is no longer on the task's `startBranch`. */
export async function readAcceptWarnings(task: SwarmTask): Promise<string[]> {
  const { startBranch } = task;
  const branch = startBranch === undefined ? undefined : await readCurrentBranch(getTaskRoot(task));
  if (branch === startBranch) return listAcceptWarnings(task);
  const [start, current] = [startBranch, branch].map((name) => (name ? `the branch ${name}` : 'a detached HEAD'));
  return [`The task started on ${start}, but its changes will be applied to ${current}.`, ...listAcceptWarnings(task)];
}

export function acceptTask(store: SwarmStore, taskId: string, options: AcceptTaskOptions): Promise<AcceptTaskResult> {
  return withTopLevelTask(store, taskId, async (task) => {
    if (task.resolution) throw createSettledError(task);
    const warnings = await readAcceptWarnings(task);
    if (warnings.length > 0 && !(await options.confirm(warnings))) {
      throw new RoundhouseError('not_confirmed', `${taskId} was not accepted. ${warnings.join(' ')}`);
    }
    if (task.checkout) {
      const { files, conflicts } = await acceptTaskBranch(store, task, options.writeConflictMarkers);
      return { files, conflicts, unappliedWork: listUnappliedWork(store.getTask(taskId)) };
    }
    // Outside git, the workers have already changed the user's files.
    const { files } = await getTaskChanges(store.project, task);
    store.saveTask({ ...task, resolution: 'accepted' });
    return { files: files.map((file) => file.path), conflicts: [], unappliedWork: [] };
  });
}

/** Deletes the work that the task's accept did not apply, and returns its locations. The user's files do not change. */
export function cleanTask(store: SwarmStore, taskId: string): Promise<string[]> {
  return withTopLevelTask(store, taskId, async (task) => {
    if (task.resolution !== 'accepted') throw new RoundhouseError('not_accepted', `${taskId} has not been accepted.`);
    const locations = listUnappliedWork(task);
    await deleteUnappliedWork(store, task);
    return locations;
  });
}

/** A discarded task can be discarded again for as long as any of its changes remain in the user's files. */
export function discardTask(store: SwarmStore, taskId: string, options: DiscardTaskOptions): Promise<TaskRevertResult> {
  return withTopLevelTask(store, taskId, async (task) => {
    const { project } = store;
    if (task.resolution !== 'discarded') await importStoredCheckpoints(store, task);
    const appliedChanges = (await listAppliedChanges(project, task)).filter(({ isUndone }) => !isUndone);
    if (task.resolution === 'discarded' && appliedChanges.length === 0) throw createSettledError(task);
    const branches = await listTaskBranches(store, task);
    const tip = branches.find(({ name }) => name === getTaskBranchName(task))?.commit;
    const branchChanges = task.base && tip && !task.resolution ? await diffTrees(project.checkout, task.base, tip) : [];
    const subtasks = [task, ...store.listChildTasks(taskId)].flatMap((item) => item.subtasks);
    const keptDirectories = subtasks.flatMap((subtask) => subtask.keptDirectories);
    if (!(await options.confirm({ appliedChanges, branchChanges, keptDirectories }))) {
      throw new RoundhouseError('not_confirmed', `${taskId} was not discarded.`);
    }
    const result = await revertAppliedChanges(project, task, 'undo', options.writeConflictMarkers);
    if (task.resolution === 'discarded') return result;
    if (task.isDraft) endTask(task, 'cancelled');
    task.discarded = { previousResolution: task.resolution, branches };
    task.resolution = 'discarded';
    await deleteSupersededWork(store, task);
    return result;
  });
}

/** Reverses a discard: recreates the task's branches, and reapplies the changes that it had made to the user's files. */
export function redoTask(store: SwarmStore, taskId: string, writeConflictMarkers?: boolean): Promise<TaskRevertResult> {
  return withTopLevelTask(store, taskId, async (task) => {
    const { discarded } = task;
    if (!discarded) throw new RoundhouseError('not_discarded', `${taskId} has no discard that can be reversed.`);
    await restoreBranches(store.project, discarded.branches);
    const result = await revertAppliedChanges(store.project, task, 'redo', writeConflictMarkers);
    if (result.notRestored.length > 0) return result;
    const listBranches = (suffix: string): string[] =>
      discarded.branches.map(({ name }) => name).filter((name) => name.startsWith(getTaskBranchName(task) + suffix));
    for (const subtask of task.subtasks) subtask.keptBranches = listBranches(`-subtask-${subtask.number}-`);
    const repairBranches = listBranches('-repair-');
    store.saveTask({
      ...task,
      repairBranches,
      resolution: discarded.previousResolution,
      discarded: undefined,
      worktreesExpireAt: undefined,
    });
    return result;
  });
}

const createSettledError = ({ id, resolution }: SwarmTask): RoundhouseError =>
  new RoundhouseError(
    'already_settled',
    `${id} ${resolution === 'accepted' ? 'has already been' : 'was'} ${resolution}.`,
  );

/** Runs `operation` under the task's lock, after crash recovery. Throws for a child task. */
async function withTopLevelTask<Result>(
  store: SwarmStore,
  taskId: string,
  operation: (task: SwarmTask) => Promise<Result>,
): Promise<Result> {
  const { unlock } = store.getTaskForUpdate(taskId);
  try {
    await endAccept(store, taskId);
    const task = store.getTask(taskId);
    const parentTaskId = getParentTaskId(task);
    if (parentTaskId) {
      throw new RoundhouseError(
        'split_task',
        `${taskId} is a child task of ${parentTaskId}. Accept or discard that task.`,
      );
    }
    await recoverWorktrees(store, task);
    await deleteExpiredWorktrees(store);
    return await operation(task);
  } finally {
    await flushWorktreeDeletions();
    unlock();
  }
}
